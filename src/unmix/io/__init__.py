"""Files: a ``Recording`` comes in; sources, or the same recording cleaned, go out."""

from ._read import read
from ._recording import Recording

__all__ = ["Recording", "read"]
