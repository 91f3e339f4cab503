import json
import multiprocessing
import os
import re
import shutil
import signal
import threading
import time
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote

import mne
import mne_bids
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import unmix
from unmix._app.cli import app
from unmix._app.study import folder as study_folder
from unmix._app.study.job import Step
from unmix._app.study.layout import find_recordings
from unmix._app.study.summary import reasons_to_look
from unmix._utils.files import exclusive

QUICK = {"report": False, "method": "SOBI"}


@pytest.fixture(scope="session")
def raws(make_eeg):
    """Three runs of one head, of 20 s each."""
    return [make_eeg(seed=seed)[0].crop(0, 20, include_tmax=False) for seed in range(3)]


@pytest.fixture
def plain(raws):
    """Make a folder of recordings with these names."""

    def plain(*names):
        for k, name in enumerate(names):
            (path := Path("raw", name)).parent.mkdir(parents=True, exist_ok=True)
            raws[k % 3].save(path) if name.endswith(".fif") else raws[k % 3].export(path)

    return plain


def study(**options):
    """Clean the folder, and return the status of each recording."""
    return [outcome.status for outcome in unmix.clean_study("raw", "out", **QUICK | options).recordings]


def contents(folder):
    """All files but the hidden ones."""
    files = (path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file())
    return {path: (folder / path).read_bytes() for path in files if "/." not in f"/{path}"}


def only(pattern):
    [path] = Path("out").rglob(pattern)
    return path


def opened(path):
    return mne_bids.read_raw_bids(mne_bids.get_bids_path_from_fname(path))


def mark(table, component, status):
    rows = pd.read_csv(table, sep="\t")
    rows.loc[component, "status"] = status
    rows.to_csv(table, sep="\t", index=False)


def test_a_bids_data_set_gives_derivatives_that_mne_bids_opens(raws, run):
    for subject, number, format in (("01", 1, "BrainVision"), ("01", 2, "EDF"), ("02", 1, "EEGLAB")):
        raw = raws[number].copy().set_montage("spherical_1005")
        raw.info["bads"] = ["Pz"] * (number == 2)
        path = mne_bids.BIDSPath(subject, "a", "rest", run=number, datatype="eeg", root="raw")
        mne_bids.write_raw_bids(raw, path, format=format, allow_preload=True, verbose="error")
    before = contents("raw")
    result = run("clean", "raw", "-o", "raw/derivatives/unmix", "--jobs", 1, "--no-report")
    assert before.items() <= contents("raw").items()
    assert [len(each["summary"]["fit_shared_by"]) for each in result["recordings"]] == [2, 2, 0]

    paths = mne_bids.find_matching_paths("raw/derivatives/unmix", extensions=[".vhdr", ".edf", ".set"])
    assert len(paths) == 3
    for path in paths:
        cleaned = mne_bids.read_raw_bids(path.copy().update(extension=None))
        original = mne_bids.read_raw_bids(path.copy().update(root="raw", description=None))
        assert cleaned.info["bads"] == ["Pz"] * (path.subject == "01")  # for all that share the fit
        assert list(cleaned.annotations.description) == list(original.annotations.description)
        assert cleaned.get_montage() == original.get_montage()
        assert cleaned.get_data("Fp1").max() < 0.5 * original.get_data("Fp1").max()
        if cleaned.info["bads"]:
            assert np.array_equal(cleaned.get_data("Pz"), original.get_data("Pz"))
        sidecar = json.loads(path.copy().update(extension=".json").fpath.read_text())
        assert sidecar["Provenance"]["version"] == unmix.__version__
    again = run("clean", "raw", "-o", "raw/derivatives/unmix", "--jobs", 1, "--no-report")
    assert [each["status"] for each in again["recordings"]] == ["up to date"] * 3


def test_a_plain_folder_of_any_formats_gives_them_too(plain, raws):
    plain("a.edf", "b/rest_raw.fif")
    frame = raws[0].to_data_frame().assign(note="x")
    frame.to_csv("raw/c.csv", index=False)
    Path("raw/ages.csv").write_text("name,age,height\na,31,170\nb,25,181\nc,40,160\n")
    Path("raw/notes.txt").write_text("Went well.")
    assert study() == ["cleaned", "skipped", "cleaned", "cleaned", "skipped"]
    for path in (only("sub-a_*_eeg.edf"), only("sub-brestraw_*_eeg.fif")):
        assert (opened(path).ch_names, len(opened(path).annotations)) == (raws[0].ch_names, 1)
    table = opened(only("sub-c_*_eeg.fif"))
    assert 1e-6 < table.get_data("Oz").std() < 1e-4  # in volts


@pytest.mark.parametrize(
    "sessions",
    [
        ["S001R01.edf S001R02.edf", "S002R01.edf"],
        ["a/run1.csv a/run2.csv", "b/run1.csv"],
        ["p1_run-1_raw.fif p1_run-2_raw.fif", "p2_block1.bdf p2_block2.bdf"],
        [
            "R01.edf",
            "R02.edf",
            "Subject00_2.edf",
            "Subject03_2.edf",
            "sub-1_a.edf",
            "sub-1_b.edf",
            "user1.edf",
        ],
        ["sub-1_ses-1_task-a_eeg.edf sub-1_ses-1_task-b_eeg.edf", "sub-1_ses-2_task-a_eeg.edf"],
        [
            "A-b.edf",
            "ab.bdf",
            "ab.edf",
            "李.edf",
            "王.edf",
            "x" * 240 + ".edf",
            "x/sub-1_eeg.edf",
            "y/sub-1_eeg.edf",
        ],
    ],
)
def test_runs_are_known_by_their_names_and_no_two_outputs_have_one(sessions):
    for name in " ".join(sessions).split():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    entries, found = find_recordings(Path())[0], {}
    for entry in entries:
        found.setdefault(entry.session, []).append(entry.source)
        assert len(str(mne_bids.get_bids_path_from_fname(entry.output("eeg", ".edf")).basename)) < 200
    assert sorted(map(" ".join, found.values())) == sorted(sessions)
    assert len({str(entry.output("eeg", "")).lower() for entry in entries}) == len(entries)


def test_a_list_of_runs_shares_the_fit_of_their_concatenation(raws):
    results = unmix.clean(raws, diagnose=False)
    whole = unmix.clean(mne.concatenate_raws([raw.copy() for raw in raws]), diagnose=False)
    assert whole.removed
    for result, raw in zip(results, raws, strict=True):
        assert result.model.components_ == pytest.approx(whole.model.components_)
        assert (result.labels, result.removed) == (whole.labels, whole.removed)
        assert result.data[:, 0].max() < 0.5 * raw.get_data("Fp1").max()
    with pytest.raises(ValueError, match="same channels at the same rate"):
        unmix.clean([raws[0], raws[1].copy().drop_channels("Cz")])


def test_runs_that_are_not_held_in_memory_give_the_same_files(plain, monkeypatch):
    plain("a_run1.edf", "a_run2.edf")
    unmix.clean_study("raw", "held", **QUICK)
    monkeypatch.setattr("unmix._app.study.session._MOST_HELD", 0)
    study()
    assert contents("out") == contents("held")


def test_a_run_with_many_bad_channels_costs_the_others_none(raws):
    broken = raws[2].copy().apply_function(lambda x: 0 * x, ["Cz", "Pz", "Oz"])
    flat = raws[1].copy().apply_function(lambda x: 0 * x, ["T7"])
    first, second, third = unmix.clean([raws[0], flat, broken], diagnose=False)
    assert first.model is second.model
    assert (second.bad_channels, list(third.bad_channels)) == ({"T7": "no signal"}, ["Cz", "Pz", "Oz"])
    assert "the fit is shared" in first.bad_channels["T7"]


def test_an_average_reference_stays_one_component_short_in_a_shared_fit(raws):
    for k in (0, 1):
        raws[k].copy().set_eeg_reference().export(f"run{k}.edf", physical_range="channelwise")
    assert unmix.clean(["run0.edf", "run1.edf"], diagnose=False)[0].model.n_components_ == 15


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name == "href" and value[0] != "#"]

    def handle_data(self, text):
        self.text += text


def test_a_bad_recording_is_listed_and_the_rest_go_on_and_names_stay_text(plain, raws):
    odd = "<img src=x onerror=alert(1)> #1 & \x1b[31m"
    plain(f"{odd}_run1.edf", f"{odd}_run2.edf")
    raws[0].copy().rename_channels({"Cz": "=1+1"}).export("raw/z.edf")
    Path(f"raw/{odd}_run3.edf").write_bytes(Path("raw/z.edf").read_bytes()[:9000])
    arguments = ["clean", "raw", "-o", "out", "-j", "1", "-m", "sobi"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 1
    assert re.search(r"Cleaned 3 of 4 recordings.*Failed .*run3.edf.*truncated", result.stdout, re.DOTALL)
    assert "4 of 4" in result.stderr
    assert "\x1b" not in result.output

    page = Page("out/index.html")
    assert not {"img", "script"} & page.tags
    assert page.text.count(odd.partition("\x1b")[0]) >= 3
    assert str(Path.cwd()) not in page.text
    assert len(page.links) == 9
    assert all(Path("out", unquote(link)).is_file() for link in page.links)
    assert not any(b"=1+1" in path.read_bytes() for path in Path("out").rglob("*.tsv"))


def test_only_what_has_changed_is_done_again(plain, raws):
    plain("a_run1.edf", "a_run2.edf", "b.edf", "sub-c_task-x_eeg.edf")
    assert study() == ["cleaned"] * 4
    os.utime("raw/b.edf", (0, 0))
    assert study() == study(overwrite=True) == ["up to date"] * 4

    times = Path("raw/a_run2.edf").stat()
    raws[2].export("raw/a_run2.edf", overwrite=True)
    os.utime("raw/a_run2.edf", ns=(times.st_atime_ns, times.st_mtime_ns))
    Path("raw/sub-c_task-x_channels.tsv").write_text("name\tstatus\nCz\tbad\n")
    assert study() == ["cleaned", "cleaned", "up to date", "cleaned"]

    Path("raw/a_run2.edf").unlink()
    only("sub-b_*_eeg.edf").unlink()
    assert study() == ["cleaned", "cleaned", "up to date"]
    plain("a_run3.edf")
    assert study() == ["cleaned", "cleaned", "up to date", "up to date"]


def test_results_of_other_settings_are_neither_reused_nor_replaced_unasked(plain, refused):
    plain("a.edf")
    study(artifacts="eye")
    assert "differ in --artifacts" in refused("clean", "raw", "-o", "out", "-m", "sobi")
    assert study(artifacts=["eog"]) == ["up to date"]
    assert study(artifacts="none", overwrite=True) == ["cleaned"]
    assert np.array_equal(unmix.read(only("*_eeg.edf")).data, unmix.read("raw/a.edf").data)


def test_a_run_that_is_killed_at_any_move_resumes(plain, raws, monkeypatch):
    plain("a.edf")
    study()
    raws[1].export("raw/a.edf", overwrite=True)
    replace, states = Path.replace, []

    def with_snapshot(source, target):
        if "new" not in Path(target).parts:  # within a draft
            states.append(shutil.copytree("out", f"killed{len(states)}"))
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", with_snapshot)
        study()
    assert len(states) > 15
    for state in states[4::2]:
        assert not unmix.clean_study("raw", state, **QUICK).failed
        assert contents(state) == contents("out")
        assert not list(Path(state).rglob(".unmix-*"))


def test_a_review_is_applied_without_a_fit_and_its_table_is_never_replaced(plain, raws, monkeypatch):
    plain("a_run1.edf", "a_run2.edf")
    [first, _] = unmix.clean_study("raw", "out", report=False, artifacts="eye").recordings
    table, output = only("*run1*_components.tsv"), Path("out", first.output)
    mark(table, first.summary["removed"], "good")
    edited, other = table.read_bytes(), only("*run2*_eeg.edf").read_bytes()
    waiting = unmix.clean_study("raw", "out", report=False, artifacts="eye").recordings[0]
    assert "not applied yet" in waiting.needs_a_look[-1]

    with monkeypatch.context() as patch:
        patch.setattr(unmix.ICA, "fit", None)
        assert study(reviewed=True, method="ICA") == ["reviewed", "up to date"]
        assert (
            study(reviewed=True, method="ICA") == study(artifacts="eye", method="ICA") == ["up to date"] * 2
        )
    assert unmix.read(output).data == pytest.approx(unmix.read("raw/a_run1.edf").data, abs=1e-7)
    assert only("*run2*_eeg.edf").read_bytes() == other

    reviewed = output.read_bytes()
    assert study(overwrite=True) == ["failed", "cleaned"]
    assert (table.read_bytes(), output.read_bytes()) == (edited, reviewed)


def test_nothing_of_the_users_is_replaced(plain, raws, refused):
    plain("a.edf", "b.edf")
    assert "a folder of its own" in refused("clean", "raw", "-o", "raw", "--overwrite")
    assert "takes no --remove" in refused("clean", "raw", "-o", "out", "--remove", "1")
    assert "nothing to review" in refused("clean", "raw", "-o", "out", "--reviewed")
    Path("out").mkdir()
    assert "no EEG or MEG recording" in refused("clean", "out", "-o", "other")
    for name, message in (("index.html", "exists"), ("dataset_description.json", "another BIDS data set")):
        Path("out", name).write_text("{}")
        assert message in refused("clean", "raw", "-o", "out")
        Path("out", name).unlink()

    study()
    mine = [only("sub-a_*_eeg.edf"), only("sub-b_*_channels.tsv"), Path("out/participants.tsv")]
    for path in mine:
        path.write_text("mine")
    assert study() == ["failed", "up to date"]
    raws[2].export("raw/b.edf", overwrite=True)
    assert study() == ["failed", "failed"]
    assert all(path.read_text() == "mine" for path in mine)
    with exclusive(Path("out/.unmix/lock"), ""), pytest.raises(OSError, match="Another run"):
        study()
    assert study(overwrite=True) == ["cleaned", "cleaned"]


def test_a_recording_that_is_unlike_the_others_is_named(plain):
    plain("a.edf")
    usual = unmix.clean_study("raw", "out", **QUICK).recordings[0].summary | {"left": {}, "warnings": []}
    like = [usual | {"changed": 0.02 + 0.001 * k, "amplitude": 1e-5 * 1.1**k} for k in range(6)]
    odd = [{"changed": 0.2}, {"amplitude": 1e-2}, {"rate": 500}, {"bad_channels": {"Cz": "", "Pz": ""}}]
    reasons = reasons_to_look([*like, *(like[2] | change for change in odd)])
    assert [len(sentences) for sentences in reasons] == [0] * 6 + [1] * 4
    assert reasons[6] == ["The brain changed by 20%, where 2% is usual."]


def test_jobs_give_the_same_files_and_a_process_that_dies_costs_one_recording(plain, monkeypatch):
    plain("a.edf", "b.edf", "c.edf")
    unmix.clean_study("raw", "alone", **QUICK)
    in_processes, killed = study_folder.in_processes, []
    others = set(multiprocessing.active_children())  # joblib keeps the workers of earlier tests

    def with_a_death(job, sessions, jobs, tell):
        def watch(news):
            if isinstance(news, Step) and not killed:
                killed.append((set(multiprocessing.active_children()) - others).pop())
                killed[0].kill()
            tell(news)

        in_processes(job, sessions, jobs, watch)

    monkeypatch.setattr(study_folder, "in_processes", with_a_death)
    assert sorted(study(jobs=2)) == ["cleaned", "cleaned", "failed"]
    assert set(multiprocessing.active_children()) <= others
    assert sorted(study()) == ["cleaned", "up to date", "up to date"]
    assert contents("out") == contents("alone")


def test_a_dask_cluster_finishes_although_it_loses_a_worker(plain, run):
    from distributed import LocalCluster

    plain("a_run1.edf", "a_run2.edf", "a_run3.edf", "b.edf")
    with LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None, silence_logs=50) as cluster:
        pid = cluster.workers[0].pid

        def kill_after_the_first_recording():
            for _ in range(60_000):
                if any(Path("out").rglob("*_eeg.edf")):
                    return os.kill(pid, signal.SIGKILL)
                time.sleep(0.002)

        threading.Thread(target=kill_after_the_first_recording, daemon=True).start()
        result = run(
            "clean", "raw", "-o", "out", "--no-report", "-m", "sobi", "--dask", cluster.scheduler_address
        )
        assert cluster.workers[0].pid != pid
    assert result["failed"] == []
    unmix.clean_study("raw", "alone", **QUICK)
    for path in Path("alone").rglob("*_eeg.edf"):
        assert only(path.name).read_bytes() == path.read_bytes()
