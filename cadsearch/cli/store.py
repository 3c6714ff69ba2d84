"""The commands that list and manage sweeps, their trials and their models."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.filesize import decimal

import cadsearch
from cadsearch.cli.flags import ModelOrFolder, ModelUri, follow_up, with_flags
from cadsearch.cli.output import AsJson, print_json, print_table, say, tell
from cadsearch.errors import CadsearchError
from cadsearch.spec.objective import objective_title
from cadsearch.spec.options import StoreOptions
from cadsearch.spec.space_files import descriptions, space_text

SweepName = Annotated[str, typer.Argument(help="The sweep's name (see sweeps).")]


@with_flags(StoreOptions)
def sweeps(as_json: AsJson = False, **options: Any) -> None:
    """List the sweeps in a store.

    Example: cadsearch sweeps --workspace study
    """
    listings = cadsearch.sweeps(**options)
    if as_json:
        print_json([listing.to_dict() for listing in listings])
        return
    rows = [
        [
            each.name,
            each.data + " (simulated)" * each.simulated,
            each.status,
            f"{sum(count for _, count in each.trials)}" + f" of {each.budget}" * bool(each.budget),
            each.host or "",
            "" if each.seconds_left is None else str(timedelta(seconds=each.seconds_left)),
            "" if each.value is None else f"{objective_title(each.objective)} {each.value:.3f}",
            each.model_uri or "",
        ]
        for each in listings
    ]
    header = ["Sweep", "Data", "Status", "Trials", "Host", "Time left"]
    print_table([*header, "Best trial's search figure", "Model"], rows)


@with_flags(StoreOptions)
def stop(sweep: SweepName, **options: Any) -> None:
    """End a running sweep in order, from any host, and register the best so far.

    Example: cadsearch stop first-try
    """
    found = cadsearch.stop(sweep, **options)
    if found.status != "finished":
        raise CadsearchError(f"The sweep's status is {found.status}. Run its command to resume it.")
    done = sum(count for _, count in found.trials)
    say(f"It ended at {done} of {found.budget} trials, and its model is {found.model_uri}.")


@with_flags(StoreOptions)
def logs(
    sweep: SweepName,
    trial: Annotated[int, typer.Argument(help="The trial's number (see trials).")],
    **options: Any,
) -> None:
    """Show what a trial printed, and its traceback. They may quote patients' values.

    Example: cadsearch logs first-try 7
    """
    if output := cadsearch.logs(sweep, trial, **options):
        say(output.rstrip())
    else:
        tell(f"Trial {trial} printed nothing.")


@with_flags(StoreOptions)
def trials(
    sweep: SweepName,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """List a sweep's trials, with their search figures.

    Example: cadsearch trials first-try --json
    """
    from cadsearch.reporting.tables import trial_table

    ended = cadsearch.trials(sweep, **options)
    if as_json:
        print_json([trial.to_dict() for trial in ended])
    else:
        table, remarks = trial_table(ended)
        print_table(*table)
        for number, remark in enumerate(remarks, 1):
            say(f"\n[{number}] {remark}")
        for trial in [each for each in ended if each.state == "failed"][:1]:
            tell(f"\nFor a traceback: {follow_up(['logs', sweep, str(trial.number)], options)}")


def spaces(
    name: Annotated[str | None, typer.Argument(help="Print this space, to edit.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the built-in search spaces, or print one.

    Example: cadsearch spaces fpt-svm > mine.yaml
    """
    described = descriptions()
    if name is None and as_json:
        print_json([{"name": each, "description": text} for each, text in described.items()])
    elif name is None:
        print_table(["Space", "Description"], list(described.items()))
    elif as_json:
        _, text = space_text(name)
        print_json([{"name": name, "description": described.get(name, ""), "yaml": text}])
    else:
        say(space_text(name)[1].rstrip())


@with_flags(StoreOptions)
def promote(model_uri: ModelUri, **options: Any) -> None:
    """Make a model version the champion.

    Example: cadsearch promote models:/demo-fpt-adaboost/2
    """
    say(f"{cadsearch.promote(model_uri, **options)} is now the champion.")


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
    from cadsearch.workflows.model_folder import CARD_FILE, flags_for

    say(f"Wrote {folder}. Before you share it, read in {folder / CARD_FILE} what it stores.")
    words = ["predict", str(folder), "--data", "NEW_PATIENTS.csv", *flags_for(folder)]
    say(f"\nNext:\n  {follow_up(words, {})}")


@with_flags(StoreOptions)
def delete(
    sweep: SweepName,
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


@with_flags(StoreOptions)
def scrub(
    yes: Annotated[bool, typer.Option("--yes", help="Make the changes.")] = False, **options: Any
) -> None:
    """Remove the patients' scores and hashes that releases before 0.3 wrote to a store.

    Example: cadsearch scrub --yes
    """
    found = cadsearch.scrub(yes=yes, **options)
    if found.models or found.runs:
        say(f"{'Cleaned' if yes else 'This would clean'}, of single patients' scores and hashes:")
        say(f"  Models: {found.models:,}\n  Runs' tags, descriptions and reports: {found.runs:,}")
        say("Thresholds are rounded down, so no model clears a patient whom it did not before.")
        elsewhere = "Backups, exported folders and saved reports are as they were: make them again."
        say(elsewhere if yes else f"To do it: {follow_up(['scrub', '--yes'], options)}")
    else:
        say("The store holds no patient's score or hash.")
    if found.keeping_rows:
        say(f"These keep training rows, until you delete them: {', '.join(found.keeping_rows)}")
