"""Timing and printing, the same way for every benchmark."""

import statistics
import time
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
"""Real recordings, which are not part of the project. Benchmarks that need them skip without them."""


def timed(function, *args, repeats=3, warm_up=True):
    """The median wall time of ``function(*args)`` in seconds, and its last result."""
    if warm_up:
        function(*args)
    seconds = []
    for _ in range(repeats):
        time.sleep(0.15 if seconds and seconds[-1] > 0.05 else 0)  # lets idle BLAS threads stop spinning
        start = time.perf_counter()
        result = function(*args)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def print_table(title, header, rows):
    """Print a Markdown table, row by row as they are measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (f"{float(f'{cell:.3g}'):,g}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
