"""An ``mne.io.Raw`` whose samples are computed while MNE saves it."""

from collections.abc import Sequence
from typing import Any

import mne
import numpy as np

from ..._backend import LazyColumn, buffered, sample_times
from .._changes import Changes


class LazyRaw(mne.io.BaseRaw):
    """A Raw that takes each channel from the last of the ``layers`` that has it.

    MNE asks for a second or so at a time, and a layer is read only if one of its channels is asked for.
    """

    def __init__(self, info: Any, layers: Sequence[Changes], first_samp: int, buffer_seconds: float) -> None:
        holders = {place: (k, j) for k, layer in enumerate(layers) for j, place in enumerate(layer.places)}
        extras = {
            "first_samp": first_samp,
            "values": [buffered(layer.values) for layer in layers],
            "holders": np.array([holders[place] for place in range(info["nchan"])]),
        }
        super().__init__(
            info,
            first_samps=[first_samp],
            last_samps=[first_samp + len(layers[0].values) - 1],
            raw_extras=[extras],
            dtype=np.result_type(*(layer.values.dtype for layer in layers), float),
            buffer_size_sec=buffer_seconds,
            verbose="error",
        )

    @property
    def times(self) -> LazyColumn:
        """MNE would make an array of all times, just to take its first entry or its length."""
        return sample_times(int(self.n_times), self.info["sfreq"])

    def _read_segment_file(
        self, data: np.ndarray, idx: Any, fi: int, start: int, stop: int, cals: Any, mult: Any
    ) -> None:
        """What each of MNE's readers supplies. The layers are calibrated already."""
        extras = self._raw_extras[fi]
        rows = slice(start - extras["first_samp"], stop - extras["first_samp"])
        layer, column = extras["holders"][idx].T
        for k in np.unique(layer):
            data[layer == k] = extras["values"][k][rows].T[column[layer == k]]
