"""Printing each command's result. Most print their summary, and some say what to do next."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import typer

import cadsearch
from cadsearch.cli.terminal import print_blocks, print_json, print_table, say, tell
from cadsearch.data.cohort import Cohort
from cadsearch.data.writing import AUDIT, write_csv
from cadsearch.errors import CadsearchError
from cadsearch.evaluation.records import READING, Trial
from cadsearch.evaluation.results import (
    Calibration,
    Comparison,
    Deletion,
    Evaluation,
    FromImages,
    Inspection,
    Registration,
    Result,
    Scrubbing,
    SweepListing,
    SweepResult,
    Validation,
)
from cadsearch.reporting import markdown, sentences, summaries, tables
from cadsearch.reporting.findings import findings
from cadsearch.spec.arguments import Call
from cadsearch.spec.names import without_credentials

Given = Mapping[str, Any]  # the arguments and flags that the user gave

_PROMISE_FAILED = 3  # the exit status
_LEADERS = 5


def present(command: str, result: Any, given: Given, *, as_json: bool) -> None:
    """Print the result, and then fail if part of the work did."""
    if as_json or given.get("format") == "json":
        print_json(_document(result))
    else:
        _PRESENTERS.get(command, _summary)(result, given)
    if shortfall := _shortfall(result):
        raise CadsearchError(shortfall)
    if isinstance(result, Evaluation) and result.monitoring and result.monitoring.failed_in:
        state = "is suspended" if result.is_suspended else "could not be suspended"
        advice = "A copy on another machine, or in its server, clears patients until you stop it."
        tell(f"The promise has failed, and {result.model_uri} {state}. {advice}", style="red")
        raise typer.Exit(_PROMISE_FAILED)


def print_links(links: dict[str, str], is_serving: bool) -> None:
    for title, link in links.items():
        say(f"{title}:\n  {link}")
    if is_serving:
        tell("Press Ctrl-C to stop.")


def _document(result: Any) -> object:
    if isinstance(result, list):
        return [each.to_dict() for each in result]
    if isinstance(result, Comparison):
        return result.to_dict() | {"findings": findings(result)}
    return result.to_dict()


def _shortfall(result: object) -> str:
    match result:
        case Comparison(methods=methods) if any(each.failed for each in methods):
            failed = dict.fromkeys(each.method for each in methods if each.failed)
            return f"No trial gave a model for: {', '.join(failed)}."
        case Validation(skipped=skipped):
            return " ".join(f"{site} has no result: {why}" for site, why in skipped.items())
        case FromImages(unreadable_images=count) if count:
            return (
                f"{count} of {result.images + count} images could not be read, as named above. "
                f"{result.out} holds the rest, and a model will send the patients of those images "
                "to review."
            )
        case SweepListing(status=status) if status != "finished":
            return f"The sweep's status is {status}. Run its command to resume it."
    return ""


def _follow_up(given: Given, function: str, *subjects: str, **options: Any) -> str:
    """A command to type next, on the same store."""
    if "tracking_uri" in given:
        options["tracking_uri"] = without_credentials(given["tracking_uri"])
    call = Call(function=function, subjects=list(subjects))
    return call.changed(**options, workspace=given.get("workspace")).command


def _summary(result: Result, given: Given) -> None:
    found = summaries.summary(result)
    say(f"{found.title}\n", style="bold")
    print_blocks(found.blocks)


def _inspect(result: Inspection, given: Given) -> None:
    _summary(result, given)
    if "save_split" in given:
        say(f"The split is written down in {given['save_split']}. Sweep that file from now on.")


def _simulate(cohort: Cohort, given: Given) -> None:
    counts = cohort.counts()
    rows = f"{counts['candidates']:,} candidates"
    if "visits" in counts:
        rows = f"{counts['visits']:,} visits and {rows}"
    say(
        f"Wrote {counts['patients']:,} simulated patients ({counts['positive_patients']:,} "
        f"positive) with {rows} to {given['out']}."
    )


def _sweep(result: SweepResult, given: Given) -> None:
    data = sentences.data_name(result.data, result.simulated)
    progress = summaries.trial_counts(result)
    if result.utilisation is not None:
        progress += f"; workers {result.utilisation:.0%} busy"
    say(f"Sweep {result.sweep} on {data}. Trials: {progress}.\n", style="bold")
    leaders = tables.leaderboard(result.leaderboard[:_LEADERS], result.objective, result.searched)
    print_blocks([leaders, summaries.search(result), "", *summaries.summary(result).blocks, ""])
    model = _registration(result, given)
    for other in result.runners_up:
        say(f"Trial {other.trial} is {other.model_uri}: hold-out OSPS {other.holdout_osps:.3f}.")
    flags = {name: given.get(name) for name in (*READING, "images")}
    flags["trust"] = result.needs_trust or None
    say("\nNext:")
    say(f"  {_follow_up(given, 'ui', result.sweep)}")
    say(f"  {_follow_up(given, 'report', result.sweep)}")
    say(f"  {_follow_up(given, 'predict', model, data='NEW_PATIENTS.csv', **flags)}")


def _registration(result: Registration, given: Given) -> str:
    """Print how the model was registered, and return the URI by which to use it."""
    champion = f"models:/{result.model_name}@champion"
    if result.not_champion_because is None:
        say(f"Registered as {result.model_uri}, which is {champion}.")
        return champion
    say(f"Registered as {result.model_uri}. Not the champion: {result.not_champion_because}.")
    say(f"To make it so: {_follow_up(given, 'promote', result.model_uri)}")
    return result.model_uri


def _compare(result: Comparison, given: Given) -> None:
    if given["format"] == "csv":
        write_csv(pd.DataFrame(tables.comparison_records(result), dtype=object), sys.stdout)
        tell("\n".join(findings(result)))
    elif given["format"] == "markdown":
        say("\n\n".join(markdown.for_manuscript(summaries.summary(result).blocks)))
    else:
        _summary(result, given)
    for each in result.methods:
        if each.is_winner and each.threshold and each.outcome:
            cut = sentences.cut(each.threshold, each.outcome)
            promise = sentences.promise(each.threshold)
            tell(f"The model of {each.method} is {each.model_uri}. {cut} {promise}")
        if each.model_uri and each.not_champion_because:
            promote = _follow_up(given, "promote", each.model_uri)
            tell(
                f"{each.model_uri} is not the champion: {each.not_champion_because}. See: {promote}"
            )
    tell(f"\nFor its figures: {_follow_up(given, 'report', result.name)}")


def _validate(result: Validation, given: Given) -> None:
    _summary(result, given)
    tell(f"\nFor its forest plot: {_follow_up(given, 'report', result.name)}")


def _scores(table: pd.DataFrame, given: Given) -> None:
    if "out" not in given:
        write_csv(table, sys.stdout)
    rows = table["side"].value_counts()
    tell(f"The {rows.get('holdout', 0):,} holdout rows give the sweep's figures.")
    if "search" in rows:
        tell(f"The {rows['search']:,} search rows chose the model, so their scores flatter it.")


def _predict(decisions: pd.DataFrame, given: Given) -> None:
    if "out" not in given:
        write_csv(decisions, sys.stdout)
    cleared = (decisions["decision"] == "clear").sum()
    unit = "visit" if "visit" in decisions else "patient"
    text = f"{sentences.counted(len(decisions) - cleared, unit)} to review, and {cleared:,} clear"
    if "visit" in decisions:
        text += f", of {decisions['patient_id'].nunique():,} patients"
    if AUDIT in decisions:
        text += f". The audit marks {decisions[AUDIT].sum():,} of the cleared, to be verified"
    tell(f"{text}. The model was {', '.join(decisions['model'].unique())}.")


def _evaluate(result: Evaluation, given: Given) -> None:
    _summary(result, given)
    if "out" in given:
        say(f"Wrote {given['out']}")


def _calibrate(result: Calibration, given: Given) -> None:
    _summary(result, given)
    if result.model_uri.startswith("models:/"):
        _registration(result, given)
    else:
        _export(Path(result.model_uri), given)


def _export(folder: Path, given: Given) -> None:
    from cadsearch.api.exports import CARD_FILE, predict_command  # loads the models

    say(f"Wrote {folder}. Before you share it, read in {folder / CARD_FILE} what it stores.")
    say(f"\nNext:\n  {predict_command(folder)}")


def _stop(found: SweepListing, given: Given) -> None:
    if found.status == "finished":
        done = f"{found.trials.total} of {found.budget} trials"
        say(f"It ended at {done}, and its model is {found.model_uri}.")


def _trials(trials: list[Trial], given: Given) -> None:
    table, remarks = tables.all_trials(trials)
    print_table(table)
    for number, remark in enumerate(remarks, 1):
        say(f"\n[{number}] {remark}")
    if failed := next((each for each in trials if each.state == "failed"), None):
        tell(f"\nFor a traceback: {_follow_up(given, 'logs', given['sweep'], str(failed.number))}")


def print_output(lines: str) -> None:
    say(lines.removesuffix("\n"))


def _logs(output: str, given: Given) -> None:
    if not output:
        tell(f"Trial {given['trial']} printed nothing.")


def _delete(found: Deletion, given: Given) -> None:
    _summary(found, given)
    if not found.deleted and (found.runs or found.versions):
        typer.confirm("Delete them? That cannot be undone", abort=True, err=True)
        cadsearch.delete(**{**given, "yes": True})
        say("Deleted.")


def _scrub(found: Scrubbing, given: Given) -> None:
    _summary(found, given)
    if not found.scrubbed and (found.models or found.runs):
        say(f"To do it: {_follow_up(given, 'scrub', yes=True)}")


_PRESENTERS: dict[str, Callable[[Any, Given], None]] = {
    "inspect": _inspect,
    "simulate": _simulate,
    "sweep": _sweep,
    "compare": _compare,
    "validate": _validate,
    "report": lambda path, _: say(f"Wrote {path}"),
    "ui": lambda *_: None,
    "scores": _scores,
    "predict": _predict,
    "evaluate": _evaluate,
    "calibrate": _calibrate,
    "export": _export,
    "sweeps": lambda listings, _: print_table(tables.sweeps(listings)),
    "trials": _trials,
    "logs": _logs,
    "stop": _stop,
    "promote": lambda uri, _: say(f"{uri} is now the champion."),
    "delete": _delete,
    "scrub": _scrub,
}
