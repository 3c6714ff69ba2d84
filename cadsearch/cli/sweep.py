"""cadsearch sweep"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

import cadsearch
from cadsearch.cli.flags import DataFlag, follow_up, with_flags
from cadsearch.cli.output import AsJson, print_json, print_table, progress_bar, say
from cadsearch.spec.options import SWEEP_OPTIONS

if TYPE_CHECKING:
    from cadsearch.workflows.results import Calibration, SweepResult

_LEADERS = 5


@with_flags(*SWEEP_OPTIONS)
def sweep(
    space: Annotated[str, typer.Argument(help="A built-in space (see spaces), or a YAML file.")],
    data: DataFlag = "demo",
    start_from: Annotated[
        str | None, typer.Option(metavar="SWEEP", help="Try this sweep's best parameters first.")
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Search a space, assess the winner on held-out patients, and register it.

    The same command again resumes the sweep, extends it with --trials, or shows its result.

    Example: cadsearch sweep fpt-adaboost --data candidates.csv --trials 100
    """
    with progress_bar("Trials") as update:
        result = cadsearch.sweep(space, data, start_from=start_from, on_progress=update, **options)
    if as_json:
        print_json(result.to_dict())
    else:
        _print_result(result)
        _print_next_steps(result, options)


def _print_result(result: "SweepResult") -> None:
    from cadsearch.reporting import sentences, tables

    counts = ", ".join(f"{count:,} {state}" for state, count in result.trials if count)
    busy = f"; workers {result.utilisation:.0%} busy" if result.utilisation is not None else ""
    data = f"{result.data} (simulated)" if result.simulated else result.data
    say(f"Sweep {result.sweep} on {data}. Trials: {counts}{busy}.\n", style="bold")
    print_table(
        *tables.leaderboard(result.leaderboard[:_LEADERS], result.objective, result.searched)
    )
    say()
    if result.simulated:
        say(sentences.SIMULATED)
    say(
        sentences.search_figure(
            result.objective, result.best.value, result.best.number, result.ensemble
        )
    )
    say(sentences.ranking(result.holdout, sentences.headline(result.threshold)), style="bold")
    if result.objective == "gmean":
        say(" ".join(sentences.candidate_level(result.holdout)))
    say(sentences.cut(result.threshold, result.outcome))
    say(sentences.promise(result.threshold))
    is_nested = result.threshold.is_estimate
    say(sentences.scorings(result.holdout_scorings, result.splits, is_nested=is_nested))


def _print_next_steps(result: "SweepResult", options: dict[str, Any]) -> None:
    say()
    model = print_registration(result, options)
    for other in result.runners_up:
        say(f"Trial {other.trial} is {other.model_uri}: hold-out OSPS {other.holdout_osps:.3f}.")
    say("\nNext:")
    for words in (
        ["ui", result.sweep],
        ["report", result.sweep],
        ["predict", model, "--data", "NEW_PATIENTS.csv"],
    ):
        say(f"  {follow_up(words, options)}")


def print_registration(result: "SweepResult | Calibration", options: dict[str, Any]) -> str:
    """Returns the URI by which to use the model."""
    champion = f"models:/{result.model_name}@champion"
    if result.not_champion_because is None:
        say(f"Registered as {result.model_uri}, which is {champion}.")
        return champion
    say(f"Registered as {result.model_uri}. Not the champion: {result.not_champion_because}.")
    say(f"To make it so: {follow_up(['promote', result.model_uri], options)}")
    return result.model_uri
