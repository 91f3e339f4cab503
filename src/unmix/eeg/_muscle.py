"""Muscle: recognising it, and estimating its fast part while it is active.

Muscle is broadband, and its power does not fall from 15 to 40 Hz as the brain's does. A clench reaches
every component, so bursts are looked for in all of them. A muscle that is never at rest has its own.
"""

from typing import NamedTuple

import numpy as np

from ._components import Components
from ._labels import Label, support
from ._signals import Signals, divided, istft, padding_for, power, ramp, running_mean, stft

LEAST_RATE = 100
"""In Hz. Below it muscle cannot be told from the brain's fast rhythms."""

_FRAME = 0.25  # seconds
_EDGES = np.array([6, 14, 21, 27, 33, 39, 46, 62, 90, 130, 190, 270, 400, np.inf])  # Hz, of the bands
_RHYTHMS, _FAST, _ONSET = slice(0, 2), slice(4, 6), slice(3, 9)  # which bands
# How much of each band's excess goes. Low bands hold more brain, which a tense muscle would always cost.
_TAKEN_IN_BURSTS = np.array([0, 0.25, 0.6, *np.ones(10)], np.float32)
_TAKEN_ALWAYS = np.array([0, 0, 0.2, 0.7, *np.ones(9)], np.float32)
_FLAT = 0.5  # the power of a muscle from 33 to 46 Hz, over that from 6 to 21 Hz
_BURST = (2.0, 3.5)  # times the usual power: where the subtraction sets in, and where it is complete
_CLENCH = (0.7, 2.0)  # the same, for what bursts add to all channels together
_TENSE = 3.0  # times the median channel's fast power


class Frames(NamedTuple):
    """The STFT of the components in one segment, and its mean power in each band."""

    spectra: np.ndarray  # (n_components, n_frames, n_bins)
    levels: np.ndarray  # (n_components, n_frames, n_bands)


def _hop(rate: float) -> int:
    return round(_FRAME * rate / 4) * 2


def _band_of_bin(rate: float) -> np.ndarray:
    """-1 for the bins below the first band."""
    return np.searchsorted(_EDGES, np.fft.rfftfreq(2 * _hop(rate), 1 / rate), "right") - 1


def frames(signals: Signals, filters: np.ndarray) -> list[Frames]:
    """The ``Frames`` of each segment."""
    hop, bands = _hop(signals.rate), _band_of_bin(signals.rate)
    pooling = np.equal(bands[:, None], np.arange(bands.max() + 1)).astype(np.float32)
    pooling /= np.maximum(pooling.sum(axis=0), 1)
    found = []
    for X in signals.band(5, None).parts():  # slow waves are so large that they would leak into every bin
        spectra = stft(np.pad(filters @ X, [(0, 0), padding_for(X.shape[1], hop)], "symmetric"), hop)
        found.append(Frames(spectra, running_mean(power(spectra) @ pooling, 3, axis=1)))
    return found


class Levels(NamedTuple):
    """The usual power in each band, by which bursts are known."""

    usual: np.ndarray  # (n_components, n_bands): the median
    channel: np.ndarray  # (n_bands,): that of the median channel
    weights: np.ndarray  # (n_components,): the squared norms of the patterns

    @classmethod
    def of(cls, components: Components, found: list[Frames]) -> "Levels":
        levels = np.concatenate([part.levels for part in found], axis=1)
        usual = np.median(levels[:, :: levels.shape[1] // 400 + 1], axis=1)
        squares = components.patterns[: components.sample.sensors.n_brain] ** 2
        return cls(usual, np.median(squares @ usual, axis=0), squares.sum(axis=0))

    def bursts(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How surely each component has a burst in each frame, and the channels' gain in fast power."""
        usual = self.usual[:, None]
        # A geometric mean of capped ratios asks for power in every band, which a gamma rhythm does not have.
        passed = (self.channel[_ONSET] > 0.02 * self.channel[_ONSET][0]).astype(levels.dtype)  # by a low-pass
        ratios = divided(levels[..., _ONSET], usual[..., _ONSET]).clip(1e-3, 6)
        rise = np.exp(np.log(ratios) @ (passed / max(passed.sum(), 1)))
        fast, slow = (_mean(levels[..., bands] - usual[..., bands]) for bands in (_FAST, _RHYTHMS))
        slow = np.maximum(slow, _mean(usual[..., _RHYTHMS]) / 2)  # a smaller excess cannot be measured
        visible = max(0.2 * _mean(self.channel[_FAST]), 0.03 * _mean(self.channel[_RHYTHMS]))
        own = (
            ramp(rise, *_BURST)
            * ramp(divided(fast, slow), _FLAT / 2, _FLAT)
            * ramp(divided(fast, visible), 1, 2)
        )
        gain = divided(self.weights @ (own * fast), self.weights @ _mean(self.usual[:, _FAST]))
        # During a clench, any component's rise is muscle.
        return np.maximum(own, ramp(gain, *_CLENCH) * ramp(rise, 1, 1.5)), gain

    def flatness(self) -> np.ndarray:
        """Each component's usual power from 33 to 46 Hz, over that from 6 to 21 Hz."""
        return divided(self.usual[:, _FAST].min(axis=1), _mean(self.usual[:, _RHYTHMS]))

    def tension(self) -> np.ndarray:
        """For each component, the evidence of a muscle that is never at rest."""
        flat, loud = self.flatness(), divided(self.usual[:, _FAST].min(axis=1), _mean(self.channel[_FAST]))
        return np.array([min(support(a, _FLAT), support(b, _TENSE)) for a, b in zip(flat, loud, strict=True)])


def _mean(bands: np.ndarray) -> np.ndarray:
    """The mean over a short last axis, for which a product is several times faster."""
    return bands @ np.full(bands.shape[-1], 1 / bands.shape[-1], bands.dtype)


class Muscle(NamedTuple):
    """The components in which muscle is lowered, and the power down to which."""

    filters: np.ndarray  # (n_components, n_rows)
    patterns: np.ndarray  # (n_brain, n_components); zero for one that is spared
    levels: Levels
    tense: list[int]  # the components that are lowered at all times, to the median channel's power

    def estimate(self, signals: Signals, known: list[Frames] | None = None) -> np.ndarray:
        """What muscle adds to the brain channels. The signals' frames may be ``known`` already."""
        bands = _band_of_bin(signals.rate).clip(0)
        artefact = np.empty((len(self.patterns), signals.values.shape[1]), np.float32)
        found = known or frames(signals, self.filters)
        for segment, (spectra, levels) in zip(signals.segments, found, strict=True):
            n_bands, bursts = levels.shape[-1], self.levels.bursts(levels)[0]
            above_usual = _excess(levels, self.levels.usual[:, None])
            taken = bursts[..., None] * above_usual * _TAKEN_IN_BURSTS[:n_bands]
            always = _excess(levels[self.tense], self.levels.channel) * _TAKEN_ALWAYS[:n_bands]
            taken[self.tense] = np.maximum(taken[self.tense], always)
            touched = taken.any(axis=(1, 2))
            courses = istft(spectra[touched] * taken[touched][..., bands], segment.stop - segment.start)
            np.matmul(self.patterns[:, touched], courses, out=artefact[:, segment])
        return artefact


def _excess(levels: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The share of the amplitude to take. The ``target`` power remains, so the spectrum gets no hole."""
    return 1 - np.sqrt(divided(target, levels).clip(0, 1))


def burst_times(signals: Signals, found: list[Frames], levels: Levels) -> np.ndarray:
    """The samples at which bursts at least double the fast power of the channels."""
    hop = _hop(signals.rate)
    return np.concatenate(
        [
            np.repeat(levels.bursts(part.levels)[1] > 1, hop)[hop // 2 :][: segment.stop - segment.start]
            for segment, part in zip(signals.segments, found, strict=True)
        ]
    )


def detect_muscle(components: Components, found: list[Frames], levels: Levels) -> list[Label]:
    """For each component, the evidence that it comes from a muscle."""
    powers = np.concatenate([part.levels for part in found], axis=1)
    in_bursts = np.vecmat(levels.bursts(powers)[0], powers - levels.usual[:, None]) / powers.shape[1]
    sensors, labels = components.sample.sensors, []
    for k, tension in enumerate(levels.tension()):
        mean, added = levels.usual[k] + in_bursts[k], in_bursts[k, _FAST].mean()
        share = float(divided(added, mean[_FAST].mean()))
        bursting = min(
            support(share, 0.5),
            support(divided(mean[_FAST].mean(), mean[_RHYTHMS].mean()), _FLAT),
            support(divided(added, levels.channel[_FAST].mean()), 0.25),
        )
        where = sensors.strongest(components.patterns[:, k])
        how = f"{share:.0%} of it in bursts" if bursting > tension else "throughout"
        reason = f"power that does not fall above 20 Hz, at {where}, {how}"
        labels.append(Label("muscle", reason, max(bursting, tension)))
    return labels


def learn_muscle(components: Components, levels: Levels, chosen: list[int], spared: list[int]) -> Muscle:
    """Bursts go from all components but the ``spared``. The ``chosen`` that never rest are lowered too."""
    patterns, tension = components.patterns[: components.sample.sensors.n_brain].copy(), levels.tension()
    patterns[:, spared] = 0
    return Muscle(components.filters, patterns, levels, [k for k in chosen if tension[k] >= 0.5])
