"""separate, apply and demo, as a user runs them."""

import struct
import subprocess
import sys
import tracemalloc
import warnings
import zlib
from pathlib import Path

import h5py
import numpy as np
import pandas
import pytest
import scipy.io
import soundfile
from PIL import Image
from PIL.PngImagePlugin import putchunk
from spectral.io import envi
from typer.testing import CliRunner

import unmix
from unmix._app import separate as separation
from unmix._app.cli import app
from unmix._app.methods import estimator_name, short_name
from unmix.eeg._beats import find_beats
from unmix.io import _arrays as arrays
from unmix.io import _audio as audio
from unmix.metrics import match_sources, sir

M = np.array([[1, 0.6, 0.4], [0.5, 1, 0.7], [0.3, 0.8, 1]])
QUICK = ("-o", "out", "--no-report")


def sounds(count):
    return np.column_stack([soundfile.read(f"out/source_{k}.wav")[0] for k in range(count)])


def test_help_loads_no_numerics():
    script = (
        "import sys; from unmix._app.cli import app; app(['separate', '--help'], standalone_mode=False);"
        "assert not {'numba', 'sklearn', 'scipy', 'numpy'} & set(sys.modules)"
    )
    assert "--method" in subprocess.check_output([sys.executable, "-c", script], text=True)


def test_demo_beats_fastica_and_replaces_nothing(run):
    accuracy = run("demo")["accuracy"]
    assert accuracy["unmix"]["amari_error"] < accuracy["FastICA"]["amari_error"]
    assert Path("unmix-demo/report.html").is_file()
    assert Path(run("demo", "--no-report")["files"][0]).parent.name == "unmix-demo-2"


def test_npy_with_a_time_column_and_apply(run, mixture):
    time = np.arange(len(mixture.X)) / 100
    np.save("x.npy", np.column_stack([time, mixture.X]))
    result = run("separate", "x.npy", *QUICK)
    assert (result["rate"], result["diagnosis"]["identifiable"]) == (100, [True] * 3)
    written = np.load("out/sources.npy")
    np.testing.assert_array_equal(written[:, 0], time)
    assert sir(written[:, 1:], mixture.sources).min() > 20
    run("apply", "out/model.npz", "x.npy", "-o", "again")
    np.testing.assert_array_equal(np.load("again/sources.npy"), written)


def test_apply_matches_columns_by_name(run, refused, mixture):
    for name, header, X in (
        ("a", "x,y,z", mixture.X),
        ("b", "z,y,x", mixture.X[:, ::-1]),
        ("c", "x,y,w", mixture.X),
    ):
        np.savetxt(f"{name}.csv", X, delimiter=",", header=header, comments="")
    run("separate", "a.csv", *QUICK)
    run("apply", "out/model.npz", "b.csv", "-o", "b")
    assert unmix.read("b/sources.csv").data == pytest.approx(unmix.read("out/sources.csv").data, abs=1e-7)
    assert "lacks: 'z'" in refused("apply", "out/model.npz", "c.csv", "-o", "c")
    assert "not an unmix model" in refused("apply", "a.csv", "c.csv", "-o", "c")


@pytest.mark.parametrize("name", unmix._ESTIMATORS)
def test_every_method_has_its_names(name):
    assert estimator_name(short_name(name)) == estimator_name(name.upper()) == name


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("method", "options", "n_sources"),
    [
        ("sobi", ["--set", "lags=1,2,5", "-n", 2], 2),
        ("iva", [], 3),
        ("overcomplete", ["--components", 4], 4),
        ("time-contrastive", ["--segments", "part", "--set", "max_iter=5"], 3),
    ],
)
def test_other_kinds_of_model(run, mixture, method, options, n_sources):
    table = np.column_stack([mixture.X, np.arange(len(mixture.X)) // 100])
    np.savetxt("x.csv", table, delimiter=",", header="a,b,c,part")
    ignored = [] if "part" in options else ["--ignore", "part"]
    assert (
        run("separate", "x.csv", "-o", "out", "-m", method, *options, *ignored)["n_components"] == n_sources
    )
    run("apply", "out/model.npz", "x.csv", "-o", "again", "--ignore", "part")
    assert Path("again/sources.csv").read_text() == Path("out/sources.csv").read_text()
    assert Path("out/report.html").read_text().count('class="card"') == n_sources


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_warning_of_the_fit_is_in_the_report_and_the_json(run, mixture):
    np.save("x.npy", mixture.X)
    (warning,) = run("separate", "x.npy", "-o", "out", "--set", "max_iter=1")["warnings"]
    assert "stopped after 1 step" in warning
    assert warning in Path("out/report.html").read_text()


def test_complex_input_gets_a_complex_method(run, refused):
    rng = np.random.default_rng(0)
    S = np.column_stack([np.exp(2j * np.pi * rng.random(3000)), rng.laplace(size=3000) * 1j])
    np.save("x.npy", S @ [[1, 1j], [0.5, 1]])
    assert "Complex data not supported" in refused("separate", "x.npy", *QUICK, "-m", "ica")
    assert "complex" in run("separate", "x.npy", "-o", "out")["notes"][0]
    assert match_sources(np.load("out/sources.npy"), S).correlation.min() > 0.99


@pytest.mark.parametrize("suffix", ["wav", "flac"])
def test_sound_comes_out_unclipped(run, mixture, suffix):
    for j, channel in enumerate(mixture.X.T):
        soundfile.write(f"{j}.{suffix}", channel / abs(mixture.X).max(), 8000)
    run("separate", *(f"{j}.{suffix}" for j in range(3)), *QUICK)
    assert abs(sounds(3)).max(axis=0) == pytest.approx(0.98, abs=1e-3)
    assert sir(sounds(3), mixture.sources).min() > 20


def test_delayed_sound_gets_iva_by_itself(run):
    rng = np.random.default_rng(0)
    S = rng.normal(size=(32_000, 2)) * rng.exponential(size=(32, 2)).repeat(1000, axis=0)
    soundfile.write("room.wav", (S + 0.7 * np.roll(S[:, ::-1], 7, axis=0)) / 40, 4000)
    result = run("separate", "room.wav", *QUICK)
    assert result["method"] == "IVA"
    assert "so IVA was used" in result["notes"][0]


@pytest.mark.parametrize("suffix", ["npy", "wav"])
def test_a_large_file_stays_on_disk(monkeypatch, suffix):
    X = unmix.datasets.make_mixture("bc", 400_000, random_state=0).X.astype(np.float32) / 20
    np.save("x.npy", X) if suffix == "npy" else soundfile.write("x.wav", X, 8000, "FLOAT")
    for module in (arrays, audio):
        monkeypatch.setattr(module, "MOST_LOADED_VALUES", 1000)
    monkeypatch.setattr("unmix._backend.lazy.READ_VALUES", 10_000)
    model = unmix.ICA().fit(unmix.read(f"x.{suffix}").data)
    tracemalloc.start()
    separation.apply(model, unmix.read(f"x.{suffix}"), Path("out"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
    written = np.load("out/sources.npy") if suffix == "npy" else sounds(2)
    assert match_sources(written, unmix.ICA().fit_transform(X)).correlation.min() > 0.9999


@pytest.mark.parametrize(
    "save", [lambda **v: np.savez("v.npz", **v), lambda **v: scipy.io.savemat("v.mat", v)]
)
def test_variables_are_named_when_there_is_a_choice(save, refused, mixture):
    save(X=mixture.X, fs=250, time=np.arange(2000.0))
    (path,) = Path().iterdir()
    assert unmix.read(path).rate == 250
    save(X=mixture.X.T, A=mixture.mixing)
    assert "'X' (3 x 2000), 'A' (3 x 3). Name one with --variable." in refused("separate", path, *QUICK)
    np.testing.assert_array_equal(unmix.read(path, variable="X", transpose=True).data, mixture.X)


def test_cube_gets_as_many_components_as_stand_above_the_noise(run, refused):
    rng = np.random.default_rng(0)
    maps = rng.exponential(size=(40, 50, 4))
    cube = maps @ rng.normal(size=(4, 60)) + rng.normal(size=(40, 50, 60)) * rng.uniform(0.02, 0.2, 60)
    cube[0, :5] = -9999
    metadata = {"wavelength": list(range(400, 1000, 10)), "data ignore value": -9999}
    envi.save_image("c.hdr", cube, interleave="bsq", metadata=metadata)
    assert "4 components stand above" in run("separate", "c.img", "-o", "out", "-m", "ica")["notes"][0]
    found = np.array(envi.open("out/sources.hdr").open_memmap())
    assert np.isnan(found[0, :5]).all()
    assert match_sources(found[1:].reshape(-1, 4), maps[1:].reshape(-1, 4)).correlation.min() > 0.98
    assert Image.open("out/source_3.png").size == (50, 40)
    Path("c.img").write_bytes(Path("c.img").read_bytes()[:-80])
    assert "c.img is truncated" in refused("separate", "c.hdr", "-o", "other")
    Path("c.img").unlink()
    assert "c.img, is missing" in refused("separate", "c.hdr", "-o", "other")


def with_value(X, value):
    X = X.copy()
    X[1234, 2] = value
    return X


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (np.asarray, ["--set", "foo=1"], "max_iter, n_components, n_init"),
        (lambda X: with_value(X, np.nan), [], "x.npy contains NaN at row 1234, channel 2"),
        (lambda X: with_value(X, -np.inf), [], "infinity at row 1234, channel 2"),
        (np.transpose, [], "pass --transpose"),
        (lambda X: X[:, :1], [], "needs at least two"),
        (lambda X: X[:, 0], [], "shape (2000,)"),
        (np.asarray, ["-m", "ica", "-n", 4], "its rank is at most that, and too low for --components 4"),
        (np.asarray, ["-m", "fast-ika"], "Did you mean fastica?"),
        (np.asarray, ["--set", "speed=3"], "no parameter 'speed'"),
        (np.asarray, ["--set", "max_iter=many"], "max_iter must be a whole number"),
        (np.asarray, ["--ignore", "Cz"], "no channel 'Cz'"),
    ],
)
def test_mistakes_are_named(refused, mixture, change, options, message):
    np.save("x.npy", change(mixture.X))
    assert message in refused("separate", "x.npy", "-o", "deep/out", *options)


@pytest.mark.parametrize(
    "name",
    ["x.npy", "x.npz", "x.mat", "x.wav", "x.png", "x.xlsx", "x.parquet", "x.edf", "x.fif", "x.set", "x.zzz"],
)
def test_unreadable_files_are_named(refused, name):
    assert f"{name}. There is no such file" in refused("separate", name, *QUICK)
    Path(name).write_bytes(bytes(range(256)) * 20)
    assert f"Cannot read {name}." in refused("separate", name, *QUICK)


def test_truncated_and_mismatched_files(refused, mixture):
    np.save("x.npy", mixture.X)
    for name, rate, length in (
        ("a.wav", 8000, 2000),
        ("b.wav", 9000, 2000),
        ("c.wav", 8000, 1000),
        ("d.flac", 8000, 2000),
    ):
        soundfile.write(name, mixture.X[:length] / 20, rate)
    assert "b.wav is sampled at 9000 Hz, and a.wav at 8000" in refused("separate", "a.wav", "b.wav", *QUICK)
    both = unmix.read(["a.wav", "c.wav"])
    assert both.data == pytest.approx(np.tile(mixture.X[:1000] / 20, 2), abs=1e-4)
    assert "of c.wav. That leaves out up to 1,000 samples" in both.notes[0]
    for path in map(Path, ("x.npy", "a.wav", "d.flac")):
        path.write_bytes(path.read_bytes()[:-3000])
        message = refused("separate", path, *QUICK)
        assert path.name in message
        assert "truncated" in message


def test_nothing_is_replaced_unless_asked_and_never_the_input(run, refused, mixture):
    soundfile.write("x.wav", mixture.X / 20, 8000)
    run("separate", "x.wav", *QUICK)
    Path("out/notes.txt").write_text("mine")
    assert "--overwrite" in refused("separate", "x.wav", *QUICK)
    assert "is an input" in refused("separate", "out/source_0.wav", "out/source_1.wav", *QUICK, "--overwrite")
    run("separate", "x.wav", *QUICK, "--overwrite", "-n", 2)
    assert {path.name for path in Path("out").iterdir()} == {
        "model.npz",
        "provenance.json",
        "notes.txt",
        "source_0.wav",
        "source_1.wav",
    }


@pytest.mark.parametrize("fails_at", range(1, 6))
def test_an_interruption_while_files_move_leaves_the_earlier_output(run, monkeypatch, mixture, fails_at):
    np.save("x.npy", mixture.X)
    run("separate", "x.npy", *QUICK)
    before, replace, calls = {path: path.read_bytes() for path in Path("out").iterdir()}, Path.replace, []

    def interrupted(source, target):
        calls.append(source)
        if len(calls) == fails_at:
            raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    assert CliRunner().invoke(app, ["separate", "x.npy", *QUICK, "--overwrite", "-n", "2"]).exit_code == 130
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_names_cannot_steer_the_terminal(refused):
    Path("x.csv").write_text("a,b\n1,2\n")
    assert "\x1b" not in refused("separate", "\x1b[2Jx.csv", *QUICK)


def test_foetal_ecg(run, recordings):
    result = run("separate", recordings / "ecg/foetal_ecg.dat", *QUICK)
    beats = [find_beats(source, 250) for source in unmix.read("out/sources.csv").data.T]
    paces = {len(found): 60 * 250 / np.median(np.diff(found)) for found in beats if found.size}
    assert (paces[22], paces[14]) == pytest.approx((134, 81), abs=2)
    labels = [(label["kind"], label["reason"]) for label in result["labels"] if label]
    assert ("heart", "22 sharp and steady beats, 134 a minute") in labels
    hearts = [k for k, label in enumerate(result["labels"]) if label][:3]  # the mother's two, and the foetus
    assert min(result["diagnosis"]["reliability"][k] for k in hearts) > 0.9


def test_speech(run, recordings):
    files = sorted((recordings / "audio").glob("cmu*.wav"))
    S = np.column_stack([soundfile.read(files[k])[0][:56640] for k in (0, 2, 1)])
    X = S / S.std(axis=0) @ M.T
    soundfile.write("mixed.wav", X / abs(X).max(), 16000)
    assert run("separate", "mixed.wav", *QUICK)["method"] == "ICA"
    assert sir(sounds(3), S).min() > 40


def test_photographs(run, recordings):
    S = np.column_stack([np.ravel(Image.open(path)) for path in sorted((recordings / "images").iterdir())])
    for j, pixels in enumerate((S @ (M / M.sum(axis=1, keepdims=True)).T).T):
        Image.fromarray(pixels.round().astype(np.uint8).reshape(512, 512)).save(f"{j}.png")
    run("separate", "0.png", "1.png", "2.png", *QUICK)
    found = np.column_stack([np.ravel(Image.open(f"out/source_{k}.png")) for k in range(3)])
    assert match_sources(found, S).correlation.min() > 0.99


def test_jasper_ridge_is_one_cube_in_both_formats(recordings):
    cube = unmix.read(recordings / "hyperspectral/jasper_ridge.hdr")
    matrix = unmix.read(
        recordings / "hyperspectral/jasper_ridge.mat", variable="Y", transpose=True, image_shape=(100, 100)
    )
    np.testing.assert_array_equal(cube.data, matrix.data)


def test_overwriting_spares_what_only_looks_like_output(run, mixture):
    soundfile.write("x.wav", mixture.X / 20, 8000)
    mine = [Path(name) for name in ("sources.csv", "source_1.png", "report.html")]
    for path in mine:
        path.write_text("mine")
    run("separate", "x.wav", "-o", ".", "--overwrite", "--no-report")
    run("apply", ".", "x.wav", "-o", ".", "--overwrite")
    assert [path.read_text() for path in mine] == ["mine"] * 3


def test_channels_left_out_of_an_array_are_not_among_its_sources(run, mixture):
    np.save("x.npy", mixture.X)
    run("separate", "x.npy", *QUICK, "--channels", "0,2")
    assert np.load("out/sources.npy").shape == (2000, 2)


def test_an_array_of_booleans(run, mixture):
    np.save("x.npy", mixture.X > 0)
    assert run("separate", "x.npy", "-o", "out")["n_components"] == 3


def test_a_vector_for_each_channel(mixture):
    scipy.io.savemat("v.mat", {"t": np.arange(2000) / 50, "a": mixture.X[:, 0], "b": mixture.X[:, 1:2]})
    recording = unmix.read("v.mat")
    assert (recording.channels, recording.rate) == (["a", "b"], 50)
    np.testing.assert_array_equal(recording, mixture.X[:, :2])


def test_filters_are_not_applied_at_another_rate(refused, mixture):
    with warnings.catch_warnings(action="ignore"):
        unmix.IVA(sample_rate=1000).fit(mixture.X).save("model.npz")
    soundfile.write("x.wav", mixture.X / 20, 2000)
    assert "are for 1000 Hz" in refused("apply", "model.npz", "x.wav", "-o", "out")


def test_no_band_or_bit_of_an_image_is_dropped_unsaid(refused):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 30, 4), np.uint8)
    Image.frombytes("RGBX", (30, 20), pixels.tobytes()).save("bands.tif")
    assert "more bands than colours" in refused("separate", "bands.tif", *QUICK)
    image = Image.frombytes("CMYK", (30, 20), pixels.tobytes())
    image.save("inks.tif")
    np.testing.assert_array_equal(unmix.read("inks.tif"), np.reshape(image.convert("RGB"), (-1, 3)))
    for kind in (np.uint16, np.float32):
        first, *others = (Image.fromarray(band.astype(kind) * 255) for band in np.moveaxis(pixels, 2, 0))
        first.save("pages.tif", save_all=True, append_images=others)
        np.testing.assert_array_equal(unmix.read("pages.tif"), pixels.reshape(-1, 4) * 255.0)
    with Path("deep.png").open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        putchunk(file, b"IHDR", struct.pack(">2I5B", 2, 1, 16, 2, 0, 0, 0))
        putchunk(file, b"IDAT", zlib.compress(bytes(range(13))))
        putchunk(file, b"IEND")
    assert "8 of its 16 bits" in unmix.read("deep.png").notes[0]


def test_a_report_replaces_no_file_unasked_and_never_its_input(mixture):
    np.save("x.npy", mixture.X)
    result = unmix.separate("x.npy")
    with pytest.raises(FileExistsError, match="is an input"):
        unmix.write_report("x.npy", result.model, "x.npy", overwrite=True)
    Path("mine.html").write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        unmix.write_report("mine.html", result)


@pytest.mark.filterwarnings("error")
def test_separate_from_python_and_its_model_knows_the_channels(mixture):
    frame = pandas.DataFrame(mixture.X, columns=["a", "b", "c"])
    result = unmix.separate(frame.assign(time=np.arange(2000) / 50))
    assert (result.channels, result.recording.rate) == (["a", "b", "c"], 50)
    assert sir(result.sources, mixture.sources).min() > 20
    result.save("out")
    np.testing.assert_array_equal(unmix.read("out/sources.csv").data, result.sources)
    model = unmix.load_model("out/model.npz")
    for X in (frame, mixture.X):
        assert model.transform(X) == pytest.approx(result.sources)
    for other in (frame[["c", "b", "a"]], frame.rename(columns={"a": "z"})):
        with pytest.raises(ValueError, match=r"same order|fitted on the channels"):
            model.transform(other)


def test_matlab_7_3(mixture):
    with h5py.File("v.mat", "w", userblock_size=512) as file:
        for name, value in (("run/X", mixture.X), ("run/fs", np.array([[250.0]]))):
            file.create_dataset(name, data=value.T).attrs["MATLAB_class"] = np.bytes_("double")
        file["run"].attrs["MATLAB_class"] = np.bytes_("struct")
    with Path("v.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    recording = unmix.read("v.mat")
    assert recording.rate == 250
    np.testing.assert_array_equal(recording.data, mixture.X)


def test_a_choice_among_variables_is_told_or_refused(mixture):
    vectors = dict(zip("abc", mixture.X.T, strict=True))
    scipy.io.savemat("v.mat", vectors)
    with pytest.raises(ValueError, match="no matrix 'X'"):
        unmix.read("v.mat", variable="X")
    scipy.io.savemat("v.mat", vectors | {"M": M})
    assert unmix.read("v.mat").notes == ["Read the matrix 'M', and not the vectors beside it."]


def test_reading_options_are_taken_or_refused(mixture):
    np.save("x.npy", mixture.X)
    np.testing.assert_array_equal(unmix.read("x.npy", ignore=0).data, mixture.X[:, 1:])
    np.testing.assert_array_equal(unmix.read("x.npy", channels=2).data, mixture.X[:, 2:])
    for option, message in (({"variable": "X"}, "no variables"), ({"decimal": ","}, "no decimal mark")):
        with pytest.raises(ValueError, match=message):
            unmix.read("x.npy", **option)


def test_names_are_not_taken_for_options(refused, mixture):
    np.savetxt("x.csv", mixture.X, delimiter=",", header="n_components,X,c")
    assert "  n_components  " in CliRunner().invoke(app, ["test", "x.csv"]).stdout
    assert "are 'n_components', 'X'" in refused("separate", "x.csv", *QUICK, "--ignore", "d")
