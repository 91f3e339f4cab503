"""One voice for everything that can go wrong with an input file."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class UnreadableFile(ValueError):
    """A file that is damaged, ambiguous or of no known format. The message names the file and the cause."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Put the name of ``path`` on whatever a reader raises. Libraries raise anything at a damaged file."""
    try:
        yield
    except (UnreadableFile, ImportError, MemoryError):
        raise
    except FileNotFoundError as error:
        cause = f"Its companion file {Path(error.filename).name} is missing." if error.filename else error
        raise FileNotFoundError(f"Cannot read {path}. {cause}") from error
    except PermissionError as error:
        raise PermissionError(f"Cannot read {error.filename or path}. Permission is denied.") from error
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        if not (type(error) is ValueError and _raised_by_unmix(error)):
            cause = f"It is damaged, truncated or not of the format that its name says ({cause[:200]})."
        raise UnreadableFile(f"Cannot read {path}. {cause}") from error


def _raised_by_unmix(error: Exception) -> bool:
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    ours = frame is not None and frame.tb_frame.f_globals["__name__"].startswith("unmix.")
    return ours and str(error).endswith(".")  # compiled code has no frame of its own


def require_companion(path: Path) -> Path:
    """``path``, if it exists. Within ``reading``, its absence is reported as a missing companion."""
    path.stat()
    return path


def require_unpacked_within(path: Path, gibibytes: int) -> None:
    """Refuse a zip archive that would unpack to more than this, before any of it is unpacked."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > gibibytes << 30:
                raise ValueError(f"It unpacks to more than {gibibytes} GiB. Save the signals as .npy.")
