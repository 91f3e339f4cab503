"""Accuracy and speed on sound in a room. Run ``python -m benchmarks.sound``."""

from functools import partial

import numpy as np

import unmix

from .harness import DATA, print_table, timed
from .model_data import speech
from .rooms import room, separation_sir


def auxiva(X, n, length, hop):
    """The sources and a function that separates other signals alike, as pyroomacoustics' manual goes."""
    from pyroomacoustics import bss, hann
    from pyroomacoustics.transform import stft

    window = hann(length)
    analyse = partial(stft.analysis, L=length, hop=hop, win=window)
    synthesize = partial(stft.synthesis, L=length, hop=hop, win=stft.compute_synthesis_window(window, hop))
    spectra = analyse(X)
    Y, W = bss.auxiva(spectra, n_src=n, proj_back=False, return_filters=True)
    gain = bss.projection_back(Y, spectra[:, :, 0]).conj()
    return synthesize(Y * gain), lambda x: synthesize(gain * np.einsum("fkm,tfm->tfk", W, analyse(x)))


def iva(X, n):
    model = unmix.IVA(n)
    return model.fit_transform(X), lambda x: model.transform(x + model.mean_)


def rooms(cases, seeds):
    if not DATA.is_dir():
        return print("The rooms are skipped: the speech recordings are not at hand.")
    peers = [partial(auxiva, length=4096, hop=2048), partial(auxiva, length=2048, hop=512)]

    def row(n, m, repeats):
        signals, rows = [np.tile(signal, repeats) for signal in speech(DATA)[:n]], []
        for seed in seeds:
            images = room(
                seed, [np.roll(s, k * len(s) // 7 * (repeats > 1)) for k, s in enumerate(signals)], m
            )
            X = images.sum(axis=0)
            results = [timed(method, X, n, repeats=1, warm_up=not rows) for method in (iva, *peers)]
            rows.append([[separation_sir(separate, images), seconds] for seconds, (_, separate) in results])
        sir, seconds = np.transpose(rows)
        cells = [
            f"{s.mean():.1f} dB, {1000 * np.median(t):.0f} ms" for s, t in zip(sir, seconds, strict=True)
        ]
        wins = f"{np.sum(sir[0] >= sir[1:].max(axis=0))} of {len(rows)}"
        return [
            f"{n} x {m} x {len(X) / 16_000:.1f} s",
            *cells,
            wins,
            np.median(seconds[1:].min(axis=0) / seconds[0]),
        ]

    header = ["Talkers x microphones x length", "`IVA`", "auxiva 4096 / 2048", "auxiva 2048 / 512"]
    print_table("Rooms", [*header, "Best SIR", "Speed over the faster"], (row(*case) for case in cases))


if __name__ == "__main__":
    rooms([(2, 2, 1), (3, 3, 1), (2, 4, 1)], range(100, 112))
    rooms([(2, 2, 8), (3, 3, 8)], range(100, 103))
