"""Split-half reliability: how well each component comes back in fits to half of the recording.

A fit to a random half differs from the whole fit by as much as that differs from the truth, like a
bootstrap sample at half the cost. Whole segments are drawn, so that autocorrelation is kept.
"""

import warnings
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse.linalg import aslinearoperator
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from .._backend import edges_among
from .._utils.linalg import adjoint

_N_SEGMENTS = 16
_SPLITS = 2  # four halves cost two fits
_AFRESH = {"verbose": False, "w_init": None, "components_init": None}  # a given start would favour its answer


def _halves(n_samples: int) -> list[np.ndarray]:
    rng, segment = np.random.default_rng(0), np.arange(n_samples) * _N_SEGMENTS // n_samples
    splits = (rng.permutation(_N_SEGMENTS)[segment] % 2 == 0 for _ in range(_SPLITS))
    return [half for split in splits for half in (split, ~split)]


def _refitted(model: Any, X: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The unmixing matrix of a model like this one. A half that cannot be fitted gives no components."""
    twin = clone(model)
    twin.set_params(**{name: value for name, value in _AFRESH.items() if name in twin.get_params(False)})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # an unsettled fit shows in the result
        try:
            return twin.fit(X, **({"edges": edges} if has_fit_parameter(twin, "edges") else {})).components_
        except ValueError:
            return np.empty((0, X.shape[1]))


def _covariance(X: np.ndarray) -> Any:
    """That of centred rows. For wide data it is an operator, as the matrix would be far larger than X."""
    left, right = X.T, X.conj() / len(X)
    return left @ right if len(X) >= X.shape[1] else aslinearoperator(left) @ aslinearoperator(right)


def split_half_reliability(
    model: Any, X: np.ndarray, edges: np.ndarray, ordinary: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Per component, its mean correlation with its match in the refits; and their root mean square crosstalk.

    ``ordinary`` holds centred rows of ``X``, on which the correlations are taken.
    """
    size = abs(ordinary[:: max(len(ordinary) // 256, 1)]).max(axis=0)
    size[size == 0] = 1
    C, W = _covariance(ordinary / size), model.components_ * size
    deviation = np.sqrt(np.vecdot(W, W @ C).real)[:, None]
    W, A = W / deviation, model.mixing_ / size[:, None] * deviation.T
    correlations, crosstalk = [], []
    for half in _halves(len(X)):
        V = _refitted(model, X.compress(half, axis=0), edges_among(np.flatnonzero(half), edges)) * size
        matched = np.zeros_like(W)
        V /= np.sqrt(np.vecdot(V, V @ C).real)[:, None]
        correlation = W @ C @ adjoint(V)
        rows, columns = linear_sum_assignment(abs(correlation), maximize=True)
        matched[rows] = V[columns] * np.sign(correlation[rows, columns])[:, None]
        correlations.append(abs(np.vecdot(matched, W @ C)))
        crosstalk.append(abs((matched - W) @ A) ** 2)
    return np.minimum(np.mean(correlations, axis=0), 1), np.sqrt(np.mean(crosstalk, axis=0))
