"""What the directions that a linear model leaves out say of its outputs: other sources, and sensor noise."""

from typing import Any, NamedTuple

import numpy as np

from .._backend import subsample
from ..preprocessing import count_for
from ._examined import identifiable_of, n_outliers_of

_MOST_SPARE = 8  # directions. Weaker ones can add little to any output.
_MOST_CHANNELS = 1024
_ROWS = 2**13
_FLAT_FLOOR = 2  # directions of equal variance
_UNUSED = 0.03  # of a direction's power, in all outputs together: about what sampling error takes up


class Spare(NamedTuple):
    """What a model leaves out.

    Attributes
    ----------
    rows : ndarray of shape (k, n_channels)
        They extract the strongest of what the components do not explain, at unit variance.
    noise : ndarray of shape (n,)
        The share of sensor noise in each output, at the least.
    """

    rows: np.ndarray
    noise: np.ndarray

    @classmethod
    def none(cls, model: Any) -> "Spare":
        return cls(np.empty((0, model.n_features_in_)), np.zeros(model.n_components_))


def spare_directions(model: Any, X: np.ndarray) -> Spare:
    """What a linear model leaves out, if its ``components_`` invert its ``mixing_``.

    Sensor noise is taken to be in all directions what it is in the weakest, if that holds no source: if the
    model has dropped it, or if it belongs to a flat floor of directions that came out as Gaussian.
    """
    n, rank = model.n_components_, model.rank_
    identifiable = identifiable_of(model)
    gaussian = np.count_nonzero(~identifiable)
    if (rank <= n and gaussian < _FLAT_FLOOR) or X.shape[1] > min(_MOST_CHANNELS, len(X) // 2):
        return Spare.none(model)
    rows = model._centred(subsample(X, min(max(_ROWS, 8 * X.shape[1]), max(len(X) // 4, 2048))))
    if n_outliers := n_outliers_of(model):
        n_fitted = getattr(model, "n_samples_", len(X))  # which a model of format 1 lacks
        trimmed = min(2 * n_outliers / n_fitted + 1e-3, 0.5)
        length = np.linalg.norm(rows / (np.median(abs(rows), axis=0) + 1e-300), axis=1)
        rows = rows[length <= np.quantile(length, 1 - trimmed)]
    unit = abs(rows).max()
    rows /= unit
    C, W, A = rows.conj().T @ rows / len(rows), model.components_ * unit, model.mixing_ / unit
    values, vectors = np.linalg.eigh(C.conj())
    values, weakest = values[::-1][:rank], vectors[:, -rank]
    floor = rank - count_for("auto", values, len(rows)) if values[-1] > 0 else 0
    unused = np.linalg.norm(W[identifiable] @ weakest) ** 2 * values[-1] < _UNUSED
    is_noise = unused and (rank > n or _FLAT_FLOOR <= floor <= gaussian)
    noise = np.minimum(is_noise * max(values[-1], 0) * np.vecdot(W, W).real, 1) * identifiable

    rest = np.eye(len(C)) - A @ W
    values, vectors = np.linalg.eigh(rest @ C.conj() @ rest.conj().T)
    kept = np.argsort(-values)[: min(max(rank - n, 0), _MOST_SPARE)]
    kept = kept[values[kept] > 1e-12 * C.diagonal().real.max()]
    return Spare((vectors[:, kept] / np.sqrt(values[kept])).conj().T @ rest / unit, noise)
