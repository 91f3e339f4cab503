"""The quantization step of each channel: how coarsely it was rounded when it was stored."""

import numpy as np

_FEW_LEVELS = 32  # a channel with no more values than this holds exact states, not a rounded signal


def _uniform_step(gaps: np.ndarray, slack: float) -> float:
    """The spacing of which all ``gaps`` are multiples, each within ``slack``; 0 if there is none."""
    gaps = np.sort(gaps[gaps > slack])
    gaps = gaps[: (len(gaps) + 1) // 2]  # an error in the step grows with the multiple
    if len(gaps) < _FEW_LEVELS // 2:
        return 0.0
    for step in gaps[0] / np.arange(1, 5):  # no two of the values need be neighbours
        multiples = np.round(gaps / step)
        step = gaps.sum() / multiples.sum()
        if step > 8 * slack and abs(gaps / step - multiples).max() < 0.15:
            return float(step)
    return 0.0


def _decimal_step(levels: np.ndarray, resolution: float) -> float:
    """The typical spacing of values that were printed with a few significant digits; else 0."""
    sizes = abs(levels[:: len(levels) // 64 + 1])
    sizes = sizes[sizes > 1e-300]
    decades, digits = 10 ** np.floor(np.log10(sizes)), np.arange(2, 8)
    shifted = np.outer(10.0**digits, sizes / decades)
    slack = np.minimum(shifted * resolution, 0.1) + 1e-6
    whole = (abs(shifted - shifted.round()) < slack).all(axis=1)
    return float(np.sort(decades)[-1 - len(decades) // 10] / 10.0 ** digits[whole][0]) if whole.any() else 0.0


def _channel_step(values: np.ndarray, resolution: float) -> float:
    levels = np.unique(values)
    size = abs(levels[[len(levels) // 10, -1 - len(levels) // 10]]).max()
    if len(levels) <= _FEW_LEVELS and len(levels) < len(values) / 2:
        # Few levels are exact, unless they are few because the number format has no more.
        return size * resolution if len(levels) > 2 and np.diff(levels).min() <= size * resolution else 0.0
    decimal = _decimal_step(levels, resolution) if len(levels) > _FEW_LEVELS else 0.0
    return max(_uniform_step(np.diff(levels), size * resolution), decimal, size * resolution)


def largest_step(rows: np.ndarray) -> np.ndarray:
    """A quick upper bound on ``quantization_step``: the mean gap between the values of a few rows."""
    if rows.dtype.kind == "c":
        return np.hypot(largest_step(rows.real), largest_step(rows.imag))
    ordered = np.sort(rows[:: len(rows) // 128 + 1].T.astype(float))
    return (ordered[:, -1] - ordered[:, 0]) / np.maximum(np.count_nonzero(np.diff(ordered), axis=1), 1)


def quantization_step(rows: np.ndarray) -> np.ndarray:
    """Per channel, the spacing of the values that it can take, judged from some of its rows.

    That is 1 for integers, the spacing of float32 for values that float32 holds exactly (whatever
    they are stored as now), and the step for calibrated integers or printed digits.
    """
    if rows.dtype.kind == "c":
        return np.hypot(quantization_step(rows.real), quantization_step(rows.imag))
    values = rows.astype(float)
    resolution = np.full(rows.shape[1], np.finfo(float).eps)
    if rows.dtype.kind == "f":
        with np.errstate(over="ignore"):
            resolution[(values.astype(np.float32) == values).all(axis=0)] = np.finfo(np.float32).eps
        resolution = np.maximum(resolution, np.finfo(rows.dtype).eps)
    return np.array([_channel_step(*channel) for channel in zip(values.T, resolution, strict=True)])
