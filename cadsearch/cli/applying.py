"""The commands that apply a stored model to patients: predict, evaluate and calibrate."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import cadsearch
from cadsearch.cli.flags import DataFlag, ModelOrFolder, with_flags
from cadsearch.cli.output import AsJson, print_json, print_table, say, tell
from cadsearch.cli.searching import print_evidence, print_registration
from cadsearch.cli.store import print_folder
from cadsearch.data.layout import TableLayout
from cadsearch.spec.options import (
    EvidenceOptions,
    ImageOptions,
    StoreOptions,
    ThresholdOptions,
    TrustOptions,
)

SkipKnown = Annotated[
    bool,
    typer.Option("--skip-known", help="Leave out patients that the model has seen, and copies."),
]


@with_flags(StoreOptions, TrustOptions, ImageOptions, TableLayout)
def predict(
    model_uri: ModelOrFolder,
    data: DataFlag,
    out: Annotated[
        Path | None, typer.Option(help="A .csv, .tsv or .parquet file, in place of stdout.")
    ] = None,
    explain: Annotated[
        bool,
        typer.Option(
            "--explain", help="Add the row that decided, and the features that weighed most."
        ),
    ] = False,
    page: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Also write an HTML worklist, with any --images. It holds patient data.",
        ),
    ] = None,
    **options: Any,
) -> None:
    """Decide, for each patient or visit, between review and clear. Needs no labels.

    Example: cadsearch predict models:/demo-fpt-adaboost@champion --data new.csv
    """
    from cadsearch.data.writing import write_csv

    decisions = cadsearch.predict(model_uri, data, out=out, explain=explain, page=page, **options)
    if not out:
        write_csv(decisions, sys.stdout)
    cleared = (decisions["decision"] == "clear").sum()
    unit = "visits" if "visit" in decisions else "patients"
    whose = f", of {decisions['patient_id'].nunique():,} patients" * (unit == "visits")
    tell(f"{len(decisions) - cleared:,} {unit} to review, and {cleared:,} clear{whose}.")


@with_flags(EvidenceOptions, StoreOptions, TrustOptions, ImageOptions, TableLayout)
def evaluate(
    model_uri: ModelOrFolder,
    data: DataFlag,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write an HTML report.")
    ] = None,
    skip_known: SkipKnown = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Validate a model on an outside cohort, at its stored threshold, and log that under it.

    Example: cadsearch evaluate models:/demo-fpt-adaboost@champion --data other.csv --by site
    """
    from cadsearch.reporting import evidence, groups, sentences, tables
    from cadsearch.reporting.baselines import of_baselines

    result = cadsearch.evaluate(model_uri, data, skip_known=skip_known, out=out, **options)
    if as_json:
        print_json(result.to_dict())
        return
    say(f"{result.model_uri} on {result.data}, with 95% intervals\n", style="bold")
    print_table(*tables.outcomes("Patients", {"All": result.outcome}))
    say()
    for column, own in groups.by_column(result.breakdown).items():
        print_table(*groups.group_table(column, own))
        say("\n".join([*groups.group_findings(own), ""]))
    said = [
        *[groups.PROMISE_EXPLAINED] * bool(result.breakdown),
        *[sentences.SIMULATED] * result.simulated,
        *evidence.of_evaluation(result),
        sentences.cut(result.threshold, result.outcome),
        sentences.promise_kept(result.threshold, result.outcome),
        *evidence.of_clearing(result.clearing, result.outcome),
        *([sentences.ranking(result.ranking, "OSPS")] if result.ranking else []),
        *of_baselines(result.baselines),
        *evidence.of_probabilities(result.probabilities),
        *[f"Wrote {out}"] * bool(out),
    ]
    say("\n".join(said))


@with_flags(
    ThresholdOptions, EvidenceOptions, StoreOptions, TrustOptions, ImageOptions, TableLayout
)
def calibrate(
    model_uri: ModelOrFolder,
    data: DataFlag,
    model_name: Annotated[
        str | None, typer.Option(help="The site's own model name (default: MODEL-DATA).")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Export it here, and register nothing (for an exported model: ./MODEL-DATA).",
        ),
    ] = None,
    skip_known: SkipKnown = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Set a model's threshold on a new site's patients, and register it for that site.

    Example: cadsearch calibrate models:/demo-fpt-adaboost@champion --data site-b.csv
    """
    from cadsearch.reporting import sentences

    result = cadsearch.calibrate(
        model_uri, data, model_name=model_name, skip_known=skip_known, out=out, **options
    )
    if as_json:
        print_json(result.to_dict())
        return
    if result.simulated:
        say(sentences.SIMULATED)
    say(sentences.ranking(result.ranking, f"On {result.data}, OSPS"))
    say(sentences.cut(result.threshold, result.outcome))
    say(sentences.promise(result.threshold))
    print_evidence(result)
    if result.model_uri.startswith("models:/"):
        print_registration(result, options)
    else:
        print_folder(Path(result.model_uri))
