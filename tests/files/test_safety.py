"""Nothing of the user's is deleted, misread or disclosed, and small input stays cheap."""

import resource
import signal
import struct
import subprocess
import sys
import tracemalloc
import zipfile
from dataclasses import replace
from pathlib import Path

import edfio
import numpy as np
import openpyxl
import pyarrow as pa
import pytest
import soundfile
import tifffile
from pyarrow import parquet
from spectral.io import envi

import unmix
from unmix._utils.files import staged
from unmix.io import NO_CHANGES, holds_one_sound, write_sources, writer_for
from unmix.io._tables import sizes
from unmix.preprocessing import _whitening as whitening

QUICK = ("-o", "out", "--no-report")
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=(30_000, 2)) / 8
VOICES = NOISE * RNG.exponential(size=(30, 2)).repeat(1000, axis=0) / 4


def names(folder):
    return {path.name for path in Path(folder).iterdir()}


def test_overwriting_deletes_only_what_the_earlier_run_wrote_and_says_so(run, mixture):
    soundfile.write("x.wav", mixture.X / 20, 8000)
    Path("out").mkdir()
    mine = {"source_2024.wav", "sources.npy", "report.html"}
    for name in mine:
        Path("out", name).write_text("mine")
    run("separate", "x.wav", *QUICK)
    Path("out/source_1.wav").write_text("edited")
    *_, deleted, spared = run("separate", "x.wav", *QUICK, "--overwrite", "--format", "csv")["notes"]
    assert names("out") == mine | {"model.npz", "provenance.json", "sources.csv", "source_1.wav"}
    assert deleted.endswith("wrote: 'source_0.wav', 'source_2.wav'.")
    assert spared.endswith("'source_1.wav', 'source_2024.wav', 'sources.npy'.")
    np.savez("out/model.npz", written_with='{"../x.wav": "", "report.html": ""}')
    run("separate", "x.wav", *QUICK, "--overwrite")
    assert names("out") > mine | {"sources.csv"}
    assert Path("x.wav").exists()


def test_the_report_names_no_folder(run, mixture):
    Path("Jane Doe").mkdir()
    np.save("Jane Doe/x.npy", mixture.X)
    run("separate", Path("Jane Doe/x.npy").absolute(), "--output=./Jane Doe/out/", "-n", 2)
    page = Path("Jane Doe/out/report.html").read_text()
    assert "Jane" not in page
    assert "unmix separate x.npy --output=out -n 2" in page


@pytest.mark.parametrize("attribute", ["components_", "mixing_", "mean_"])
def test_a_model_that_holds_nan_is_refused(mixture, attribute):
    model = unmix.ICA().fit(mixture.X)
    getattr(model, attribute).flat[1] = np.nan
    model.save("m.npz")
    with pytest.raises(ValueError, match="weights hold NaN"):
        unmix.load_model("m.npz")


# ---- Failures while writing


@pytest.mark.parametrize("name", ["x.wav", "x.edf", "x.npy"])
def test_a_write_that_finds_no_room_gives_a_sentence_and_leaves_nothing(name):
    soundfile.write("x.wav", NOISE, 8000)
    np.save("x.npy", NOISE)
    edfio.Edf([edfio.EdfSignal(x, 100, label="Cz") for x in NOISE.T]).write("x.edf")
    recording, limits = unmix.read(name), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with (
            pytest.raises(OSError, match="Cannot write in out: File too large"),
            staged(Path("out")) as draft,
        ):
            if name == "x.wav":
                write_sources(draft.folder, NOISE, recording, "wav")
            writer_for(recording, Path(name))(recording, NO_CHANGES, draft.folder / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert names(".") == {"x.wav", "x.edf", "x.npy"}


WRITING = """
import sys, time, pathlib, unmix._app.cli as cli, unmix._utils.files as files
def write(**_):
    with files.staged(pathlib.Path("out")) as draft:
        (draft.folder / "half").write_text("")
        print(flush=True)
        time.sleep(60)
cli.app = write
cli.main()
"""


@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGKILL])
def test_no_draft_outlasts_a_closed_terminal_or_the_run_after_a_kill(ending):
    def write(name):
        with staged(Path()) as draft:
            (draft.folder / name).write_text("")

    def start():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    with subprocess.Popen(
        [sys.executable, "-c", WRITING], stdout=subprocess.PIPE, preexec_fn=start
    ) as process:
        process.stdout.readline()
        write("first")
        assert len(names(".")) == 2  # the draft of a run that lives is left alone
        process.send_signal(ending)
    assert len(names(".")) == 1 + (ending == signal.SIGKILL)
    write("second")
    assert names(".") == {"first", "second"}


def test_a_kill_while_files_move_loses_no_earlier_output():
    for path in map(Path, (".unmix-a/old/model.npz", ".unmix-a/new/model.npz", ".unmix-mine/notes.txt")):
        path.parent.mkdir(parents=True)
        path.write_text(path.parent.name)
    with staged(Path()):
        pass
    assert (names("."), Path("model.npz").read_text()) == ({"model.npz", ".unmix-mine"}, "old")


# ---- Sound


@pytest.mark.parametrize("format", ["RF64", "W64", "OGG", "AIFF", "WAVEX", "CAF"])
def test_truncated_sound_is_refused(format):
    path = Path({"RF64": "x.wav", "WAVEX": "x.wav"}.get(format, f"x.{format}"))
    soundfile.write(path, NOISE[:-1], 8000, format=format)
    whole = path.read_bytes()
    assert len(unmix.read(path).data) == len(NOISE) - 1
    for length in (len(whole) // 2, whole.rfind(b"OggS") if format == "OGG" else -4000, -100):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated"):
            unmix.read(path)


@pytest.mark.parametrize("stated", [4 * len(NOISE), 2**32 - 1, 2**31 - 1])
def test_a_wav_past_4_gib_is_read_to_its_end(stated):
    soundfile.write("x.wav", NOISE, 8000)
    whole = Path("x.wav").read_bytes()
    with Path("x.wav").open("r+b") as file:  # a sparse file, which takes no room
        file.seek(40)
        file.write(struct.pack("<I", stated))
        file.seek(44 + 2**32)
        file.write(whole[44:])
    data = unmix.read("x.wav").data
    assert len(data) == 2**30 + len(NOISE)
    assert data[2**30 :] == pytest.approx(NOISE, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "X", "mono"),
    [
        ("x.wav", VOICES[:, [0, 0]], True),
        ("x.wav", VOICES[:, :1] * [1, 0], True),
        ("x.wav", VOICES[:, :1] * [1, -0.7], True),
        ("x.wav", VOICES[:, :1] * [1, 0.9] + NOISE[::-1] / 300, True),
        ("x.wav", VOICES @ [[1, 0.97], [0.97, 1]], False),
        ("x.wav", VOICES @ [[1, 0.5], [0.01, 0.02]], False),
        ("x.ogg", VOICES @ [[1, 0.5], [0.5, 1]], False),
    ],
)
def test_mono_in_a_stereo_file_is_told_from_a_hard_mixture(refused, name, X, mono):
    soundfile.write(name, X, 16_000)
    assert holds_one_sound(unmix.read(name)) == mono
    assert not mono or "nothing to separate" in refused("separate", name, *QUICK)


# ---- Images and cubes


@pytest.mark.parametrize("dtype", ["i1", "u4", ">u4", "i4", "u2", "f8", "i8"])
def test_tiff_of_any_type_keeps_its_values(dtype):
    limits = np.finfo("f4") if dtype == "f8" else np.iinfo(dtype)
    pages = np.array([limits.min, limits.max, 0, 5] * 6, dtype).reshape(2, 3, 4)
    tifffile.imwrite("x.tif", pages, photometric="minisblack")
    np.testing.assert_array_equal(unmix.read("x.tif").data, pages.reshape(2, -1).T)


@pytest.mark.parametrize("interleave", ["bip", "Bil", "BSQ"])
@pytest.mark.parametrize("data_file", ["x.dat", "x.img", "x"])
def test_envi_is_calibrated_and_loses_only_its_empty_bands_and_pixels(interleave, data_file):
    cube = RNG.integers(0, 999, (5, 6, 4)).astype(np.int16)
    cube[..., 2] = cube[1, 1] = cube[2, 2, 0] = -9999
    header = {
        "data gain values": [1, 0.5, 1, 4],
        "data offset values": [0, 0, 0, 7],
        "data ignore value": -9999,
    }
    envi.save_image(
        "x.hdr", cube, interleave=interleave.lower(), metadata=header | {"reflectance scale factor": 10}
    )
    Path("x.hdr").write_text(Path("x.hdr").read_text().replace(interleave.lower(), interleave))
    Path("x.img").rename(data_file)
    expected = (cube[..., [0, 1, 3]] * [1, 0.5, 4] + [0, 0, 7]) / 10
    expected[1, 1] = expected[2, 2] = np.nan
    recording = unmix.read(data_file)
    np.testing.assert_allclose(recording.data, expected.reshape(-1, 3), rtol=1e-6)
    assert [column[:3] for column in recording.aside] == [("band 2", 2, "empty")]


# ---- Cost


@pytest.mark.parametrize("dtype", [float, complex])
def test_wide_data_is_whitened_as_through_its_correlation(dtype):
    X = (RNG.laplace(size=(20, 6)) @ RNG.normal(size=(6, 100))).view(dtype)
    X[:, 7], X[:, :5] = 3, X[:, :5] / 1e4
    wide = unmix.preprocessing.whiten(X, 3).whitening
    moments = whitening.measure_moments(np.tile(X, (8, 1)), X[0])
    tall = whitening.find_whitening(replace(moments, n_samples=len(X)), 3, X)
    assert wide.rank == tall.rank == 6
    for name in ("mean", "matrix", "basis", "scale"):
        np.testing.assert_allclose(getattr(wide, name), getattr(tall, name), rtol=1e-6, atol=1e-9)


def test_a_wide_array_takes_little_memory():
    X = RNG.laplace(size=(40, 3)) @ RNG.normal(size=(3, 1000)) + 0.01 * RNG.normal(size=(40, 1000))
    unmix.separate(X[:, :50], parameters={"n_components": 3})  # imports and compiles
    tracemalloc.start()
    unmix.separate(X, parameters={"n_components": 3})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 1000**2  # less than one matrix of channels x channels


@pytest.mark.parametrize("cell", ["XFD1048576", "ZZ90000"])
def test_a_stray_far_cell_is_named_before_the_sheet_is_unpacked(cell):
    book = openpyxl.Workbook()
    for row in NOISE[:30].tolist():
        book.active.append(row)
    book.active[cell].number_format = "0.0"
    book.save("formatted.xlsx")
    assert unmix.read("formatted.xlsx").data == pytest.approx(NOISE[:30])
    book.active[cell] = "x"
    book.save("x.xlsx")
    with pytest.raises(ValueError, match=f"reaches to {cell},"):
        unmix.read("x.xlsx")


def test_a_stray_far_cell_in_an_open_document_sheet():
    cell, gap = (
        '<table:table-cell office:value-type="float" office:value="1"/>',
        'table:number-%s-repeated="%d"',
    )
    rows = [f"<table:table-row>{cell}", f"<table:table-row {gap % ('rows', 99_998)}>"]
    rows.append(f"<table:table-row><table:table-cell {gap % ('columns', 701)}/>{cell}")
    with zipfile.ZipFile("x.ods", "w") as archive:
        archive.writestr("content.xml", "<table:table>" + "</table:table-row>".join(rows))
    with pytest.raises(ValueError, match="reaches to ZZ100000,"):
        unmix.read("x.ods")


def test_parquet_has_a_limit_on_what_it_unpacks_to(monkeypatch):
    texts = pa.DictionaryArray.from_arrays(np.zeros(50_000, np.int32), ["x" * 100_000])
    parquet.write_table(pa.table({"a": np.zeros(50_000), "text": texts}), "x.parquet", store_schema=False)
    assert Path("x.parquet").stat().st_size < 50_000
    with pytest.raises(ValueError, match="unpacks to more than 4 GiB"):
        unmix.read("x.parquet")
    monkeypatch.setattr(sizes, "MAX_PARQUET_GIB", 0)
    monkeypatch.setattr(parquet.ParquetFile, "read", None)
    with pytest.raises(ValueError, match="unpacks to more"):
        unmix.read("x.parquet")
