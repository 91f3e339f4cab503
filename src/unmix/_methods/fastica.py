"""FastICA, with scikit-learn's arguments."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from .._backend import Samples, is_lazy, like, to_numpy
from .._base import LinearSeparator
from .._ica import start
from .._optimize import Solution
from .._utils.linalg import adjoint, orthonormal_rows
from .._utils.progress import Progress
from .._utils.resampling import RandomState, generator
from .._utils.validation import Names, finite_samples, require_choice, require_count
from ..preprocessing import Whitened, Whitening, whiten
from .complex_fastica import complex_fastica

# A longer search wanders, and rounding in single precision can then lead it to another optimum.
_FAITHFUL_STEPS = 50
_NONLINEARITIES = {"logcosh": start.log_cosh, "exp": start.gaussian, "cube": start.cube}


def _users_nonlinearity(block: Any, fun: Callable[..., Any]) -> tuple[Any, Any]:
    """Call a function written for scikit-learn: it takes a source per row, and averages g'."""
    Y = to_numpy(block)
    result = fun(np.array(Y.T, float, order="C"))
    if not isinstance(result, tuple | list) or len(result) != 2 or np.shape(result[0]) != Y.T.shape:
        raise ValueError(
            "fun(x) must return g(x), in the shape of x, and the mean of g'(x) on the last axis."
        )
    g = np.asarray(result[0], Y.dtype).T
    slopes = len(Y) * np.reshape(result[1], (Y.shape[1], -1)).mean(axis=1)
    if not (np.isfinite(g).all() and np.isfinite(slopes).all()):
        raise ValueError(f"fun returned NaN or infinity for values between {Y.min():.3g} and {Y.max():.3g}.")
    return like(block, g), like(block, slopes, float)


@lru_cache(maxsize=1)
def _seeded_draws(seed: int, n: int) -> np.ndarray:
    """scikit-learn's start. Seeding its kind of generator costs more than all steps of a small fit."""
    return check_random_state(seed).normal(size=(n, n))


def _draws(random_state: Any, n: int) -> np.ndarray:
    if random_state is None or isinstance(random_state, Integral):
        return _seeded_draws(int(random_state or 0), n).copy()
    legacy = isinstance(random_state, np.random.RandomState)
    return (random_state if legacy else generator(random_state)).normal(size=(n, n))


def _principal_rotation(whitening: Whitening) -> np.ndarray:
    """The rotation from the whitened channels to principal components, signed as in scikit-learn."""
    axes, _, rotation = np.linalg.svd(whitening.basis, full_matrices=False)
    return np.where(axes[0].real < 0, -1, 1)[:, None] * rotation


class FastICA(LinearSeparator):
    """The fixed-point algorithm of Hyvarinen (1999), as a replacement for scikit-learn's class.

    Given the same ``random_state`` or ``w_init``, it takes the same steps as scikit-learn. Components
    come in unmix's order and sign, unless ``w_init`` or ``whiten=False`` is given.

    Parameters
    ----------
    n_components : int, optional
        By default, the rank of the data.
    outliers : "auto" or None
        Reject samples that dominate the covariance and belong to no source. None, the default, keeps
        all, as scikit-learn does.
    algorithm : {"parallel", "deflation"}
    whiten : {"unit-variance", "arbitrary-variance", False}
        The sources have variance 1, or 1 / n_samples. ``False`` takes the data as centred and white.
    fun : {"logcosh", "exp", "cube"} or callable
        A callable maps an array to g of each value and the mean of g' along the last axis. It is
        called on one block of samples at a time.
    fun_args : dict, optional
        ``{"alpha": a}``, from 1 to 2, for ``"logcosh"``; or the keywords of a callable.
    max_iter : int
    tol : float
        Stop when no direction has 1 - |cos| to its predecessor above this.
    w_init : array of shape (n_components, n_components), optional
        The start, acting on the principal components of all rows.
    whiten_solver : {"svd", "eigh"}
        Both give the same result, from unmix's one whitening.
    random_state : int, RandomState or Generator, optional
        Draws the start. By default the start is fixed, and is that of ``random_state=0``.
    device : str, optional
        A PyTorch device, such as ``"cuda"``, on which to run the passes over the samples.
    verbose : bool

    Attributes
    ----------
    whitening_ : ndarray of shape (n_components_, n_channels)
        Projects centred data on its principal components, each of length 1. Absent if ``whiten=False``.

    Notes
    -----
    Complex data is separated by a contrast of its own, and takes only ``n_components``, ``max_iter``
    and ``tol``.

    Examples
    --------
    >>> from unmix.datasets import make_mixture
    >>> from unmix.metrics import amari_error
    >>> X, _, A, _ = make_mixture(["laplace", "laplace", "uniform"], 5000, random_state=0)
    >>> amari_error(FastICA().fit(X).components_, A) < 0.05
    True
    """

    takes_complex = takes_lazy_rows = True

    def __init__(
        self,
        n_components: int | None = None,
        *,
        outliers: str | None = None,
        algorithm: str = "parallel",
        whiten: str | bool = "unit-variance",
        fun: str | Callable[..., Any] = "logcosh",
        fun_args: dict[str, Any] | None = None,
        max_iter: int = 200,
        tol: float = 1e-4,
        w_init: ArrayLike | None = None,
        whiten_solver: str = "svd",
        random_state: RandomState | np.random.RandomState = None,
        device: str | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.outliers = outliers
        self.algorithm = algorithm
        self.whiten = whiten
        self.fun = fun
        self.fun_args = fun_args
        self.max_iter = max_iter
        self.tol = tol
        self.w_init = w_init
        self.whiten_solver = whiten_solver
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    def _whiten(self, X: Samples, names: Names) -> Whitened:
        require_choice(self.whiten_solver, "whiten_solver", ("svd", "eigh"))
        n_components = self.n_components
        if self.whiten is False:
            if n_components is not None:
                warnings.warn("n_components is ignored, as whiten=False.", stacklevel=3)
            data, identity = whiten(X, 1, outliers=self.outliers, names=names), np.eye(X.shape[1])
            unchanged = replace(
                data.whitening, mean=np.zeros_like(data.whitening.mean), matrix=identity, basis=identity
            )
            return replace(data, whitening=unchanged)
        require_choice(self.whiten, "whiten (unless False)", ("unit-variance", "arbitrary-variance"))
        if n_components is not None and require_count(n_components, "n_components") > min(X.shape):
            warnings.warn(
                f"n_components is too large for the data of shape {X.shape}: all components are kept.",
                stacklevel=3,
            )
            n_components = None if len(X) >= X.shape[1] else len(X) - 1
        return whiten(X, n_components, outliers=self.outliers, mixed_units=False, names=names)

    def _nonlinearity(self) -> start.Nonlinearity:
        arguments = {} if self.fun_args is None else self.fun_args
        if not isinstance(arguments, dict):
            raise ValueError(f"fun_args must be a dict or None, not {arguments!r}.")
        if callable(self.fun):
            return partial(_users_nonlinearity, fun=partial(self.fun, **arguments))
        name, alpha = require_choice(self.fun, "fun", _NONLINEARITIES), arguments.get("alpha", 1)
        if not 1 <= alpha <= 2:
            raise ValueError(f"alpha must be in [1,2], not {alpha!r}.")
        if name == "logcosh" and alpha != 1:
            return partial(start.steep_log_cosh, alpha=float(alpha))
        return _NONLINEARITIES[name]

    def _start(self, whitening: Whitening) -> np.ndarray:
        n = len(whitening.matrix)
        if self.w_init is not None:
            W = finite_samples(self.w_init, name="w_init")
            if W.shape != (n, n):
                raise ValueError(f"w_init has invalid shape {W.shape}: {n} components need {(n, n)}.")
            if not W.any(axis=1).all():
                raise ValueError("w_init has a row of zeros, which gives no direction to start from.")
        else:
            W = _draws(self.random_state, n)
        return W if self.whiten is False else W @ _principal_rotation(whitening)

    def _solve(self, data: Whitened, progress: Progress) -> Solution:
        require_choice(self.algorithm, "algorithm", ("parallel", "deflation"))
        nonlinearity = self._nonlinearity()
        stop: dict[str, Any] = {"max_iter": self.max_iter, "tol": self.tol, "progress": progress}
        if np.iscomplexobj(data.whitening.mean):
            if self.algorithm != "parallel" or self.w_init is not None or nonlinearity is not start.log_cosh:
                raise ValueError(
                    "algorithm, fun, fun_args and w_init apply to real data, but the data is complex."
                )
            if not isinstance(data.X, np.ndarray):
                raise ValueError("Complex data must be a NumPy array in memory, and takes no device.")
            return complex_fastica(data.shuffled(), **stop)
        W, iterate = self._start(data.whitening), start.deflated_fixed_points
        if self.algorithm == "parallel":
            W, iterate = orthonormal_rows(W), start.symmetric_fixed_points

        def solve(Z: Samples, W: np.ndarray, **changes: Any) -> Solution:
            return iterate(partial(start.newton_update, Z, nonlinearity), W, **stop | changes)

        Z = data.shuffled()
        if is_lazy(Z):  # each step reads the whole recording, so take most of them in memory
            return solve(Z, solve(Z.cached, W).estimate)
        chosen_start = self.w_init is not None or self.random_state is not None
        if not (chosen_start and isinstance(Z, np.ndarray) and self.max_iter > _FAITHFUL_STEPS):
            return solve(Z, W)
        solution = solve(Z, W, max_iter=_FAITHFUL_STEPS)
        del Z
        return solution if solution.converged else solve(data.in_order(), W)

    def _adopt(self, unmixing: np.ndarray, whitening: Whitening) -> np.ndarray:
        order = super()._adopt(unmixing, whitening)
        if self.w_init is None and self.whiten is not False:
            return order
        self.components_, self.mixing_ = unmixing @ whitening.matrix, whitening.basis @ adjoint(unmixing)
        return np.arange(len(unmixing))

    def _describe(self, data: Whitened, solution: Solution, order: np.ndarray) -> None:
        length = np.sqrt(data.shape[0])
        if self.whiten is not False:
            self.whitening_ = _principal_rotation(data.whitening) @ data.whitening.matrix / length
        if self.whiten == "arbitrary-variance":
            self.components_, self.mixing_ = self.components_ / length, self.mixing_ * length

    def transform(self, X: ArrayLike, copy: bool = True, *, out: Any = None) -> np.ndarray:
        """The sources of ``X``. Whatever ``copy`` says, ``X`` is neither copied nor changed."""
        return super().transform(X, out=out)

    def inverse_transform(self, X: ArrayLike, copy: bool = True) -> np.ndarray:
        """The recording that the sources ``X`` make. Whatever ``copy`` says, ``X`` is not changed."""
        return super().inverse_transform(X)
