"""The commands that read or write a table and need no store: inspect, score and simulate."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import cadsearch
from cadsearch.cli.flags import with_flags
from cadsearch.cli.output import AsJson, print_json, print_table, say, tell
from cadsearch.data.layout import TableLayout
from cadsearch.errors import listed
from cadsearch.spec.options import HoldoutOptions, ThresholdOptions

if TYPE_CHECKING:
    from cadsearch.workflows.results import FeatureSummary

_COLUMNS_SHOWN = 50
_LEVELS_SHOWN = 5


@with_flags(HoldoutOptions, TableLayout)
def inspect(
    data: Annotated[str, typer.Argument(help="A table or folder, or demo, kdd or wdbc.")],
    save_split: Annotated[
        Path | None, typer.Option(help="Write the cohort here, with a split column.")
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Show what is read from a table, how it would be split, and any sign of a leak.

    Example: cadsearch inspect candidates.csv --ignore x,y
    """
    found = cadsearch.inspect(data, save_split=save_split, **options)
    for warning in found.warnings:
        tell(f"Warning: {warning}", style="yellow")
    if as_json:
        print_json(found.to_dict())
        return
    say(f"{found.name}{' (simulated)' * found.simulated}, fingerprint {found.fingerprint}\n")
    sides = [found.to_dict(), found.split["search"], found.split["holdout"]]
    rows = [
        [name.replace("_", " ").capitalize(), *(f"{side[name]:,}" for side in sides)]
        for name in found.split["search"]
    ]
    print_table(["", "All", "Search", "Hold-out"], rows)
    say(f"\n{found.features:,} features")
    if found.columns:
        _print_columns(found.columns)
    if found.pixels:
        say(f"{found.pixels:,} pixels per candidate")
    say(f"{found.missing_values:,} missing or non-finite values")
    if save_split:
        say(f"The split is written down in {save_split}. Sweep that file from now on.")


def _print_columns(columns: list["FeatureSummary"]) -> None:
    """Print a table of the features.

    A wide table is cut short, and complete columns of numbers are the first to go.
    """
    first = sorted(columns, key=lambda column: (column.kind == "number", not column.gaps))
    shown = {column.name for column in first[:_COLUMNS_SHOWN]}
    rows = [[c.name, c.kind, f"{c.gaps:,}", _values(c)] for c in columns if c.name in shown]
    print_table(["Feature", "Kind", "Gaps", "Values"], rows)
    if len(columns) > len(rows):
        say(f"--json has the other {len(columns) - len(rows):,}.")
    say()


def _values(column: "FeatureSummary") -> str:
    if column.range:
        return "{:g} to {:g}".format(*column.range)
    levels = [f"{level} ({rows:,})" for level, rows in (column.levels or {}).items()]
    return listed(levels, _LEVELS_SHOWN)


@with_flags(ThresholdOptions, TableLayout)
def score(
    scores: Annotated[str, typer.Argument(help="A table of patient_id, label and score.")],
    tolerate: Annotated[int, typer.Option(metavar="K", help="Also give OSPS@K.")] = 0,
    boundary: Annotated[
        float | None,
        typer.Option(help="Where G-mean is taken (default: 0.5 for scores from 0 to 1, else 0)."),
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Assess anyone's scores, and place a threshold on them. Higher is more suspicious.

    Example: cadsearch score scores.csv --sensitivity 0.95
    """
    from cadsearch.reporting import evidence, sentences
    from cadsearch.reporting.baselines import of_baselines

    result = cadsearch.score(scores, tolerate=tolerate, boundary=boundary, **options)
    if as_json:
        print_json(result.to_dict())
        return
    say(sentences.ranking(result, "OSPS"), style="bold")
    if tolerate:
        say(f"OSPS@{tolerate} is {result.osps_at_k:.3f}.")
    for line in sentences.candidate_level(result, result.boundary):
        say(line)
    say(sentences.cut(result.threshold, result.outcome))
    say(sentences.promise(result.threshold))
    for line in evidence.of_clearing(result.clearing, result.outcome):
        say(line)
    for line in of_baselines(result.baselines):
        say(line)
    say("That holds only if these patients neither trained nor chose the model.")


def simulate(
    out: Annotated[Path, typer.Argument(help="A .csv, .tsv or .parquet file to write.")],
    size: Annotated[str, typer.Option(metavar="demo|kdd", help="The cohort's size.")] = "demo",
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other patients.")] = 0,
    visits: Annotated[int, typer.Option(help="The most visits that a patient makes.")] = 1,
) -> None:
    """Write a simulated screening cohort.

    Example: cadsearch simulate new.csv --seed 1
    """
    counts = cadsearch.simulate(out, size=size, seed=seed, visits=visits).counts()
    made = f"{counts.get('visits', 0):,} visits and " * (visits > 1)
    say(
        f"Wrote {counts['patients']:,} simulated patients ({counts['positive_patients']:,} "
        f"positive) with {made}{counts['candidates']:,} candidates to {out}."
    )
