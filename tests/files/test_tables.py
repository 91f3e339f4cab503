"""A table as people save it gives the numbers of a clean one, or an error that says where it is wrong."""

import csv
import datetime
from pathlib import Path
from unittest import mock

import numpy as np
import openpyxl
import pandas
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import unmix
from unmix.io._tables import text

NAMES = ["left", "mid µV", "right"]


def values(n_rows):
    return np.random.default_rng(0).laplace(0, 2000, (n_rows, 3)).round(3)


def lines(X, separator=",", spell=str):
    return [separator.join(NAMES), *(separator.join(map(spell, row)) for row in X.tolist())]


def read(rows, name="t.csv", encoding="utf-8", end="\n", **options):
    Path(name).write_bytes(end.join(rows).encode(encoding))
    return unmix.read(name, **options)


def comma(x):
    return str(x).replace(".", ",")


def german(x):
    return f"{x:,.3f}".translate(str.maketrans(",.", ".,"))


SAVED = {
    "plain": lambda X: read(lines(X)),
    "semicolons": lambda X: read(lines(X, ";")),
    "tabs": lambda X: read(lines(X, "\t")),
    "bars": lambda X: read(lines(X, " | ")),
    "decimal commas": lambda X: read(lines(X, ";", comma)),
    "quoted decimal commas": lambda X: read(lines(X, ",", lambda x: f'"{comma(x)}"')),
    "thousands commas": lambda X: read(lines(X, "\t", "{:,}".format)),
    "thousands points": lambda X: read(lines(X, ";", german)),
    "thousands spaces": lambda X: read(lines(X, ";", lambda x: german(x).replace(".", "\u202f"))),
    "minus sign": lambda X: read(lines(X, ",", lambda x: str(x).replace("-", "\u2212"))),
    "byte-order mark": lambda X: read(lines(X), encoding="utf-8-sig"),
    "Unicode text": lambda X: read(lines(X, "\t"), "t.txt", "utf-16", "\r\n"),
    "Windows": lambda X: read(lines(X), encoding="cp1252", end="\r\n"),
    "old Mac": lambda X: read(lines(X), end="\r"),
    "empty rows": lambda X: read(["", *lines(X)[:5], " ", ",,", *lines(X)[5:], "", ",,"]),
    "title": lambda X: read(["Run 7, day 2", "rate,250", "", *lines(X)]),
    "padded title": lambda X: read(["Run 7,,", *lines(X)]),
    "units": lambda X: read([lines(X)[0], "mV,-,mV", *lines(X)[1:]]),
    "groups": lambda X: read(["EEG,EEG,ECG", *lines(X)]),
    "NumPy's header": lambda X: read(["# " + lines(X)[0], *lines(X)[1:], "# the end"]),
    "trailing separator": lambda X: read([line + "," for line in lines(X)]),
    "trailing separator below the header": lambda X: read([lines(X)[0], *(x + "," for x in lines(X)[1:])]),
    "remark below": lambda X: read([*lines(X), "", "Source: the lab"]),
    "total": lambda X: read([f"who,{lines(X)[0]}", *(f"me,{x}" for x in lines(X)[1:]), "Total,1.5,2.5,3.5"]),
    "statistics": lambda X: read(
        [f"who,{lines(X)[0]}", *(f"Max,{x}" for x in lines(X)[1:]), "Mean,1,2,3", "Std,4,5,6"]
    ),
    "mean far above the end": lambda X: read(
        [f"who,{lines(X)[0]}", *(f"me,{x}" for x in lines(X)[1:]), "Mean,1,2,3", *[""] * 30]
    ),
    "first row commented out": lambda X: read([lines(X)[0], "# 9,9,9", *lines(X)[1:]]),
    "dates": lambda X: read([f"day,{lines(X)[0]}", *(f"31 Jan 2024,{line}" for line in lines(X)[1:])]),
    "R's row names": lambda X: read([lines(X)[0], *(f'"{i}",{x}' for i, x in enumerate(lines(X)[1:], 1))]),
}


def outcome(reading):
    """All that a user gets: the recording's content, or the message."""
    try:
        found = reading()
    except ValueError as error:
        return str(error)
    aside = [(*column[:3], list(column.values)) for column in found.aside]
    return found.channels, found.data.tolist(), aside, found.notes, found.rate, found.origin


def by_both_parsers(reading):
    with mock.patch.object(text, "read_regular", return_value=None):
        row_by_row = outcome(reading)
    assert outcome(reading) == row_by_row
    return row_by_row


@pytest.mark.parametrize("n_rows", [12, 500])
@pytest.mark.parametrize("saved", SAVED)
def test_every_way_of_saving_gives_the_same_table(saved, n_rows):
    X = values(n_rows)
    assert by_both_parsers(lambda: SAVED[saved](X))[:2] == (NAMES, X.tolist())
    with mock.patch.object(text, "from_rows", side_effect=AssertionError("too slow")):
        SAVED[saved](X)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150, derandomize=True)
@given(
    st.sampled_from([",", ";", "\t", "  "]),
    st.lists(
        st.sampled_from(["{i:03}", "{x:.3f}", "{comma}", "{n}", "{n:,}", "id {i}", '"a,b"', ""]), max_size=3
    ),
    st.sampled_from([0, 1, 14, 15, 16, 30]),
    st.booleans(),
    st.sampled_from([20, 60, 119]),
    st.sampled_from(
        ["{}", "# {}", '"{}', "{},5", "Total", "", "{}\n", "{}x", "{}\t#* a", "{};#1", "{}\n;;\n,,"]
    ),
)
def test_the_fast_parser_equals_the_slow_one(separator, formats, n_titles, header, place, change):
    def cells(i, x, y):
        known = {"i": i, "x": x / 900, "comma": comma(x), "n": round(x)}
        return [*(spelling.format(**known) for spelling in formats), str(round(x)), str(round(y))]

    rows = [separator.join(cells(i, x, y)) for i, (x, y, _) in enumerate(values(120).tolist())]
    rows[place] = change.format(rows[place])
    top = ["Title"] * n_titles + [separator.join("abcde"[: len(formats) + 2])] * header
    by_both_parsers(lambda: read(top + rows))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_cleaning_keeps_all_around_the_numbers(encoding):
    top = ["# Rig 7", "# time,left,,mid µV,right", "s,mV,,mV,mV"]
    rows = [f"{i / 50:.3f},{a},,{b},{c}" for i, (a, b, c) in enumerate(values(300).tolist())]
    result = unmix.clean(
        read([*top, *rows, "Source: the lab"], encoding=encoding, end="\r\n"), 0, diagnose=False
    )
    result.save("c.csv")
    assert Path("c.csv").read_bytes().startswith("\r\n".join([*top, "0.000,"]).encode(encoding))
    assert Path("c.csv").read_text(encoding).endswith("\nSource: the lab\n")
    written = np.loadtxt(
        "c.csv", delimiter=",", skiprows=3, max_rows=300, usecols=(1, 3, 4), encoding=encoding
    )
    np.testing.assert_array_equal(written, result.data)


@pytest.mark.parametrize(
    ("header", "encoding"),
    [("x,€,y", "utf-8"), ("ъ,ы,э", "utf-8"), ("ÅÄÖ,ü,y", "cp1252"), ("x,€,y", "utf-16")],
)
def test_a_few_letters_are_enough_to_keep_their_spelling(header, encoding):
    assert read([header, *lines(values(50))[1:]], encoding=encoding).channels == header.split(",")


@pytest.mark.parametrize("top", [[], ["My table"], ["0,1,2"], ["2019,2020,2021"], ["40000,50000,60000"]])
@pytest.mark.parametrize("separator", [",", "   ", "\t"])
def test_no_row_of_data_is_taken_for_a_header_nor_the_reverse(top, separator):
    X = values(30) / 8
    rows = [*(line.replace(",", separator) for line in top), *lines(X, separator)[1:]]
    np.testing.assert_array_equal(read(rows).data, X)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(
    st.sampled_from([0, 1, 7, 420, 449]),
    st.integers(0, 2),
    st.sampled_from(["", "n/a", "NaN", "-inf", "oops", "#DIV/0!", "1.2.3", "1_0", "(4.5)", "12,5"]),
    st.booleans(),
)
def test_a_bad_cell_is_reported_by_row_and_column(row, column, cell, header):
    cells = values(450).astype(object)
    cells[row, column] = cell
    place = f"Row {row + 1 + header}, column {repr(NAMES[column]) if header else column}"
    with (
        pytest.raises(ValueError, match=rf"t\.csv\. {place}"),
        mock.patch.object(text, "from_rows", side_effect=AssertionError("too slow")),
    ):
        read(lines(cells, ";")[not header :])


def test_a_column_of_mostly_gaps_or_of_numbers_with_units_is_not_dropped():
    for column in (["1.5"] + [""] * 29, ["1.5 mV"] * 30, ["<0.1"] * 25 + ["0.4"] * 5):
        cells = values(30).astype(object)
        cells[:, 1] = column
        with pytest.raises(ValueError, match="column 'mid µV'"):
            read(lines(cells))
        assert read(lines(cells), ignore=["mid µV"]).channels == ["left", "right"]


@pytest.mark.parametrize(
    ("last", "message"),
    [("1.5,2.5", "Row 452, column 'right' is empty"), ("1.5,2.5,3.5,4.5", "Row 452 has 4 cells")],
)
def test_a_ragged_row_is_reported(last, message):
    with pytest.raises(ValueError, match=message):
        read([*lines(values(450)), last])


def test_a_last_row_that_breaks_off_is_found_quickly():
    with mock.patch.object(text, "from_rows", side_effect=AssertionError("too slow")):
        assert "Row 452, column 'mid µV' is empty" in outcome(lambda: read([*lines(values(450)), "1."]))


def test_decimal_commas_between_commas_are_not_read_as_columns():
    with pytest.raises(ValueError, match="Row 1 has half as many cells"):
        read(lines(values(30), ",", comma))
    with pytest.raises(ValueError, match="Row 1 has half as many cells"):
        read(["x", *map(comma, values(30)[:, 0])])


def test_complex_and_transposed_tables_are_refused(refused, mixture):
    np.savetxt("complex.csv", mixture.X * 1j, delimiter=",")
    assert "complex numbers" in refused("separate", "complex.csv", "-o", "out")
    np.savetxt("wide.csv", mixture.X.T, delimiter=",")
    assert "--transpose" in refused("separate", "wide.csv", "-o", "out")
    np.testing.assert_array_equal(unmix.read("wide.csv", transpose=True).data, mixture.X)


def test_an_open_quotation_mark_swallows_no_rows():
    rows = [f"{line},rest" for line in lines(values(450))]
    rows[420] = rows[420].replace("rest", '"rest')
    with pytest.raises(ValueError, match="Row 421 opens a quotation"):
        read(rows)


def test_an_unlabelled_total_is_not_taken_for_a_sample():
    X = abs(values(20))
    with pytest.raises(ValueError, match="Row 22 holds the sums"):
        read(lines(np.vstack([X, X.sum(axis=0)])))


def test_a_comma_that_may_mark_thousands_is_not_guessed():
    rows = ["a;b", "1,234;7", "987;-2,500", "3,100;4"]
    with pytest.raises(ValueError, match=r"Row 2, column 'a' holds '1,234'.*decimal="):
        read(rows)
    assert read(rows, decimal=".").data[0, 0] == 1234
    assert read(rows, decimal=",").data[0, 0] == 1.234


@pytest.mark.parametrize(
    ("name", "column", "role", "rate"),
    [
        ("Time (ms)", np.arange(40) * 4, "time", 250),
        ("time", (np.arange(40) / 128).round(3), "time", 128),
        ("timestamp", np.cumsum(abs(values(40)[:, 0])), "time", None),
        ("", np.arange(40), "index", None),
        ("quarter", np.arange(40) % 4, "codes", None),
        ("T", 20 + values(40)[:, 0], None, None),
        ("population", np.cumsum(abs(values(40)[:, 0])), None, None),
    ],
)
def test_times_and_indices_are_set_aside(name, column, role, rate):
    rows = [f"{cell},{line}" for cell, line in zip([name, *column], lines(values(40)), strict=True)]
    recording = read(rows)
    assert [column.role for column in recording.aside] == ([role] if role else [])
    assert recording.rate == (rate and pytest.approx(rate, rel=2e-3))
    assert bool(recording.notes) == bool(role)
    assert read(rows, channels=[0, "left"]).data[:, 0] == pytest.approx(column)


def test_spreadsheet():
    book, X = openpyxl.Workbook(), values(30)
    book.active.append(["Notes on the run"])
    sheet = book.create_sheet("data")
    for row in (["Run 7"], [], ["when", *NAMES], *([datetime.date(2024, 1, 2), *row] for row in X.tolist())):
        sheet.append([None, *row])
    book.save("t.xlsx")
    recording = unmix.read("t.xlsx")
    assert recording.channels == NAMES
    np.testing.assert_array_equal(recording.data, X)
    book.copy_worksheet(sheet)
    sheet["D9"] = "oops"
    book.save("t.xlsx")
    with pytest.raises(ValueError, match="'data', 'data Copy' all hold tables"):
        unmix.read("t.xlsx")
    with pytest.raises(ValueError, match="Row 9, column 'mid µV' holds 'oops'"):
        unmix.read("t.xlsx", variable="data")


def test_parquet_keeps_long_timestamps_and_reports_gaps(run):
    i = np.arange(50)
    table = pandas.DataFrame({"timestamp": 1700000000000000001 + i, "a": np.sin(i), "b": i % 7, "c": "x"})
    table.assign(day=pandas.Timestamp("2024-01-02"), flag=True, pair=[[1, 2]] * 50).to_parquet("t[1].parquet")
    recording = unmix.read("t[1].parquet")
    assert recording.data == pytest.approx(np.column_stack([np.sin(i), i % 7]))
    run("separate", "t[1].parquet", "-o", "out", "--no-report")
    assert Path("out/sources.csv").read_text().splitlines()[3].startswith("1700000000000000003,x,2024-01-02")
    gap = table.assign(c=pandas.array([None, *2**60 + i[1:] % 3], "Int64"), raw=b"\xff")
    gap.to_parquet("gap.parquet")
    with pytest.raises(ValueError, match="Row 1, column 'c' is empty"):
        unmix.read("gap.parquet")
    assert list(unmix.read("gap.parquet", ignore="c").aside[1].values[:2]) == ["", str(2**60 + 1)]


def test_a_decimal_comma_leaves_typed_numbers_alone():
    table = pandas.DataFrame({"time": np.arange(40) / 8 + 1, "a": abs(values(40)[:, 0]) % 9 // 0.125 / 8 + 1})
    table["b"] = [comma(x) for x in values(40)[:, 1].tolist()]
    table.to_excel("t.xlsx", index=False)
    table.to_parquet("t.parquet")
    for path in ("t.xlsx", "t.parquet"):
        recording = unmix.read(path, decimal=",")
        np.testing.assert_array_equal(recording.data, np.c_[table["a"], values(40)[:, 1]])
        unmix.separate(recording).save("out", overwrite=True)
        np.testing.assert_array_equal(pandas.read_csv("out/sources.csv")["time"], table["time"])


@pytest.mark.parametrize("separator", [",", " "])
def test_a_row_that_is_commented_out_is_no_sample(separator):
    X = values(450)
    rows = [f"{line}{separator}rest" for line in lines(X, separator)[1:]]
    rows[420] = "# " + rows[420]
    assert by_both_parsers(lambda: read(rows))[1] == np.delete(X, 420, 0).tolist()


def test_cleaning_copies_numbers_and_times_as_they_are():
    copied = [f"{comma(i / 8)};-00:01:{i % 60:02};-inf;" for i in range(300)]
    rows = map(str.__add__, ["time;lag;z;", *copied], lines(values(300), ";", comma))
    unmix.clean(read(rows, ignore="z"), 0, diagnose=False).save("c.csv")
    written = Path("c.csv").read_text().splitlines()[1:]
    assert [line[: len(start)] for line, start in zip(written, copied, strict=True)] == copied


def test_text_is_copied_to_the_output_and_never_becomes_a_formula(run, mixture):
    with Path("t.csv").open("w", newline="") as file:
        rows = ([f"{i / 50:.3f}", *row, '@x,"y"'] for i, row in enumerate(mixture.X))
        csv.writer(file).writerows([["time", *NAMES, "=1+1"], *rows])
    run("separate", "t.csv", "-o", "out", "--no-report")
    header, first, *_ = csv.reader(Path("out/sources.csv").read_text().splitlines())
    assert header == ["time", "'=1+1", "source_0", "source_1", "source_2"]
    assert first[:2] == ["0.000", '\'@x,"y"']


def test_real_table(recordings):
    recording = unmix.read(recordings / "table/macrodata.csv")
    assert [column.name for column in recording.aside] == ["year", "quarter"]
    assert recording.data.shape == (203, 12)


ROWS = np.arange(2000)
JITTERED = np.cumsum(np.random.default_rng(0).uniform(0.009, 0.011, 2000))


@pytest.mark.parametrize(
    ("name", "column", "named", "unnamed"),
    [
        ("T", 20 + np.round(2 * np.sin(ROWS / 200)), None, None),
        ("NO", np.round(5 + 3 * np.sin(ROWS / 100)), None, None),
        ("Sample 1", ROWS // 100 % 2, None, None),
        ("index finger", ROWS % 50 // 49, None, None),
        ("t", 90 * np.exp(-ROWS / 500), None, None),
        ("N", np.round(100 * np.exp(ROWS / 300)), None, None),
        ("uptake", np.tanh(ROWS / 400 - 2), None, None),
        ("reaction time", abs(values(2000)[:, 0]), None, None),
        ("unix_time", 1.7e9 + JITTERED, "time", "time"),
        ("t", JITTERED + 500 * (ROWS > 700), "time", "time"),
        ("t", ROWS % 50 / 50, "time", None),
        ("sample", ROWS % 256, "index", "index"),
        ("user_id", ROWS * 7 % 13, "codes", None),
    ],
)
def test_only_what_keeps_pace_is_a_clock(name, column, named, unnamed):
    table = np.column_stack([column, values(2000)[:, 1:]])
    np.savetxt("named.csv", table, delimiter=",", header=f"{name},a,b")
    np.savetxt("unnamed.csv", table, delimiter=",")
    np.save("unnamed.npy", table)
    for path, role in (("named.csv", named), ("unnamed.csv", unnamed), ("unnamed.npy", unnamed)):
        assert [column.role for column in unmix.read(path).aside] == ([role] if role else [])


@pytest.mark.parametrize(("name", "step", "rate"), [("Time (s)", 2, 0.5), ("year", 0.25, None)])
def test_a_rate_needs_times_in_a_known_unit(name, step, rate):
    np.savetxt("t.csv", np.c_[np.arange(40) * step, values(40)], delimiter=",", header=f"{name},a,b,c")
    assert unmix.read("t.csv").rate == rate


def test_choosing_channels_keeps_the_clock_and_excuses_the_others():
    recording = read(
        ["time,a,b,c", *(f"{i / 50},{i % 7},{i % 3},{i % 5 or '?'}" for i in range(40))], channels=["a", "b"]
    )
    assert (recording.rate, [column.role for column in recording.aside]) == (50, ["time", "not chosen"])


@pytest.mark.parametrize("index", [False, True])
def test_the_numbered_header_of_pandas_is_no_sample_of_whole_numbers(index):
    X = values(30).astype(int)
    pandas.DataFrame(X).to_csv("t.csv", index=index)
    np.testing.assert_array_equal(unmix.read("t.csv").data, X)


def test_a_transposed_table_has_its_names_its_faults_and_its_shape():
    rows = [",".join([name, *map(str, column)]) for name, column in zip(NAMES, values(500).T, strict=True)]
    result = unmix.clean(read(rows, transpose=True), 0, diagnose=False)
    result.save("c.csv")
    cleaned = unmix.read("c.csv", transpose=True)
    assert (cleaned.channels, cleaned.data) == (NAMES, pytest.approx(result.data))
    with pytest.raises(ValueError, match="Column 501, row 'right' holds"):
        read([*rows[:2], rows[2] + "x"], transpose=True)


@pytest.mark.parametrize(("separator", "quote"), [(";", ""), (",", '"')])
def test_cleaning_keeps_a_tables_spelling_and_the_sources_have_points(run, separator, quote):
    top = ["Run 7", separator.join(["time", *NAMES]), separator.join(["s", "mV", "-", "mV"])]
    table = np.c_[np.arange(300) / 8, values(300)]
    read([*top, *lines(table, separator, lambda x: quote + comma(x) + quote)[1:]])
    run("clean", "t.csv", "-o", "c.csv", "--remove", 0, "--no-report")
    written = Path("c.csv").read_text()
    assert (written.splitlines()[:3], "." in written) == (top, False)
    assert unmix.read("c.csv").data == pytest.approx(unmix.clean("t.csv", 0, diagnose=False).data)
    run("separate", "t.csv", "-o", "out", "--no-report")
    np.testing.assert_array_equal(np.loadtxt("out/sources.csv", delimiter=",", skiprows=1)[:, 0], table[:, 0])


def test_a_name_that_two_columns_share_chooses_neither():
    with pytest.raises(ValueError, match="Several channels are named 'a'"):
        read(["a,a,b", *lines(values(30))[1:]], ignore="a")


@pytest.mark.parametrize("n_rows", [4, 1200])
@pytest.mark.parametrize("separator", [";", "\t"])
def test_a_point_that_may_mark_thousands_is_not_guessed(separator, n_rows):
    rows = [line.replace(",", separator) for line in ["a,b", *(f"{k % 7},980" for k in range(n_rows))]]
    rows[-1] = f"5{separator}1.204"
    assert f"Row {n_rows + 1}, column 'b' holds '1.204', whose point" in by_both_parsers(lambda: read(rows))
    assert read(rows, decimal=",").data[-1, 1] == 1204
    assert read(rows, decimal=".").data[-1, 1] == 1.204
    assert read([*rows, f"0,5{separator}7"]).data[-2, 1] == 1204
    assert read([*rows, f"0.5{separator}7"]).data[-2, 1] == 1.204
    assert read([row.replace(separator, ",") for row in rows]).data[-1, 1] == 1.204
