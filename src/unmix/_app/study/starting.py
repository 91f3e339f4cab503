"""Starting worker processes. This imports nothing heavy, so that their imports can overlap the caller's."""

import multiprocessing
from typing import Any

_FORKS = "forkserver" in multiprocessing.get_all_start_methods()  # all but Windows
_NEEDED = [
    f"{__package__}.workers",
    "unmix._ica.estimator",
    "unmix._app.report.page",
    "mne.channels",
    "mne_bids",
]


def process_context() -> Any:
    """Where it can, it forks workers from a server that has no threads, and has imported all once."""
    context = multiprocessing.get_context("forkserver" if _FORKS else "spawn")
    context.set_forkserver_preload(_NEEDED)
    return context


def start_importing() -> None:
    """Start that server now, and do not wait for it."""
    if _FORKS:
        from multiprocessing import forkserver

        process_context()
        forkserver.ensure_running()
