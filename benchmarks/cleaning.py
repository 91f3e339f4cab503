"""Cleaning real EEG: what is left of the blinks, and the whole command's time beside MNE's usual script.

Run as ``python -m benchmarks.cleaning [quality] [real] [model] [unmix] [mne]``; by default all of these.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import edfio
import mne
import numpy as np
from scipy import signal

import unmix

from .harness import DATA, print_table, timed

MINUTES = 20

MNE_SCRIPT = """
import sys, mne
raw = mne.io.read_raw_edf(sys.argv[1], preload=True)
ica = mne.preprocessing.ICA(method="picard", rng=0).fit(raw.copy().filter(1, None))
ica.exclude = ica.find_bads_eog(raw, ch_name="Fpz.")[0]
ica.apply(raw).export(sys.argv[2], overwrite=True)
"""


def blink_figures(original, cleaned, frontal, occipital):
    """The mean height of the blinks in µV before and after, and the occipital channel's correlation."""
    before, after = (
        mne.filter.filter_data(raw.get_data(frontal)[0], raw.info["sfreq"], 1, 10) * 1e6
        for raw in (original, cleaned)
    )
    blinks = signal.find_peaks(before, height=100, distance=original.info["sfreq"] / 2)[0]
    r = np.corrcoef(original.get_data(occipital), cleaned.get_data(occipital))[0, 1]
    count = max(len(blinks), 1)
    return before[blinks].sum() / count, after[blinks].sum() / count, f"{r:.4f}"


def quality(folder):
    for name, *channels in (("eeglab_data.set", "FPz", "Oz"), ("bci2000_64ch.edf", "Fpz.", "Oz..")):
        result = unmix.clean(DATA / "eeg" / name, diagnose=False)
        result.save(folder / name)
        raws = (mne.io.read_raw(path / name) for path in (DATA / "eeg", folder))
        yield name, len(result.removed), *blink_figures(*raws, *channels)


def write_long_edf(path):
    """The two minutes of real EEG, over and over. Sensor noise of 2 µV makes every sample a new one."""
    rng, signals = np.random.default_rng(0), []
    for short in edfio.read_edf(DATA / "eeg" / "bci2000_64ch.edf").signals:
        rate = short.sampling_frequency
        data = np.resize(short.data, round(60 * MINUTES * rate)) + rng.normal(
            0, 2, round(60 * MINUTES * rate)
        )
        signals.append(edfio.EdfSignal(data, rate, label=short.label, physical_dimension="uV"))
    edfio.Edf(signals).write(path)


def write_model_edf(path):
    """Laplace sources and a random mixing, at 256 Hz: no artefacts, and the easiest case for Picard."""
    rng, labels = np.random.default_rng(1), edfio.read_edf(DATA / "eeg" / "bci2000_64ch.edf").labels
    X = 3 * rng.normal(size=(64, 64)) @ rng.laplace(size=(64, 60 * MINUTES * 256))
    signals = [
        edfio.EdfSignal(x, 256, label=name, physical_dimension="uV")
        for x, name in zip(X, labels, strict=True)
    ]
    edfio.Edf(signals).write(path)


def speed(folder, write, parts):
    source, output = folder / "long.edf", folder / "clean.edf"
    write(source)
    ours = ["-m", "unmix", "clean", source, "-o", output, "--overwrite"]
    commands = (
        {"unmix clean": ours, "unmix clean --no-report": [*ours, "--no-report"]} if "unmix" in parts else {}
    )
    if "mne" in parts:
        commands["MNE with Picard"] = ["-c", MNE_SCRIPT, source, output]
    for name, arguments in commands.items():
        seconds, _ = timed(
            lambda command: subprocess.run(command, check=True, capture_output=True),
            [sys.executable, *arguments],
            repeats=1,
            warm_up=False,
        )
        report = folder / "clean.report.html"
        size = report.stat().st_size / 1e6 if name == "unmix clean" else "none"
        _, blinks, r = blink_figures(*map(mne.io.read_raw, (source, output)), "Fpz.", "Oz..")
        yield name, seconds, blinks if write is write_long_edf else "none", r, size


def main(parts):
    if not DATA.is_dir():
        print("The real recordings are not at hand, so there is nothing to clean.")
        return
    mne.set_log_level("error")
    with tempfile.TemporaryDirectory() as folder:
        if "quality" in parts:
            header = ["Recording", "Removed", "Blinks before, µV", "After, µV", "Oz, r"]
            print_table("Blinks", header, quality(Path(folder)))
        header = ["Whole process", "Seconds", "Blinks after, µV", "Oz, r", "Report, MB"]
        for name, write in (("real", write_long_edf), ("model", write_model_edf)):
            if name in parts:
                print_table(
                    f"64 channels, {MINUTES} minutes, {name}", header, speed(Path(folder), write, parts)
                )


if __name__ == "__main__":
    main(sys.argv[1:] or ["quality", "real", "model", "unmix", "mne"])
