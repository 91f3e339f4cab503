"""``unmix test``: which columns depend on which."""

from collections.abc import Iterator
from itertools import combinations, compress, product
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .conventions import Channels, Decimal, Ignore, Inputs, Json, Transpose, Variable, read_input, show

if TYPE_CHECKING:
    from ..io import Recording

_MOST_VALUES = 2**25
_MOST_LISTED = 30
_JOINT_COLUMNS = 12


def _usable(recording: "Recording", least: int) -> tuple[Any, list[str], list[str]]:
    """The samples of the columns that vary, their names, and notes on what was left out."""
    from .._core.checks import require_finite
    from ..io.rows import excerpt

    X, notes = excerpt(recording.data, _MOST_VALUES // len(recording.channels)), list(recording.notes)
    if X.dtype.kind == "c":
        raise ValueError(f"{recording.name} is complex. Test its real and imaginary parts, as columns.")
    require_finite(X, recording.channels, name=recording.name)
    if len(X) < len(recording.data):
        notes.append(f"Only {len(X):,} of the {len(recording.data):,} samples were read, in stretches.")
    varies = (X[0] != X).any(axis=0)
    notes += [f"{name!r} is constant, and was left out." for name in compress(recording.channels, ~varies)]
    if varies.sum() < least:
        raise ValueError(
            " ".join([f"{recording.name} has too few columns that vary to make a pair.", *notes])
        )
    return X[:, varies], list(compress(recording.channels, varies)), notes


def _follows_its_past(X: Any) -> bool:
    """Whether two or more columns depend on their previous row. A single one does the tests no harm."""
    from ..independence import pairwise_dependence
    from ..independence._tests import MIN_SAMPLES

    serial = (
        pairwise_dependence(column[:, None], lag=1).pvalue.item() <= 0.05 / X.shape[1] for column in X.T
    )
    return len(X) > MIN_SAMPLES and sum(serial) >= 2


def _pairs(X: Any, names: list[str], level: float, lag: int, autocorrelated: bool) -> list[dict[str, Any]]:
    """A record for each pair, the strongest first."""
    from ..independence import pairwise_dependence

    found, columns = pairwise_dependence(X, lag=lag, autocorrelated=autocorrelated), range(len(names))
    pairs = [
        {"first": names[i], "second": names[j], "dependent": bool(found.pvalue[i, j] <= level)}
        | {field: values[i, j] for field, values in found._asdict().items()}
        for i, j in (product(columns, columns) if lag else combinations(columns, 2))
    ]
    return sorted(pairs, key=itemgetter("strength"), reverse=True)


def _examine(recording: "Recording", level: float, lag: int, autocorrelated: bool | None) -> dict[str, Any]:
    from ..independence import independence_test

    X, names, notes = _usable(recording, 1 if lag else 2)
    as_series = _follows_its_past(X) if autocorrelated is None else autocorrelated
    pairs = _pairs(X, names, level, lag, as_series)
    if as_series and autocorrelated is None:
        notes.append("Each row resembles the one before, so the columns were tested as time series.")
        otherwise = sum(pair["dependent"] for pair in _pairs(X, names, level, lag, False))
        if otherwise > sum(pair["dependent"] for pair in pairs):
            notes.append(
                "A shared trend is then no evidence: of trending series, test the changes between rows. "
                f"If the rows are only sorted, add --independent-rows, which makes the count {otherwise:,}."
            )
    joint = 2 < len(names) <= _JOINT_COLUMNS and not lag and not as_series
    return {
        "n_samples": len(X),
        "columns": names,
        "level": level,
        "lag": lag,
        "autocorrelated": as_series,
        "pairs": pairs,
        "joint": independence_test(X)._asdict() if joint else None,
        "notes": notes,
    }


def _pvalue(value: float) -> str:
    return "< 1e-10" if value < 1e-10 else f"{value:.2g}"


def _lines(result: dict[str, Any]) -> Iterator[str]:
    dependent = [pair for pair in result["pairs"] if pair["dependent"]]
    yield (
        f"Dependent pairs: {len(dependent):,} of {len(result['pairs']):,}, "
        f"among {len(result['columns'])} columns of {result['n_samples']:,} samples "
        f"(level {result['level']:g}, adjusted for the number of pairs)."
    )
    if dependent:
        rows = [
            ("Column", f"{result['lag']} rows later" if result["lag"] else "Column", "Strength", "p-value")
        ]
        rows += [
            (pair["first"], pair["second"], f"{pair['strength']:.2f}", _pvalue(pair["pvalue"]))
            for pair in dependent[:_MOST_LISTED]
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        yield from ("", *("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), "")
    if len(dependent) > _MOST_LISTED:
        yield f"These are the {_MOST_LISTED} strongest; --json gives them all."
    if joint := result["joint"]:
        verdict = "dependent" if joint["pvalue"] <= result["level"] else "no sign of dependence"
        yield f"All columns jointly: {verdict} (p-value {_pvalue(joint['pvalue'])})."
    yield from result["notes"]


def test(
    inputs: Inputs,
    level: Annotated[float, typer.Option(help="The accepted chance of any false claim.")] = 0.05,
    lag: Annotated[int, typer.Option(min=0, help="Compare each column with all, this many rows later.")] = 0,
    autocorrelated: Annotated[
        bool | None,
        typer.Option(
            "--autocorrelated/--independent-rows",
            help="Whether the rows are a time series. By default the data decide.",
            show_default=False,
        ),
    ] = None,
    channels: Channels = None,
    ignore: Ignore = None,
    variable: Variable = None,
    transpose: Transpose = False,
    decimal: Decimal = None,
    as_json: Json = False,
) -> None:
    """Say which columns depend on which, in any way, and how strongly (from 0 to 1)."""
    if not 0 < level < 1:
        raise ValueError(f"--level must lie between 0 and 1, such as 0.05, not {level:g}.")
    recording = read_input(inputs, channels, ignore, variable=variable, transpose=transpose, decimal=decimal)
    result = _examine(recording, level, lag, autocorrelated)
    show(result, _lines(result), as_json)
