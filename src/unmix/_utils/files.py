"""Output that appears whole or not at all, and replaces nothing unless asked."""

import os
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from .wording import argument

_DRAFT = ".unmix-"


def require_free(targets: Collection[Path], inputs: Collection[Path], overwrite: bool) -> None:
    """Refuse targets that exist, unless ``overwrite``; and those that are input, always."""
    for target in targets:
        if not (target.exists() or target.is_symlink()):
            continue
        if target.exists() and any(path.exists() and target.samefile(path) for path in inputs):
            raise FileExistsError(f"{target} is an input, which is never replaced. Choose another output.")
        if target.is_dir():
            raise IsADirectoryError(f"{target} is a folder. Choose another output.")
        if not overwrite:
            raise FileExistsError(
                f"{target} exists. Choose another output, or pass {argument('overwrite', True)}."
            )


def nearest_folder(folder: Path) -> Path:
    """``folder``, or the nearest folder above it that exists."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise NotADirectoryError(f"{existing} is a file, so the output cannot go inside it.")
    return existing


class Draft(NamedTuple):
    """A hidden folder to write into. ``files`` lists where they went, and ``deleted`` what else is gone."""

    folder: Path
    files: list[Path]
    deleted: list[Path]


def _lock(file: IO[bytes]) -> None:
    """Lock a file until it is closed or its process dies. Raises OSError if another run has locked it."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextmanager
def exclusive(path: Path, refusal: str) -> Iterator[None]:
    """Hold the lock in this file, or raise the ``refusal`` if another process does."""
    with path.open("ab") as file:
        try:
            _lock(file)
        except (BlockingIOError, PermissionError):
            raise OSError(refusal) from None
        except OSError:  # a file system without locks
            pass
        yield


def _clear_abandoned(home: Path) -> None:
    """Delete the drafts of runs that were killed. Earlier output that one had just moved away comes back."""
    for scratch in home.glob(f"{_DRAFT}*"):
        with suppress(OSError):
            parts = {path.name for path in scratch.iterdir()}
            if scratch.is_symlink() or not (parts <= {"lock", "new", "old"} and parts - {"lock"}):
                continue
            with (scratch / "lock").open("ab") as lock:
                _lock(lock)
                for path in scratch.glob("old/*") if any(scratch.glob("new/*")) else ():
                    if not (home / path.name).exists():
                        path.rename(home / path.name)
            shutil.rmtree(scratch)


@contextmanager
def _scratch(home: Path) -> Iterator[Path]:
    """A hidden folder in ``home``, with the folders new and old, that is locked while it is in use."""
    _clear_abandoned(home)
    try:
        scratch = tempfile.TemporaryDirectory(dir=home, prefix=_DRAFT)
    except OSError as error:
        raise OSError(f"Cannot write in {home}: {error.strerror}.") from error
    with scratch, Path(scratch.name, "lock").open("ab") as lock:
        with suppress(OSError):  # where nothing can be locked, nothing is cleared either
            _lock(lock)
        Path(scratch.name, "new").mkdir()
        Path(scratch.name, "old").mkdir()
        yield Path(scratch.name)


def _require_room(file: Path, n_bytes: int, folder: Path) -> None:
    """Raise the system's reason if ``file`` cannot grow.

    Libraries report a full disk as a failed assertion or a "System error", or lose a file's end unsaid.
    """
    try:
        with file.open("ab") as stream:
            stream.write(os.urandom(n_bytes))
    except OSError as error:
        raise OSError(
            f"Cannot write in {folder}: {error.strerror}. Nothing was written or replaced."
        ) from error


@contextmanager
def staged(
    folder: Path, inputs: Collection[Path] = (), overwrite: bool = True, superseded: Collection[Path] = ()
) -> Iterator[Draft]:
    """Yield a draft whose files all move into ``folder`` on success, in place of the ``superseded``."""
    home = nearest_folder(folder)
    require_free(superseded, inputs, overwrite)
    with _scratch(home) as scratch:
        draft, old, probe = Draft(scratch / "new", [], []), scratch / "old", scratch / "lock"
        try:
            yield draft
        except Exception:
            written = filter(Path.is_file, draft.folder.rglob("*"))
            _require_room(max(written, key=lambda path: path.stat().st_size, default=probe), 2**16, folder)
            raise
        files = sorted(draft.folder.iterdir(), key=lambda path: (len(path.name), path.name))
        _require_room(old / _DRAFT, 1, folder)
        (old / _DRAFT).unlink()
        draft.files.extend(folder / path.name for path in files)
        require_free(draft.files, inputs, overwrite)
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            draft.folder.rename(folder)
            return
        replaced = [path for path in {*superseded, *draft.files} if path.exists()]
        _move_all([(path, old / path.name) for path in replaced] + list(zip(files, draft.files, strict=True)))
        draft.deleted.extend(sorted(set(replaced) - set(draft.files)))


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Make every move, or undo those that were made."""
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(begun):
            if not source.exists():
                target.replace(source)
        raise
