"""Reading and writing each kind of file, beside the libraries that people would use for it.

Run as ``python -m benchmarks.files [tables] [others] [writing]``; by default all of these.
"""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import edfio
import mne
import numpy as np
import pandas
import pyarrow.csv
import scipy.io
import soundfile
from PIL import Image

import unmix
from unmix.io import Changes, write_sources, writer_for

from .harness import print_table, timed

SIZES = (2025, 490_000)  # squares, for the images
CHANNELS = 6


def frame(n_samples, n_channels=CHANNELS):
    X = np.random.default_rng(n_samples).laplace(0, 50, (n_samples, n_channels)).round(4)
    return pandas.DataFrame(X, columns=[f"c{j}" for j in range(n_channels)])


def save(path, table, above="", below="", encoding="utf-8", spell=str):
    text = pyarrow.BufferOutputStream()
    plain = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
    pyarrow.csv.write_csv(pyarrow.table(table), text, plain)
    path.write_text(above + spell(text.getvalue().to_pybytes().decode()) + below, encoding)
    return path


def tables(n, folder):
    """Each case is its name, our call, and the peers' calls. The peers are told the layout."""

    def case(name, path, numpy=None, options=None, **told):
        peers = {"pandas": partial(pandas.read_csv, path, **told)}
        if numpy is not None:
            peers["NumPy"] = partial(np.loadtxt, path, **numpy)
        return name, partial(unmix.read, path, **options or {}), peers

    table, path, commas = frame(n), folder / "t.csv", {"delimiter": ",", "skiprows": 1}
    yield case("Plain", save(path, table), commas)
    yield case("With a time column", save(path, table.assign(time=np.arange(n) / 250)), commas)
    yield case("With dates", save(path, table.assign(day="2024-01-31 12:00:00")))
    yield case("200 columns, as many values", save(path, frame(n * CHANNELS // 200, 200)), commas)
    german = str.maketrans(",.", ";,")
    save(path, table, "Run 7 (µV)\n\n", "\nSource: the lab\n", "cp1252", lambda text: text.translate(german))
    told = {"sep": ";", "decimal": ",", "encoding": "cp1252", "skiprows": 2, "nrows": n}
    yield case("Title, remark, decimal commas, Windows-1252", path, **told)
    save(path, table, encoding="utf-16", spell=lambda text: text.replace(",", "\t"))
    yield case("Tabs, UTF-16", path, {"skiprows": 1, "encoding": "utf-16"}, sep="\t", encoding="utf-16")
    path.write_text(("%11.4f" * CHANNELS + "\n") * n % tuple(table.to_numpy().flat))
    yield case("Aligned with spaces", path, {}, sep=r"\s+", header=None)
    path.write_text(
        ("\t".join(["{:,.2f}"] * CHANNELS) + "\n").__mul__(n).format(*100 * table.to_numpy().ravel())
    )
    yield case("Grouped thousands", path, sep="\t", thousands=",", header=None)
    lines = save(path, table.assign(time=np.arange(n) / 250)).read_text().splitlines()
    for row in range(100, n, 1000):
        lines[row] += ",#* drug given"
    path.write_text("\n".join(lines))
    yield case(
        "Comments after some rows",
        path,
        commas | {"usecols": range(CHANNELS + 1)},
        comment="#",
        usecols=range(CHANNELS + 1),
    )
    np.savetxt(path, table.T, "%.4f", ",")
    name, ours, peers = case("Transposed", path, {"delimiter": ","}, {"transpose": True})
    yield name, ours, {"NumPy": peers["NumPy"]}


def others(n, folder):
    def case(name, path, peers):
        return name, partial(unmix.read, path), {peer: partial(call, path) for peer, call in peers.items()}

    table = frame(n)
    X = table.to_numpy()
    table.to_parquet(path := folder / "t.parquet")
    yield case("Parquet", path, {"pandas": pandas.read_parquet})
    table[: n // 25].to_excel(path := folder / "t.xlsx", index=False)
    yield case("Excel, 1/25 of the rows", path, {"pandas": partial(pandas.read_excel, engine="calamine")})
    np.save(path := folder / "t.npy", np.ascontiguousarray(X))
    yield case(".npy", path, {"NumPy": np.load})
    scipy.io.savemat(path := folder / "t.mat", {"X": X})
    yield case(".mat", path, {"SciPy": scipy.io.loadmat})
    yield case("WAV", wav(X, folder), {"soundfile": partial(soundfile.read, dtype="float32")})
    peers = {
        "MNE": partial(mne.io.read_raw_edf, preload=True),
        "edfio": lambda path: np.array([signal.data for signal in edfio.read_edf(path).signals]),
    }
    yield case("EDF", edf(X, folder), peers)
    stack = {"Pillow": lambda paths: np.array([Image.open(path) for path in paths])}
    yield case("Six PNG images", pngs(X, folder), stack)


def wav(X, folder):
    soundfile.write(folder / "t.wav", X / abs(X).max(), 16_000)
    return folder / "t.wav"


def edf(X, folder):
    labels = ["Fp1", "Fp2", "C3", "C4", "O1", "O2"]
    signals = [
        edfio.EdfSignal(x, 25 if len(X) % 250 else 250, label=name)
        for x, name in zip(X.T, labels, strict=True)
    ]
    edfio.Edf(signals).write(folder / "t.edf")
    return folder / "t.edf"


def pngs(X, folder, dtype=np.uint8):
    side, paths = round(len(X) ** 0.5), [folder / f"{k}.png" for k in range(CHANNELS)]
    for x, path in zip(X.T, paths, strict=True):
        levels = ((x - x.min()) / np.ptp(x) * np.iinfo(dtype).max).astype(dtype)
        Image.fromarray(levels.reshape(side, side)).save(path, compress_level=1)
    return paths


def writing(n, folder):
    def case(name, path, format, peers):
        ours = partial(write_sources, new, S, unmix.read(path), format)
        return name, partial(afresh, ours), {peer: partial(afresh, call) for peer, call in peers.items()}

    def afresh(write):
        """Some file systems flush a file that is written over, so every run starts with an empty folder."""
        shutil.rmtree(new, ignore_errors=True)
        new.mkdir()
        write()

    table, new = frame(n), folder / "new"
    out = new / "out"
    X, S = table.to_numpy(), np.random.default_rng(0).laplace(size=table.shape)

    def by_arrow(**more):
        pyarrow.csv.write_csv(pyarrow.table(dict(zip(table, S.T, strict=True)) | more), out)

    peers = {"Arrow": by_arrow, "NumPy": partial(np.savetxt, out, S, "%.17g", ",")}
    yield case("CSV", save(folder / "t.csv", table), "csv", peers)
    times = np.arange(n) / 250
    peers = {"Arrow": partial(by_arrow, time=times)}
    yield case("CSV with a time column", save(folder / "t.csv", table.assign(time=times)), "csv", peers)
    yield case(".npy", save(folder / "t.csv", table), "npy", {"NumPy": partial(np.save, out, S)})

    def by_soundfile():
        for k, source in enumerate(S.T):
            soundfile.write(new / f"{k}.wav", source / abs(source).max(), 16_000)

    yield case("Six WAV files", wav(X, folder), "wav", {"soundfile": by_soundfile})
    yield case("Six PNG images", pngs(X, folder), "png", {"Pillow": partial(pngs, S, new, np.uint16)})
    recording, raw = unmix.read(edf(X, folder)), mne.io.read_raw_edf(folder / "t.edf", preload=True)
    target, changes = folder / "out.edf", Changes(recording.places.tolist(), 0.9 * recording.data)
    peers = {"MNE": partial(raw.export, target, overwrite=True)}
    yield (
        "EDF, every channel changed",
        partial(writer_for(recording, target), recording, changes, target),
        peers,
    )


def measure(ours, peers):
    """Our milliseconds, and the name and milliseconds of the fastest peer."""

    def milliseconds(call):
        first, _ = timed(call, repeats=1, warm_up=False)
        return 1000 * (
            first if first > 0.6 else timed(call, repeats=3 if first > 0.02 else 15, warm_up=False)[0]
        )

    times = {name: milliseconds(call) for name, call in peers.items()}
    best = min(times, key=times.get)
    return milliseconds(ours), f"{times[best]:.3g} ({best})"


def main(parts):
    mne.set_log_level("error")
    header = ["", *(f"{who}, {n:,} samples, ms" for n in SIZES for who in ("unmix", "Peer"))]
    for cases in (tables, others, writing):
        if cases.__name__ in parts:
            with tempfile.TemporaryDirectory() as root:
                sizes = zip(*(cases(n, Path(tempfile.mkdtemp(dir=root))) for n in SIZES), strict=True)
                rows = ([small[0], *measure(*small[1:]), *measure(*large[1:])] for small, large in sizes)
                print_table(cases.__name__.capitalize(), header, rows)


if __name__ == "__main__":
    main(sys.argv[1:] or ["tables", "others", "writing"])
