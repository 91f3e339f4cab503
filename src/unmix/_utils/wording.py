"""Phrases that messages share. An argument is named as its reader would type it, in Python or in a shell."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

_in_shell = False


@contextmanager
def shell_wording() -> Iterator[None]:
    """Within this, ``argument`` names the options of the command line."""
    global _in_shell
    before, _in_shell = _in_shell, True
    try:
        yield
    finally:
        _in_shell = before


def argument(name: str, value: Any = None) -> str:
    """``n_components=3`` in Python, and ``--components 3`` on the command line.

    The value is optional. Without one, a ``name`` such as ``"rate="`` keeps its equals sign in Python.
    """
    if not _in_shell:
        return name if value is None else f"{name}={value!r}"
    flag = "--" + name.removeprefix("n_").removesuffix("=").replace("_", "-")
    return flag if value is None or value is True else f"{flag} {value!r}"


def transpose_it() -> str:
    """The advice for data whose rows are its channels."""
    return "pass --transpose" if _in_shell else "transpose it"


def printable(text: str) -> str:
    """``text`` with control characters spelled out, so that no name can steer a terminal or a page."""
    return re.sub(r"[\0-\t\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda c: ascii(c[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    """``1 pop``, or ``1,200 pops``."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def quoted(names: Sequence[str], most: int = 8) -> str:
    """Names for a sentence: quoted, and cut short if there are many."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(str(name)) for name in names[:most]) + more


def enumerated(items: Sequence[object] | Any, most: int = 12) -> str:
    """``1, 2 and 3``, cut short if there are many."""
    words = [str(item) for item in items]
    if len(words) > most:
        words[most - 2 :] = [f"{len(words) - most + 2} more"]
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"


def explained(error: Exception) -> str:
    """An error as a sentence for the user."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'The output'}: {error.strerror}."
    if isinstance(error, MemoryError):
        return f"There is not enough memory. {error}" if type(error) is MemoryError else str(error)
    return str(error) if isinstance(error, ValueError | OSError | ImportError) else repr(error)
