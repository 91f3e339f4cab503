"""Infomax, plain and extended."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .._blocks import Samples, Stream
from .._core.checks import finite_samples
from .._core.linalg import unit_rows
from .._core.progress import Progress
from .._core.solution import Solution
from .._solvers.contrasts.infomax import infomax
from .._solvers.fixed_point import rough_fastica
from ..moments.whitening import Whitened
from .bases.linear import LinearSeparator

_START_STEPS = 15
_GROWTH = 8
_HEAD_TOL = 0.1  # times a head's sampling error


def _heads(Z: Samples) -> list[Samples]:
    """Growing fair subsamples, in memory, on which most steps can be taken at a fraction of the cost."""
    heads: list[Samples] = [Z.head] if isinstance(Z, Stream) and Z.head is not None else []
    fewest = max(4000, 8 * Z.shape[1] ** 2)
    while len(smallest := [*heads, Z][0]) >= _GROWTH * fewest:
        heads.insert(0, smallest[: len(smallest) // _GROWTH])
    return heads


class Infomax(LinearSeparator):
    """Maximum likelihood with a fixed source density: the usual ICA of EEG research.

    It solves the problem of EEGLAB's ``runica``, MNE's ``infomax`` and Picard with ``ortho=False``.
    The sources are not forced to be uncorrelated.

    Parameters
    ----------
    n_components : int, optional
        By default, the rank of the data.
    extended : bool
        Choose a peaked or a flat density for each source (Lee, Girolami and Sejnowski 1999). Without
        it (Bell and Sejnowski 1995), flat sources such as mains hum are not separated.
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

    Attributes
    ----------
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> from unmix.datasets import make_mixture
    >>> from unmix.metrics import amari_error
    >>> X, _, A, _ = make_mixture("bbc", 5000, random_state=0)
    >>> amari_error(Infomax().fit(X).components_, A) < 0.05
    True
    """

    takes_streams = True

    def __init__(
        self,
        n_components: int | None = None,
        *,
        extended: bool = True,
        components_init: ArrayLike | None = None,
        max_iter: int = 2000,
        tol: float = 1e-4,
        device: str | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.extended = extended
        self.components_init = components_init
        self.max_iter = max_iter
        self.tol = tol
        self.device = device
        self.verbose = verbose

    def _start(self, data: Whitened, Z: Samples) -> np.ndarray:
        if self.components_init is None:  # on EEG, FastICA's outputs lead the extended form to poorer optima
            return np.eye(data.shape[1]) if self.extended else rough_fastica(Z, max_iter=_START_STEPS)
        W, shape = finite_samples(self.components_init, name="components_init"), data.whitening.matrix.shape
        if W.shape != shape:
            raise ValueError(
                f"components_init must be (n_components, n_channels), here {shape}, not {W.shape}."
            )
        W = W @ data.whitening.basis
        if not W.any(axis=1).all() or np.linalg.matrix_rank(unit_rows(W), tol=1e-6) < len(W):
            raise ValueError(
                "components_init is singular: on X, one of its outputs is a mixture of the others."
            )
        return unit_rows(W)

    def _solve(self, data: Whitened, progress: Progress) -> Solution:
        if self.extended not in (True, False):
            raise ValueError(f"extended must be True or False, not {self.extended!r}.")
        # Which of a real recording's many optima a start leads to depends on every step, and on rounding.
        exact = self.components_init is not None and isinstance(data.X, np.ndarray)
        Z = data.in_order() if exact else data.shuffled()
        heads = _heads(Z)
        W = self._start(data, [*heads, Z][0])
        solve = partial(
            infomax,
            extended=bool(self.extended),
            max_iter=self.max_iter,
            tol=self.tol / 10 if exact else self.tol,
            as_picard=exact,
            progress=progress,
        )
        for head in [] if exact else heads:
            W = solve(head, W, tol=max(self.tol, _HEAD_TOL / len(head) ** 0.5)).unmixing
        return solve(Z, W)
