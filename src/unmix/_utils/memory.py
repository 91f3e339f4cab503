"""Handing freed memory back to the system."""

import ctypes
import platform
from functools import cache
from typing import Any


@cache
def _glibc() -> Any:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release_freed_memory() -> None:
    """Call this between the stages of a job, so that their peaks do not add up.

    glibc keeps what a thread has freed for that thread alone, up to hundreds of megabytes.
    """
    if (glibc := _glibc()) is not None:
        glibc.malloc_trim(0)
