"""What `unmix separate` does with sound from a room."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve

import unmix
from unmix._app.rooms import plainly_from_a_room
from unmix.io import read

RATE = 8000


@pytest.fixture
def voices():
    rng = np.random.default_rng(0)
    return rng.normal(size=(2, 32_000)) * rng.exponential(size=(2, 32)).repeat(1000, axis=1)


@pytest.fixture
def heard(voices):
    """Writes room.wav, of five microphones. Returns the two voices at the first, 12 dB apart."""
    rng = np.random.default_rng(1)
    tails = rng.normal(size=(2, 800, 5)) * np.exp(-np.arange(800) / 100)[:, None]
    images = fftconvolve(voices[:, :, None], tails, axes=1)
    images *= np.array([0.04, 0.01])[:, None, None] / images[:, :, :1].std(axis=1, keepdims=True)
    soundfile.write("room.wav", images.sum(axis=0) + 1e-4 * rng.normal(size=images.shape[1:]), RATE)
    return images[:, :, 0]


def test_sources_are_counted_and_keep_their_levels(run, heard):
    result = run("separate", "room.wav", "-o", "out")
    assert (result["method"], result["n_components"]) == ("IVA", 2)
    assert "The sources were counted" in result["notes"][1]
    page = Path("out/report.html").read_text("utf-8")
    players = [io.BytesIO(base64.b64decode(data)) for data in re.findall(r'audio/wav;base64,([^"]+)', page)]
    for files in sorted(Path("out").glob("*.wav")), players:
        loud, faint = (soundfile.read(file)[0] for file in files)
        assert abs(loud).max() == pytest.approx(0.98, abs=1e-3)
        assert loud.std() / faint.std() == pytest.approx(4, rel=0.1)


def test_only_delays_make_a_room(heard, voices):
    soundfile.write("panned.wav", voices.T @ [[0.9, 0.3], [0.4, 0.8]] / 40, RATE)
    assert not plainly_from_a_room(read("panned.wav"), {})
    assert plainly_from_a_room(read("room.wav"), {"n_components": 2})
    for parameters in {"n_components": 6}, {"orthogonal": True}:
        assert not plainly_from_a_room(read("room.wav"), parameters)


def test_the_fit_that_follows_ica_is_high_passed_as_asked(heard):
    found = unmix.separate("room.wav", parameters={"time_structure": False}, highpass=100)
    direct = unmix.separate("room.wav", method="IVA", highpass=100)
    assert "stayed dependent" in found.notes[0] and found.notes[1:] == direct.notes
    assert found.provenance["settings"]["highpass"] == 100
    np.testing.assert_allclose(found.sources, direct.sources, atol=1e-8)
