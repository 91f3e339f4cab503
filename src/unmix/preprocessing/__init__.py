"""What happens to a recording before any solver sees it: its rank, its outliers, and whitening.

``whiten`` does all of it, and is what every estimator calls.
"""

from ._idle import padding_row, without_held_rows, without_shared_silence
from ._order import count_for
from ._pipeline import Whitened, choose_order, whiten
from ._whitening import Whitening

__all__ = [
    "Whitened",
    "Whitening",
    "choose_order",
    "count_for",
    "padding_row",
    "whiten",
    "without_held_rows",
    "without_shared_silence",
]
