"""The ``test`` command."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from .conventions import Channels, Decimal, Ignore, Inputs, Json, Transpose, Variable, read_input, show

_MOST_LISTED = 30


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
        second = f"{result['lag']} rows later" if result["lag"] else "Column"
        rows = [("Column", second, "Strength", "p-value")]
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

    from ..dependence import find_dependence

    result = find_dependence(recording, level, lag, autocorrelated)
    show(result, _lines(result), as_json)
