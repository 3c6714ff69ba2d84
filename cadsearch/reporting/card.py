"""The card that travels with an exported model, for someone who has never seen its store."""

import math
from collections.abc import Iterator

from cadsearch.data.cohort import EMBEDDING_PREFIX
from cadsearch.data.groups import FEWEST_PATIENTS
from cadsearch.data.images import ImageFormat
from cadsearch.evaluation.figures import ModelAssessment
from cadsearch.evaluation.records import Origin
from cadsearch.models.external.trust import TRUST
from cadsearch.reporting import equations, evidence, sentences, summaries
from cadsearch.reporting.blocks import Block, Command, Lead, Listing, Notice, Section
from cadsearch.reporting.html import Page
from cadsearch.reporting.sentences import counted
from cadsearch.screening.storage import ModelSummary

EXAMPLE_FILE = "example-request.json"

_USE = f"""cadsearch predict . --data NEW_PATIENTS.csv{{flags}}
cadsearch evaluate . --data LABELLED.csv{{flags}}
cadsearch calibrate . --data LABELLED.csv --out ../our-model{{flags}}

{{trust}}MLFLOW_DISABLE_TELEMETRY=true mlflow models serve -m . --env-manager local
curl http://127.0.0.1:5000/invocations -H 'Content-Type: application/json' -d @{EXAMPLE_FILE}"""


def card(origin: Origin, summary: ModelSummary, assessment: ModelAssessment) -> Page:
    sections = [
        Section("Promise", _promise(origin, summary, assessment)),
        Section("Evidence", _evidence(origin, assessment)),
        Section("Training cohort", _training(origin, summary)),
        Section("Intended input", _input(summary)),
        Section("The equation", equations.written_out(assessment)),
        Section("What it stores about patients", _stored(summary)),
        Section("Using it", _use(summary)),
    ]
    subtitle = f"Model card of {origin.model_uri}" if origin.model_uri else "Model card"
    return Page(origin.name, subtitle, sections)


def _promise(origin: Origin, summary: ModelSummary, assessment: ModelAssessment) -> Iterator[Block]:
    if site := origin.calibrated_on:
        yield Lead(
            f"This model's promise holds for patients like those of {site}, who set its threshold. "
            "It holds for no other site, and not for the one where the model was trained."
        )
    yield from summaries.model_decision(origin, assessment, simulated=summary.simulated)
    yield summaries.in_plain_words(origin.training.caveats if origin.training else [], assessment)
    unit = "visit" if summary.roles.visit else "patient"
    yield f"It decides between review and clear for each {unit}, and makes no diagnosis."


def _evidence(origin: Origin, assessment: ModelAssessment) -> Iterator[Block]:
    yield sentences.OSPS_EXPLAINED
    yield from evidence.blocks(assessment, summaries.osps_title(assessment, origin))
    yield evidence.leaning(assessment.leans_on)


def _training(origin: Origin, summary: ModelSummary) -> Iterator[Block]:
    if training := origin.training:
        counts = training.counts
        sick = counts["positive_patients"]
        healthy = counts["negative_patients"]
        visits = f"{counted(counts['visits'], 'visit')} and " if "visits" in counts else ""
        yield (
            f"{counted(counts['patients'], 'patient')} of {training.data} "
            f"({sick:,} positive, {healthy:,} negative), "
            f"with {visits}{counted(counts['candidates'], 'row')}. The sweep {training.sweep} "
            f"searched the space {training.space}."
        )
        yield from summaries.lesser_caveats(training.caveats)
    else:
        yield Notice("The sweep's record was not at hand, so the cohort cannot be described.")
    yield f"The model is made of: {', '.join(summary.learners)}."


def _input(summary: ModelSummary) -> Iterator[Block]:
    yield (
        "A table with patient_id and one row for each candidate, or for each patient. For another "
        "column of ids, add --patient-column, and name labels with --label-column. All of a "
        "patient's rows must come together. Other columns are ignored."
    )
    yield from _visits_and_groups(summary)
    if images := summary.roles.images:
        yield from _images(images, summary)
        if not summary.roles.names:
            return
    if summary.reads_pixels:
        yield f"The column roi holds a list of {len(summary.means):,} pixels, each from 0 to 1."
    else:
        header = ["Column", "Holds", "Any other value is doubtful"]
        yield Listing(header, _columns(summary), "Features, in the training cohort's units.")
    if summary.roles.categorical:
        yield "Spell a category's values as they are listed. Capitals make no difference."
    yield (
        "A doubtful value is scored at its worst, so it clears nobody whom a usual value would not."
        if summary.guard.patient.can_score_at_worst
        else "A patient with a doubtful value goes to review."
    )
    if codes := summary.roles.missing_values:
        yield f"These codes are read as gaps: {', '.join(codes)}."
    if made_by := "; ".join(f"{key} {value}" for key, value in summary.provenance.items()):
        yield f"The features must be made as in training: {made_by}."
    if not summary.guard.file.usual_rows:
        yield Notice("Its guard knows only means and deviations: damaged input may go unnoticed.")


def _visits_and_groups(summary: ModelSummary) -> Iterator[Block]:
    if visit := summary.roles.visit:
        yield f"The column {visit} names each row's visit, in the same form as in training."
    if group := summary.roles.group:
        yield f"The column {group} chooses each patient's threshold."
    if summary.guard.history:
        yield Notice(
            "It uses each patient's history, so every file and request must hold their earlier "
            "visits too. Where those are evidently missing, nobody is cleared. Where visits are "
            "dated, it takes several patients to show that."
        )


def _images(images: ImageFormat, summary: ModelSummary) -> Iterator[Block]:
    assert images.shape
    channels, height, width = images.shape
    shape = f"{height} × {width} pixels in {'grey' if channels == 1 else 'colour'}"
    if images.column:
        yield (
            f"The column {images.column} names each row's image. Give their folder as --images, or "
            "to a server as CADSEARCH_IMAGES."
        )
        if not images.as_paths:
            yield f"Each is resized whole to {shape}."
    else:
        yield f"The column roi holds an image of {shape}, as a list of values from 0 to 1."
    if summary.guard.image and summary.guard.image.notices_inversion:
        yield "A patient with an unreadable, blank or inverted image goes to review."
    else:
        yield Notice("A patient with an unreadable image goes to review. An inverted one may not.")


def _columns(summary: ModelSummary) -> list[list[str]]:
    rows = []
    block = []
    for column, name in enumerate(summary.roles.names):
        if name.startswith(EMBEDDING_PREFIX):
            block.append(name)
        elif name in summary.roles.categorical:
            rows.append([name, "a category", _levels(summary, column)])
        else:
            rows.append([name, "a number", _range(summary, column)])
    if block:
        rows.append([f"{EMBEDDING_PREFIX}*", counted(len(block), "number"), ""])
    return rows


def _levels(summary: ModelSummary, column: int) -> str:
    names, unnamed = summary.guard.patient.levels_of(column)
    if unnamed:
        names.append(f"{counted(unnamed, 'level')} whose text is not stored")
    return "; ".join(names)


def _range(summary: ModelSummary, column: int) -> str:
    if math.isinf(summary.guard.patient.high[column]):
        return ""
    return f"{summary.guard.patient.low[column]:g} to {summary.guard.patient.high[column]:g}"


def _stored(summary: ModelSummary) -> Iterator[Block]:
    if summary.contents.keeps_rows:
        yield Notice("Its learner keeps training patients' rows. Share it only as you would those.")
    elif summary.contents.code:
        yield Notice("Its learner is its author's own, and may keep more than is listed here.")
    yield (
        "cadsearch stored no patient's id, row, score or hash. The model holds each feature's "
        "mean and deviation, rounded ranges and quantiles, hashes of the levels that three "
        f"patients or more had, the text of those that {FEWEST_PATIENTS} or more had, what the "
        "learner has fitted, and counts of the threshold's patients in wide bands of scores."
    )
    yield (
        "Any fitted model can still reveal something of its patients. It tends to score those who "
        "trained it more surely than strangers, so someone who has a person's features and many "
        "guesses may infer whether they took part, and with what diagnosis. A split in a tree lies "
        "between two patients' values. Its figures speak of groups: if it missed nobody, a "
        "held-out patient whom it clears was healthy. Small cohorts, and patients with extreme "
        "values, are the most exposed. Nothing here amounts to differential privacy."
    )
    if summary.is_from_earlier_release:
        yield Notice(
            "An earlier release fitted its learner, so a leaf of a tree may hold a single patient. "
            "Sweep again for a model whose leaves hold five or more."
        )


def _use(summary: ModelSummary) -> Iterator[Block]:
    images = summary.roles.images
    flags = " --images IMAGES" if images and images.column else ""
    trust = ""
    if code := summary.contents.code:
        flags += " --trust"
        trust = f"{TRUST}=1 "
        yield Notice(
            f"Loading it runs {', '.join(code)}. The commands below allow that, with --trust and "
            f"{TRUST}=1, so run them only if you trust whoever made it."
        )
    own = "cadsearch[imaging]" if images else "cadsearch"
    if "finetune" in summary.learners:
        own = "cadsearch[embed]"
    needed = [own, *summary.contents.packages, *summary.contents.programs]
    yield f"With {', '.join(needed)} installed, in this folder:"
    yield Command(_USE.format(flags=flags, trust=trust))
    yield (
        "The example request is invented, from rounded means, and shows only the form. Evaluate "
        "the model on your own site's patients before you rely on it."
    )
