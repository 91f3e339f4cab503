"""Recognising sound from a room, and saying what was counted in it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.fft

from .._backend import stratified_rows
from .._methods.iva.estimator import IVA, MAX_SOURCES
from .._utils.wording import argument
from ..io import Recording
from ..preprocessing import whiten

_FRAME_SECONDS = 0.064
_LEAST_FRAMES, _MOST_FRAMES = 40, 160
_PLAINLY_DELAYED = 0.1  # simulated rooms gave 0.06 to 0.5, and instantaneous mixtures up to 0.06


def _imaginary_coherence(frames: np.ndarray) -> float:
    """Its mean square over frequency, between the first principal component and its most coherent partner."""
    n_frames, length, n_channels = frames.shape
    white = np.asarray(whiten(frames.reshape(-1, n_channels), outliers=None), np.float32)
    spectra = scipy.fft.rfft(white.reshape(n_frames, length, -1) * np.hanning(length)[:, None], axis=1)
    power = (abs(spectra) ** 2).sum(axis=0) + 1e-30
    cross = (spectra[:, :, :1].conj() * spectra[:, :, 1:]).sum(axis=0)
    squared = cross.imag**2 / (power[:, :1] * power[:, 1:])
    return float(np.average(squared, axis=0, weights=np.sqrt(power[:, 0])).max(initial=0))


def plainly_from_a_room(recording: Recording, parameters: Mapping[str, Any]) -> bool:
    """Whether the channels of a sound differ by delays so clearly that ICA need not be tried.

    An instantaneous mixture of independent sources has real cross-spectra. Delays and echoes do not.
    The answer is no if the user's ``parameters`` are not for IVA.
    """
    possible = [None, *range(1, min(recording.data.shape[1], MAX_SOURCES) + 1)]
    if set(parameters) - {"n_components"} or parameters.get("n_components") not in possible:
        return False
    length = round(_FRAME_SECONDS * (recording.rate or 0))
    if recording.kind != "audio" or length < 16 or len(recording.data) < _LEAST_FRAMES * length:
        return False
    starts = length * stratified_rows(len(recording.data) // length, _MOST_FRAMES)
    frames = np.array([recording.data[start : start + length] for start in starts])
    if not np.isfinite(frames).all() or not np.ptp(frames, axis=(0, 1)).any():
        return False  # the fit will say what is wrong
    return _imaginary_coherence(frames) > _PLAINLY_DELAYED


def count_note(model: Any) -> list[str]:
    """How to overrule a fitted IVA that has counted fewer sources than there are microphones."""
    if not isinstance(model, IVA) or model.n_components is not None or model.n_components_ == model.rank_:
        return []
    return [
        f"The sources were counted: besides {model.n_components_}, the microphones hold only echoes and "
        f"noise. If one is missing, set {argument('n_components', model.n_components_ + 1)}."
    ]
