"""Output that appears whole or not at all, and replaces nothing unless asked."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from .._utils.wording import argument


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
    """A hidden folder to write into. ``files`` lists where they went."""

    folder: Path
    files: list[Path]


@contextmanager
def staged(
    folder: Path, inputs: Collection[Path] = (), overwrite: bool = True, superseded: Collection[Path] = ()
) -> Iterator[Draft]:
    """Yield a draft whose files all move into ``folder`` on success, in place of the ``superseded``."""
    home = nearest_folder(folder)
    require_free(superseded, inputs, overwrite)
    try:
        scratch = tempfile.TemporaryDirectory(dir=home, prefix=".unmix-")
    except OSError as error:
        raise OSError(f"Cannot write in {home}: {error.strerror}.") from error
    with scratch:
        draft, old = Draft(Path(scratch.name, "new"), []), Path(scratch.name, "old")
        draft.folder.mkdir()
        old.mkdir()
        yield draft
        files = sorted(draft.folder.iterdir(), key=lambda path: (len(path.name), path.name))
        draft.files.extend(folder / path.name for path in files)
        require_free(draft.files, inputs, overwrite)
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            draft.folder.rename(folder)
            return
        replaced = [path for path in {*superseded, *draft.files} if path.exists()]
        _move_all([(path, old / path.name) for path in replaced] + list(zip(files, draft.files, strict=True)))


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
