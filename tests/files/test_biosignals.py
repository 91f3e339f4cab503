"""Biosignal files as devices write them are read right, and what is not cleaned comes out as it went in."""

import datetime
import io
import struct
import sys
import tempfile
from pathlib import Path

import edfio
import mne
import numpy as np
import pybv
import pytest
import scipy.io
import wfdb
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import unmix
from unmix.io import NO_CHANGES, Changes, as_mne, good_segments, write_sources, writer_for

NAMES = ["Fp1", "Fp2", "Fz", "Cz", "Pz", "Oz"]
RATE, N = 100, 1000
START = datetime.datetime(2021, 3, 4, 5, 6, 7, tzinfo=datetime.UTC)


def microvolts(seed=0):
    rng = np.random.default_rng(seed)
    return 5 * rng.normal(size=(6, 6)) @ rng.laplace(size=(6, N))


def raw_of(seed=0):
    return mne.io.RawArray(microvolts(seed) * 1e-6, mne.create_info(NAMES, RATE, "eeg"))


def changes_in(pairs):
    """The changes of some places to some values."""
    columns = dict(pairs)
    return Changes(list(columns), np.transpose(list(columns.values()))) if columns else NO_CHANGES


def rewritten(source, target, changes=()):
    """The format's writer at work, even where a plain copy would do."""
    recording = unmix.read(source)
    writer_for(recording, Path(target))(recording, changes_in(changes), Path(target))
    return target


def events(raw):
    if "stim" not in raw:
        return []
    return mne.find_events(raw, shortest_event=1, initial_event=True, consecutive=True).tolist()


def assert_same(before, after):
    """MNE finds the same samples, events, annotations and channel facts in both."""
    assert after.ch_names == before.ch_names
    assert after.get_channel_types() == before.get_channel_types()
    for key in ("bads", "meas_date", "sfreq", "highpass", "lowpass"):
        assert after.info[key] == (pytest.approx if key.endswith(("q", "s")) else lambda x: x)(
            before.info[key]
        )
    assert [p["active"] for p in after.info["projs"]] == [p["active"] for p in before.info["projs"]]
    places = [[channel["loc"][:3] for channel in one.info["chs"]] for one in (after, before)]
    np.testing.assert_allclose(*places, atol=1e-7)
    old, new = before.get_data(), after.get_data()
    assert (abs(new - old) <= 2e-7 * abs(old).max(axis=-1, keepdims=True)).all()
    if isinstance(before, mne.BaseEpochs):
        np.testing.assert_array_equal(after.events, before.events)
        assert (after.event_id, after.tmin) == (before.event_id, pytest.approx(before.tmin))
        return
    assert events(after) == events(before)

    def marks(raw):
        times = np.c_[raw.annotations.onset - raw.first_time, raw.annotations.duration].round(4).tolist()
        return sorted(zip(times, raw.annotations.description, raw.annotations.ch_names, strict=True))

    assert marks(after) == marks(before)


def read_by_mne(path):
    if path.name.endswith("epo.fif"):
        return mne.read_epochs(path, proj=False)
    return mne.read_epochs_eeglab(path) if "epochs" in path.name else mne.io.read_raw(path, preload=True)


# ---- The property, for each format

MARKS = st.lists(
    st.tuples(
        st.integers(0, 800).map(lambda row: row / RATE),
        st.sampled_from([0, 0.5, 1.25]),
        st.sampled_from(["go", "BAD blink", "Augen geöffnet", "S 12"]),
    ),
    max_size=4,
    unique=True,
)


def trigger(draw, most):
    codes = np.zeros(N)
    codes[100:900:100] = draw(st.lists(st.integers(1, most), min_size=8, max_size=8))
    return codes


def draw_edf(draw, path, seed):
    file, make = (edfio.Bdf, edfio.BdfSignal) if path.suffix == ".bdf" else (edfio.Edf, edfio.EdfSignal)
    unit, scale = draw(st.sampled_from([("uV", 1), ("mV", 1e-3), ("V", 1e-6)]))
    how = {"physical_dimension": unit, "prefiltering": draw(st.sampled_from(["", "HP:0.5Hz LP:35Hz"]))}
    signals = [
        make(x * scale, RATE, label=name, **how) for name, x in zip(NAMES, microvolts(seed), strict=True)
    ]
    if draw(st.booleans()):
        signals[-1] = make(microvolts(seed)[-1, ::4] * scale, RATE / 4, label="Oz", **how)
    name, codes = draw(st.sampled_from(["Status", "TRIGGER"])), trigger(draw, 255)
    if path.suffix == ".bdf":
        signals.append(make.from_digital(codes.astype(np.int32) - 0x640000, RATE, label=name))
    else:
        signals.append(make(codes, RATE, label=name, physical_range=(0, draw(st.sampled_from([255, 1000])))))
    marks = [edfio.EdfAnnotation(*mark) for mark in [*draw(MARKS), (3, 1, "pop@@Fz"), (3, 1, "pop@@Cz")]]
    day = edfio.Recording(startdate=START.date())
    file(signals, annotations=marks, recording=day, starttime=START.time()).write(path)


def draw_raw(draw, seed):
    raw = raw_of(seed).set_meas_date(START).set_montage("spherical_1005")
    marks = draw(MARKS)
    return raw.set_annotations(mne.Annotations(*zip(*marks, strict=True))) if marks else raw


def draw_fif(draw, path, seed):
    raw, codes = draw_raw(draw, seed), trigger(draw, draw(st.sampled_from([255, 2**31 - 1])))
    stim = mne.io.RawArray(codes[None], mne.create_info(["STI101"], RATE, "stim"))
    raw.add_channels([stim], force_update_info=True).crop(draw(st.sampled_from([0, 0.5])))
    raw.info["bads"] = draw(st.sampled_from([[], ["Cz"]]))
    raw.set_eeg_reference(projection=True)
    if path.name.endswith("epo.fif"):
        onsets = mne.find_events(raw, shortest_event=1)
        how = {"proj": draw(st.booleans()), "baseline": draw(st.sampled_from([None, (None, 0)]))}
        raw = mne.Epochs(raw, onsets, reject_by_annotation=False, preload=True, **how)
    raw.save(path, fmt=draw(st.sampled_from(["single", "double"])))


def draw_brainvision(draw, path, seed):
    marks = [
        {"onset": round(at * RATE), "description": text, "type": "Comment"} for at, _, text in draw(MARKS)
    ]
    pybv.write_brainvision(
        data=microvolts(seed) * 1e-6,
        sfreq=RATE,
        ch_names=NAMES,
        fname_base=path.stem,
        folder_out=path.parent,
        events=marks or None,
        resolution=draw(st.sampled_from([0.1, 0.5])),
        fmt=draw(st.sampled_from(["binary_int16", "binary_float32"])),
        meas_date=START,
    )


def draw_eeglab(draw, path, seed):
    raw = draw_raw(draw, seed)
    if "epochs" in path.name:
        raw = mne.make_fixed_length_epochs(raw, 1, reject_by_annotation=False, preload=True)
    raw.export(path)
    fields = {name: value for name, value in scipy.io.loadmat(path).items() if name[0] != "_"}
    if draw(st.booleans()):
        fields["data"].T.astype("<f4").tofile(path.with_suffix(".fdt"))
        fields["data"] = path.with_suffix(".fdt").name
    scipy.io.savemat(
        path, {"EEG": fields} if draw(st.booleans()) else fields, do_compression=draw(st.booleans())
    )


DRAWN = {
    "x.edf": draw_edf,
    "x.bdf": draw_edf,
    "x_raw.fif": draw_fif,
    "x-epo.fif": draw_fif,
    "x.vhdr": draw_brainvision,
    "x.set": draw_eeglab,
    "epochs.set": draw_eeglab,
}
few = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=5)


@pytest.mark.parametrize("name", DRAWN)
@few
@given(data=st.data())
def test_with_nothing_removed_mne_reads_the_same(name, data):
    path = Path(tempfile.mkdtemp(dir="."), name)
    DRAWN[name](data.draw, path, data.draw(st.integers(0, 9)))
    before = read_by_mne(path)
    fif = "c-epo.fif" if isinstance(before, mne.BaseEpochs) else "c_raw.fif"
    same = [(place, values) for place, values in zip(*changes_of(path), strict=True)]
    for target in (f"c{name}", fif) if not name.endswith(".fif") else (fif,):
        after = read_by_mne(rewritten(path, path.with_name(target), same))
        if "Oz" in after.ch_names and name.endswith("df"):  # in FIF, a channel that is set aside is no EEG
            after.set_channel_types({"Oz": "eeg"})
        assert_same(before, after)


def changes_of(path):
    recording = unmix.read(path)
    return recording.places.tolist(), recording.data.T


@few
@given(st.sampled_from(["16", "212", "24"]), st.booleans(), st.booleans(), st.integers(0, 9))
def test_with_nothing_removed_wfdb_reads_the_same(format, repeated, gaps, seed):
    folder, values = Path(tempfile.mkdtemp(dir=".")), [*microvolts(seed)[:3], microvolts(seed)[3, ::2]]
    values[1][200:230] = np.nan if gaps else 0
    how = {"fmt": [format] * 4, "adc_gain": [5.0] * 4, "baseline": [3] * 4, "samps_per_frame": [2, 2, 2, 1]}
    how |= {"base_datetime": START.replace(tzinfo=None), "write_dir": str(folder)}
    wfdb.wrsamp("x", RATE / 2, ["uV"] * 4, ["Fz", "Cz", "Pz", "Resp"], e_p_signal=values, **how)
    wfdb.wrann("x", "atr", np.array([50]), ["N"], write_dir=str(folder))
    path = folder / "x.hea"
    path.write_text(path.read_text().replace("Cz", "Fz" if repeated else "Cz"))
    rewritten(path, folder / "c.hea", zip(*changes_of(path), strict=True))
    before, after = (wfdb.read_record(folder / name, layout="expanded").to_legacy_record() for name in "xc")
    assert (after.sig_name, after.base_datetime) == (before.sig_name, before.base_datetime)
    np.testing.assert_array_equal(np.concatenate(after.e_p_signal), np.concatenate(before.e_p_signal))
    raw = mne.io.read_raw(rewritten(path, folder / "c_raw.fif"))
    np.testing.assert_allclose(raw.get_data()[:3] * 1e6, before.e_p_signal[:3], atol=1e-5)
    np.testing.assert_allclose(raw.get_data()[3, ::2] * 1e6, before.e_p_signal[3], atol=1e-5)
    assert (raw.info["meas_date"], raw.annotations[0]["description"], raw.annotations.onset[0]) == (
        START,
        "N",
        1,
    )


PUBLIC = {
    "test_egi.raw": lambda path: mne.io.read_raw_egi(path),
    "test_egi_multiepoch_paused.mff": lambda path: mne.io.read_raw_egi(path),
    "test_bdf_stim_channel Curry 8.cdt": lambda path: mne.io.read_raw_curry(path),
    "scan41_short.cnt": lambda path: mne.io.read_raw_cnt(path, data_format="int16"),
    "test_nicolet_raw.data": lambda path: mne.io.read_raw_nicolet(path, "eeg"),
    "bti/test_pdf_linux": lambda path: mne.io.read_raw_bti(
        path, path.with_name("test_config_linux"), path.with_name("test_hs_linux")
    ),
    "test_move_anon_erm_raw.fif": lambda path: mne.io.read_raw_fif(path, allow_maxshield="yes"),
    "fieldtrip_raw.mat": lambda path: mne.io.read_raw_fieldtrip(path, None),
    "brainvision/testv2.vhdr": lambda path: mne.io.read_raw(path),
    "../meg/kit_157ch.sqd": lambda path: mne.io.read_raw(path),
    "../eeg/bci2000_64ch.edf": lambda path: mne.io.read_raw(path),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", PUBLIC)
def test_public_files_become_fif_unchanged(recordings, name):
    path = recordings / "formats" / name
    after = mne.io.read_raw_fif(rewritten(path, "c_raw.fif"), allow_maxshield="yes")
    assert_same(PUBLIC[name](path), after)
    assert unmix.read(path).of_type("eeg", "mag").size >= 3


# ---- EDF


def edf_bytes(extra=(), annotations=None, unit="uV", scale=1):
    how = {"physical_dimension": unit, "physical_range": (-500 * scale, 500 * scale)}
    signals = [
        edfio.EdfSignal(x * scale, RATE, label=name, **how)
        for name, x in zip(NAMES, microvolts(), strict=True)
    ]
    return bytearray(edfio.Edf([*signals, *extra], annotations=annotations).to_bytes())


def with_field(content, offset, text):
    for place in range(6):
        at = 256 + int(content[252:256]) * offset + 8 * place
        content[at : at + 8] = text.ljust(8)
    return content


def nul_padded(content):
    end = int(content[184:192])
    fields = [content[at : at + 8].rstrip() for at in range(256, end, 8)]
    labels = b"".join(content[at : at + 16].rstrip().ljust(16, b"\0") for at in range(256, 368, 16))
    content[256:end] = b"".join(field.ljust(8, b"\0") for field in fields)
    content[256:368], content[236:252] = labels, b"10".ljust(8, b"\0") + b"1,0".ljust(8, b"\0")
    return content


LOOSE = {
    "decimal commas": lambda x: with_field(with_field(x, 104, b"-500,0"), 112, b"500,00"),
    "fractional digital range": lambda x: with_field(x, 128, b"32767.0"),
    "NUL padding": nul_padded,
    "patient": lambda x: x[:8] + b"X X X X a=b=c".ljust(80) + x[88:],
    "Latin-1": lambda x: x.replace("geöffnet\x14".encode(), "geöffnet\x14\0".encode("latin-1")),
    **{
        f"unit {unit}": lambda x, unit=unit: with_field(x, 96, unit)
        for unit in (
            b"\x83\xcaV",
            b"\xe6V",
            "μV".encode(),
            b"microV",
            b"uVolt",
            "мкВ".encode("cp1251"),
            b"",
            b"ADC",
        )
    },
}


@pytest.mark.parametrize("fault", LOOSE)
def test_loosely_written_edf_gives_the_same_volts_and_can_be_cleaned(fault):
    Path("x.edf").write_bytes(LOOSE[fault](edf_bytes(annotations=[edfio.EdfAnnotation(2, 0, "geöffnet")])))
    for name, factor in (("x.edf", 1), ("c.edf", -1), ("c_raw.fif", -1)):
        if factor < 0:
            rewritten("x.edf", name, enumerate(-microvolts() * 1e-6))
        recording = unmix.read(name)
        assert pytest.approx(factor * microvolts() * 1e-6, abs=2e-8) == recording.data.T
        assert (recording.channels, recording.annotations) == (NAMES, [(2, 0, "geöffnet")])


def test_an_unknown_unit_is_told_from_the_amplitude_and_a_bad_range_is_named():
    Path("x.edf").write_bytes(edf_bytes(unit="a.u.", scale=1e-3))
    assert unmix.read("x.edf").notes[0].endswith("taken for millivolts.")
    Path("x.edf").write_bytes(with_field(edf_bytes(), 112, b"n/a"))
    with pytest.raises(ValueError, match="physical maximum of 'Fp1' as 'n/a'"):
        unmix.read("x.edf")


def test_an_interrupted_edf_keeps_its_annotations_at_their_samples():
    marks = [(2, 0, "before"), (4.5, 61, "BAD across"), (67, 1, "after"), (30, 0, "within")]
    content = edf_bytes(annotations=[edfio.EdfAnnotation(*mark) for mark in marks])
    content[192:197] = b"EDF+D"
    for record in range(5, 10):
        content = content.replace(b"+%d\x14\x14\0" % record, b"+%d\x14\x14" % (record + 60))
    content = content.replace(b"+69\x14\x14+30", b"+69\x14\x14\0+30").replace(
        b"after\x14\0\0", b"after\x14\0"
    )
    Path("x.edf").write_bytes(
        content.ljust(len(edf_bytes(annotations=[edfio.EdfAnnotation(*m) for m in marks])), b"\0")
    )
    found = mne.io.read_raw(rewritten("x.edf", "c_raw.fif")).annotations
    assert set(zip(found.onset, found.duration, found.description, strict=True)) == {
        *((2, 0, "before"), (4.5, 1, "BAD across"), (7, 1, "after"), (5, 0, "within")),
        *((5, 0, text) for text in ("BAD boundary", "EDGE boundary", "Pause of 60 s")),
    }
    assert good_segments(unmix.read("x.edf")) == [slice(0, 450), slice(550, 1000)]


def test_sources_carry_the_triggers_and_the_clock_but_not_the_subject():
    codes = np.zeros(N)
    codes[[100, 300]] = 2**24 + 1, 5
    raw = raw_of().add_channels([mne.io.RawArray(codes[None], mne.create_info(["STI"], RATE, "stim"))])
    raw.info["subject_info"] = {"last_name": "Doe"}
    raw.set_meas_date(START).save("x_raw.fif", fmt="double")
    Path("x.edf").write_bytes(
        edf_bytes(
            [edfio.EdfSignal(np.kron(codes % 8, [0, 1]), 2 * RATE, label="Marker", physical_range=(0, 77))]
        )
    )
    for name, expected in (("x.edf", [1, 5]), ("x_raw.fif", [2**24 + 1, 5])):
        Path("sources_raw.fif").unlink(missing_ok=True)
        write_sources(Path(), microvolts().T, unmix.read(name), "fif")
        sources = mne.io.read_raw("sources_raw.fif")
        assert [code for _, _, code in events(sources)] == expected
    assert (sources.info["meas_date"], sources.info["subject_info"]) == (START, None)


# ---- Epochs


@pytest.mark.parametrize("name", ["x-epo.fif", "trials.fif", "x_raw.fif", "x.set"])
@pytest.mark.parametrize("baseline", [None, (None, 0), (-0.15, -0.05)])
def test_epochs_under_any_name_keep_their_baseline(name, baseline):
    onsets = mne.make_fixed_length_events(raw_of(), start=0.5, duration=1)
    epochs = mne.Epochs(raw_of(), onsets, baseline=baseline, preload=True)
    epochs.export(name) if name.endswith(".set") else epochs.save(name)
    recording = unmix.read(name)
    new = recording.data[:, 0] + np.random.default_rng(0).normal(0, 1e-5, len(recording.data))
    expected = mne.baseline.rescale(new.reshape(len(epochs), -1), epochs.times, baseline)
    assert as_mne(recording, changes_in([(0, new)])).get_data()[:, 0] == pytest.approx(expected, abs=1e-11)
    if name != "x_raw.fif":
        assert unmix.read(rewritten(name, f"c{name}", [(0, new)])).data[:, 0] == pytest.approx(
            expected.ravel(), abs=1e-11
        )


def test_epochs_are_offered_their_own_name_and_an_average_is_not_called_damaged():
    epochs = mne.make_fixed_length_epochs(raw_of(), 1, preload=True)
    epochs.save("x-epo.fif")
    with pytest.raises(ValueError, match=r"c-epo\.fif to get FIF"):
        rewritten("x-epo.fif", "c.edf")
    with pytest.warns(UserWarning, match="holds epochs"):
        rewritten("x-epo.fif", "c_raw.fif")
    epochs.average().save("x-ave.fif")
    with pytest.raises(ValueError, match="holds MNE's 'evoked'"):
        unmix.read("x-ave.fif")


# ---- BrainVision

STEPS = np.rint(microvolts().T * 10)


def brainvision(data, *lines, format="INT_16", order="MULTIPLEXED", unit="µV", markers=("Stimulus,S 1,201",)):
    common = ["DataFile=x.eeg", "MarkerFile=x.vmrk", "DataFormat=BINARY", f"DataOrientation={order}"]
    header = ["Brain Vision Data Exchange Header File Version 1.0", "[Common Infos]", *common]
    header += [
        "NumberOfChannels=6",
        "SamplingInterval=10000",
        "[Binary Infos]",
        f"BinaryFormat={format}",
        *lines,
    ]
    header += ["[Channel Infos]", *(f"Ch{k}={name},,0.1,{unit}" for k, name in enumerate(NAMES, 1))]
    Path("x.vhdr").write_text("\n".join(header), "utf-8")
    top = ["Brain Vision Data Exchange Marker File, Version 1.0", "[Marker Infos]"]
    Path("x.vmrk").write_text("\n".join(top + [f"Mk{k}={m},1,0" for k, m in enumerate(markers, 1)]), "cp1252")
    Path("x.eeg").write_bytes(data)


def stored(dtype, values=STEPS):
    return values.astype(dtype).tobytes()


LAYOUTS = {
    "big-endian": lambda: brainvision(stored(">i2"), "UseBigEndianOrder=YES"),
    "big-endian floats": lambda: brainvision(stored(">f4"), "UseBigEndianOrder=YES", format="IEEE_FLOAT_32"),
    "floats despite the flag": lambda: brainvision(
        stored("<f4"), "UseBigEndianOrder=YES", format="IEEE_FLOAT_32"
    ),
    "offset and trailer": lambda: brainvision(
        b"h" * 24 + stored("<i2") + b"end", "DataOffset=24", "TrailerSize=3"
    ),
    "channel offset": lambda: brainvision(
        stored("<i2", np.pad(STEPS.T, ((0, 0), (2, 0)))), "ChannelOffset=4", order="VECTORIZED"
    ),
    "Greek mu": lambda: brainvision(stored("<i2"), unit="μV"),
    "late marker": lambda: brainvision(stored("<i2"), markers=["Stimulus,S 1,201", "Comment,Ende,1300"]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_of_brainvision_is_read_and_is_written_so_that_mne_reads_it(layout):
    LAYOUTS[layout]()
    recording = unmix.read("x.vhdr")
    assert recording.data == pytest.approx(STEPS * 1e-7)
    assert (recording.types, recording.annotations) == (["eeg"] * 6, [(2, 0.01, "Stimulus/S 1")])
    rewritten("x.vhdr", "c.vhdr", [(0, recording.data[:, 1])])
    assert unmix.read("c.vhdr").data == pytest.approx(STEPS[:, [1, 1, 2, 3, 4, 5]] * 1e-7)
    if layout != "Greek mu" and layout != "late marker":
        assert pytest.approx(unmix.read("c.vhdr").data) == mne.io.read_raw("c.vhdr").get_data().T


def test_renamed_brainvision_with_unsigned_values_and_windows_markers():
    brainvision(stored("<u2", STEPS + 40_000), format="UINT_16", markers=["Comment,geöffnet,201"])
    for suffix in (".vhdr", ".eeg", ".vmrk"):
        Path(f"x{suffix}").rename(f"y{suffix}")
    for name in ("y.vhdr", rewritten("y.vhdr", "c.vhdr")):
        recording = unmix.read(name)
        assert recording.data == pytest.approx((STEPS + 40_000) * 1e-7)
        assert recording.annotations[0].text == "Comment/geöffnet"
    Path("y.vmrk").unlink()
    assert "x.vmrk is missing" in unmix.read("y.vhdr").notes[0]


# ---- EEGLAB and FieldTrip


def function_handle(name):
    """A variable of MATLAB's class 16, which SciPy reads and cannot write."""
    stream = io.BytesIO()
    scipy.io.savemat(stream, {"x": {"function": "sin"}})
    inner = stream.getvalue()[128:]
    inner = inner[:40] + struct.pack("<II", 1, 0) + inner[48:]
    content = struct.pack("<4I4I2H", 6, 8, 16, 0, 5, 8, 1, 1, 1, 4) + name + inner
    return struct.pack("<II", 14, len(content)) + content


@pytest.mark.parametrize("nested", [False, True])
def test_eeglab_keeps_all_its_fields_but_the_ica_that_no_longer_holds(nested):
    raw_of().export("x.set")
    fields = {name: value for name, value in scipy.io.loadmat("x.set").items() if name[0] != "_"}
    etc = {"notes": {}, "spectrum": np.array([1 + 2j, 3j]), "ic_classification": {"ICLabel": 1.0}}
    fields |= {"etc": etc, "icaweights": np.eye(6), "icasphere": np.eye(6), "icawinv": np.eye(6)}
    scipy.io.savemat("x.set", {"EEG": fields} if nested else fields)
    Path("x.set").write_bytes(Path("x.set").read_bytes() + function_handle(b"func"))
    for name, changes in (("same.set", []), ("c.set", [(2, microvolts(1)[0] * 1e-6)])):
        rewritten("x.set", name, changes)
        assert function_handle(b"func") in Path(name).read_bytes()
        after = scipy.io.loadmat(name, simplify_cells=True)
        after = after.get("EEG", after)
        assert after["etc"]["spectrum"].tolist() == [1 + 2j, 3j]
        sizes = [np.size(after["icaweights"]), np.size(after["etc"]["ic_classification"])]
        assert (sizes, "unmix" in after.get("history", "")) == (
            ([0, 0], True) if changes else ([36, 1], False)
        )
    assert mne.io.read_raw("c.set").get_data()[2] == pytest.approx(microvolts(1)[0] * 1e-6, abs=1e-11)


@pytest.mark.parametrize("cuts", [[], [500], [300, 400]])
def test_fieldtrip_with_one_trial_or_several_of_any_length(cuts):
    trials, times = (np.empty((1, len(cuts) + 1), object) for _ in range(2))
    for k, trial in enumerate(np.split(microvolts(), cuts, axis=1)):
        trials[0, k], times[0, k] = trial, np.arange(trial.shape[1]) / RATE
    labels = np.array([*NAMES[:5], "VEOG"], object)[:, None]
    scipy.io.savemat(
        "x.mat", {"eeg": {"label": labels, "trial": trials, "time": times, "fsample": float(RATE)}}
    )
    recording = unmix.read("x.mat")
    np.testing.assert_array_equal(recording.data.T, microvolts())
    assert (recording.rate, recording.types) == (RATE, ["eeg"] * 5 + ["eog"])
    assert [rows.start for rows in good_segments(recording)] == [0, *cuts]


# ---- XDF


def xdf(*streams):
    """Each stream is its name, type, rate, times and values."""

    def chunk(tag, content):
        return struct.pack("<BIH", 4, len(content) + 2, tag) + content

    content = b"XDF:" + chunk(1, b"<info><version>1.0</version></info>")
    for number, (name, kind, rate, times, values) in enumerate(streams, 1):
        labels = "".join(f"<channel><label>{x}</label><unit>microvolts</unit></channel>" for x in NAMES)
        tags = {"name": name, "type": kind, "nominal_srate": rate, "channel_count": 6 if rate else 1}
        tags |= {"channel_format": "double64" if rate else "string", "desc": f"<channels>{labels}</channels>"}
        info = "".join(f"<{tag}>{text}</{tag}>" for tag, text in tags.items())
        samples = [
            struct.pack("<Bd", 8, time) + (value.tobytes() if rate else bytes([1, len(value)]) + value)
            for time, value in zip(times, values, strict=True)
        ]
        content += chunk(2, struct.pack("<I", number) + f"<info>{info}</info>".encode())
        content += chunk(3, struct.pack("<IBI", number, 4, len(samples)) + b"".join(samples))
    Path("x.xdf").write_bytes(content)


def test_xdf_gives_its_eeg_with_markers_and_pauses(refused):
    times = 500 + np.arange(N) / RATE + 20 * (np.arange(N) >= 600)
    eeg, others = ("cap", "EEG", RATE, times, microvolts().T), ("imu", "Motion", RATE, times, microvolts(1).T)
    xdf(others, eeg, ("task", "Markers", 0, [502, 527], [b"go", b"stop"]))
    raw = mne.io.read_raw(rewritten("x.xdf", "c_raw.fif"))
    assert raw.get_data() == pytest.approx(microvolts() * 1e-6)
    assert raw.ch_names == NAMES
    marks = dict(zip(raw.annotations.description, raw.annotations.onset, strict=True))
    assert marks == pytest.approx(
        {"go": 2, "stop": 7, "BAD boundary": 6, "EDGE boundary": 6, "Pause of 20 s": 6}
    )
    assert pytest.approx(microvolts(1) * 1e-6) == unmix.read("x.xdf", variable="imu").data.T
    xdf(eeg, eeg)
    assert "(number 2). Name one with --variable" in refused("separate", "x.xdf", "-o", "out")
    Path("x.xdf").write_bytes(Path("x.xdf").read_bytes()[:-999])
    assert "truncated" in refused("separate", "x.xdf", "-o", "out")


def test_real_xdf(recordings):
    recording = unmix.read(recordings / "formats/clock_resets.xdf")
    assert (recording.data.shape, recording.rate, len(good_segments(recording))) == ((27815, 8), 100, 2)
    assert recording.data[0, 0] == pytest.approx(0.14180787e-6)


# ---- Gaps and missing packages


def test_invalid_samples_stay_out_of_the_fit_and_are_gaps_in_the_sources(run):
    values = microvolts().T / 1000
    values[200:230, 1], values[:, 5] = np.nan, np.nan
    wfdb.wrsamp(
        "x", RATE, ["mV"] * 6, list("abcdef"), values, fmt=["16"] * 6, adc_gain=[1e4] * 6, baseline=[0] * 6
    )
    assert run("separate", "x.hea", "-o", "out")["set_aside"] == [{"name": "f", "role": "mostly invalid"}]
    sources = np.loadtxt("out/sources.csv", delimiter=",", skiprows=1)[:, 1:]
    assert np.flatnonzero(np.isnan(sources).any(axis=1)).tolist() == list(range(200, 230))


@pytest.mark.parametrize(("name", "package"), [("x.cnt", "antio"), ("x.xdf", "pyxdf")])
def test_a_missing_package_is_named_and_the_file_is_not_blamed(refused, monkeypatch, name, package):
    monkeypatch.setitem(sys.modules, package, None)
    Path(name).write_bytes(b"RIFF" + bytes(500))
    message = refused("separate", name, "-o", "out")
    assert package in message
    assert "damaged" not in message
