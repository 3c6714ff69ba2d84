"""cadsearch compare"""

import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

import cadsearch
from cadsearch.cli.flags import DataFlag, follow_up, with_flags
from cadsearch.cli.output import AsJson, print_json, print_table, progress_bar, say, tell
from cadsearch.errors import CadsearchError
from cadsearch.spec.options import COMPARE_OPTIONS

if TYPE_CHECKING:
    from cadsearch.evaluation.records import Comparison


class Format(StrEnum):
    TABLE = "table"
    MARKDOWN = "markdown"
    CSV = "csv"
    JSON = "json"


@with_flags(*COMPARE_OPTIONS)
def compare(
    spaces: Annotated[
        list[str], typer.Argument(help="Spaces, or osps-paper, rbm-paper or rbm-oversampling.")
    ],
    data: DataFlag = "demo",
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=A,B,C", help="Repeat for each value of a parameter or option."),
    ] = None,
    form: Annotated[Format, typer.Option("--format", help="How to print.")] = Format.TABLE,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Sweep several methods on one split, 30 trials each by default, and tabulate them.

    Example: cadsearch compare osps-paper --data candidates.csv --format markdown
    """
    with progress_bar("Trials") as update:
        result = cadsearch.compare(spaces, data, vary=vary or (), on_progress=update, **options)
    _print(result, Format.JSON if as_json else form)
    _tell_of_winners(result, options)
    tell(f"\nFor its figures: {follow_up(['report', result.name], options)}")
    if failed := [contestant.method for contestant in result.methods if contestant.failed]:
        raise CadsearchError(f"No trial gave a model for: {', '.join(dict.fromkeys(failed))}.")


def _print(comparison: "Comparison", form: Format) -> None:
    import pandas as pd

    from cadsearch.data.writing import write_csv
    from cadsearch.reporting import tables
    from cadsearch.reporting.findings import findings as findings_of

    table, findings = tables.comparison_table(comparison), findings_of(comparison)
    match form:
        case Format.JSON:
            print_json(comparison.to_dict() | {"findings": findings})
        case Format.CSV:
            write_csv(pd.DataFrame(tables.comparison_records(comparison), dtype=object), sys.stdout)
            tell("\n".join(findings))
        case Format.MARKDOWN:
            say("\n\n".join([tables.markdown(table), *map(tables.markdown_text, findings)]))
        case Format.TABLE:
            say(f"Comparison {comparison.name} on {comparison.data}\n", style="bold")
            print_table(*table)
            say("\n" + "\n".join(findings))


def _tell_of_winners(comparison: "Comparison", options: dict[str, Any]) -> None:
    from cadsearch.reporting import sentences

    for each in comparison.methods:
        if each.is_winner and each.threshold and each.outcome:
            tell(f"\nThe model of {each.method} is {each.model_uri}.")
            tell(
                f"{sentences.cut(each.threshold, each.outcome)} {sentences.promise(each.threshold)}"
            )
        if each.model_uri and each.not_champion_because:
            promote = follow_up(["promote", each.model_uri], options)
            tell(
                f"{each.model_uri} is not the champion: {each.not_champion_because}. See: {promote}"
            )
