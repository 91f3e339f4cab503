"""From a recording to whitened samples: its moments, its rank and rounding, and its glitches."""

from ._pipeline import MAX_CHANNELS, Whitened, refuse_bad_values, require_rank, whiten
from ._whitening import Whitening

__all__ = ["MAX_CHANNELS", "Whitened", "Whitening", "refuse_bad_values", "require_rank", "whiten"]
