"""Sound: one file with several channels, or several files."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import soundfile

from .._backend import LazyRows, Samples, read_in_chunks, select_columns, spread_segments
from .._utils.progress import Progress, silent
from .._utils.threads import parallel_map
from ._recording import MOST_LOADED_VALUES, Options, Recording, numbered, sort_out
from ._sound_files import open_sound

HEADROOM = 0.98
_LOSSY = ("VORBIS", "OPUS", "MPEG_LAYER_III")


def read_audio(paths: Sequence[Path], options: Options) -> Recording:
    sounds = [open_sound(path) for path in paths]
    infos = [sound.info for sound in sounds]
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

    length, shortest = min(zip((sound.frames for sound in sounds), paths, strict=True))
    surplus = max(sound.frames for sound in sounds) - length
    cut = (
        f"The sounds were taken to start together, and cut to the {length / first.samplerate:.2f} s of "
        f"{shortest.name}. That leaves out up to {surplus:,} samples at the end."
    )

    def fetch(rows: slice) -> np.ndarray:
        parts = [sound.read(rows.start, rows.stop, dtype.name) for sound in sounds]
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


def holds_one_sound(recording: Recording) -> bool:
    """Whether the channels are copies of one track, apart from their levels and from faint noise.

    What the strongest principal component leaves counts as noise if it is no more than the rounding of
    16 bits, or is 30 dB down and Gaussian or uniform, or is 25 dB down after lossy compression, whose own
    noise reaches that in MP3 and Vorbis. A faint voice, or two from nearly one direction, leave more.
    """
    X = spread_segments(recording.data, 2**18).astype(float)
    X -= X.mean(axis=0)
    if not (X.any() and np.isfinite(X).all()):
        return False
    power, axes = np.linalg.eigh(X.T @ X / len(X))
    left = power[-2] / power[-1]
    if (
        left < 1e-7
        or (left < 1e-3 and power[-2] < 2.0**-30)
        or (left < 3.2e-3 and recording.origin in _LOSSY)
    ):
        return True
    kurtosis = np.mean((X @ axes[:, -2]) ** 4) / power[-2] ** 2 - 3
    return bool(left < 1e-3 and -1.3 < kurtosis < 0.5)


def write_sounds(
    folder: Path,
    sources: Samples,
    rate: float,
    subtype: str,
    progress: Progress = silent,
    keep_levels: bool = False,
) -> None:
    """Write each source as ``source_N.wav``, peaking just below full scale, or else all with one gain."""
    peaks = np.max(
        [[abs(source).max() for source in block.T] for _, block in read_in_chunks(sources, progress)], axis=0
    )
    if keep_levels:
        peaks[:] = peaks.max()
    gains = HEADROOM / np.where(peaks > 0, peaks, 1)
    subtype = "PCM_16" if subtype in ("PCM_16", "PCM_U8", "PCM_S8") else "PCM_24"
    container = "WAV" if 3 * len(sources) < 2**32 - 2**10 else "RF64"

    def write(job: tuple[soundfile.SoundFile, np.ndarray, float]) -> None:
        file, source, gain = job
        file.write(source * gain)

    with ExitStack() as stack:
        paths = [folder / f"source_{k}.wav" for k in range(sources.shape[1])]
        opened = (soundfile.SoundFile(path, "w", round(rate), 1, subtype, format=container) for path in paths)
        files = [stack.enter_context(file) for file in opened]
        for _, block in read_in_chunks(sources, progress):
            parallel_map(write, list(zip(files, block.T, gains, strict=True)))
