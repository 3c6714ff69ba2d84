"""The commands that show a search's results: report, scores and ui."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import cadsearch
from cadsearch.cli.flags import DataFlag, with_flags
from cadsearch.cli.output import say, tell
from cadsearch.data.layout import TableLayout
from cadsearch.spec.options import ImageOptions, StoreOptions, TrustOptions


@with_flags(StoreOptions, TrustOptions, ImageOptions, TableLayout)
def report(
    name: Annotated[str, typer.Argument(help="A sweep, comparison or validation.")],
    out: Annotated[Path | None, typer.Option(help="The HTML file (default: NAME.html).")] = None,
    hardest: Annotated[
        int,
        typer.Option(
            metavar="N",
            show_default=False,
            help="List the N lowest-scoring hold-out positives by id, in the local file only.",
        ),
    ] = 0,
    data: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="For --hardest: the sweep's data, or its --test file."),
    ] = None,
    prevalence: Annotated[
        float | None, typer.Option(help="Say what clearing means where this share is sick.")
    ] = None,
    **options: Any,
) -> None:
    """Write a self-contained HTML report, and log it to MLflow with its figures.

    Example: cadsearch report first-try --out report.html
    """
    path = cadsearch.report(
        name, out=out, hardest=hardest, data=data, prevalence=prevalence, **options
    )
    say(f"Wrote {path}")


@with_flags(StoreOptions, TrustOptions, ImageOptions, TableLayout)
def scores(
    sweep: Annotated[str, typer.Argument(help="The sweep's name.")],
    data: DataFlag,
    test: Annotated[
        str | None, typer.Option(metavar="FILE", help="The sweep's --test, if it had one.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A .csv, .tsv or .parquet file, in place of stdout.")
    ] = None,
    **options: Any,
) -> None:
    """List a sweep's patients with their side, fold, kept columns, label, score and decision.

    Give the sweep's own --data. The flags that it was read with are remembered.

    Example: cadsearch scores first-try --data cohort.csv --out scores.csv
    """
    from cadsearch.data.writing import write_csv

    table = cadsearch.scores(sweep, data, test=test, out=out, **options)
    if not out:
        write_csv(table, sys.stdout)
    held_out, searched = ((table["side"] == side).sum() for side in ("holdout", "search"))
    tell(f"The {held_out:,} holdout rows give the sweep's figures.")
    if searched:
        tell(f"The {searched:,} search rows chose the model, so their scores flatter it.")


@with_flags(StoreOptions)
def ui(
    name: Annotated[
        str | None,
        typer.Argument(help="A sweep, comparison or validation (default: the latest)."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Default: 5000, or any that is free.")
    ] = None,
    **options: Any,
) -> None:
    """Serve MLflow's UI on this machine only, and print links to a result and its trials.

    Example: cadsearch ui first-try --port 5050
    """
    from cadsearch.workflows.ui import show_ui

    show_ui(name, port, _print_links, **options)


def _print_links(links: dict[str, str], is_serving: bool) -> None:
    for title, link in links.items():
        say(f"{title}:\n  {link}")
    if is_serving:
        tell("Press Ctrl-C to stop.")
