"""An order of the rows in which every head is a fair subsample of the whole recording."""

import numpy as np

_STRETCHES = 250
_GOLDEN = (5**0.5 - 1) / 2
_OFFSETS = np.random.default_rng(0).random(_STRETCHES)


def fair_places(n_rows: int) -> np.ndarray:
    """The place of each row in the fair order.

    The recording is cut into equal stretches, which take turns. Each gives its rows in the order of
    the golden-ratio sequence, which spreads them evenly, from a fixed pseudo-random offset: with one
    offset for all, the head would be a comb and would alias periodic sources.
    """
    length = n_rows // _STRETCHES
    places = np.arange(n_rows)
    if length > 1:
        turn = np.argsort(np.arange(length) * _GOLDEN % 1) * _STRETCHES
        rolled = np.ndarray(
            (length, length), turn.dtype, np.concatenate([turn, turn]), strides=2 * turn.strides
        )
        turns = rolled[(_OFFSETS * length).astype(int)]  # row k of that view is the order rolled by k
        places[: turns.size] = (turns + places[:_STRETCHES, None]).ravel()
    return places


def fair_rows(n_rows: int, count: int) -> np.ndarray:
    """The numbers of ``count`` rows, one from each of as many equal stretches; all rows if fewer."""
    if n_rows <= count:
        return np.arange(n_rows)
    return ((np.arange(count) + np.resize(_OFFSETS, count)) * (n_rows / count)).astype(int)
