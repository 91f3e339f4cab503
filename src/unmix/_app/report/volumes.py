"""The report on fMRI: thresholded slices over the mean image, with each time course and its spectrum."""

from typing import Any

import numpy as np
from scipy import ndimage, signal

from ... import _curves as curves
from ...io import Grid, upright
from ..activity import MAX_CARDS
from . import drawing
from .cards import Chart
from .maps import fit_call, render, stability_card

THRESHOLD, SATURATED = 3.0, 10.0  # z-scores
_N_SLICES, _ACROSS = 12, 6
_TILE_PIXELS = 110
_WARM = ((200, 30, 20), (255, 140, 0), (255, 255, 120))
_COLD = ((30, 70, 220), (40, 160, 255), (170, 255, 255))


class _Slices:
    """Axial slices of the mask's bounding box, seen from above: the front is up, and the left on the left."""

    def __init__(self, model: Any) -> None:
        self.grid, self.mask = Grid(model.mask_.shape, model.affine_), model.mask_
        inside, self.voxel_size = upright(model.mask_, self.grid)
        self.box = ndimage.find_objects(inside.view(np.uint8))[0]
        mean = upright(model.mean_image_, self.grid)[0][self.box]
        low, high = min(mean.min(), 0), np.percentile(mean[inside[self.box]], 99)
        self.grey = 200 * ((mean - low) / (high - low or 1)).clip(0, 1)

    def picture(self, values: np.ndarray) -> str:
        """A mosaic of the map. Each of some equal slabs shows its slice with most beyond the threshold."""
        volume = np.zeros(self.mask.shape, np.float32)
        volume[self.mask] = values
        z = upright(volume, self.grid)[0][self.box]
        excess = np.maximum(abs(z) - THRESHOLD, 0).sum(axis=(0, 1))
        slabs = np.array_split(np.arange(z.shape[2]), min(_N_SLICES, z.shape[2]))
        chosen = [slab[excess[slab].argmax()] for slab in slabs]
        z, colour = z[..., chosen], self.grey[..., chosen, None].repeat(3, axis=3)
        for side, colours in ((z, _WARM), (-z, _COLD)):
            shown = side > THRESHOLD
            colour[shown] = drawing.colours_at((side[shown] - THRESHOLD) / (SATURATED - THRESHOLD), colours)

        across = min(_ACROSS, len(chosen))
        tiles = np.pad(colour, ((1, 1), (1, 1), (0, -len(chosen) % across), (0, 0)))
        width, height = tiles.shape[:2]
        mosaic = tiles[:, ::-1].reshape(width, height, -1, across, 3).transpose(2, 1, 3, 0, 4)
        mosaic = mosaic.reshape(-1, across * width, 3).astype(np.uint8)
        shape = np.array([across * width, len(mosaic)]) * self.voxel_size[:2]
        pixels = np.rint(shape * _TILE_PIXELS * _ACROSS / max(shape[0], 2 * shape[1])).clip(1).astype(int)
        return drawing.photo(mosaic, (pixels[0], pixels[1]))


def _charts(courses: list[np.ndarray], t_r: float | None) -> list[list[Chart]]:
    """For each component, the first run's time course, and the power spectrum over all runs."""
    length, first = min(map(len, courses)), courses[0]
    spectra = [signal.welch(own.T, 1 / (t_r or 1), "tukey", length) for own in courses]
    frequency, power = spectra[0][0], np.mean([power for _, power in spectra], axis=0)
    x, y = curves.traces(first, 500)
    span = f"{len(first) * t_r:.4g} s" if t_r else f"{len(first)} volumes"
    top = f"{frequency[-1]:.3g} {'Hz' if t_r else 'cycles a volume'}"
    captions = (
        ("Time course", "Power") if len(courses) == 1 else ("Time course in the first run", "Mean power")
    )
    return [
        [
            Chart(captions[0], drawing.path(x, y[:, k]), "0", span),
            Chart(captions[1], drawing.path(frequency, power[k], 0), "0", top),
        ]
        for k in range(len(power))
    ]


def volume_page(found: Any, command: str | None) -> str:
    """The page on a ``VolumeSeparation``."""
    model, timecourses = found.model, found.timecourses
    times = [model.t_r or run.t_r for run in found.runs]
    alike = [own for own, time in zip(found.run_timecourses, times, strict=True) if time == times[0]]
    slices, charts, cards = _Slices(model), _charts(alike, times[0]), []
    power = np.square(timecourses).mean(axis=0)
    for k, z in enumerate(model.z_maps_[:MAX_CARDS]):
        card = stability_card(k, model.stability_)
        card.facts += [
            f"{power[k] / power.sum():.1%} of the explained variance",
            f"peak z {z.max():.0f}",
            f"{np.count_nonzero(z > THRESHOLD):,} voxels above {THRESHOLD:g}",
        ]
        card.picture, card.charts, card.removed = slices.picture(z), charts[k], k in (found.removed or [])
        cards.append(card)
    shown = f" The first {len(cards)} are shown." * (len(cards) < model.n_components_)
    return render(
        name=found.name,
        about=f"NIfTI · {' x '.join(map(str, model.mask_.shape))} voxels",
        findings=found,
        verdict=found.components(),
        noun="Component",
        legend=(
            "Axial slices from the bottom up, over the mean image; by the header, the front is up and the "
            f"left on the left. Colour marks z beyond {THRESHOLD:g}, warm above and cold below. A stable "
            f"component may still be an artefact: look for rims, vessels and ventricles.{shown}"
        ),
        scale=(f"z = {THRESHOLD:g}", _WARM, f"{SATURATED:g}"),
        cards=cards,
        wide=True,
        command=command or fit_call(model, "runs"),
    )
