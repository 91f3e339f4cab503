"""Finding the endmembers: from pure pixels where a scene has them, and else from the facets."""

from typing import NamedTuple

import numpy as np

from ..._backend import subsample
from ..._optimize import Solution
from ..._utils.progress import Progress
from .abundances import nonnegative_amounts
from .facets import fit_facets
from .pure_pixels import purest_pixels
from .subspace import Subspace, pixel_noise

_FACET_PIXELS = 2**13
_DARKEST = 0.1  # of the usual brightness: a darker pixel's direction is mostly noise
_SPARSE = 0.35  # a Dirichlet parameter, below which most pixels hold one material or two
_NEGATIVE = 0.1  # of a spectrum's length: more than noise puts below zero


class Endmembers(NamedTuple):
    """Spectra ``(n_materials, n_bands)``, and whether they are means of pixels."""

    spectra: np.ndarray
    from_pixels: bool


def _goes_negative(spectra: np.ndarray) -> bool:
    below = np.linalg.norm(spectra.clip(max=0), axis=1)
    return bool((below > _NEGATIVE * np.linalg.norm(spectra, axis=1)).any())


def _at_usual_brightness(spectra: np.ndarray, X: np.ndarray) -> np.ndarray:
    """The spectra, scaled so that the pixels' amounts of them sum most nearly to one.

    That is their true scale, times the mean shading, if shading does not depend on the material.
    """
    amounts = nonnegative_amounts(X @ spectra.T, spectra @ spectra.T)
    factors = np.linalg.lstsq(amounts, np.ones(len(X)))[0]
    return spectra / factors.clip(0.25, 4)[:, None]  # a material that hardly occurs may get any factor


def find_endmembers(
    X: np.ndarray, subspace: Subspace, n_materials: int, *, max_iter: int, tol: float, progress: Progress
) -> Solution[Endmembers]:
    """The vertices of the cone that holds the pixels ``X``.

    The facets are exact where the mixing model is. Where materials vary, facets are curved and their
    corners lie too far out; so if the scene is also little mixed, its purest pixels are the better guide.
    """
    if n_materials == 1:
        return Solution(Endmembers(X.mean(axis=0, keepdims=True), True), n_iter=1)
    axes, noise = subspace.axes[:, :n_materials], pixel_noise(X, subspace, n_materials)
    Z = X @ axes
    pure = purest_pixels(Z, noise) @ X
    normal = np.linalg.lstsq(Z, np.ones(len(Z)))[0]  # of the plane on which unshaded pixels lie
    brightness, start = Z @ normal, pure @ axes
    if np.linalg.matrix_rank(start) < n_materials or (start @ normal).min() <= 0:
        return Solution(Endmembers(_at_usual_brightness(pure, X), True), n_iter=1)  # they span no simplex

    rows = subsample(np.flatnonzero(brightness > _DARKEST), _FACET_PIXELS)
    search = fit_facets(
        Z[rows] / brightness[rows, None],
        noise[rows] / brightness[rows],
        start / (start @ normal)[:, None],
        max_iter=max_iter,
        tol=tol,
        progress=progress,
    )
    corners = search.estimate.vertices @ axes.T
    little_mixed = subspace.has_variability(n_materials) and np.median(search.estimate.alpha) < _SPARSE
    if little_mixed or (_goes_negative(corners) and not _goes_negative(pure)):
        return Solution(Endmembers(_at_usual_brightness(pure, X), True), search.n_iter)
    return Solution(Endmembers(corners, False), search.n_iter, search.residual, search.status)
