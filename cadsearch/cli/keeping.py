"""cadsearch export and delete"""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.filesize import decimal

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


@with_flags(StoreOptions)
def delete(
    sweep: Annotated[str, typer.Argument(help="The sweep's name (see sweeps).")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    champion: Annotated[
        bool, typer.Option("--champion", help="Also delete a version that has an alias.")
    ] = False,
    **options: Any,
) -> None:
    """Delete a sweep's trials, model versions and files, after showing them and asking.

    Example: cadsearch delete first-try
    """
    found = cadsearch.delete(sweep, yes=yes, champion=champion, **options)
    say(f"{'Deleted' if yes else 'This would delete'}, of the sweep {sweep}:")
    say(f"  Trials: {found.trials:,}")
    say(f"  Model versions: {', '.join(found.versions) or 'none'}")
    say(f"  Files: {found.files:,} ({decimal(found.bytes)})")
    for uri, reason in found.spared.items():
        say(f"{uri} stays, with its trial and files: {reason}.")
    say("The count of models that the hold-out has scored stays.")
    if not yes and (found.runs or found.versions):
        typer.confirm("Delete them? That cannot be undone", abort=True, err=True)
        cadsearch.delete(sweep, yes=True, champion=champion, **options)
        say("Deleted.")
