"""A long recording stays on disk, and gives what it would give in memory."""

import tracemalloc
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import edfio
import mne
import numpy as np
import pybv
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import unmix
from unmix._app.cli import app
from unmix._backend import LazyRows, buffered, columns_of, is_lazy, joined, loaded
from unmix.io import Annotation, Changes, bad_samples, described, good_segments, write_sources, writer_for

RATE = 200


@pytest.fixture(autouse=True)
def everything_is_long(monkeypatch):
    """A minute of 16 channels is then read in ten chunks, and cleaned in two."""
    for module in ("_recording", "_arrays"):
        monkeypatch.setattr(f"unmix.io.{module}.MOST_LOADED_VALUES", 1000)
    monkeypatch.setattr("unmix._backend.lazy.READ_VALUES", 23_456)
    monkeypatch.setattr("unmix.eeg._sampling._CHUNK_VALUES", 1000)


@pytest.fixture(scope="module")
def eeg(make_eeg):
    with mne.use_log_level("error"):
        return make_eeg(heart=True, leads=True)[0]


def save_edf(raw, name, **ranges):
    file, make = (edfio.Bdf, edfio.BdfSignal) if name.endswith("bdf") else (edfio.Edf, edfio.EdfSignal)
    *volts, codes = raw.get_data()
    signals = [
        make(1e6 * values, RATE, label=label, physical_dimension="uV", **ranges)
        for label, values in zip(raw.ch_names, volts, strict=False)
    ]
    signals.insert(3, make(np.sin(np.arange(len(codes) // 8)), RATE / 8, label="Resp"))
    signals.append(make(codes, RATE, label="Marker", physical_range=(0, 255)))
    marks = [edfio.EdfAnnotation(2.5, 1, "task"), edfio.EdfAnnotation(31, 2, "BAD cough")]
    file(signals, annotations=marks).write(name)


def save_fif(raw, name):
    raw = raw.copy().set_montage("spherical_1005").crop(0.5)
    raw.info["bads"] = ["Pz"]
    raw.save(name)


def save_brainvision(raw, name, fmt="binary_int16", by_channel=False):
    options = {"fname_base": "x", "folder_out": ".", "fmt": fmt, "events": np.array([[500, 1]])}
    pybv.write_brainvision(data=raw.get_data()[:-1], sfreq=RATE, ch_names=raw.ch_names[:-1], **options)
    if by_channel:
        np.fromfile("x.eeg", "<i2").reshape(len(raw), -1).T.copy().tofile("x.eeg")
        Path(name).write_bytes(Path(name).read_bytes().replace(b"=MULTIPLEXED", b"=VECTORIZED"))


def save_npy(raw, name, order="C"):
    np.save(name, np.asarray(np.c_[raw.times, raw.get_data()[:16].T], order=order))


FILES = {
    "EDF": ("x.edf", save_edf),
    "BDF": ("x.bdf", save_edf),
    "FIF": ("x_raw.fif", save_fif),
    "BrainVision": ("x.vhdr", save_brainvision),
    "BrainVision by channel": ("x.vhdr", lambda raw, name: save_brainvision(raw, name, by_channel=True)),
    "NumPy": ("x.npy", save_npy),
    "NumPy by channel": ("x.npy", lambda raw, name: save_npy(raw, name, "F")),
}


def both_ways(name):
    in_memory, on_disk = unmix.read(name), unmix.read(name, preload=False)
    assert (is_lazy(in_memory.data) and name != "x.npy", is_lazy(on_disk.data)) == (False, True)
    return replace(in_memory, data=np.array(in_memory.data)), on_disk


def assert_same_fif(first, second):
    first, second = (mne.io.read_raw_fif(path, allow_maxshield="yes") for path in (first, second))
    np.testing.assert_array_equal(first.get_data(), second.get_data())
    assert (first.first_samp, first.orig_format) == (second.first_samp, second.orig_format)
    assert list(first.annotations) == list(second.annotations)
    assert first.get_channel_types() == second.get_channel_types()
    for key in ("ch_names", "bads", "meas_date", "lowpass", "dig"):
        assert first.info[key] == second.info[key]


@pytest.mark.parametrize("format", FILES)
def test_any_rows_from_disk_are_those_in_memory(eeg, format):
    name, save = FILES[format]
    save(eeg, name)
    in_memory, on_disk = both_ways(name)
    assert (on_disk.channels, on_disk.annotations) == (in_memory.channels, in_memory.annotations)
    assert (on_disk.rate, on_disk.notes) == (in_memory.rate, in_memory.notes)
    for rows in (slice(None), slice(199, 4001, 3), slice(7, 7), slice(-5, None)):
        np.testing.assert_array_equal(on_disk.data[rows], in_memory.data[rows])
        for lazy, column in zip(on_disk.aside, in_memory.aside, strict=True):
            np.testing.assert_array_equal(lazy.values[rows], column.values[rows])


@pytest.mark.parametrize("format", FILES)
def test_what_is_written_from_disk_is_what_is_written_from_memory(eeg, format):
    name, save = FILES[format]
    save(eeg, name)
    targets = [name] if format in ("FIF", "NumPy", "NumPy by channel") else [name, "x_raw.fif"]
    for folder, recording in zip(map(Path, "ab"), both_ways(name), strict=True):
        folder.mkdir()
        new = 0.5 * np.asarray(recording.data)[:, [1, 0]]
        changes = Changes(recording.places[:2].tolist(), LazyRows(new.shape, new.dtype, new.__getitem__))
        for target in targets:
            writer_for(recording, folder / target)(recording, changes, folder / target)
            assert unmix.read(folder / target).data[:][:, :2] == pytest.approx(new, abs=1e-7)
        for kind in ("csv", "npy" if name == "x.npy" else "fif"):
            write_sources(folder, changes.values, recording, kind)
    for path in Path("a").iterdir():
        if path.suffix == ".fif":
            assert_same_fif(path, Path("b", path.name))
        else:
            assert path.read_bytes() == Path("b", path.name).read_bytes()


@pytest.mark.parametrize("options", [{}, {"remove": [2], "artifacts": "eye", "interpolate": True}])
def test_cleaning_from_disk_is_cleaning_in_memory(eeg, options):
    save_fif(eeg, "x_raw.fif")
    in_memory, on_disk = (unmix.clean(way, diagnose=False, **options) for way in both_ways("x_raw.fif"))
    assert on_disk.removed == in_memory.removed != []
    np.testing.assert_array_equal(on_disk.data, in_memory.data)
    for rows in (slice(11_000, None), slice(5800, 5900), slice(0, 5951)):  # two chunks meet at 5950
        expected = in_memory.data[rows][:, in_memory.fitted]
        assert on_disk.cleaned_rows[rows] == pytest.approx(expected, abs=1e-15)
    assert_same_fif(in_memory.save("a_raw.fif")[0], on_disk.save("b_raw.fif")[0])


def test_a_long_recording_is_fitted_on_pieces_and_separated_whole(eeg, monkeypatch):
    for name, value in {"_USUAL_VALUES": 1, "_AMPLE": 1, "_LEAST_SECONDS": 30, "_PIECE": 5}.items():
        monkeypatch.setattr(f"unmix.eeg._sampling.{name}", value)
    save_edf(eeg, "x.edf")
    in_memory, on_disk = (unmix.separate(way) for way in both_ways("x.edf"))
    assert on_disk.model.n_samples_ <= 30 * RATE
    assert any("of the 58 s" in note for note in on_disk.notes)
    assert on_disk.sources.shape == (60 * RATE, 18)
    np.testing.assert_array_equal(on_disk.sources, in_memory.sources)


@pytest.mark.parametrize("name", ["x.edf", "x.bdf", "x.vhdr"])
def test_a_signal_that_outgrows_its_range_late_is_not_clipped(eeg, name):
    save_brainvision(eeg, name) if name == "x.vhdr" else save_edf(eeg, name, physical_range=(-2000, 2000))
    recording, target = unmix.read(name, preload=False), Path(f"c{name}")
    expected = recording.data[:]
    expected[9000:9010, 4] = np.linspace(-5e-3, 4e-3, 10)
    writer_for(recording, target)(
        recording, Changes(recording.places[3:5].tolist(), expected[:, 3:5]), target
    )
    found = mne.io.read_raw(target).get_data(recording.channels).T
    assert found[:, 4] == pytest.approx(expected[:, 4], abs=2e-7)
    assert np.delete(found, 4, 1) == pytest.approx(np.delete(expected, 4, 1), abs=1e-10)


def test_every_command_takes_an_array_on_disk(eeg, run):
    save_npy(eeg, "x.npy")
    X, few = np.load("x.npy"), ("--channels", "1,2,3,4")
    assert run("separate", "x.npy", "-o", "out", *few)["rate"] == RATE
    run("apply", "out", "x.npy", "-o", "again", *few)
    np.testing.assert_array_equal(np.load("again/sources.npy"), np.load("out/sources.npy"))
    assert run("test", "x.npy", *few)["n_samples"] == len(X)
    run("clean", "x.npy", "-o", "c.npy", "--remove", "0", *few)
    expected = unmix.load_model("out/model.npz").remove(X[:, 1:5], [0])
    assert np.load("c.npy") == pytest.approx(np.c_[X[:, :1], expected, X[:, 5:]], abs=1e-12)


def test_a_channel_that_is_set_aside_can_be_readmitted_on_disk(eeg):
    save_edf(eeg, "x.edf")
    in_memory, on_disk = (described(way, types={"Marker": "emg"}) for way in both_ways("x.edf"))
    assert (is_lazy(on_disk.data), on_disk.channels[-1]) == (True, "Marker")
    np.testing.assert_array_equal(on_disk.data[100:], in_memory.data[100:])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "name",
    [
        "meg/ctf_comp_raw.fif",
        "meg/kit_157ch.sqd",
        "formats/test_move_anon_erm_raw.fif",
        "formats/test_egi_multiepoch_paused.mff",
        "formats/test_bdf_stim_channel Curry 8.cdt",
        "formats/scan41_short.cnt",
        "formats/test_nicolet_raw.data",
        "formats/bti/test_pdf_linux",
    ],
)
def test_public_files_become_the_same_fif_from_disk(recordings, name):
    for target, recording in zip(("a_raw.fif", "b_raw.fif"), both_ways(recordings / name), strict=True):
        changes = Changes(recording.places[:1].tolist(), -np.asarray(recording.data)[:, :1])
        writer_for(recording, Path(target))(recording, changes, Path(target))
    assert_same_fif("a_raw.fif", "b_raw.fif")


def test_a_file_that_shrinks_meanwhile_leaves_no_output(eeg):
    save_edf(eeg, "x.edf")
    result = unmix.clean("x.edf", [0], diagnose=False)
    Path("x.edf").write_bytes(Path("x.edf").read_bytes()[:-50_000])
    with pytest.raises(ValueError, match=r"x\.edf\. It has become shorter"):
        result.save("c.edf")
    assert [path.name for path in Path().iterdir()] == ["x.edf"]


@pytest.mark.parametrize("target", ["c.edf", "c_raw.fif"])
def test_memory_does_not_grow_with_the_length(target):
    def peak(seconds):
        noise = np.random.default_rng(0).normal(size=(8, seconds * RATE))
        labels = ["Fz", "Cz", "Pz", "Oz", "C3", "C4", "Temp", "Status"]
        signals = [edfio.EdfSignal(x, RATE, label=label) for x, label in zip(noise, labels, strict=True)]
        edfio.Edf(signals, annotations=[edfio.EdfAnnotation(1, 1, "BAD")]).write("x.edf")
        Path(target).unlink(missing_ok=True)
        tracemalloc.start()
        recording = unmix.read("x.edf", preload=False)
        changes = Changes(recording.places.tolist(), recording.data.map(np.negative))
        writer_for(recording, Path(target))(recording, changes, Path(target))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(5)  # loads the libraries
    assert peak(1500) - peak(500) < 1000 * RATE  # less than a byte for each further row


def test_progress_shows_from_reading_to_writing(eeg, monkeypatch):
    for module in ("conventions", "clean"):
        monkeypatch.setattr(import_module(f"unmix._app.cli.{module}"), "on_terminal", lambda: True)
    save_edf(eeg, "x.edf")
    shown = CliRunner().invoke(app, ["clean", "x.edf", "-o", "c.edf", "--no-report"]).stderr.splitlines()
    stages = "Reading, Loading libraries, Preparing, ICA, Finding artefacts, Hashing the input, Writing"
    assert ", ".join(line[:20].strip() for line in shown) == stages
    assert "100%" in shown[-1]


ENDS = st.tuples(st.integers(0, 50), st.integers(0, 50)).map(lambda ends: slice(*sorted(ends)))


@given(st.lists(ENDS, min_size=1, max_size=4), ENDS, st.integers(1, 60))
def test_views_of_lazy_rows_equal_those_of_the_array(spans, rows, chunk_rows):
    X = np.arange(150.0).reshape(50, 3)
    lazy = LazyRows(X.shape, X.dtype, X.__getitem__, chunk_rows)
    np.testing.assert_array_equal(joined(lazy, spans)[rows], X[np.r_[tuple(spans)]][rows])
    np.testing.assert_array_equal(buffered(lazy)[rows], X[rows])
    np.testing.assert_array_equal(columns_of(lazy)[1][rows], X[rows, 1])
    np.testing.assert_array_equal(loaded(lazy), X)


@given(st.lists(ENDS, max_size=5), ENDS)
def test_bad_samples_are_those_that_any_bad_annotation_covers(spans, rows):
    marks = [Annotation(span.start, span.stop - span.start, "bad") for span in spans]
    recording = unmix.io.Recording(np.zeros((60, 1)), ["a"], "array", "array", annotations=marks)
    bad = np.isin(np.arange(60), np.r_[(*spans, slice(0, 0))])
    np.testing.assert_array_equal(bad_samples(recording)(rows), bad[rows])
    np.testing.assert_array_equal(np.r_[tuple(good_segments(recording))], np.flatnonzero(~bad))
