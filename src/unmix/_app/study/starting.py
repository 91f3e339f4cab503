"""Starting worker processes. This imports nothing heavy, so that their imports can overlap the caller's."""

import multiprocessing
import os
from typing import Any

_FORKS = "forkserver" in multiprocessing.get_all_start_methods()  # all but Windows
_NEEDED = [f"{__package__}.workers", "unmix._app.report.page", "mne.channels", "mne_bids"]
# glibc would hand each freed array back to the system, and fault it in again: 7% of a worker's time.
_KEEPING_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**27)}


def process_context() -> Any:
    """Where it can, it forks workers from a server that has no threads, and has imported all once."""
    context = multiprocessing.get_context("forkserver" if _FORKS else "spawn")
    context.set_forkserver_preload(_NEEDED)
    return context


def start_importing() -> None:
    """Start that server now, and do not wait for it. This is for the command line, which owns its process."""
    if _FORKS:
        from multiprocessing import forkserver

        os.environ.update(_KEEPING_MEMORY | os.environ)
        process_context()
        forkserver.ensure_running()
