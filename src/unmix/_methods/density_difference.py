"""ICA by the least density difference between every two outputs."""

from typing import Any

import numpy as np

from .._backend import stratified_rows
from .._base import LinearSeparator
from .._density.gaussian import ORDERS, derivatives, require_affordable, rule_of_thumb
from .._optimize import Solution
from .._utils.progress import Progress, silent
from .._utils.validation import require_choice, require_count, require_positive
from ..independence import density_difference, select_bandwidth
from ..preprocessing import Whitened
from .pair_histograms import even_nodes, rotated_histograms
from .pair_sweep import Profile, by_angle, minimize_dependence, rotation

_VALUES_PER_PAIR = 20  # of the contrast, in a whole search
_NODES_PER_WIDTH = 2
_MOST_NODES = 750
_MOST_CENTRES, _NARROWEST = 300, 0.05
_REACH = 4.5  # deviations; beyond, the squared density counts for nothing


class _Spectrum:
    """The density difference of rotated pairs in an orthonormal basis of real waves, cos + sin.

    The pairs are binned on one fixed grid: cruder than the general lattice, and far faster. The kernel leaves
    fewer frequencies than there are nodes: they end at ``cutoff`` over its width.
    """

    def __init__(self, width: float, cutoff: float) -> None:
        step = width / _NODES_PER_WIDTH
        if 2 * _REACH / step > _MOST_NODES:
            raise ValueError(
                f"A bandwidth of {width:g} is too narrow to bin. Widen it, or use estimator='exact'."
            )
        self.nodes = even_nodes(step, _REACH)
        period = 2 * self.nodes[-1] + 5 * width  # the margin keeps the two ends from meeting
        count = int(cutoff * period / (2 * np.pi * width))
        self.omega = 2 * np.pi / period * np.arange(-count, count + 1)
        self.kernel = np.exp(-((width * self.omega) ** 2) / 2) / np.sqrt(period)
        self.smoothing = self.kernel / np.sinc(self.omega * step / (2 * np.pi)) ** 2  # binning smooths too
        self._at_nodes = self.waves(self.nodes)

    def waves(self, points: np.ndarray) -> np.ndarray:
        return np.cos((points[..., None] * self.omega - np.pi / 4).astype(np.float32)) * 2**0.5

    def __call__(self, pairs: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """``(n_pairs, n_angles, n_waves, n_waves)``, still to be multiplied by ``smoothing`` on both axes."""
        joint = self._at_nodes.T @ rotated_histograms(pairs, angles, self.nodes) @ self._at_nodes
        joint /= pairs.shape[2]
        zero = len(self.omega) // 2
        joint -= joint[..., zero, None] * joint[..., zero, None, :]  # frequency 0 gives the marginals
        return joint


def binned_profile(measure: str, width: float) -> Profile:
    """The measure of rotated pairs: the power of their density difference, weighted by frequency."""
    spectrum = _Spectrum(width, 2.4 + ORDERS[measure] / 2)
    along = [(spectrum.smoothing * spectrum.omega**order) ** 2 for order in range(ORDERS[measure] + 1)]
    weights = sum(np.outer(along[first], along[second]) for first, second in derivatives(measure, 2))
    return lambda pairs, angles: (
        np.square(spectrum(pairs, angles)).reshape(*angles.shape, -1) @ np.ravel(weights)
    )


def least_squares_profile(
    measure: str, width: float, grid: bool, centres: int, regularization: float
) -> Profile:
    """The part of that power which a ridge fit by Gaussians on the centres explains."""
    spectrum, orders = _Spectrum(width, 3 + ORDERS[measure] / 2), derivatives(measure, 2)

    def derivative(D: np.ndarray, order: tuple[int, ...]) -> np.ndarray:
        """Up to its sign. Differentiation turns a wave into that of the opposite frequency."""
        first, second = (spectrum.smoothing * spectrum.omega**k for k in order)
        return (D * np.outer(first, second))[..., :: (-1) ** order[0], :: (-1) ** order[1]]

    def profile(pairs: np.ndarray, angles: np.ndarray) -> np.ndarray:
        places = rotation(angles) @ pairs[:, None, :, stratified_rows(pairs.shape[2], centres)]
        gaussians = spectrum.waves(np.clip(places, *spectrum.nodes[[0, -1]])) * spectrum.kernel
        difference, (left, right) = spectrum(pairs, angles), np.moveaxis(gaussians, 2, 0)
        targets = np.array([derivative(difference, order) for order in orders])
        if grid:
            (e, U), (f, V) = np.linalg.eigh(left.mT @ left), np.linalg.eigh(right.mT @ right)
            missed = regularization / (abs(e[..., None] * f[..., None, :]) + regularization)
            return np.sum((U.mT @ targets @ V) ** 2 * (1 - missed**2), axis=(0, 3, 4))
        h = np.moveaxis(np.vecdot(left @ targets, right), 0, -1)
        gram = (left @ left.mT) * (right @ right.mT)
        theta = np.linalg.solve(gram + regularization * np.eye(h.shape[2]), h)
        return np.sum(theta * (h + regularization * theta), axis=(2, 3))

    return profile


def _can_batch_fits(centres: Any, width: float) -> bool:
    """Whether the fits of many angles can be held at once."""
    return np.ndim(centres) == 0 and require_count(centres, "centres") <= _MOST_CENTRES and width > _NARROWEST


def _width(Z: np.ndarray, W: np.ndarray, measure: str, bandwidth: str | float) -> float:
    """One width for every pair and angle, or their contrasts could not be compared."""
    if not isinstance(bandwidth, str):
        return require_positive(bandwidth, "bandwidth")
    if bandwidth == "rot":  # it needs only the numbers of rows and columns
        return rule_of_thumb(Z[:, :2], ORDERS[measure])
    pairs = (Z @ W[k : k + 2].T for k in range(0, len(W) - 1, 2))
    return float(np.median([select_bandwidth(pair, bandwidth, measure) for pair in pairs]))


def minimize_density_difference(
    Z: np.ndarray,
    measure: str,
    estimator: str,
    bandwidth: str | float,
    options: dict[str, Any],
    *,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
) -> Solution:
    """Rotate whitened, shuffled ``Z`` to the least density difference of every pair."""
    require_choice(measure, "measure", ORDERS)
    require_choice(options["mode"], "mode", ("kde", "empirical"))
    if estimator == "exact":
        require_affordable(_VALUES_PER_PAIR * Z.size**2, "Use estimator='auto'.")

    def profile_for(rows: np.ndarray, W: np.ndarray) -> Profile:
        width = _width(rows, W, measure, bandwidth)
        if estimator in ("auto", "binned"):
            return binned_profile(measure, width)
        centres = options["centres"]
        fits_kde = estimator in ("ls-paired", "ls-grid") and options["mode"] == "kde"
        if fits_kde and _can_batch_fits(centres, width):
            regularization = require_positive(options["regularization"], "regularization")
            return least_squares_profile(measure, width, estimator == "ls-grid", centres, regularization)
        return by_angle(lambda Y: density_difference(Y, measure, estimator, width, **options))

    return minimize_dependence(Z, profile_for, max_iter=max_iter, tol=tol, progress=progress)


class DensityDifferenceICA(LinearSeparator):
    """ICA that makes the joint density of every two outputs equal the product of their own.

    It assumes nothing about the sources' shapes. Each dependent pair of whitened outputs is rotated to the
    best of all angles, so multimodal sources do not trap it. See Dharmani, *Gradient of probability
    density functions based contrasts for blind source separation*.

    Parameters
    ----------
    n_components : int, optional
        The rank of the data, by default.
    outliers : "auto" or None, as in ``unmix.preprocessing.whiten``
    measure : {"fd", "gfd", "hfd", "mixed"}
        See ``unmix.independence.density_difference``.
    estimator : {"auto", "binned", "exact", "ls-paired", "ls-grid"}
        ``"auto"`` is ``"binned"``. The others are slower, and no more accurate.
    bandwidth : {"rot", "exrot", "exrot-tensor", "cv"} or float
        A rule is applied once, before the sweeps.
    centres, regularization, mode
        For the least-squares estimators; see ``unmix.independence.fit_difference``.
    max_iter : int
        The most sweeps over all pairs.
    tol : float
        Stop after a sweep that rotates no pair by this many radians, or no longer lowers the summed contrast.
    verbose : bool

    Attributes
    ----------
    components_, mixing_, mean_, n_components_, n_iter_, converged_
        As for ``ICA``.

    Examples
    --------
    >>> from unmix import datasets, metrics
    >>> X, _, A, _ = datasets.make_mixture(["exponential", "lopsided", "multimodal"], 3000, random_state=0)
    >>> metrics.amari_error(DensityDifferenceICA().fit(X).components_, A) < 0.05
    True
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        outliers: str | None = "auto",
        measure: str = "fd",
        estimator: str = "auto",
        bandwidth: str | float = "rot",
        centres: int = 100,
        regularization: float = 0.01,
        mode: str = "kde",
        max_iter: int = 100,
        tol: float = 1e-2,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.outliers = outliers
        self.measure = measure
        self.estimator = estimator
        self.bandwidth = bandwidth
        self.centres = centres
        self.regularization = regularization
        self.mode = mode
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def _solve(self, data: Whitened, progress: Progress) -> Solution:
        return minimize_density_difference(
            data.shuffled(),
            self.measure,
            self.estimator,
            self.bandwidth,
            {"centres": self.centres, "regularization": self.regularization, "mode": self.mode},
            max_iter=self.max_iter,
            tol=self.tol,
            progress=progress,
        )
