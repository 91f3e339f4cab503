"""Exports of headsets and recording software give their EEG, rate and events, and lose nothing."""

import datetime
import re
from pathlib import Path

import edfio
import numpy as np
import pandas
import pytest
import scipy.io

import unmix
from unmix.io import NO_CHANGES, Changes, good_segments, typed_by_name, writer_for
from unmix.io._channel_names import type_by_name, types_of_columns
from unmix.io._rates import timing_of

N = 1500
ROWS = np.arange(N)
X = np.random.default_rng(0).laplace(0, 30, (N, 8)).round(2) + 0.125
MOTION = np.random.default_rng(1).normal(size=(N, 3)).round(3)
BAND = ["TP9", "AF7", "AF8", "TP10"]


def rows(*columns, separator=","):
    cells = [part for column in columns for part in np.reshape(column, (N, -1)).T.tolist()]
    return [separator.join(map(str, row)) for row in zip(*cells, strict=True)]


def stamps(rate, start=datetime.datetime(2024, 1, 2, 23, 59, 58)):
    return [(start + datetime.timedelta(seconds=k / rate)).isoformat(" ", "milliseconds") for k in range(N)]


def arrivals(rate, burst):
    """When a computer gets samples that come ``burst`` at a time."""
    delays = np.random.default_rng(0).exponential(0.003, N // burst + 1)
    return (ROWS // burst + 1) * burst / rate + delays[ROWS // burst]


def openbci():
    header = [
        "Sample Index",
        *(f"EXG Channel {k}" for k in range(8)),
        *(f"Accel Channel {k}" for k in range(3)),
    ]
    top = ["%OpenBCI Raw EXG Data", "%Sample Rate = 250 Hz", ", ".join([*header, "Other", "Timestamp"])]
    return top + rows(ROWS % 256, X, MOTION, ROWS * 0 + 192, 1.6e9 + arrivals(250, 30), separator=", ")


def old_openbci():
    top = ["%OpenBCI Raw EEG Data", "%", "%Sample Rate = 250.0 Hz", "%First Column = SampleIndex"]
    return top + rows(ROWS % 256, X, MOTION, [stamp[11:] for stamp in stamps(250)], separator=", ")


def mind_monitor():
    names = [f"{what}_{name}" for what in ("Alpha", "RAW", "HSI") for name in BAND]
    lines = rows(stamps(256), X[:, 4:], X[:, :4], np.ones((N, 4)), MOTION[:, 0])
    for row in (N, 700, 700, 0):
        lines.insert(row, stamps(256)[min(row, N - 1)] + "," * 14 + "/muse/elements/blink")
    return [",".join(["TimeStamp", *names, "Gyro_X", "Elements"]), *lines]


def emotiv_pro():
    names = [f"{what}.{name}" for what in ("EEG", "CQ") for name in ("AF3", "T7", "Pz", "T8")]
    header = ",".join(["Timestamp", "EEG.Counter", *names, "EEG.RawCq", "MOT.Q0", "POW.AF3.Theta"])
    sparse = [np.where(ROWS % step, "", MOTION[:, 0].astype(str)) for step in (2, 16)]
    lines = rows(1.6e9 + ROWS / 128, ROWS % 128, X[:, :4], np.full((N, 4), 4), X[:, 7], *sparse)
    return ["title:x, channels:13, sampling rate:eeg_128;mot_64, samples:1500", header, *lines]


def emotiv_testbench():
    top = "title:x, sampling:128, subject:, labels:COUNTER AF3 F7 O1 O2 RAW_CQ GYROX, chan:7, units:emotiv"
    return [top, *rows(ROWS % 129, X[:, :4], X[:, 7], MOTION[:, 0], separator=", ")]


def unicorn():
    others = [
        "Accelerometer X",
        "Gyroscope X",
        "Gyroscope Y",
        "Battery Level",
        "Counter",
        "Validation Indicator",
    ]
    header = ",".join([*(f"EEG {k}" for k in range(1, 9)), *others])
    return [header, *rows(X, MOTION, 90 - ROWS // 700, ROWS + 1, ROWS * 0 + 1)]


def labchart(time=True, blocks=1):
    top = ["Interval=\t0.002 s", "ExcelDateTime=\t4.37e+04\t10/11/19 11:08:37.4", "TimeFormat=\tStartOfBlock"]
    top += [
        "DateFormat=\t",
        "ChannelTitle=\ta\tb\tc",
        "Range=\t2.000 V\t50.0 mV\t1.0 V",
        "UnitName=\t*\tmV\t*",
    ]
    top += ["TopValue=\t*\t56.44\t*", "BottomValue=\t*\t-0.09\t*"]
    lines = rows(*[ROWS % (N // blocks) / 500] * time, X[:, :3], separator="\t")
    for row in (0, 250, 900):
        lines[row] += "\t#* drug given"
    return [line for start in range(0, N, N // blocks) for line in top + lines[start : start + N // blocks]]


def commented(separator, comment):
    lines = rows(ROWS / 100, X[:, :3], separator=separator)
    lines[1000] += comment
    return [separator.join(["time", "a", "b", "c"]), *lines]


EXPORTS = {
    "OpenBCI": (openbci, 8, 250),
    "OpenBCI without a header": (old_openbci, 8, 250),
    "Mind Monitor": (mind_monitor, 4, 256),
    "Mind Monitor, rows filled": (lambda: [x + "," * (14 - x.count(",")) for x in mind_monitor()], 4, 256),
    "Mind Monitor, German dates": (
        lambda: [re.sub(r"^2024-01-(..)", r"\1.1.24", x) for x in mind_monitor()],
        4,
        256,
    ),
    "EmotivPRO": (emotiv_pro, 4, 128),
    "Emotiv TestBench": (emotiv_testbench, 4, 128),
    "Unicorn": (unicorn, 8, 250),
    "LabChart": (labchart, 3, 500),
    "LabChart without times": (lambda: labchart(time=False), 3, 500),
    "LabChart in blocks": (lambda: labchart(blocks=3), 3, 500),
    "a word after a row": (lambda: commented(",", ",eyes closed"), 3, 100),
    "a comment in the last cell": (lambda: commented(",", " # moved"), 3, 100),
    "a comment after spaces": (lambda: commented(" ", " # moved 2 cm"), 3, 100),
}


def read(lines, **options):
    Path("x.txt").write_text("\n".join(lines) + "\n")
    return unmix.read("x.txt", **options)


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_gives_its_signals_and_its_rate_and_is_written_back_whole(export):
    make, count, rate = EXPORTS[export]
    recording = read(make())
    np.testing.assert_array_equal(recording.data, X[:, :count])
    assert recording.rate == rate
    assert typed_by_name(recording).types == ["eeg"] * count * (count > 3)
    writer_for(recording, Path("y.txt"))(recording, NO_CHANGES, Path("y.txt"))

    def cells(name):
        return [
            line.replace(",", " ").replace('"', "").split() for line in Path(name).read_text().splitlines()
        ]

    assert cells("y.txt") == cells("x.txt")


def test_events_and_blocks_become_annotations_at_any_rate():
    recording = read(mind_monitor())
    for rate in (256, 100):
        onsets = [mark.onset * rate for mark in recording.at_rate(rate).annotations]
        assert onsets == pytest.approx([0, 700, 700, N])
    assert [rows.start for rows in good_segments(read(labchart(blocks=3)))] == [0, 500, 1000]
    frame = pandas.DataFrame(X[:, :3], columns=list("abc")).assign(time=ROWS / 50, event=None)
    frame.loc[9] = [np.nan, np.nan, np.nan, 0.18, "go"]
    assert unmix.io.as_recording(frame).annotations[-1][1:] == (0, "go")


def test_a_gap_is_no_event_and_blocks_must_agree():
    lines = ["time,a,b,task", *rows(ROWS / 50, X[:, :2], ["rest"] * N)]
    lines[900] = "17.98,,,rest"
    with pytest.raises(ValueError, match="Row 901, column 'a' is empty"):
        read(lines)
    lines = labchart(blocks=3)
    lines[509] = "Interval=\t0.001 s"
    with pytest.raises(ValueError, match="Row 510 starts a block with other settings"):
        read(lines)


@pytest.mark.parametrize(
    ("title", "rate"),
    [
        ("# Sampling Rate (Hz):= 1000.00", 1000),
        ("Sampling frequency,2 kHz", 2000),
        ("fs=512", 512),
        ("Sample interval: 4 ms", 250),
        ("Heart rate: 72", None),
        ("Stimulus interval: 2 s", None),
    ],
)
def test_a_title_may_give_the_rate(title, rate):
    assert read([title, "a,b,c", *rows(X[:, :3])]).rate == rate


def test_a_title_that_contradicts_the_times_gives_no_rate():
    recording = read(["Sample Rate = 500 Hz", "time,a,b", *rows(ROWS / 100, X[:, :2])])
    assert recording.rate is None
    assert "500 Hz, and the times 100 Hz" in recording.notes[1]


@pytest.mark.parametrize(
    ("times", "timing"),
    [
        ((1.7e9 + ROWS / 128 + 50 * (ROWS >= 700)).round(3), (128, (700,))),
        (ROWS / 250 + 3 * (ROWS // 50), (250, tuple(range(50, N, 50)))),
        (ROWS % 500 / 250, (250, (500, 1000))),
        (1.7e12 + np.round(1000 * arrivals(250.3, 2)), (250, ())),
        (1.7e15 + np.round(1e6 * arrivals(256, 12)) + 9e6 * (ROWS >= 600), (256, (600,))),
        (arrivals(250, 30) + ROWS % 30 * 2e-5, (250, ())),
        (np.maximum.accumulate(arrivals(200, 1) + 0.3 * (ROWS == 400)), (200, ())),
        (np.cumsum(np.random.default_rng(0).pareto(1, N)), None),
        (1.7e9 + 86400 * ROWS, None),
    ],
)
def test_clocks_that_pause_restart_and_jitter(times, timing):
    assert timing_of("timestamp", times) == timing


@pytest.mark.parametrize("name", ["x.txt", "x.npy"])
@pytest.mark.parametrize(
    "counter", [ROWS % 256, ROWS * 2 % 256, ROWS // 2 % 101, np.delete(np.arange(N + 1), 77) % 16]
)
def test_counters_and_clocks_without_names_are_no_signals(name, counter):
    for clock, rate in (
        (1.7e12 + np.round(1000 * arrivals(250, 3)), 250),
        (np.round(1000 * arrivals(250, 3)), None),
    ):
        table = np.c_[X[:, :2], counter, X[:, 2:4], clock]
        np.save(name, table) if name.endswith("npy") else np.savetxt(name, table)
        recording = unmix.read(name)
        np.testing.assert_array_equal(recording.data, X[:, :4])
        assert recording.rate == rate


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("eog", "EEG LOC-REF,EEG ROC-REF,VEO,HEOL,POL EOG1,E1-M2,EEG LUC-REF,IO1"),
        (
            "misc",
            "POL $A1,POL DC01,EEG PHOTIC-REF,EEG RESP1-REF,IBI,CQ_AF3,AF3 quality,Right AUX,EEG.Battery",
        ),
        ("stim", "Status,EEG Mark1,Marker0"),
        ("eeg", "E1,EEG 26-REF,POL LAH1,EEG A1-Ref,Temporal,Motor1,Pole"),
    ],
)
def test_types_by_name(kind, names):
    assert {type_by_name(name) for name in names.split(",")} == {kind}


@pytest.mark.parametrize("names", ["Fx Fy Fz Px Py Pz", "F1 F2 T1 P1 C1", "Cz price volume", "EEG ECG"])
def test_other_tables_are_not_taken_for_eeg(names):
    assert types_of_columns(names.split()) is None


def test_unknown_labels_among_electrodes_and_counters_are_set_aside_unless_chosen():
    def save(labels):
        columns = [*X.T[:6], ROWS % 128 * 0.5]
        edfio.Edf(
            [edfio.EdfSignal(x, 100, label=label) for x, label in zip(columns, labels, strict=True)]
        ).write("x.edf")

    save(["Fp1", "Fp2", "Cz", "CB1", "LM", "POL X1", "O2"])
    assert unmix.read("x.edf").channels == ["Fp1", "Fp2", "Cz", "CB1", "LM"]
    assert unmix.read("x.edf", channels=range(6)).types == ["eeg"] * 6
    save([f"Ch{k}" for k in range(7)])
    assert unmix.read("x.edf").channels == [f"Ch{k}" for k in range(6)]


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_matlab_file_names_its_channels_and_keeps_its_other_variables(transpose, compressed):
    run = {
        "data": X[:, :4].T,
        "labels": np.array(["Cz", "AF8", "ECG", "Resp"], object),
        "Fs": 250,
        "none": {},
    }
    scipy.io.savemat("x.mat", {"before": True, "run": run, "after": 1j}, do_compression=compressed)
    recording = typed_by_name(unmix.read("x.mat", transpose=transpose))
    assert (recording.types, recording.rate) == (["eeg", "eeg", "ecg"], 250)
    writer_for(recording, Path("y.mat"))(recording, Changes([1], X[:, [7]]), Path("y.mat"))
    written = scipy.io.loadmat("y.mat", simplify_cells=True)
    np.testing.assert_array_equal(written["run"]["data"], X[:, [0, 7, 2, 3]].T)
    assert (written["before"], written["after"], list(written["run"])) == (True, 1j, list(run))


@pytest.mark.parametrize(
    ("name", "n_eeg", "rate"),
    [
        ("openbci_blinks_jaw_alpha.txt", 8, 250),
        ("muse_n170/run4.csv", 4, 256),
        ("emotiv_eye_state.csv", 14, None),
        ("epoc_ssvep.edf", 14, 128),
        ("neonatal_burst.edf", 19, 256),
        ("scanner_3ch.mat", 2, None),
    ],
)
def test_real_devices(recordings, name, n_eeg, rate):
    recording = typed_by_name(unmix.read(recordings / "eeg" / name))
    assert (recording.types.count("eeg"), recording.rate, recording.annotations) == (n_eeg, rate, [])
