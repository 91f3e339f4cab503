import json
import shutil
from pathlib import Path

import mne
import mne_bids
import numpy as np
import pytest

import unmix
from unmix.io import bad_samples, described, interpolation

STEM = "sub-01_task-rest"


@pytest.fixture
def recording(make_eeg):
    """The path of a recording in a BIDS data set, whose root has characters that mean something to glob."""
    raw = make_eeg()[0].crop(0, 20, include_tmax=False)
    raw.info["line_freq"] = 60
    path = mne_bids.BIDSPath(subject="01", task="rest", datatype="eeg", root="bids")
    mne_bids.write_raw_bids(raw, path, format="EDF", allow_preload=True, verbose="error")
    return Path("bids").rename("bids [1]") / "sub-01" / "eeg" / f"{STEM}_eeg.edf"


def table(path, *rows):
    Path(path).write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))


def test_types_status_bad_segments_and_mains_are_honoured(recording, run):
    header = ("name", "type", "status")
    rows = ("Cz", "EEG", "bad"), ("Fp1", "VEOG", "good"), ("Oz", "MISC", "n/a")
    table(recording.with_name(f"{STEM}_channels.tsv"), header, *rows)
    table(recording.with_name(f"{STEM}_events.tsv"), ("onset", "duration", "trial_type"), (5, 2, "BAD_move"))
    read = unmix.read(recording)
    assert {(column.name, column.role) for column in read.aside} == {("Cz", "bad"), ("Oz", "misc")}
    assert (read.types[0], read.mains) == ("eog", 60)
    assert np.flatnonzero(bad_samples(read)(slice(0, len(read.data)))).tolist() == list(range(1000, 1400))

    result = run("clean", recording, "-o", "out_raw.fif", "--no-report")
    assert not {"Cz", "Fp1", "Oz"} & set(result["channels"])
    before, after = mne.io.read_raw(recording), mne.io.read_raw("out_raw.fif")
    assert "Cz" in after.info["bads"]
    assert after.get_channel_types(["Fp1", "Cz", "Oz"]) == ["eog", "eeg", "misc"]
    assert after.get_data(["Cz", "Fp1"]) == pytest.approx(before.get_data(["Cz", "Fp1"]), abs=1e-10)


def test_sidecars_are_inherited_and_those_of_other_runs_are_not(recording):
    root = recording.parents[2]
    recording.with_name(f"{STEM}_channels.tsv").unlink()
    recording.with_name(f"{STEM}_eeg.json").write_text("{}")
    (root / "task-rest_eeg.json").write_text(json.dumps({"PowerLineFrequency": 50}))
    table(root / "task-rest_channels.tsv", ("name", "status"), ("Pz", "bad"))
    table(recording.with_name(f"{STEM}_run-2_channels.tsv"), ("name", "status"), ("Fz", "bad"))
    read = unmix.read(recording)
    assert ([column.name for column in read.aside], read.mains) == (["Pz"], 50)
    assert len(read.annotations) == len(set(read.annotations)) == 1  # in the file and in events.tsv


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_a_recording_that_was_copied_out_with_its_sidecar(recording, encoding):
    shutil.copy(recording, ".")
    Path(f"{STEM}_channels.tsv").write_bytes("name\tunits\tstatus\r\nCz\tµV\tBAD \r\n\r\n".encode(encoding))
    assert "Cz" not in unmix.read(recording.name).channels


@pytest.mark.parametrize(
    ("system", "axes", "signs"), [("CapTrak", [0, 1, 2], 1), ("CTF", [1, 0, 2], [1, -1, 1])]
)
def test_electrodes_are_placed_in_their_coordinate_system(recording, system, axes, signs):
    by_name = unmix.read(recording)
    places = mne.channels.make_standard_montage("spherical_1005").get_positions()["ch_pos"]
    rows = [(name, *1000 * (places[name] * [-1, 1, 1])[axes] * signs) for name in by_name.channels]
    table(recording.with_name(f"sub-01_space-{system}_electrodes.tsv"), ("name", *"xyz"), *rows)
    recording.with_name(f"sub-01_space-{system}_coordsystem.json").write_text(
        json.dumps({"EEGCoordinateSystem": system, "EEGCoordinateUnits": "mm"})
    )
    assert unmix.read(recording).positions == pytest.approx(by_name.positions * [-1, 1], abs=1e-3)


@pytest.mark.parametrize("source", ["sidecar", "montage", "file"])
@pytest.mark.parametrize("bad", ["X2", "C3"])  # as on a cap from A1 to D32, this C3 is not the standard's
def test_a_marked_channel_is_interpolated_at_its_measured_position(make_eeg, source, bad):
    raw = make_eeg()[0].crop(0, 2).set_montage("spherical_1005")
    truth = mne.io.RawArray(np.eye(len(raw.ch_names)), raw.info.copy())
    truth.info["bads"], place = ["Fz"], raw.ch_names.index("Fz")
    expected = np.delete(truth.interpolate_bads(origin=(0, 0, 0)).get_data("Fz")[0], place)

    raw.rename_channels({name: bad if name == "Fz" else f"E{j}" for j, name in enumerate(raw.ch_names)})
    places = {channel["ch_name"]: np.add(channel["loc"][:3], [0, 0, 0.04]) for channel in raw.info["chs"]}
    montage = mne.channels.make_dig_montage(places, coord_frame="head")
    raw.set_montage(montage if source == "file" else None).save(f"{STEM}_eeg.fif")
    table(f"{STEM}_channels.tsv", ("name", "status"), (bad, "bad"))
    if source == "sidecar":
        table("sub-01_electrodes.tsv", ("name", *"xyz"), *((name, *xyz) for name, xyz in places.items()))
        Path("sub-01_coordsystem.json").write_text(json.dumps({"EEGCoordinateSystem": "CapTrak"}))
    read = described(unmix.read(f"{STEM}_eeg.fif"), montage=montage if source == "montage" else None)
    assert interpolation(read, [])[place][1] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("ending", "content", "message"),
    [
        ("channels.tsv", "label\tstatus\nCz\tbad\n", "channels.tsv. No row names the columns 'name'"),
        ("channels.tsv", "Name,Status\nCz,bad?\n", "channels.tsv gives 'Cz' the status 'bad?'"),
        ("channels.tsv", "name\tstatus\nCZZ\tbad\n", "channels.tsv marks 'CZZ' as bad"),
        ("events.tsv", "onset\tduration\nsoon\t1\n", "events.tsv. It is damaged"),
        ("eeg.json", "{", "eeg.json. It is damaged"),
    ],
)
def test_a_faulty_sidecar_is_named(recording, refused, ending, content, message):
    recording.with_name(f"{STEM}_{ending}").write_text(content)
    assert message in refused("clean", recording, "-o", "out.edf")
