"""cadsearch scores"""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import cadsearch
from cadsearch.cli.flags import DataFlag, with_flags
from cadsearch.cli.output import tell
from cadsearch.data.layout import TableLayout
from cadsearch.spec.options import StoreOptions, TrustOptions


@with_flags(StoreOptions, TrustOptions, TableLayout)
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
