"""One voice for everything that can go wrong with an input file."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Unreadable(ValueError):
    """A reader's own account of what is wrong with its file. ``reading`` adds the file's name."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Put the name of ``path`` on whatever a reader raises. Libraries raise anything at a damaged file."""
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Unreadable as error:
        raise ValueError(f"Cannot read {path}. {error}") from error
    except FileNotFoundError as error:
        cause = f"Its companion file {Path(error.filename).name} is missing." if error.filename else error
        raise FileNotFoundError(f"Cannot read {path}. {cause}") from error
    except PermissionError as error:
        raise PermissionError(f"Cannot read {error.filename or path}. Permission is denied.") from error
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise ValueError(
            f"Cannot read {path}. It is damaged, truncated or not of the format that its name says ({cause})."
        ) from error


def require_companion(path: Path) -> Path:
    """``path``, if it exists. Within ``reading``, its absence is reported as a missing companion."""
    path.stat()
    return path


def require_size(companion: Path, needed: int) -> None:
    """Refuse a data file with fewer bytes than its header promises."""
    if (size := companion.stat().st_size) < needed:
        raise Unreadable(
            f"Its data file {companion.name} is truncated: it holds {size:,} of {needed:,} bytes."
        )


def require_unpacked_within(path: Path, gibibytes: int) -> None:
    """Refuse a zip archive that would unpack to more than this, before any of it is unpacked."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > gibibytes << 30:
                raise Unreadable(f"It unpacks to more than {gibibytes} GiB. Save the signals as .npy.")
