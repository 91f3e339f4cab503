"""The base of the linear models whose sources can be estimated but not recovered."""

import numpy as np

from ...moments.whitening import Whitening
from .linear import LinearSeparator, conventional_order


class MixingFirstSeparator(LinearSeparator):
    """A model that estimates its mixing matrix A, for which ``_solve`` returns the pseudo-inverse of A.

    The true sources have unit variance, which fixes the scale of ``mixing_``. Their estimates have less.
    """

    def _adopt(self, unmixing: np.ndarray, whitening: Whitening) -> np.ndarray:
        A = np.linalg.pinv(unmixing)
        order, sign = conventional_order(whitening.basis @ A, whitening)
        A = A[:, order] * sign
        self.mixing_, self.mean_, self.n_components_ = whitening.basis @ A, whitening.mean, len(order)
        self._adopt_estimate(A, whitening, order, sign)
        return unmixing[order] * sign[:, None]

    def _adopt_estimate(
        self, A: np.ndarray, whitening: Whitening, order: np.ndarray, sign: np.ndarray
    ) -> None:
        """Set ``components_`` and whatever else estimates the sources, which have just been put in order."""
        raise NotImplementedError
