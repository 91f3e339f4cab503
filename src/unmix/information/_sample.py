"""The measures of a sample: moments and quantiles as they are, the rest from one sort.

The spacing estimators carry constants that make each term unbiased on uniform data, where the
distance across k gaps between n sorted values follows Beta(k, n + 1 - k).
"""

from functools import cached_property

import numpy as np
from scipy import special
from scipy.interpolate import BSpline

from .._backend import add_up, slices
from ._law import Law, Unmeasurable, normal_log_density

_LEAST_SAMPLES = 4
_CHUNK_VALUES = 15_000  # values, whose intermediate results stay in the cache
_SCORE_POINTS = 16_384  # so many quantiles stand for a larger sample in the score's regression


def _spread_ties(ordered: np.ndarray) -> np.ndarray:
    """A sorted sample as it may have been before it was rounded.

    Equal values are scattered over their cell, which reaches halfway to the nearer other value. The
    density in a cell slopes as the counts around it do: a flat one would add variance and make steps.
    The draws come from a fixed seed.
    """
    first = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    levels, counts = ordered[first], np.diff(first, append=len(ordered))
    gaps = np.diff(levels)
    widths = np.minimum(np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]])
    places = np.r_[0, np.cumsum(gaps / np.maximum(widths[1:], widths[:-1]))]  # in cells
    slopes = np.repeat((np.gradient(counts, places) / counts).clip(-2, 2), counts)
    u = np.random.default_rng(0).random(len(ordered))
    start = 1 - slopes / 2  # the density across the cell is start + slope t, and t inverts its integral
    t = 2 * u / (start + np.sqrt(start * start + 2 * slopes * u))
    return np.sort(ordered + (t - 0.5) * np.repeat(widths * (counts > 1), counts))


def _reach(n: int) -> int:
    """Half the width of a spacing, in samples."""
    return max(3, round(n ** (1 / 3)))


def _spacings(ordered: np.ndarray, reach: int) -> np.ndarray:
    """Around each value of each sorted row, the distance between those ``reach`` places to either side."""
    n, spacings = ordered.shape[-1], np.empty_like(ordered)
    spacings[..., : n - reach], spacings[..., n - reach :] = ordered[..., reach:], ordered[..., -1:]
    spacings[..., reach:] -= ordered[..., : n - reach]
    spacings[..., :reach] -= ordered[..., :1]
    return spacings


def _gaps(n: int, reach: int) -> np.ndarray:
    """How many gaps between neighbours each of those spacings covers."""
    rank = np.arange(n)
    return np.minimum(rank + reach, n - 1) - np.maximum(rank - reach, 0)


def is_smooth(ordered: np.ndarray) -> bool:
    """Whether sorted rows are long enough for spacings, and have no ties that would distort them."""
    run = _reach(ordered.shape[-1]) // 2
    return ordered.shape[-1] >= _LEAST_SAMPLES and not (ordered[..., run:] == ordered[..., :-run]).any()


def spacing_entropy(ordered: np.ndarray) -> np.ndarray:
    """The entropy of each smooth, sorted row."""
    n = ordered.shape[-1]
    m = _reach(n)
    ends = min(n, 2 * m)  # only so many spacings are cut short by an end
    bias = special.digamma(_gaps(ends, m)).sum() + (n - ends) * special.digamma(2 * m)
    spacings = _spacings(ordered, m)
    return (np.log(spacings, out=spacings).sum(axis=-1) - bias) / n + special.digamma(n + 1)


class Sample:
    """One finite column of data. It has the methods of ``Law``."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.size = values, len(values)
        self.reach = _reach(self.size)

    @cached_property
    def ordered(self) -> np.ndarray:
        return np.sort(self.values)

    @cached_property
    def _smooth(self) -> tuple[np.ndarray, float]:
        """Sorted values without ties that would matter, and the origin from which they are measured."""
        if is_smooth(x := self.ordered):
            return x, 0.0
        if self.size < _LEAST_SAMPLES:
            raise Unmeasurable(f"it has {self.size} samples, and a density needs at least {_LEAST_SAMPLES}")
        if x[0] == x[-1]:
            raise Unmeasurable("it is constant, so it has no density")
        origin = x[self.size // 2]  # far from zero, there may be no floats left to spread the ties over
        return _spread_ties(x - origin), origin

    @property
    def smooth(self) -> np.ndarray:
        return self._smooth[0]

    @cached_property
    def mean(self) -> float:
        return float(self.values.mean())

    @cached_property
    def deviation(self) -> float:
        return _deviation(self.values)

    @cached_property
    def smooth_deviation(self) -> float:
        """The deviation of the variable whose density the spacings estimate."""
        return _deviation(self.smooth)

    def quantile(self, u: np.ndarray) -> np.ndarray:
        return np.quantile(self.ordered, u)

    def smooth_quantile(self, u: np.ndarray) -> np.ndarray:
        return np.quantile(self.smooth, u) + self._smooth[1]

    def cdf(self, t: np.ndarray) -> np.ndarray:
        return np.interp(t - self._smooth[1], self.smooth, np.linspace(0, 1, self.size))

    def moment(self, order: float, unit: float, *, signed: bool = True) -> float:
        """E z^order or E |z|^order, for z = (x - mean) / unit."""

        def power_sum(chunk: np.ndarray) -> float:
            z = (chunk - self.mean) / unit
            if signed and order % 2:  # squares are quick, and powers of a negative base very slow
                return np.einsum("i,i", z, (z * z) ** (order // 2))
            root = np.square(z, out=z) ** (order / 4)
            return np.einsum("i,i", root, root)

        chunks = slices(self.size, _CHUNK_VALUES)
        return float(sum(power_sum(self.values[rows]) for rows in chunks) / self.size)

    def lower_deviations(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The integral of q - mean from 0 to each ``u``, and its standard error."""
        x = self.ordered - self.mean
        sums = np.interp(u * self.size, np.arange(self.size + 1), np.r_[0, np.cumsum(x)])
        influences = (np.minimum(x - q, 0) - share * x for share, q in zip(u, np.quantile(x, u), strict=True))
        return sums / self.size, np.array([_deviation(each) for each in influences]) / np.sqrt(self.size)

    @cached_property
    def densities(self) -> np.ndarray:
        """The density at each sorted value."""
        return (_gaps(self.size, self.reach) - 1) / (self.size * _spacings(self.smooth, self.reach))

    def entropy(self) -> float:
        return float(spacing_entropy(self.smooth))

    def mean_density(self) -> float:
        return float(self.densities.mean())

    def quantile_density_measures(self) -> tuple[float, float]:
        """H and H* of the density quantile."""
        n, gaps, mean = self.size, _gaps(self.size, self.reach), self.mean_density()
        heights = self.densities / mean
        spacings = _spacings(self.smooth, self.reach)
        logs = special.digamma(gaps - 1) - special.digamma(n) - np.log(spacings * mean)
        entropy = -(heights * logs).mean()
        mean_height = (heights**2 * (gaps - 2) / (gaps - 1)).mean() * n / (n - 1)
        return float(entropy), float(mean_height)

    def peak_density(self) -> float:
        x, gaps = self.smooth, round(self.size**0.8)
        return float((gaps - 1) / (self.size * (x[gaps:] - x[:-gaps]).min()))

    def median_density(self) -> float:
        middle, reach = self.size // 2, max(round(self.size**0.8 / 4), self.reach)
        gaps, spacing = _gaps(self.size, reach)[middle], _spacings(self.smooth, reach)[middle]
        return float((gaps - 1) / (self.size * spacing))

    def quantile_density(self, edges: np.ndarray) -> np.ndarray:
        """The steps of f* between ``edges``."""
        heights = np.diff(edges) / np.diff(np.quantile(self.smooth, edges))
        return heights / (heights @ np.diff(edges))

    def normal_scores_density(self) -> float:
        scores = special.ndtri(np.arange(1, self.size + 1) / (self.size + 1))
        return float((self.densities * np.exp(-normal_log_density(scores))).mean())

    def fisher_ratio(self) -> float:
        """Variance times Fisher information, by the spline score matching of Cox (1985).

        The knots sit at quantiles, so unlike those of the solver's density they follow a sharp edge.
        """
        n, count = self.size, min(self.size, _SCORE_POINTS)
        quantiles = self.smooth[(2 * np.arange(count) + 1) * n // (2 * count)]
        z = (quantiles - self.smooth.mean()) / self.smooth_deviation
        n_inner = round(n**0.2)
        low, *inner, high = np.quantile(z, np.r_[0.001, np.arange(1, n_inner + 1) / (n_inner + 1), 0.999])
        spline = BSpline(np.r_[[low] * 4, inner, [high] * 4], np.eye(n_inner + 4), 3)
        inside = z.clip(low, high)
        basis, slopes = spline(inside), spline(inside, 1) * (inside == z)[:, None]
        inverse, mean_slope = np.linalg.pinv(basis.T @ basis / count, hermitian=True), slopes.mean(axis=0)
        residuals = slopes - basis * (basis @ (inverse @ mean_slope))[:, None]
        overfit = np.vdot(inverse, residuals.T @ residuals) / (count * n)
        return max(float(mean_slope @ inverse @ mean_slope - overfit), 1.0)  # no density has less

    def fisher_information(self) -> float:
        return self.fisher_ratio() / self.smooth_deviation / self.smooth_deviation

    def relative_measures(self, reference: Law) -> tuple[float, float, float]:
        """H, H* and H** of the density relative to ``reference``. The last has no dependable estimate."""
        log_g = reference.log_density(self.smooth + self._smooth[1])
        with np.errstate(over="ignore"):
            return (
                self.entropy() + float(log_g.mean()),
                float((self.densities * np.exp(-log_g)).mean()),
                np.nan,
            )


def _deviation(values: np.ndarray) -> float:
    """The standard deviation: exactly 0 for a constant, and right where squares would overflow."""
    if not (size := np.ptp(values)):
        return 0.0
    mean = values.mean()
    parts = ((values[rows] - mean) / size for rows in slices(len(values), _CHUNK_VALUES))
    shift, square = add_up(np.array([z.sum(), np.einsum("i,i", z, z)]) for z in parts) / len(values)
    return float(size * np.sqrt(square - shift**2))  # the shift is what rounding left of the mean
