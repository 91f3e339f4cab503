"""Sound: one file with several channels, or several files."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from .._backend import LazyRows, Samples, read_in_chunks, select_columns
from .._utils.progress import Progress, silent
from .._utils.threads import parallel_map
from ._recording import MOST_LOADED_VALUES, Options, Recording, Unreadable, numbered, reading, sort_out

HEADROOM = 0.98
_SHORT_CHUNK = re.compile(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)
_UNKNOWN_LENGTH = 2**31 - 2**13  # programs that write to a pipe promise this much, or more


def _info(path: Path) -> Any:
    with reading(path):
        info = soundfile.info(path)
        short = _SHORT_CHUNK.search(info.extra_info)  # libsndfile reads on, and says so only in its log
        if short and int(short[2]) < int(short[1]) < _UNKNOWN_LENGTH:
            raise Unreadable(
                f"It is truncated: it holds {int(short[2]):,} of {int(short[1]):,} bytes of sound."
            )
    return info


def read_audio(paths: Sequence[Path], options: Options) -> Recording:
    infos = [_info(path) for path in paths]
    first, names = infos[0], []
    for path, info in zip(paths, infos, strict=True):
        if info.samplerate != first.samplerate:
            raise ValueError(
                f"{path} is sampled at {info.samplerate} Hz, and {paths[0]} at {first.samplerate} Hz. "
                "Resample them to one rate."
            )
        prefix = "channel" if len(paths) == 1 else path.stem
        names += [path.stem] if info.channels == 1 else numbered(prefix, info.channels)
    dtype = np.dtype(np.float64 if {"PCM_32", "DOUBLE"} & {info.subtype for info in infos} else np.float32)

    length, shortest = min(zip((info.frames for info in infos), paths, strict=True))
    surplus = max(info.frames for info in infos) - length
    cut = (
        f"The sounds were taken to start together, and cut to the {length / first.samplerate:.2f} s of "
        f"{shortest.name}. That leaves out up to {surplus:,} samples at the end."
    )

    def fetch(rows: slice) -> np.ndarray:
        start, stop, parts = rows.start, rows.stop, []
        for path in paths:
            with reading(path):
                parts.append(
                    soundfile.read(path, start=start, stop=stop, dtype=dtype.name, always_2d=True)[0]
                )
                if len(parts[-1]) < stop - start:
                    raise Unreadable(f"It is truncated: it ends after {start + len(parts[-1]):,} samples.")
        return np.hstack(parts) if len(parts) > 1 else parts[0]

    rows = LazyRows((length, len(names)), dtype, fetch)
    signals, aside = sort_out(names, options.roles(names, [None] * len(names)))
    return Recording(
        select_columns(rows if length * len(names) > MOST_LOADED_VALUES else rows[:], signals),
        [names[j] for j in signals],
        "audio",
        first.format,
        rate=float(first.samplerate),
        aside=aside,
        notes=[cut] if surplus else [],
        origin=first.subtype,
    )


def write_sounds(
    folder: Path, sources: Samples, rate: float, subtype: str, progress: Progress = silent
) -> None:
    """Write each source as ``source_N.wav``, scaled so that its peak lies just below full scale."""
    peaks = np.max(
        [[abs(source).max() for source in block.T] for _, block in read_in_chunks(sources, progress)], axis=0
    )
    gains = HEADROOM / np.where(peaks > 0, peaks, 1)
    subtype = "PCM_16" if subtype in ("PCM_16", "PCM_U8", "PCM_S8") else "PCM_24"
    container = "WAV" if 3 * len(sources) < 2**32 - 2**10 else "RF64"
    with ExitStack() as stack:
        files = [
            stack.enter_context(
                soundfile.SoundFile(
                    folder / f"source_{k}.wav", "w", round(rate), 1, subtype, format=container
                )
            )
            for k in range(sources.shape[1])
        ]
        for _, block in read_in_chunks(sources, progress):
            parallel_map(
                lambda job: job[0].write(job[1] * job[2]), list(zip(files, block.T, gains, strict=True))
            )
