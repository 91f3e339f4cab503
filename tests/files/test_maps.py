"""The jobs on cubes, tables of named rows, and fMRI."""

import re
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest

import unmix
from benchmarks.map_data import HEAD, correlations, make_modules, make_networks, make_scene, make_small_run

NETWORKS = make_networks(HEAD, 3, np.random.default_rng(1), width=1.3, n_blobs=2)
ADVICE_ON_TIME = "Trace|Spectrum \\(dB\\)|segments|Record for longer|delayed"


def save_run(path, seed=0):
    """As a scanner might: scaled integers, with a flipped axis and an offset."""
    values, courses = make_small_run(NETWORKS, seed)
    affine = np.array([[-3, 0, 0, 30], [0, 3, 0, -31], [0, 0, 3, -20], [0, 0, 0, 1]])
    image = nibabel.Nifti1Image(np.asarray(values.dataobj), affine, values.header, dtype=np.int16)
    image.set_sform(affine, "mni")
    Path(path).parent.mkdir(exist_ok=True)
    image.to_filename(path)
    return courses


def test_a_cube_gives_abundances_and_endmembers(run):
    X, spectra, abundances = make_scene(0, 3, purest=0.8, shading=0.3, n_pixels=2000)
    X[:3], X[3] = np.nan, 0
    np.save("cube.npy", X.reshape(40, 50, -1))
    result = run("separate", "cube.npy", "-o", "out")
    assert (result["method"], result["n_components"]) == ("SimplexUnmixing", 3)
    found = np.load("out/sources.npy").reshape(-1, 3)
    assert np.isnan(found[:4]).all() and np.allclose(found[4:].sum(axis=1), 1)
    order = correlations(abundances[4:], found[4:]).argmax(axis=1)
    np.testing.assert_allclose(
        pd.read_csv("out/endmembers.csv", index_col=0).T.iloc[order], spectra, atol=0.05
    )
    page = Path("out/report.html").read_text()
    assert "extrapolated from mixtures" in page and page.count('class="map"') == 3
    assert not re.search(ADVICE_ON_TIME, page)
    run("apply", "out", "cube.npy", "-o", "again")
    np.testing.assert_array_equal(np.load("again/sources.npy"), np.load("out/sources.npy"))


def test_a_table_of_named_rows(run):
    X, modules = make_modules(0, 600, 24, 5, noise=0.2)
    names = [f"<b>gene{row}" for row in range(600)]
    pd.DataFrame(X, names).add_prefix("condition ").to_csv("genes.csv")
    result = run("separate", "genes.csv", "-o", "out", "-n", 5)
    sources = pd.read_csv("out/sources.csv", index_col=0)
    assert correlations(modules, sources.to_numpy()).max(axis=1).min() > 0.5 and len(result["stability"]) == 5
    for k, top in enumerate(result["top_rows"]):
        assert top == list(abs(sources.iloc[:, k]).nlargest(12).index)
    assert pd.read_csv("out/patterns.csv", index_col=0).shape == (24, 5)
    page = Path("out/report.html").read_text()
    assert f"&lt;b&gt;{result['top_rows'][0][0][3:]}<" in page and "<b>gene" not in page
    assert not re.search(ADVICE_ON_TIME, page) and "polyline points" not in page
    frame = pd.read_csv("genes.csv", index_col=0)
    assert unmix.separate(frame, parameters={"n_components": 5}).to_dict()["top_rows"] == result["top_rows"]


@pytest.mark.parametrize(
    ("cells", "order"),
    [
        ([f"b{row:04}" for row in range(1900, 2100)], "none"),
        ([f"{1900 + row // 4} Q{row % 4 + 1}" for row in range(200)], "unknown"),
        ([f"{row % 28 + 1}/{row // 28 + 1}/24" for row in range(200)], "unknown"),
        (["rest", "task"] * 100, "unknown"),
    ],
)
def test_dates_and_labels_are_no_names(cells, order):
    pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), cells, list("xyz")).to_csv("t.csv")
    assert unmix.read("t.csv").row_order == order


@pytest.mark.parametrize("header", ["GeneID", "entrez_id", None])
def test_numbered_genes_are_no_signal(tmp_path, header):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.laplace(size=(300, 4)), pd.Index(rng.choice(10**6, 300, False), name=header))
    table.add_prefix("condition ").to_csv(tmp_path / "genes.csv")
    recording = unmix.read(tmp_path / "genes.csv")
    assert recording.data.shape == (300, 4)
    assert recording.row_names == (header and list(map(str, table.index)))


def test_one_run(run):
    courses = save_run("bold.nii.gz")
    result = run("separate", "bold.nii.gz", "-o", "out")
    maps, table = nibabel.load("out/maps.nii.gz"), pd.read_csv("out/timecourses.tsv", sep="\t")
    assert maps.shape == (*HEAD.shape, result["n_components"]) and table.shape == (60, maps.shape[3])
    assert np.array_equal(maps.affine, nibabel.load("bold.nii.gz").affine) and maps.header["sform_code"] == 4
    assert correlations(NETWORKS[HEAD], maps.get_fdata()[HEAD]).max(axis=1).min() > 0.8
    assert correlations(courses, table.to_numpy()).max(axis=1).min() > 0.9
    page = Path("out/report.html").read_text()
    assert page.count('class="map"') == page.count(">Power<") == maps.shape[3]
    for source in ("bold.nii.gz", nibabel.load("bold.nii.gz"), unmix.read("bold.nii.gz")):
        np.testing.assert_allclose(unmix.separate(source).maps.get_fdata(), maps.get_fdata(), atol=0.02)

    run("separate", "bold.nii.gz", "-o", "out", "--mask", "out/mask.nii.gz", "-n", 3, "--overwrite")
    assert Path("out/mask.nii.gz").exists() and nibabel.load("out/maps.nii.gz").shape[3] == 3


def test_a_group_and_a_later_subject(run):
    courses = [save_run(f"s{seed}/bold.nii", seed) for seed in range(3)]
    run("separate", "s0/bold.nii", "s1/bold.nii", "-o", "out", "-n", 3)
    own = [np.loadtxt(f"out/{place}_bold_timecourses.tsv", skiprows=1) for place in range(2)]
    np.testing.assert_array_equal(np.loadtxt("out/timecourses.tsv", skiprows=1), np.vstack(own))
    assert nibabel.load("out/1_bold_maps.nii.gz").shape == (*HEAD.shape, 3)
    run("apply", "out", "s2/bold.nii", "-o", "later")
    for truth, found in zip(courses, [*own, np.loadtxt("later/timecourses.tsv", skiprows=1)], strict=True):
        assert correlations(truth, found).max(axis=1).min() > 0.9


def test_mistakes_with_runs(run, refused, mixture):
    save_run("a.nii.gz")
    np.save("x.npy", mixture.X)
    nibabel.load("a.nii.gz").slicer[1:].to_filename("b.nii.gz")
    Path("cut.nii.gz").write_bytes(Path("a.nii.gz").read_bytes()[:-5000])
    Path("text.nii").write_text("no image")
    for arguments, message in [
        (["a.nii.gz", "b.nii.gz"], "b.nii.gz is not on the grid of a.nii.gz: its shape"),
        (["a.nii.gz", "x.npy"], "x.npy is no NIfTI image"),
        (["cut.nii.gz"], "Cannot read cut.nii.gz. It is damaged, truncated"),
        (["text.nii"], "Cannot read text.nii"),
        (["absent.nii"], "no such file"),
        (["a.nii.gz", "--mask", "a.nii.gz"], "has 60 volumes, and must have one"),
        (["a.nii.gz", "--transpose"], "--transpose does not go with NIfTI"),
        (["a.nii.gz", "--method", "sobi"], "Leave --method unset"),
        (["x.npy", "--smoothing", 4], "--smoothing goes with NIfTI"),
    ]:
        assert message in refused("separate", *arguments, "-o", "out")
    run("separate", "a.nii.gz", "-o", "out", "-n", 3, "--no-report")
    assert "exists" in refused("separate", "a.nii.gz", "-o", "out")
    assert "takes NIfTI runs" in refused("apply", "out", "x.npy", "-o", "other")


def test_cleaning_takes_out_the_component_that_separate_numbered(run, refused):
    courses = save_run("bold.nii.gz")
    run("separate", "bold.nii.gz", "-o", "out", "--no-report")
    k = correlations(courses, np.loadtxt("out/timecourses.tsv", skiprows=1))[0].argmax()
    assert run("clean", "bold.nii.gz", "--remove", k, "-o", "clean.nii.gz")["removed"] == [k]
    before, after = nibabel.load("bold.nii.gz"), nibabel.load("clean.nii.gz")
    assert np.array_equal(after.affine, before.affine) and after.header.get_zooms() == (3, 3, 3, 2)
    np.testing.assert_allclose(after.get_fdata().mean(axis=3), before.get_fdata().mean(axis=3), atol=0.01)
    old, new = (
        image.get_fdata()[HEAD] @ np.linalg.pinv(np.c_[courses, np.ones(60)]).T for image in (before, after)
    )
    left = np.vecdot(new[:, :3].T, NETWORKS[HEAD].T) / np.vecdot(old[:, :3].T, NETWORKS[HEAD].T)
    np.testing.assert_allclose(left, [0, 1, 1], atol=0.1)
    assert "removed</span>" in Path("clean.report.html").read_text()
    assert np.array_equal(unmix.clean("bold.nii.gz", int(k)).image.get_fdata(), after.get_fdata())
    for options, message in [
        (["-o", "c.nii"], "name its components with --remove"),
        (["-o", "c.nii", "--remove", 99], "cannot be removed"),
        (["-o", "c.fif", "--remove", 0], "Name it c.nii.gz"),
        (["-o", "bold.nii.gz", "--remove", 0, "--overwrite"], "is an input"),
        (["-o", "c.nii", "--remove", 0, "--mains", 50], "--mains does not go with NIfTI"),
    ]:
        assert message in refused("clean", "bold.nii.gz", *options)


def test_a_replaced_run_keeps_no_report_of_the_earlier_cleaning():
    save_run("bold.nii.gz")
    cleaning = unmix.clean("bold.nii.gz", 0, parameters={"n_components": 3})
    cleaning.save("clean.nii.gz", report=True)
    cleaning.save("clean.nii.gz", overwrite=True)
    assert not Path("clean.report.html").exists() and "clean.report.html" in cleaning.notes[-1]
    Path("clean.report.html").write_text("My own notes")
    cleaning.save("clean.nii.gz", overwrite=True)
    assert Path("clean.report.html").read_text() == "My own notes"


@pytest.mark.parametrize("option", ["--set ", "--set="])
def test_the_record_names_no_folder_of_a_mask_that_is_set(run, option):
    save_run("Doe/bold.nii.gz")
    affine = nibabel.load("Doe/bold.nii.gz").affine
    nibabel.Nifti1Image(HEAD.astype(np.uint8), affine).to_filename("Doe/head.nii.gz")
    words = f"{option}mask=Doe/head.nii.gz".split()
    run("separate", "Doe/bold.nii.gz", "-o", "out", "-n", 3, "--no-report", *words)
    record = Path("out/provenance.json").read_text()
    assert "mask=head.nii.gz" in record and "Doe" not in record
