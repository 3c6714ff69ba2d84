"""cadsearch report"""

from pathlib import Path
from typing import Annotated, Any

import typer

import cadsearch
from cadsearch.cli.flags import with_flags
from cadsearch.cli.output import say
from cadsearch.data.layout import TableLayout
from cadsearch.spec.options import StoreOptions, TrustOptions


@with_flags(StoreOptions, TrustOptions, TableLayout)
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
    **options: Any,
) -> None:
    """Write a self-contained HTML report, and log it to MLflow with its figures.

    Example: cadsearch report first-try --out report.html
    """
    say(f"Wrote {cadsearch.report(name, out=out, hardest=hardest, data=data, **options)}")
