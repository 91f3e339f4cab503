"""Accuracy and speed on sound in a room.

Run ``python -m benchmarks.sound [--tuning] [PART ...]``, where the parts are the keys of ``PARTS``. Rooms and
the peers' scores are slow to compute, and are kept in a folder beside the recordings.
"""

import sys
import warnings
from functools import partial

import numpy as np
from joblib import Memory

import unmix

from . import sound_material as material
from .harness import print_table, timed
from .rooms import at_rate, room, sdr

cached = Memory(material.FOLDER / "cache", verbose=0).cache
RATES = (16_000, 44_100, 48_000)
PEERS = {  # by the number of microphones: the method, and its frame length
    2: [("auxiva", 4096), ("ilrma", 4096), ("fastmnmf", 4096), ("fastmnmf2", 4096), ("fastmnmf2", 8192)],
    4: [("auxiva", 4096), ("fastmnmf2", 4096)],
}


def scenes(first_seed, counts):
    kinds = [kind for kind, count in counts.items() for _ in range(count)]
    return [(seed, *kind) for seed, kind in enumerate(kinds, first_seed)]


TUNING = scenes(0, {("speech", 2): 6, ("speech", 3): 4, ("song", 2): 5, ("song", 3): 2})
HELD_OUT = scenes(
    1000,
    {("speech", 2): 6, ("speech", 3): 4, ("song", 2): 5, ("song", 3): 1, ("stems", 2): 5, ("stems", 3): 3},
)
OTHER_COUNTS = scenes(
    2000, {("speech", 1): 2, ("song", 1): 1, ("stems", 1): 1, ("speech", 4): 3, ("stems", 4): 1}
)


@cached
def simulated(seed, kind, n):
    cast = material.HELD_OUT if seed >= 1000 else material.TUNING
    return room(seed, cast[kind](n, np.random.default_rng(seed)))


def recorded(scene, m, rate):
    """The first m microphones, or as many as there are sources, and the sources at the first."""
    X, heard = simulated(*scene)
    return np.ascontiguousarray(at_rate(X[:, : max(m, scene[2])], rate)), at_rate(heard, rate)


def iva(X, n, rate):
    return unmix.IVA(n, sample_rate=rate).fit_transform(X)


def peer(name, length, X, n, rate):
    """A method of pyroomacoustics with its defaults, on Hann frames of ``length`` samples at 16 kHz."""
    from pyroomacoustics import bss, hann
    from pyroomacoustics.transform import stft

    np.random.seed(0)  # noqa: NPY002  (its random starts come from the global state)
    length = length * round(rate / 16_000)
    hop, window = length // 4, hann(length)
    spectra = stft.analysis(np.pad(X.astype(float), ((0, length), (0, 0))), length, hop, win=window)
    separated = getattr(bss, name)(spectra, n_src=n)
    Y = stft.synthesis(separated, length, hop, win=stft.compute_synthesis_window(window, hop))
    return Y[length - hop :][: len(X)]


def score(method, scene, m=2, rate=16_000):
    X, heard = recorded(scene, m, rate)
    return sdr(method(X, scene[2], rate), heard, rate).mean()


@cached
def peer_score(name, length, scene, m):
    try:
        return score(partial(peer, name, length), scene, m)
    except (np.linalg.LinAlgError, ValueError):  # it broke down
        return np.nan


def by_kind(scores, scenes):
    speech = np.array([kind == "speech" for _, kind, _ in scenes])
    return [f"{np.nanmean(np.asarray(scores)[some]):.1f}" for some in (slice(None), speech, ~speech)]


def changes(scores, before):
    change = np.subtract(scores, before)
    return [f"{np.sum(change < -0.5)} of {len(change)}", f"{change.min():+.1f}"]


SDR = ["SDR, dB", "Speech", "Music"]
CHANGES = ["Rooms that lose over 0.5 dB", "Worst change, dB"]


def rates(scenes):
    def rows():
        for m in 2, 8:
            scores = [[score(iva, scene, m, rate) for scene in scenes] for rate in RATES]
            for rate, found in zip(RATES, scores, strict=True):
                against = changes(found, scores[0]) if found is not scores[0] else ["", ""]
                yield [m if m > 2 else "One per source", rate / 1000, *by_kind(found, scenes), *against]

    print_table("Sampling rates", ["Microphones", "kHz", *SDR, *CHANGES], rows())


def microphones(scenes):
    def rows():
        before = None
        for m in 2, 4, 6, 8:
            found = [score(iva, scene, m) for scene in scenes]
            against = changes(found, before) if before else ["", ""]
            yield [m if m > 2 else "One per source", *by_kind(found, scenes), *against]
            before = found

    print_table("Microphones", ["Microphones", *SDR, *CHANGES], rows())


def counts(scenes):
    def row(m, rate):
        errors = [
            unmix.IVA(sample_rate=rate).fit(recorded(scene, m, rate)[0]).n_components_ - scene[2]
            for scene in scenes + OTHER_COUNTS
        ]
        label = m if m > 2 else "One per source, at least 2"
        return [label, rate / 1000, *(np.sum(np.sign(errors) == sign) for sign in (0, -1, 1))]

    cases = [(2, 16_000), (4, 16_000), (8, 16_000), (8, 48_000)]
    print_table("Counting", ["Microphones", "kHz", "Right", "Too few", "Too many"], (row(*c) for c in cases))


def peers(scenes):
    def rows():
        for m, settings in PEERS.items():
            label, ours = m if m > 2 else "One per source", [score(iva, scene, m) for scene in scenes]
            yield [label, "`IVA`", *by_kind(ours, scenes), ""]
            for name, length in settings:
                theirs = np.array([peer_score(name, length, scene, m) for scene in scenes])
                ahead = f"{np.sum(ours > theirs)} of {np.isfinite(theirs).sum()}"
                yield [label, f"`{name}`, {length}", *by_kind(theirs, scenes), ahead]

    print_table("Peers", ["Microphones", "Method and frame", *SDR, "Rooms where `IVA` is ahead"], rows())


def speed(scenes):
    def row(scene, m, rate):
        X, n = recorded(scene, m, rate)[0], scene[2]
        ours = timed(iva, X, n, rate)[0]
        methods = [partial(peer, name, 4096) for name in ("auxiva", "fastmnmf2")]
        theirs = [timed(method, X, n, rate, repeats=1, warm_up=False)[0] for method in methods]
        times = [1000 * seconds for seconds in (ours, *theirs)]
        return [f"{scene[1]}, {n} x {X.shape[1]}", rate / 1000, *times, theirs[1] / ours]

    peer("auxiva", 256, np.random.default_rng(0).normal(size=(4000, 2)), 2, 16_000)  # its import
    cases = [(0, 2, 16_000), (10, 2, 16_000), (6, 3, 16_000), (0, 4, 16_000), (10, 2, 48_000), (0, 8, 16_000)]
    header = ["Sources x microphones", "kHz", "`IVA`, ms", "`auxiva`, ms", "`fastmnmf2`, ms", "Speed over it"]
    print_table("Speed", header, (row(scenes[k], m, rate) for k, m, rate in cases))


PARTS = {"rates": rates, "microphones": microphones, "counts": counts, "peers": peers, "speed": speed}

if __name__ == "__main__":
    if not (material.FOLDER / "usr").is_dir():
        sys.exit(f"The recordings are not in {material.FOLDER}. See docs/benchmarks/sound.md.")
    warnings.simplefilter("ignore")
    for part in [word for word in sys.argv[1:] if word != "--tuning"] or PARTS:
        PARTS[part](TUNING if "--tuning" in sys.argv else HELD_OUT)
