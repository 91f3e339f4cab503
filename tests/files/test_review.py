"""The table of components: what is written, what people make of it, and that no edit is lost."""

import os
from pathlib import Path

import mne
import numpy as np
import pytest

import unmix
from unmix._app.components_table import is_edited, read_bad, table_path, write_table
from unmix.eeg import Label

CLEAN = ("clean", "x_raw.fif", "-o", "out_raw.fif", "--no-report")
TABLE = Path("out_raw_components.tsv")


def rows_of(path):
    return [line.split("\t") for line in path.read_text().splitlines()]


def mark(statuses, path=TABLE):
    rows = rows_of(path)
    for k, status in statuses.items():
        rows[k + 1][3] = status
    path.write_text("".join("\t".join(row) + "\n" for row in rows))


def cleaned(name="out_raw.fif"):
    return mne.io.read_raw_fif(name).get_data()


def test_a_review_is_applied_without_a_refit_and_never_overwritten(run, refused, make_eeg, monkeypatch):
    make_eeg()[0].save("x_raw.fif")
    (blink,) = run(*CLEAN)["removed"]
    first, other = cleaned(), int(blink != 1)
    assert rows_of(TABLE)[0][:4] == ["component", "class", "score", "status"]
    assert [(int(row[0]), row[1]) for row in rows_of(TABLE) if row[3] == "bad"] == [(blink, "eye")]
    monkeypatch.setattr(unmix.ICA, "fit", None)

    mark({blink: "good", other: "bad"})
    edited = TABLE.read_bytes()
    assert "has been edited" in refused(*CLEAN, "--overwrite")
    result = run(*CLEAN, "--reviewed")
    assert result["removed"] == [other] and TABLE.read_bytes() == edited
    assert result["provenance"]["settings"]["reviewed"] == [other]
    assert np.ptp(cleaned()[0]) > 3 * np.ptp(first[0])  # the blinks are back
    assert abs(unmix.load_model("out_raw.fif.model.npz").transform(cleaned().T)[:, other]).std() < 1e-3
    with pytest.raises(FileExistsError, match="has been edited"):
        unmix.clean("x_raw.fif", model="out_raw.fif.model.npz", keep=[3], diagnose=False).save(
            "out_raw.fif", overwrite=True
        )

    mark({blink: "bad", other: "good"})
    run(*CLEAN, "--reviewed")
    np.testing.assert_array_equal(cleaned(), first)

    make_eeg(seed=1)[0].save("y_raw.fif")
    assert "was not made from y_raw.fif" in refused("clean", "y_raw.fif", *CLEAN[2:], "--reviewed")
    assert "nothing to review" in refused(*CLEAN[:3], "new_raw.fif", "--reviewed")
    assert "takes the place of --remove" in refused(*CLEAN, "--reviewed", "--remove", "2")


def test_any_table_can_be_reviewed(run, mixture):
    np.savetxt("x.csv", mixture.X, delimiter=",")
    command = ("clean", "x.csv", "-o", "out.csv", "--no-report", "--components", 3, "--remove", "none")
    run(*command)
    mark({2: "bad"}, Path("out_components.tsv"))
    assert run(*command, "--reviewed")["removed"] == [2]


@pytest.fixture(scope="module")
def model(mixture):
    return unmix.FOBI().fit(mixture.X)


@pytest.fixture
def table(model):
    labels = [Label("eye", "", 0.9), Label("brain", "", 0.8), None]
    write_table(path := Path("a_components.tsv"), model, labels, [0])
    return path


AS_SAVED = {
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode text": lambda text: text.encode("utf-16"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "semicolons": lambda text: text.replace(".", ",").replace("\t", ";").encode(),
    "commas": lambda text: text.replace("\t", ",").encode(),
    "spaces": lambda text: text.replace("\t", "   ").encode(),
    "quoted": lambda text: ('"' + text.strip().replace("\t", '"\t"').replace("\n", '"\n"') + '"').encode(),
    "capitals": lambda text: text.title().replace("Bad", " BAD ").encode(),
    "title and gaps": lambda text: f"Geprüft\t\t\n\n{text}\t\t\t\n\nby me\n".encode("cp1252"),
    "sorted": lambda text: "\n".join([text.split("\n")[0], *text.split("\n")[:0:-1]]).encode(),
    "notes": lambda text: text.replace("\n", '\t"a\tb\nc"\n').replace('"a\tb\nc"', "note", 1).encode(),
}


@pytest.mark.parametrize("how", AS_SAVED)
def test_a_table_is_read_as_people_save_it(table, model, how):
    assert not is_edited(table)
    table.write_bytes(AS_SAVED[how](table.read_text()))
    assert is_edited(table)
    assert read_bad(table, model) == [0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("good", "maybe", "Row 3 of .* component 1 the status 'maybe'"),
        ("good", "", "Row 3 of .* the status ''"),
        ("2\tother", "3\tother", "Row 4 of .* numbered from 0 to 2"),
        ("1\tbrain", "0\tbrain", "Row 3 of .* says the opposite"),
        ("2\tother\tn/a\tgood", "", "no row for component 2"),
        ("bad\tfit", "bad\tfit0x", "Row 2 of .* another fit"),
        ("status", "state", "No row names the columns 'component' and 'status'"),
        ("class", "status", "two columns 'status'"),
    ],
)
def test_an_unclear_table_is_refused(table, model, old, new, message):
    table.write_text(table.read_text().replace(old, new, 1))
    with pytest.raises(ValueError, match=message):
        read_bad(table, model)


@pytest.mark.parametrize("copy", ["a_components.xlsx", "a_components (1).tsv", "a_components.tsv.txt"])
def test_a_review_that_was_saved_under_another_name_is_not_passed_over(table, model, copy):
    Path(copy).touch()
    with pytest.raises(ValueError, match="has not been edited, but there is"):
        read_bad(table, model)


def test_a_later_download_is_not_passed_over_either(table, model):
    table.write_text(table.read_text().replace("good", "bad", 1))
    (copy := Path("a_components (1).tsv")).touch()
    os.utime(copy, (0, 0))
    assert read_bad(table, model) == [0, 1]
    os.utime(copy, (2**32, 2**32))
    with pytest.raises(ValueError, match="is newer than"):
        read_bad(table, model)


def test_names_of_tables():
    assert table_path(Path("d/sub-1_desc-clean_eeg.edf")) == Path("d/sub-1_desc-clean_components.tsv")
    assert table_path(Path("my_eeg.fif.gz")) == Path("my_eeg_components.tsv")
