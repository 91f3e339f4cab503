"""The default ICA on real data, beside FastICA, Picard and AMICA."""

import argparse
import warnings
from functools import partial
from pathlib import Path

import mne
import numpy as np
from PIL import Image
from sklearn.decomposition import FastICA
from sklearn.feature_extraction.image import extract_patches_2d

import unmix
from unmix.metrics import amari_error

from . import peers
from .cleaning import load
from .harness import DATA, print_table, timed
from .separation_scores import LeadField, dipolar, foreign_traces, microvolts, planted_angle, repeatable

TUNED_ON = ["eeglab_data.set", "motor/S001R03.edf", "arithmetic/Subject03_2.edf", "neonatal_burst.edf"]
KEPT_ASIDE = ["bci2000_64ch.edf", "motor/S002R01.edf", "arithmetic/Subject05_2.edf"]
METHODS = {
    "unmix": lambda X: unmix.ICA().fit(X).components_,
    "densities": lambda X: unmix.ICA(time_structure=False).fit(X).components_,
    "FastICA": peers.fastica,
    "Picard": partial(peers.picard, ortho=False, extended=False),
    "AMICA": peers.amica,
}
N_DRAWS = 3


def photographs():
    return [np.array(Image.open(DATA / f"images/{name}.png"), float) for name in ("camera", "brick", "grass")]


def eeg(options):
    def rows(name):
        raw, donor = load(name), load(TUNED_ON[name == TUNED_ON[0]])
        X, head = microvolts(raw), LeadField(raw)
        traces = foreign_traces(donor, X, raw.info["sfreq"])
        for method in options.methods:
            fit, rng = METHODS[method], np.random.default_rng(options.seed)
            angle = np.mean([planted_angle(fit, X, traces, head, rng) for _ in range(N_DRAWS)])
            yield Path(name).stem, method, repeatable(fit, X), dipolar(fit(X), head), angle

    header = ["Recording", "Method", "Repeatable", "Dipolar", "Planted, degrees"]
    print_table("Real EEG", header, (row for name in options.recordings for row in rows(name)))


def real_sources(rng):
    """Signals that are independent because they were recorded apart, or are shifted against each other."""

    def shifted(X):
        return np.column_stack([np.roll(x, rng.integers(len(x))) for x in X.T])

    sounds = [unmix.read(path).data[:, 0] for path in sorted(DATA.glob("audio/*.wav"))]
    pieces = [np.split(sound[: len(sound) // 14_000 * 14_000], len(sound) // 14_000) for sound in sounds]
    components = FastICA(random_state=0).fit_transform(microvolts(load(TUNED_ON[0])))
    corners = [part.ravel() for image in photographs() for part in (image[:256, :256], image[256:, 256:])]
    return {
        "10 sounds": np.column_stack([piece for some in pieces for piece in some[:3]][:10]),
        "16 EEG components": shifted(rng.choice(components, 16, replace=False, axis=1)),
        "6 ECG leads": shifted(unmix.read(DATA / "ecg/s0010_re").data[:, [0, 1, 6, 7, 9, 11]]),
        "6 photographs": np.column_stack(corners),
    }


def mixtures(options):
    rng, errors = np.random.default_rng(options.seed), {}
    for _ in range(N_DRAWS):
        for name, S in real_sources(rng).items():
            A = unmix.datasets.make_mixing(S.shape[1], S.shape[1], 2, rng)
            X = S / S.std(axis=0) @ A.T
            fits = [METHODS[method](X) for method in options.methods]
            scaled = [W / (X @ W.T).std(axis=0)[:, None] for W in fits]
            errors.setdefault(name, []).append([100 * amari_error(W, A) for W in scaled])
    rows = ((name, *np.mean(draws, axis=0)) for name, draws in errors.items())
    print_table("Real sources, known mixing: 100 x Amari error", ["Sources", *options.methods], rows)


def dense_cap(rng, n_channels=128, n_samples=150_000, n_sources=400):
    """Ten minutes of a dense cap: real traces through random cortical dipoles, and sensor noise."""
    montage = mne.channels.make_standard_montage("standard_1005")
    info = mne.create_info(rng.choice(montage.ch_names[:335], n_channels, replace=False).tolist(), 250, "eeg")
    head = LeadField(mne.io.RawArray(np.zeros((n_channels, 1)), info).set_montage(montage))
    traces = np.diff(microvolts(load(TUNED_ON[1]).resample(250)))
    traces = (traces / traces.std(axis=0))[:, np.arange(n_sources) % traces.shape[1]]
    patterns = 6 * head.draw(n_sources, rng) / np.sqrt(np.arange(1, n_sources + 1))[:, None]
    starts = rng.integers(len(traces) - 2500, size=(n_samples // 2500, 1, n_sources))
    blocks = [np.take_along_axis(traces, start + np.arange(2500)[:, None], 0) @ patterns for start in starts]
    return np.vstack(blocks) + rng.normal(size=(n_samples, n_channels))


def patches(rng):
    some = [extract_patches_2d(image, (12, 12), max_patches=6667, random_state=0) for image in photographs()]
    return rng.permutation(np.concatenate(some)).reshape(-1, 144)[:20_000]


def speed(options):
    rng = np.random.default_rng(options.seed)
    work = {Path(name).stem: (microvolts(load(name)), None) for name in TUNED_ON[:2] + KEPT_ASIDE}
    work |= {"A dense cap": (dense_cap(rng), None), "Image patches": (patches(rng), 64)}
    if options.embeddings:
        work["Embeddings"] = np.load(options.embeddings), 128

    def row(name, X, n):
        ours = timed(unmix.ICA(n).fit, X)[0]
        theirs = timed(FastICA(n, random_state=0).fit, X, repeats=1, warm_up=False)[0]
        return name, f"{X.shape[1]} x {len(X):,}", ours, theirs, theirs / ours

    rows = (row(name, *problem) for name, problem in work.items())
    print_table("Speed", ["Data", "Size", "unmix, s", "FastICA, s", "Ratio"], rows)


def main():
    tables = {table.__name__: table for table in (eeg, mixtures, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS)[:-1])
    parser.add_argument("--recordings", nargs="+", default=TUNED_ON + KEPT_ASIDE)
    parser.add_argument("--embeddings", help="a .npy file of token embeddings, to time as well")
    parser.add_argument("--seed", type=int, default=2029)
    options = parser.parse_args()
    if not DATA.is_dir():
        return print(f"These tables need the recordings in {DATA}.")
    warnings.simplefilter("ignore")
    mne.set_log_level("error")
    for name in options.tables:
        tables[name](options)


if __name__ == "__main__":
    main()
