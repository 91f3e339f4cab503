"""Files: a ``Recording`` comes in; sources, or the same recording cleaned, go out."""

from .reading import read
from .recording import Recording

__all__ = ["Recording", "read"]
