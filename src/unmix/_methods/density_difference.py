"""ICA by the least density difference between every two outputs."""

from typing import Any

import numpy as np

from .._base import LinearSeparator
from .._density.gaussian import ORDERS, derivatives, require_affordable, rule_of_thumb
from .._optimize import Solution
from .._utils.progress import Progress, silent
from .._utils.validation import require_choice, require_positive
from ..independence import density_difference, select_bandwidth
from ..preprocessing import Whitened
from .pair_sweep import Profile, by_angle, even_nodes, minimize_dependence, rotated_histograms

_VALUES_PER_PAIR = 20  # of the contrast, in a whole search
_NODES_PER_WIDTH = 2
_MOST_NODES = 750
_REACH = 4.5  # deviations; beyond, the squared density counts for nothing


def binned_profile(measure: str, width: float) -> Profile:
    """The measure of rotated pairs on one fixed grid: cruder than the general lattice, and far faster.

    It is the power of the density difference, weighted by frequency. The kernel leaves fewer frequencies
    than there are nodes.
    """
    step = width / _NODES_PER_WIDTH
    if 2 * _REACH / step > _MOST_NODES:
        raise ValueError(
            f"A bandwidth of {width:g} is too narrow to bin. Widen it, or use estimator='exact'."
        )
    nodes = even_nodes(step, _REACH)
    spacing = 2 * np.pi / (2 * nodes[-1] + 5 * width)  # the margin keeps the two ends from meeting
    count = int((2.4 + ORDERS[measure] / 2) / (width * spacing))
    omega = spacing * np.arange(-count, count + 1)
    waves = np.cos(np.outer(nodes, omega) - np.pi / 4).astype(np.float32) * 2**0.5
    damping = (
        np.exp(-((width * omega) ** 2)) / np.sinc(omega * step / (2 * np.pi)) ** 4
    )  # binning smooths too
    along = [damping * omega ** (2 * order) * spacing / (2 * np.pi) for order in range(ORDERS[measure] + 1)]
    weights = sum(np.outer(along[first], along[second]) for first, second in derivatives(measure, 2))

    def profile(pairs: np.ndarray, angles: np.ndarray) -> np.ndarray:
        joint = waves.T @ rotated_histograms(pairs, angles, nodes) @ waves
        joint /= pairs.shape[2]
        joint -= joint[..., count, None] * joint[..., count, None, :]  # frequency 0 gives the marginals
        return np.square(joint).reshape(*angles.shape, -1) @ np.ravel(weights)

    return profile


def _width(Z: np.ndarray, W: np.ndarray, measure: str, bandwidth: str | float) -> float:
    """One width for every pair and angle, or their contrasts could not be compared."""
    if not isinstance(bandwidth, str):
        return require_positive(bandwidth, "bandwidth")
    if bandwidth == "rot":  # it looks at the shape alone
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
        ``"auto"`` is ``"binned"``. The others are far slower, and no more accurate.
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
    >>> X, _, A, _ = datasets.make_mixture("ejm", 3000, random_state=0)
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
