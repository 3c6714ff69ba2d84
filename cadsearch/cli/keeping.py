"""cadsearch export and delete"""

from pathlib import Path
from typing import Annotated, Any

import typer

import cadsearch
from cadsearch.cli.flags import ModelOrFolder, follow_up, with_flags
from cadsearch.cli.output import say
from cadsearch.spec.options import StoreOptions


@with_flags(StoreOptions)
def export(
    model_uri: ModelOrFolder,
    folder: Annotated[Path, typer.Argument(help="A new or empty folder, or an earlier export.")],
    **options: Any,
) -> None:
    """Write a model, its card and an example request to a folder, which needs no store.

    Example: cadsearch export models:/demo-fpt-adaboost@champion triage
    """
    print_folder(cadsearch.export(model_uri, folder, **options))


def print_folder(folder: Path) -> None:
    from cadsearch.workflows.model_folder import CARD_FILE

    say(f"Wrote {folder}. Before you share it, read in {folder / CARD_FILE} what it stores.")
    say(f"\nNext:\n  {follow_up(['predict', str(folder), '--data', 'NEW_PATIENTS.csv'], {})}")
