"""Running the sessions of a study: in this process, in several, or on a Dask cluster."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import wait
from typing import Any

from threadpoolctl import threadpool_limits

from ... import __version__
from ..._utils.extras import require
from ..._utils.threads import own_threads
from ..._utils.wording import explained
from .job import Job, Outcome, Step, Tell
from .layout import Entry
from .ledger import LEDGER
from .session import clean_session
from .starting import process_context

_MOST_JOBS = 8  # unless more are asked for, since each may take a gigabyte
_CONNECTING_SECONDS = 15
_ENDED = "Its process ended abruptly, as when memory runs out. Fewer jobs at once need less."
_one_at_a_time = threading.Lock()


def _end_with_parent() -> None:
    """Otherwise the workers of a run that was killed would write on, beside the run that resumes it."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _serve(connection: Any, job: Job, n_threads: int) -> None:
    """A worker's life: clean each session that comes, and send None after each."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # by an exception, which clears drafts away
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.freeze()  # the libraries' million objects are no garbage
    with threadpool_limits(n_threads), suppress(EOFError):
        while True:
            clean_session(job, connection.recv(), connection.send)
            connection.send(None)


class _Worker:
    """A process, and how far it has come with its session."""

    def __init__(self, job: Job, n_threads: int) -> None:
        context = process_context()
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, job, n_threads), daemon=True)
        self.process.start()
        theirs.close()

    def begin(self, session: list[Entry]) -> None:
        self.session, self.unfinished = session, [entry.source for entry in session]
        self.at_work_on = list(self.unfinished)
        with suppress(OSError):  # that it has ended shows when it is listened to
            self.connection.send(session)

    def listen(self, tell: Tell) -> bool:
        """Pass on its next message, and say whether its session goes on."""
        if (news := self.connection.recv()) is None:
            return False
        if isinstance(news, Step):
            self.at_work_on = news.sources
        else:
            self.unfinished.remove(news.source)
        tell(news)
        return True

    def after_crash(self, tell: Tell) -> list[Entry]:
        """Fail the recordings that it was at work on, and return the rest of its session."""
        lost = [source for source in self.unfinished if source in self.at_work_on] or self.unfinished
        for source in lost:
            tell(Outcome(source, "failed", _ENDED))
        if lost == self.unfinished:
            return []
        return [entry for entry in self.session if entry.source not in lost]

    def end(self) -> None:
        self.process.terminate()
        self.process.join(5)
        self.process.kill()
        self.connection.close()


def in_processes(job: Job, sessions: list[list[Entry]], n_jobs: int | None, tell: Tell) -> None:
    """Clean ``n_jobs`` sessions at once, by default one for each core. The cores are divided among them."""
    with own_threads() as n_cores:
        n_jobs = min(n_jobs or min(n_cores, _MOST_JOBS), len(sessions))
    if n_jobs <= 1:
        for session in sessions:
            clean_session(job, session, tell)
        return
    waiting, idle, busy = deque(sessions), list[_Worker](), dict[Any, _Worker]()
    with ExitStack() as workers:
        while waiting or busy:
            while waiting and len(busy) < n_jobs:
                if not idle:
                    idle.append(_Worker(job, max(n_cores // n_jobs, 1)))
                    workers.callback(idle[0].end)
                worker = idle.pop()
                worker.begin(waiting.popleft())
                busy[worker.connection] = worker
            for connection in wait(list(busy)):
                try:
                    if not busy[connection].listen(tell):
                        idle.append(busy.pop(connection))
                except (EOFError, ConnectionResetError):
                    if rest := busy.pop(connection).after_crash(tell):
                        waiting.append(rest)


def _on_a_dask_worker(job: Job, session: list[Entry]) -> list[Outcome]:
    if job.version != __version__:
        raise ValueError(f"A worker has unmix {__version__}, and the study is cleaned with {job.version}.")
    if not (job.output / LEDGER).is_dir():
        raise FileNotFoundError("A worker does not see the output folder. All need the same paths to it.")
    told: list[Step | Outcome] = []
    with _one_at_a_time:  # MNE's log and Python's warnings, which tell of damaged files, are per process
        clean_session(job, session, told.append)
    return [news for news in told if isinstance(news, Outcome)]


@contextmanager
def dask_client(cluster: Any) -> Iterator[Any]:
    """A client of the cluster at this address. One that is given stays open."""
    distributed = require("distributed", "dask")
    if isinstance(cluster, distributed.Client):
        yield cluster
        return
    try:
        client = distributed.Client(cluster, timeout=_CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"No Dask scheduler answers at {cluster!r}. {error}") from error
    with client:
        yield client


def on_dask(job: Job, sessions: list[list[Entry]], client: Any, tell: Tell) -> None:
    """Clean each session as a task. Dask repeats a lost worker's task, which skips what is finished."""
    distributed = require("distributed", "dask")
    tasks = {client.submit(_on_a_dask_worker, job, session, pure=False): session for session in sessions}
    try:
        for task in distributed.as_completed(tasks, loop=client.loop):
            try:
                outcomes = task.result()
            except Exception as error:
                reason = _ENDED if isinstance(error, distributed.KilledWorker) else explained(error)
                outcomes = [Outcome(entry.source, "failed", reason) for entry in tasks[task]]
            task.release()
            for outcome in outcomes:
                tell(outcome)
    finally:
        client.cancel([task for task in tasks if task.status == "pending"])
