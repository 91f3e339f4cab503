"""Every output says what made it."""

import hashlib
import json
from pathlib import Path

import mne
import nibabel
import numpy as np
import pytest
import scipy.io
import wfdb
import yaml

import unmix
from unmix._app.methods_paragraph import methods_paragraph
from unmix._app.provenance import hashed_files


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def test_the_record_is_in_the_json_the_sidecar_and_the_report_and_names_no_folder(run, make_eeg, tmp_path):
    (folder := tmp_path / "Jane Doe").mkdir()
    raw = make_eeg()[0].crop(0, 30)
    raw.info["description"] = "An earlier remark"
    raw.save(folder / "x_raw.fif")
    places = mne.channels.make_standard_montage("spherical_1005").get_positions()["ch_pos"]
    (folder / "cap.sfp").write_text("".join(f"{n} {' '.join(map(str, places[n]))}\n" for n in raw.ch_names))
    options = ("--montage", folder / "cap.sfp", "--artifacts", "eye", "--set", "max_iter=99")
    result = run("clean", folder / "x_raw.fif", "-o", folder / "c_raw.fif", *options)

    sidecar = (folder / "c_raw.fif.provenance.json").read_text()
    record, digest = json.loads(sidecar), sha256(folder / "x_raw.fif")
    assert record.pop("command").startswith("unmix clean x_raw.fif -o c_raw.fif --montage cap.sfp")
    assert record == result["provenance"]
    assert (record["version"], record["inputs"][0]["sha256"]) == (unmix.__version__, digest)
    assert (record["parameters"]["max_iter"], record["settings"]["artifacts"]) == (99, ["eye"])
    (blink,) = result["removed"]
    assert record["removed"]["components"] == [{"component": blink, "class": "eye", "subtracted": "targeted"}]

    earlier, history = mne.io.read_info(folder / "c_raw.fif")["description"].splitlines()
    assert earlier == "An earlier remark"
    assert json.loads(history.split(" ", 3)[3])["removed"] == record["removed"]
    page = (folder / "c_raw.report.html").read_text()
    for text in (sidecar, history, page):
        assert digest in text and unmix.__version__ in text and "Jane" not in text
    assert "x_raw" not in history


def write_brainvision(raw):
    raw.export("x.vhdr")
    return "x.vhdr", lambda: Path("c.vhdr").read_text().partition("[Comment]")[2]


def write_eeglab(raw):
    raw.export("x.set")
    return "x.set", lambda: str(scipy.io.loadmat("c.set")["history"])


def write_wfdb(raw):
    Path("x.hea").write_text(
        f"x 2 200 {raw.n_times}\n"
        + "x.dat 16 10/uV 16 0 0 0 0 {}\n".format("Fp1")
        + "x.dat 16 10/uV 16 0 0 0 0 Cz\n"
    )
    (raw.get_data(["Fp1", "Cz"]).T * 1e7).astype("<i2").tofile("x.dat")
    return "x.hea", lambda: str(wfdb.read_header("c").comments)


@pytest.mark.parametrize("write", [write_brainvision, write_eeglab, write_wfdb])
def test_a_format_with_a_history_gets_the_record(make_eeg, write):
    name, history = write(make_eeg()[0].crop(0, 10).set_annotations(None))
    result = unmix.clean(name, remove=[0], parameters={"n_components": 2}, diagnose=False)
    result.save(output := name.replace("x", "c"))
    assert f"unmix {unmix.__version__} clean" in history() and sha256(name) in history()
    np.testing.assert_allclose(unmix.read(output).data, result.data, atol=2e-7)


def test_separate_and_apply_leave_a_record(run, mixture):
    np.save("x.npy", mixture.X)
    record = run("separate", "x.npy", "-o", "out", "--method", "fobi", "--no-report")["provenance"]
    assert json.loads(Path("out/provenance.json").read_text()).items() >= record.items()
    assert (record["method"], record["inputs"][0]["sha256"]) == ("FOBI", sha256("x.npy"))
    run("apply", "out", "x.npy", "-o", "again")
    inputs = json.loads(Path("again/provenance.json").read_text())["inputs"]
    assert [item["sha256"] for item in inputs] == [sha256("x.npy"), sha256("out/model.npz")]
    from_memory = unmix.separate(np.asfortranarray(mixture.X), method="FOBI").provenance["inputs"]
    assert from_memory[0]["sha256"] == hashlib.sha256(mixture.X.tobytes()).hexdigest()


def test_fmri_gets_the_record(run):
    rng = np.random.default_rng(0)
    values = 100 + rng.laplace(size=(8, 8, 8, 2)) @ rng.normal(size=(2, 40)) + rng.normal(size=(8, 8, 8, 40))
    nibabel.save(nibabel.Nifti1Image(values.astype("f4"), np.diag([3, 3, 3, 1])), "x.nii")
    nibabel.save(nibabel.Nifti1Image(np.ones((8, 8, 8), "u1"), np.diag([3, 3, 3, 1])), "mask.nii")
    options = ("--mask", Path("mask.nii").absolute(), "-n", 2, "--set", "consensus=2")
    run("separate", "x.nii", "-o", "out", "--no-report", *options)
    run("clean", "x.nii", "-o", "c.nii", "--remove", 1, *options)
    for image, sidecar in (("out/maps.nii.gz", "out/provenance.json"), ("c.nii", "c.nii.provenance.json")):
        assert sha256("x.nii").encode() in nibabel.load(image).header.extensions[-1].get_content()
        assert json.loads(Path(sidecar).read_text())["parameters"]["mask"] == "mask.nii"
    assert "The whole time course of 1 component was regressed out." in Path("c.report.html").read_text()


def test_a_changed_file_is_hashed_anew():
    for text in ("one", "other"):
        Path("x").write_text(text)
        assert hashed_files([Path("x")])[0]["sha256"] == sha256("x")


def test_the_methods_paragraph_tells_what_was_done():
    components = [("eye", "targeted"), ("eye", "targeted"), ("heart", "targeted"), ("brain", "whole")]
    record = {
        "version": "9.9",
        "method": "ICA",
        "n_components": 3,
        "parameters": {"max_iter": 7},
        "settings": {"channels": ["a", "b", "c"], "highpass": 2.0, "artifacts": ["eye"], "reviewed": [0]},
        "removed": {
            "components": [{"class": kind, "subtracted": how} for kind, how in components],
            "from_channels": {"line": {"frequencies": [50.02, 100.04]}},
            "bad_channels": ["T7"],
        },
    }
    text = methods_paragraph(record, unmix.ICA())
    facts = (
        "unmix 9.9|max_iter=7|at 2 Hz|reviewed manually|3 components (2 ocular, 1 cardiac)|50, 100 Hz|(T7)"
    )
    assert [fact for fact in facts.split("|") if fact not in text] == []
    assert "whole time course of 1 component was" in text


def test_the_citation_names_this_version():
    citation = yaml.safe_load((Path(__file__).parents[2] / "CITATION.cff").read_text())
    assert citation["version"] == unmix.__version__


def test_no_screening_is_claimed_where_no_channel_is_eeg(mixture):
    cleaning = unmix.clean(mixture.X, [0], artifacts="eye", rate=100, diagnose=False)
    assert cleaning.provenance["settings"]["artifacts"] == []
    assert "screened" not in cleaning.methods_paragraph()
    assert any("no artefact was looked for" in note for note in cleaning.notes)
