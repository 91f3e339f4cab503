"""Infomax: maximum likelihood with a fixed source density, by the default's optimiser.

The plain form (Bell and Sejnowski 1995) has -log p(y) = log cosh y: the logistic density, in a scale
that changes nothing. The extended form (Lee, Girolami and Sejnowski 1999) has y^2 / 2 + k log cosh y,
with k = 1 for a super-Gaussian source and k = -1 for a sub-Gaussian one.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._backend import (
    Samples,
    add_up,
    cache_chunks,
    coarse_to_fine,
    column_sums,
    like,
    namespace,
    numpy_type,
    sum_chunks,
)
from .._base import LinearSeparator, given_start
from .._ica.start import rough_fastica
from .._optimize import (
    DescentOptions,
    Objective,
    Preconditioner,
    Solution,
    Status,
    descend,
    lifted,
    pair_solver,
)
from .._utils.progress import Progress, silent
from ..preprocessing import Whitened

_FOLD = 16  # the rows whose product shares one logarithm
_EARLY_STEPS = 12  # these move far, so each measures the curvature
_MOST_FLIPS = 12  # a nearly Gaussian source may ask for the other k at each optimum, for ever
_START_STEPS = 15
_GROWTH = 8  # from one subsample to the next
_COARSE_TOL = 0.1  # times a subsample's sampling error

_PICARD = DescentOptions(memory=7, step_sizes=tuple(0.5**k for k in range(10)), try_gradient=True)


def _chunk_sums(Y: Any, signs: Any, curvature: bool) -> tuple[Any, ...]:
    """With t = tanh y, the sums of k log cosh y and t y^T; for the ``curvature``, of t^2 (y^2)^T and t^2."""
    xp = namespace(Y)
    T = xp.tanh(Y)
    sums = [like(Y, T.T @ Y, float)]
    if curvature:
        squares = T * T
        sums += [squares.T @ (Y * Y), like(Y, column_sums(squares), float)]
    Y, T = xp.abs(Y, out=Y), xp.abs(T, out=T)
    T += 1
    # log cosh y = |y| - log(1 + |t|), which cannot overflow. One logarithm serves a product of many rows.
    fold = len(T) // _FOLD
    products = T[: _FOLD * fold].reshape(_FOLD, fold, T.shape[1]).prod(0)
    parts = [
        (part @ signs).sum(dtype=xp.float64) for part in (Y, xp.log(products), xp.log(T[_FOLD * fold :]))
    ]
    return parts[0] - parts[1] - parts[2], *sums  # the line search needs double precision


def _sums(Z: Any, W: np.ndarray, signs: np.ndarray, curvature: bool) -> tuple[Any, ...]:
    columns, signs = like(Z, W.T), like(Z, signs)
    return add_up(_chunk_sums(Z[rows] @ columns, signs, curvature) for rows in cache_chunks(Z))


class FixedDensity(Objective):
    """The negative log-likelihood per sample of whitened ``Z``, for given ``signs`` k.

    The curvature changes slowly and costs a third of a pass, so it is measured only every ``refresh``
    steps. With it come the signs that would make ``W`` stable. While these ``wanted`` signs differ from
    ``signs`` the objective counts as converged, so that the caller can change them.
    """

    def __init__(self, Z: Samples, extended: bool, as_picard: bool = False) -> None:
        self.Z, self.extended, self.as_picard = Z, extended, as_picard
        self.refresh, self.least_curvature = (1, 0.01) if as_picard else (6, 0.05)
        self.signs = self.wanted = np.ones(Z.shape[1])
        self.flips, self.n_steps = np.zeros(Z.shape[1], int), 0

    def loss(self, W: np.ndarray) -> tuple[np.ndarray, float]:
        W = W.astype(numpy_type(self.Z)).astype(float)  # the determinant must be that of the matrix in use
        curvature = self.n_steps < _EARLY_STEPS or self.n_steps % self.refresh == 0
        sums = sum_chunks(partial(_sums, W=W, signs=self.signs, curvature=curvature), self.Z)
        loss, *means = (total / len(self.Z) for total in sums)
        self.trial = W, means
        return W, loss + self.extended * np.vdot(W, W) / 2 - np.linalg.slogdet(W)[1]

    def derivatives(self) -> tuple[np.ndarray, Preconditioner]:
        W, (products, *second) = self.trial
        covariance, signs = W @ W.T, self.signs[:, None]
        if second:
            variance, (squares, tanh_squares) = covariance.diagonal(), second
            self.h = signs * (variance - squares) + self.extended * variance
            sub_gaussian = self.extended & ((1 - tanh_squares) * variance < products.diagonal())
            self.wanted = np.where(self.flips < _MOST_FLIPS, np.where(sub_gaussian, -1.0, 1.0), self.signs)
        self.n_steps += 1
        pairs = pair_solver(lifted(self.h, self.least_curvature))
        scales = np.maximum(self.h.diagonal() + 1, self.least_curvature)
        gradient = signs * products + self.extended * covariance - np.eye(len(W))
        return gradient, lambda G: pairs(G) + np.diag(G.diagonal() / scales)

    def shorten(self, G: np.ndarray, D: np.ndarray) -> np.ndarray:
        return D if self.as_picard else super().shorten(G, D)

    def residual(self, G: np.ndarray, D: np.ndarray) -> float:
        """The largest entry of the relative gradient."""
        return float(abs(G).max()) if (self.signs == self.wanted).all() else -np.inf

    def change_signs(self) -> bool:
        """Take the wanted signs, and say whether any is new."""
        changed = self.signs != self.wanted
        self.signs, self.flips = self.wanted, self.flips + changed
        self.n_steps -= self.n_steps % self.refresh  # the curvature has changed with them
        return bool(changed.any())


def infomax(
    Z: Samples,
    W: np.ndarray,
    *,
    extended: bool,
    max_iter: int,
    tol: float,
    as_picard: bool = False,
    progress: Progress = silent,
) -> Solution:
    """Maximise the likelihood of whitened samples ``Z``, from ``W``.

    ``as_picard`` takes the steps of the Picard package, which are slower and may end at another optimum.
    """
    options = _PICARD if as_picard else DescentOptions()
    objective, n_iter = FixedDensity(Z, extended, as_picard), 0
    while True:
        solution = descend(
            objective, W, max_iter=max_iter - n_iter, tol=tol, options=options, progress=progress
        )
        W, n_iter = solution.estimate, n_iter + solution.n_iter
        if not objective.change_signs():
            return replace(solution, n_iter=n_iter)


class Infomax(LinearSeparator):
    """Maximum likelihood with a fixed source density: the usual ICA of EEG research.

    It solves the problem of EEGLAB's ``runica``, MNE's ``infomax`` and Picard with ``ortho=False``.
    The sources are not forced to be uncorrelated.

    Parameters
    ----------
    n_components : int, optional
        By default, the rank of the data.
    outliers : "auto" or None, as in ``unmix.preprocessing.whiten``
    extended : bool
        Choose a super- or sub-Gaussian density for each source (Lee, Girolami and Sejnowski 1999). Without
        it (Bell and Sejnowski 1995), sub-Gaussian sources such as line noise are not separated.
    components_init : array of shape (n_components, n_channels), optional
        An unmixing matrix for the channels to start from, such as another model's ``components_``. The
        steps are then Picard's, in double precision. By default the start is the sphered channels, after a
        few steps of FastICA unless ``extended``.
    max_iter : int
    tol : float
        Stop when no entry of the relative gradient is above this; from a given start, above a tenth of it,
        so that no plateau is taken for the optimum. The gradient's sampling error is 1 / sqrt(n_samples).
    device : str, optional
        A PyTorch device, such as ``"cuda"``, on which to run the passes over the samples.
    verbose : bool

    Examples
    --------
    >>> from unmix.datasets import make_mixture
    >>> from unmix.metrics import amari_error
    >>> X, _, A, _ = make_mixture(["laplace", "laplace", "uniform"], 5000, random_state=0)
    >>> amari_error(Infomax().fit(X).components_, A) < 0.05
    True
    """

    takes_lazy_rows = True

    def __init__(
        self,
        n_components: int | None = None,
        *,
        outliers: str | None = "auto",
        extended: bool = True,
        components_init: ArrayLike | None = None,
        max_iter: int = 2000,
        tol: float = 1e-4,
        device: str | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.outliers = outliers
        self.extended = extended
        self.components_init = components_init
        self.max_iter = max_iter
        self.tol = tol
        self.device = device
        self.verbose = verbose

    def _start(self, data: Whitened, Z: Samples) -> np.ndarray:
        if self.components_init is None:  # on EEG, FastICA's outputs lead the extended form to poorer optima
            return np.eye(data.shape[1]) if self.extended else rough_fastica(Z, max_iter=_START_STEPS)
        return given_start(self.components_init, data.whitening)

    def _solve(self, data: Whitened, progress: Progress) -> Solution:
        if self.extended not in (True, False):
            raise ValueError(f"extended must be True or False, not {self.extended!r}.")
        # Which of a real recording's many optima a start leads to depends on every step, and on rounding.
        exact = self.components_init is not None and isinstance(data.X, np.ndarray)
        Z = data.in_order() if exact else data.shuffled()
        levels = [Z] if exact else coarse_to_fine(Z, max(4000, 8 * Z.shape[1] ** 2), _GROWTH)
        solve = partial(infomax, extended=bool(self.extended), as_picard=exact, progress=progress)
        W, tol = self._start(data, levels[0]), self.tol / 10 if exact else self.tol
        for level in levels[:-1]:
            coarse_tol = max(tol, _COARSE_TOL / len(level) ** 0.5)
            W = solve(level, W, max_iter=self.max_iter, tol=coarse_tol).estimate
        found = solve(Z, W, max_iter=self.max_iter, tol=tol)
        if found.status is Status.STALLED and isinstance(Z, np.ndarray) and not exact:
            # Single precision resolves the gradient to about 1e-5 only.
            rest = solve(data.in_order(), found.estimate, max_iter=self.max_iter - found.n_iter, tol=tol)
            found = replace(rest, n_iter=found.n_iter + rest.n_iter)
        return replace(found, status=Status.CONVERGED) if found.residual < self.tol else found
