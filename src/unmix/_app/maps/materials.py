"""The materials of a scene, as ``SimplexUnmixing`` finds them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..._utils.linalg import unit_rows
from ..._utils.wording import argument, counted, enumerated
from ...io import Recording, write_labelled

_PURE = 0.9  # an abundance
_POOR_FIT = 10.0  # degrees: the usual limit for a match in spectral angle mapping is 0.1 to 0.2 radians
_ALIKE = 3.0  # degrees: about as much as the spectra of one material vary


def _degrees(cosines: np.ndarray) -> np.ndarray:
    return np.degrees(np.arccos(cosines.clip(-1, 1)))


@dataclass(frozen=True, eq=False)
class Materials:
    """Facts about each material, from a sample of the pixels.

    Attributes
    ----------
    cover, purest : ndarray of shape (n_materials,)
        The mean abundance, and the largest.
    misfit : ndarray of shape (n_pixels,)
        The spectral angle between each pixel and the mixture that stands for it, in degrees.
    """

    model: Any
    recording: Recording
    cover: np.ndarray
    purest: np.ndarray
    misfit: np.ndarray

    @classmethod
    def of(cls, model: Any, recording: Recording, pixels: np.ndarray) -> Self:
        pixels = pixels[np.isfinite(pixels).all(axis=1) & pixels.any(axis=1)].astype(float)
        abundances = model.transform(pixels)
        seen, fitted = pixels * model.band_weights_, model.inverse_transform(abundances) * model.band_weights_
        misfit = _degrees(np.vecdot(unit_rows(seen), unit_rows(fitted)))
        return cls(model, recording, abundances.mean(axis=0), abundances.max(axis=0), misfit)

    @property
    def _noun(self) -> str:
        return "pixel" if self.recording.image_shape else "row"

    def headline(self) -> str:
        count, n_bands = self.model.endmembers_.shape
        return (
            f"SimplexUnmixing found {counted(count, 'material')} in the {n_bands} bands "
            f"of {self.recording.name}."
        )

    def lines(self) -> list[str]:
        """How well the model fits, and how its endmembers came about."""
        model, noun, count = self.model, self._noun, argument("n_components")
        lines = [f"Mean abundances: {enumerated([f'{share:.0%}' for share in self.cover])}."]
        lines.append(f"The typical {noun} lies {np.median(self.misfit):.1f}° from its fitted mixture.")
        if (poor := np.mean(self.misfit > _POOR_FIT)) >= 0.01:
            lines.append(
                f"{poor:.0%} of the {noun}s lie more than {_POOR_FIT:g}° from it: they are dark and noisy, "
                f"or hold a further material. {count} sets the number."
            )
        if model.pure_pixels_:
            lines.append(f"Each spectrum is the mean of that material's purest {noun}s.")
        elif (mixed := np.flatnonzero(self.purest < _PURE)).size:
            lines.append(
                f"No {noun} is pure in material {enumerated(mixed)}, so "
                f"{'its spectrum is' if len(mixed) == 1 else 'their spectra are'} extrapolated from mixtures."
            )
        spectra = unit_rows(model.endmembers_)
        for first, second in np.argwhere(np.triu(_degrees(spectra @ spectra.T) < _ALIKE, 1))[:3].tolist():
            lines.append(f"Materials {first} and {second} differ by under {_ALIKE:g}°, and may be one.")
        if model.shading and not model.shading_:
            lines.append(
                "No shading was assumed, as the values lie around zero or the bands are too few. "
                f"If these are no spectra of materials, pass {argument('method', 'ica')}."
            )
        return lines

    def to_dict(self) -> dict[str, Any]:
        return {
            "mean_abundance": self.cover,
            "largest_abundance": self.purest,
            "median_misfit_degrees": float(np.median(self.misfit)),
            "pure_pixels": self.model.pure_pixels_,
        }

    def write(self, folder: Path) -> None:
        """``endmembers.csv``: a row for each band, and a column for each material."""
        labels: dict[str, Any] = {"band": self.recording.channels}
        if self.recording.wavelengths is not None:
            labels["wavelength"] = self.recording.wavelengths
        write_labelled(folder / "endmembers.csv", self.model.endmembers_.T, labels)
