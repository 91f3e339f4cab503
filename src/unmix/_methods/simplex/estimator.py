"""The estimator of endmembers and abundances."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._backend import subsample, transform_rows
from ..._base import Separator
from ..._utils.progress import progress_bar
from ..._utils.threads import own_threads
from ..._utils.validation import Names, channel_names, require_count, require_finite
from ..._utils.wording import argument
from ...preprocessing import Whitened, whiten
from .abundances import nonnegative_amounts
from .endmembers import find_endmembers
from .subspace import band_weights, find_subspace

MAX_MATERIALS = 30
_FITTED_PIXELS = 2**16
_SUM_WEIGHT = 1e6  # of the abundances' sum against the spectrum, where there is no shading


def _lie_in_a_cone(X: np.ndarray) -> bool:
    """Whether the pixels lie to one side of the origin, as light does and centred data does not."""
    return bool(np.mean(X @ X.mean(axis=0) > 0) > 0.9)


def _with_constant_band(centred: np.ndarray) -> np.ndarray:
    """The pixels with one more band, which is constant. That makes their simplex the section of a cone."""
    size = np.sqrt(np.vecdot(centred, centred).mean())
    return np.column_stack([centred, np.full(len(centred), 3 * size)])


class SimplexUnmixing(Separator):
    """Linear spectral unmixing: the spectra of a scene's materials, and their abundances in each pixel.

    The model is ``X = shading * abundances @ endmembers_ + noise``, with abundances that are not negative
    and sum to one. Such abundances are dependent, so ICA cannot find them. No pixel need be pure, and
    nothing is random. Rows may as well be the spectra of chemical mixtures.

    Parameters
    ----------
    n_components : int, optional
        The number of materials. By default it is estimated.
    shading : bool
        Let each pixel have a brightness of its own, which does not change its abundances. Without it, the
        abundances are those of fully constrained least squares, and a material may be black.
    outliers : "auto" or None
        Reject pixels that dominate the covariance and belong to no material. None keeps all.
    max_iter : int
        The most steps in the search for the simplex's facets.
    tol : float
        Stop when a step gains less than this, in nats per pixel.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    endmembers_ : ndarray of shape (n_components_, n_channels)
        Each material's spectrum in the units of X, at the scene's usual brightness. The most abundant is
        first.
    pure_pixels_ : bool
        Whether the endmembers are means of the purest pixels. If not, they are the corners at which the
        facets of the simplex meet, and may lie beyond every pixel.
    shading_ : bool
        Whether shading is allowed for. It cannot be in centred data, or with more materials than bands.
    band_weights_ : ndarray of shape (n_channels,)
        How much each band counts. Noisy ones have less than 1.
    n_components_, outlier_mask_, n_iter_, status_, converged_
        As for the linear estimators.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> abundances, spectra = rng.dirichlet([1, 1, 1], 2000), rng.random((3, 50))
    >>> X = rng.uniform(0.5, 1, (2000, 1)) * abundances @ spectra + rng.normal(0, 0.005, (2000, 50))
    >>> found = SimplexUnmixing().fit_transform(X)
    >>> print(found.shape, np.corrcoef(found.T, abundances.T)[:3, 3:].max(axis=0).round(2))
    (2000, 3) [1. 1. 1.]
    """

    has_independent_outputs = False

    def __init__(
        self,
        n_components: int | None = None,
        *,
        shading: bool = True,
        outliers: str | None = "auto",
        max_iter: int = 1000,
        tol: float = 1e-5,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.shading = shading
        self.outliers = outliers
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Estimate the endmembers of ``X``, of shape ``(n_pixels, n_bands)``. ``y`` is ignored."""
        samples, asked = self._samples_to_fit(X), self.n_components
        if asked is not None and require_count(asked, "n_components") > MAX_MATERIALS:
            raise ValueError(f"SimplexUnmixing finds at most {MAX_MATERIALS} materials, not {asked}.")
        with own_threads(), progress_bar(type(self).__name__, self.verbose) as progress:
            data = self._whiten(samples, channel_names(X))
            rows = subsample(np.flatnonzero(~data.outlier_mask), _FITTED_PIXELS)
            pixels = samples[rows].astype(float)
            if self.shading:  # a black pixel then says nothing of its materials
                pixels = pixels[pixels.any(axis=1)]
            unit = abs(pixels).max()
            weights = band_weights(pixels / unit)
            pixels *= weights / unit

            shading = self.shading and _lie_in_a_cone(pixels) and (asked or 0) <= pixels.shape[1]
            origin = np.zeros(pixels.shape[1]) if shading else pixels.mean(axis=0)
            cone = pixels if shading else _with_constant_band(pixels - origin)
            subspace = find_subspace(cone)
            if (count := asked or min(subspace.count_materials(), MAX_MATERIALS)) > subspace.rank:
                raise ValueError(
                    f"The data has room for {subspace.rank} materials, by its rank, and not for {count}. "
                    f"Ask for fewer, or leave {argument('n_components')} unset."
                )
            found = find_endmembers(
                cone, subspace, count, max_iter=self.max_iter, tol=self.tol, progress=progress
            )
        spectra = (found.estimate.spectra[:, : len(origin)] + origin) * unit / weights
        self.endmembers_, self.band_weights_, self.shading_ = spectra, weights, bool(shading)
        order = np.argsort(-self._abundances(samples[rows]).mean(axis=0), kind="stable")
        self.endmembers_, self.pure_pixels_ = spectra[order], found.estimate.from_pixels
        self.n_components_ = count
        self._record(data, found)
        return self

    def _whiten(self, X: np.ndarray, names: Names) -> Whitened:
        """The rank and the outliers. A crowd of black pixels would make every extreme one pass for signal."""
        lit = np.flatnonzero(X.any(axis=1))
        if self.shading and X.shape[1] < len(lit) < len(X):
            require_finite(X, names)  # while the rows have the caller's numbers
            data = whiten(X[lit], outliers=self.outliers, names=names)
            return Whitened(X, data.whitening, lit[data.outlier_rows])
        wide = self.n_components is not None and len(X) < X.shape[1]
        return whiten(X, 1 if wide else None, outliers=self.outliers, names=names)

    def _abundances(self, block: np.ndarray) -> np.ndarray:
        weights = self.band_weights_ / abs(self.endmembers_).max()
        origin = 0 if self.shading_ else self.endmembers_.mean(axis=0)
        E = (self.endmembers_ - origin) * weights
        products, gram = (block - origin) @ (E * weights).T, E @ E.T
        if not self.shading_:  # one more band, in which every pixel and every material has the same value
            constant = _SUM_WEIGHT * (gram.trace() or 1)
            products, gram = products + constant, gram + constant
        amounts = nonnegative_amounts(products, gram)
        amounts[~amounts.any(axis=1)] = 1
        return amounts / amounts.sum(axis=1, keepdims=True)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The abundances, of shape ``(n_pixels, n_components_)``. A black pixel gets equal ones."""
        return transform_rows(self._samples_like_fitted(X), self._abundances, channel_names(X))

    def inverse_transform(self, S: ArrayLike) -> np.ndarray:
        """The spectra that the abundances ``S`` make, without shading."""
        return transform_rows(self._sources_like_fitted(S), lambda block: block @ self.endmembers_, name="S")
