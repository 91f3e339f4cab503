import json

import mne
import numpy as np
import pytest
from scipy import signal
from typer.testing import CliRunner

from unmix._app.cli import app
from unmix.datasets import make_mixture

ELECTRODES = "Fp1 Fp2 AF7 AF8 F7 Fz F8 T7 C3 Cz C4 T8 P3 Pz P4 Oz"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mne.use_log_level("error"):
        yield


@pytest.fixture
def run():
    """Run the command with --json, and return what it printed."""

    def run(*arguments):
        result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return run


@pytest.fixture
def refused(tmp_path):
    """Run a command that must fail and leave every file as it was, and return its message."""

    def everything():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def refused(*arguments):
        before = everything()
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert (result.exit_code, result.stdout) == (1, "")
        assert everything() == before
        return result.stderr

    return refused


@pytest.fixture(scope="session")
def mixture():
    return make_mixture("bce", 2000, random_state=0)


@pytest.fixture(scope="session")
def make_eeg():
    """Make up a minute of EEG with the artefacts asked for. Returns it, and its brain signals alone."""

    def make_eeg(*, blinks=True, heart=False, leads=False, seed=0, rate=200):
        rng, names, time = np.random.default_rng(seed), ELECTRODES.split(), np.arange(60 * rate) / rate
        montage = mne.channels.make_standard_montage("spherical_1005").get_positions()["ch_pos"]
        places = np.array([montage[name] / np.linalg.norm(montage[name]) for name in names])

        def spread(centre, width):
            return np.exp(-((places - centre) ** 2).sum(axis=1) / width)

        def bumps(moments, width):
            return np.exp(-(((time[:, None] - moments) / width) ** 2)).sum(axis=1)

        brain = rng.normal(0, 3e-7, (len(names), len(time)))
        for place in places[[1, *range(4, 16)]]:
            loudness = np.exp(rng.normal(0, 0.4, 120)).repeat(rate // 2)
            source = signal.lfilter([1], [1, -rng.uniform(0.5, 0.9)], rng.laplace(size=len(time)) * loudness)
            brain += np.outer(spread(place, 0.2), 8e-6 * source / source.std())
        blink = blinks * 2e-4 * bumps(rng.uniform(1, 59, 15), 0.1)
        beat = bumps(np.cumsum(rng.normal(0.85, 0.03, 75)), 0.012)
        data = brain + np.outer(spread([0, 1, 0.1], 0.5), blink) + heart * np.outer(places[:, 0], 4e-5 * beat)
        types = ["eeg"] * len(names)
        if leads:
            eog, ecg = blink + 0.5 * brain[1], 1e-3 * beat
            data = np.vstack([data, *(x + rng.normal(0, 2e-6, len(time)) for x in (eog, ecg)), time % 7 // 6])
            names, types = [*names, "EOG", "ECG", "Status"], [*types, "eog", "ecg", "stim"]
        raw = mne.io.RawArray(data, mne.create_info(names, rate, types))
        return raw.set_annotations(mne.Annotations([2.5, 30], [1, 0], ["task", "cue"])), brain

    return make_eeg
