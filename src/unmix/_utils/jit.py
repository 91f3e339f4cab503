"""The one decorator that compiles a loop.

Kernels are serial and release the GIL; ``threads`` runs them side by side. Numba's disk cache
does not notice a change in another file, so kernels that call each other share a file.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# These flags let sums vectorise and leave NaN and infinity their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile ``function`` on first use, and keep the result on disk where that is possible."""
    try:
        return cast(Function, numba.njit(function, cache=True, **_OPTIONS))
    except RuntimeError:  # nowhere to write the cache
        return cast(Function, numba.njit(function, **_OPTIONS))


class _Announcer(event.Listener):
    """Explains the pause of a first run to a person at a terminal."""

    announced = False

    def on_start(self, compilation: Any) -> None:
        ours = str(compilation.data["dispatcher"].py_func.__module__).startswith("unmix.")
        if ours and not self.announced and sys.stderr is not None and sys.stderr.isatty():
            self.announced = True
            print("unmix: compiling for this machine; later runs skip this step.", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
