"""Each result as blocks. The terminal, a notebook, the pages and MLflow all show these."""

from collections.abc import Iterable, Iterator, Sequence
from functools import singledispatch

from rich.filesize import decimal

from cadsearch.caveats import Caveat
from cadsearch.data.audit import ONE_FEATURE, audit_model
from cadsearch.evaluation.figures import Assessment, ModelAssessment
from cadsearch.evaluation.records import Origin
from cadsearch.evaluation.results import (
    Calibration,
    Comparison,
    Deletion,
    Detection,
    Embedding,
    Evaluation,
    FromImages,
    Inspection,
    Result,
    Scoring,
    Scrubbing,
    Study,
    SweepResult,
    Validation,
)
from cadsearch.reporting import evidence, findings, planning, sentences, tables
from cadsearch.reporting.blocks import Alarm, Block, Highlight, Highlights, Lead, Notice, Section
from cadsearch.reporting.sentences import counted, data_name, figure, interval
from cadsearch.spec.objective import objective_title


def leak_alarms(caveats: Sequence[Caveat]) -> list[str]:
    """The likely leaks, whether or not the user has accepted them."""
    leaks = [str(each) for each in caveats if each.severity == "void"]
    if leaks:
        leaks[0] = f"This result may be void. {leaks[0]}"
    return leaks + [str(x) for x in caveats if x.severity == "accepted" or x.kind == ONE_FEATURE]


def lesser_caveats(caveats: Sequence[Caveat]) -> list[Notice]:
    return [Notice(str(each)) for each in caveats if each.severity in ("caution", "note")]


def model_alarms(caveats: Sequence[Caveat], assessment: Assessment) -> list[str]:
    """What can void a model's own result: a leak, an AUC that may be chance, or a failed group."""
    alarms = leak_alarms(caveats)
    if assessment.ranking:
        found = audit_model(assessment.ranking.auc, assessment.leans_on)
        alarms += [str(each) for each in found if each not in caveats]
        alarms.append(evidence.chance(assessment.ranking))
    alarms.append(evidence.failures(assessment.failed_groups))
    return [alarm for alarm in alarms if alarm]


def decision(
    assessment: Assessment, alarms: Iterable[str], *, simulated: bool, osps: str = "OSPS"
) -> Iterator[Block]:
    """What the threshold does and promises, after whatever can void that."""
    threshold = assessment.threshold
    yield from map(Alarm, alarms)
    yield Highlights([*_highlights(assessment, osps)])
    if simulated:
        yield Notice(sentences.SIMULATED)
    if assessment.sets_threshold:
        yield from map(Notice, sentences.unscored_positives(threshold))
    cut = sentences.cut(threshold, assessment.outcome)
    yield Lead(sentences.joined(cut, sentences.verdict(assessment)))
    yield tables.group_thresholds(threshold)
    yield sentences.choices(assessment.choices)
    yield sentences.clearing(assessment)


def _highlights(assessment: Assessment, osps: str) -> Iterator[Highlight]:
    threshold = assessment.threshold
    outcome = assessment.outcome
    bound = sentences.bound(threshold)
    if assessment.verdict:
        yield Highlight("Promise", assessment.verdict.value, f"a sensitivity of at least {bound}")
    if assessment.sets_threshold:
        remark = f"at least, with {sentences.confidence(threshold)}"
        yield Highlight(sentences.promise_title(threshold.is_estimate), bound, remark)
    elif ends := outcome.sensitivity_interval:
        yield Highlight("Sensitivity", figure(outcome.sensitivity), interval(ends))
    if ends := outcome.specificity_interval:
        yield Highlight("Specificity", figure(outcome.specificity), interval(ends))
    clearing = assessment.clearing
    if clearing and clearing.npv and clearing.npv_interval:
        title = f"NPV at {100 * clearing.prevalence:.3g}% sick"
        yield Highlight(title, figure(min(clearing.npv, 0.999)), interval(clearing.npv_interval))
    if ranking := assessment.ranking:
        yield Highlight("Patient AUC", figure(ranking.auc), interval(ranking.auc_interval))
    if ranking and outcome.sees_the_lowest:
        remark = f"set by the lowest of {counted(ranking.positives, 'positive')}"
        yield Highlight(osps, figure(ranking.osps), remark)


def in_plain_words(caveats: Sequence[Caveat], assessment: Assessment) -> str:
    text = sentences.plain_result(assessment.threshold, assessment.outcome)
    if any(each.severity == "void" for each in caveats):
        return f"All this holds only if that is no leak. {text}"
    return text


def osps_title(assessment: Assessment, origin: Origin | None = None) -> str:
    """What to call the OSPS of those who set a threshold, who may be another site's patients."""
    if origin and origin.calibrated_on:
        return "OSPS"
    return f"{sentences.side(assessment.threshold.is_estimate)} OSPS"


def model_decision(
    origin: Origin, assessment: ModelAssessment, *, simulated: bool
) -> Iterator[Block]:
    """A stored model's result, for its card and for its page in MLflow."""
    training = origin.training
    alarms = model_alarms(training.caveats if training else [], assessment)
    osps = osps_title(assessment, origin)
    yield from decision(assessment, alarms, simulated=simulated, osps=osps)
    if site := origin.calibrated_on:
        yield f"The figures are for the patients of {site}, who set the threshold."
    if assessment.may_include_training_patients:
        yield Notice(
            "It could not be checked that no training patient helped to set the threshold."
        )
    if training and not site:
        is_estimate = assessment.threshold.is_estimate
        yield sentences.scorings(
            training.holdout_scorings, training.splits, is_estimate=is_estimate
        )


def sweep_decision(result: SweepResult) -> Iterator[Block]:
    alarms = model_alarms(result.caveats, result)
    is_estimate = result.threshold.is_estimate
    yield from decision(result, alarms, simulated=result.simulated, osps=osps_title(result))
    yield sentences.design(result.design_reason, is_nested=result.nested)
    yield sentences.scorings(result.holdout_scorings, result.splits, is_estimate=is_estimate)


def sweep_evidence(result: SweepResult) -> Iterator[Block]:
    yield from evidence.blocks(result, osps_title(result))
    if result.objective == "gmean":
        yield evidence.candidate_level(result.ranking)


def search(result: SweepResult) -> str:
    """How the search went, which is not how the model does."""
    verb = "led" if len(result.ensemble) > 1 else "won"
    return sentences.joined(
        f"Trial {result.best.number} {verb} with a search {objective_title(result.objective)} of "
        f"{figure(result.best.value)}. That figure ranks trials, and is not the model's "
        "performance.",
        sentences.members(result.ensemble),
        sentences.outlook(result.outlook, result.objective),
    )


def data_of(result: SweepResult | Evaluation | Calibration | Study) -> str:
    return data_name(result.data, result.simulated)


def trial_counts(result: SweepResult) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in result.trials if count)


def evaluation_decision(result: Evaluation) -> Iterator[Block]:
    yield from decision(result, _evaluation_alarms(result), simulated=result.simulated)
    if result.monitoring:
        yield Lead(evidence.tested(result.monitoring))
    outcome = result.outcome
    saved = sentences.with_interval(outcome.workload_saved, outcome.workload_saved_interval)
    yield f"The share of the workload that is saved is {saved}."


def _evaluation_alarms(result: Evaluation) -> Iterator[str]:
    yield from result.alarms
    if result.known_patients:
        yield f"The model had seen {result.known_patients:,} of these patients, which flatters it."
    if result.is_other_population:
        yield f"{result.data} is another population: {evidence.OTHER_POPULATION_EXPLAINED}"
    if result.failed_groups:
        yield evidence.failures(result.failed_groups)
    if result.monitoring and result.monitoring.failed_in and not result.is_suspended:
        yield "The model could not be suspended, and still clears patients. Stop using it."


@singledispatch
def summary(result: Result) -> Section:
    """A result's title and its blocks, the most important first."""
    raise NotImplementedError(type(result))


@summary.register
def _sweep(result: SweepResult) -> Section:
    title = f"Sweep {result.sweep} on {data_of(result)}, as {result.model_uri}"
    return Section(title, [*sweep_decision(result), *sweep_evidence(result)])


@summary.register
def _evaluation(result: Evaluation) -> Section:
    periods = evidence.by_period(result.monitoring) if result.monitoring else []
    blocks = [*evaluation_decision(result), *periods, *evidence.blocks(result)]
    return Section(f"{result.model_uri} on {data_of(result)}", blocks)


@summary.register
def _calibration(result: Calibration) -> Section:
    blocks = decision(result, model_alarms(result.caveats, result), simulated=result.simulated)
    title = f"{result.source_model_uri} calibrated on {data_of(result)}, as {result.model_uri}"
    return Section(title, [*blocks, *evidence.blocks(result)])


@summary.register
def _scoring(result: Scoring) -> Section:
    blocks = [
        *decision(result, model_alarms([], result), simulated=False),
        "That holds only if these patients neither trained nor chose the model.",
        *evidence.blocks(result),
        evidence.candidate_level(result, result.boundary),
    ]
    if result.tolerate:
        blocks.append(f"OSPS@{result.tolerate} is {figure(result.osps_at_k)}.")
    return Section(f"The scores of {counted(result.patient_count, 'patient')}", blocks)


@summary.register
def _comparison(result: Comparison) -> Section:
    blocks: list[Block] = [
        *map(Alarm, leak_alarms(result.caveats)),
        findings.methods(result),
        *findings.findings(result),
        findings.thresholds(result),
    ]
    return Section(f"Comparison {result.name} on {data_of(result)}", blocks)


@summary.register
def _validation(result: Validation) -> Section:
    blocks: list[Block] = [Alarm(text) for text in leak_alarms(result.caveats)]
    if result.simulated:
        blocks.append(Notice(sentences.SIMULATED))
    if result.sites:
        blocks.append(Lead(evidence.verdicts(result.sites)))
    blocks += [Notice(f"{site} has no result: {why}") for site, why in result.skipped.items()]
    if result.sites:
        blocks += evidence.by_site(result.by, result.sites)
    return Section(f"Validation {result.name} on {data_of(result)}", blocks)


@summary.register
def _inspection(result: Inspection) -> Section:
    features = tables.features(result.columns)
    plan = planning.blocks(result.feasibility) if result.feasibility else []
    blocks: list[Block] = [
        tables.sides(result),
        *plan,
        counted(result.features, "feature"),
        features,
    ]
    if others := len(result.columns) - len(features.rows):
        blocks.append(f"--json has the other {others:,}.")
    if result.pixels:
        blocks.append(f"{result.pixels:,} pixels per candidate")
    blocks.append(f"{result.missing_values:,} missing or non-finite values")
    name = data_name(result.name, result.simulated)
    return Section(f"{name}, fingerprint {result.fingerprint}", blocks)


def _patients(result: FromImages) -> str:
    return (
        f"Patients: {result.patients:,} ({result.positive_patients:,} positive, "
        f"{result.negative_patients:,} negative, {result.unlabelled_patients:,} unlabelled)"
    )


@summary.register
def _detection(result: Detection) -> Section:
    blocks: list[Block] = [f"Images: {result.images:,}", _patients(result)]
    if result.visits > result.patients:
        blocks.append(f"Visits: {result.visits:,}")
    blocks.append(
        f"Candidates: {result.candidates:,} ({result.candidates / result.images:.1f} per image)"
    )
    if result.skipped_images:
        blocks.append(
            f"Skipped: {result.skipped_images:,} files that are no mammograms for presentation"
        )
    if result.excluded_patients:
        blocks.append(f"Left out: {result.excluded_patients:,} patients with calcifications only")
    if result.lesions:
        blocks.append(
            f"Lesions: {result.lesions_found:,} of {result.lesions:,} found "
            f"({result.lesions_found / result.lesions:.1%}; located, not calcifications)"
        )
    return Section(f"Candidates, written to {result.out}", blocks)


@summary.register
def _embedding(result: Embedding) -> Section:
    images = f"Images: {result.images:,}"
    if result.resumed:
        images += f" ({result.resumed:,} from an interrupted run)"
    blocks: list[Block] = [
        images,
        _patients(result),
        f"Features: {result.features:,} ({result.embedding_features:,} from the backbone)",
        f"Backbone: {result.provenance['backbone']}, on {result.device}",
    ]
    return Section(f"Embeddings, written to {result.out}", blocks)


@summary.register
def _deletion(result: Deletion) -> Section:
    blocks: list[Block] = [
        f"Trials: {result.trials:,}",
        f"Model versions: {', '.join(result.versions) or 'none'}",
        f"Files: {result.files:,} ({decimal(result.bytes)})",
        *(f"{uri} stays, with its trial and files: {why}." for uri, why in result.spared.items()),
        "The count of models that the hold-out has scored stays.",
    ]
    done = "Deleted" if result.deleted else "This would delete"
    return Section(f"{done}, of the sweep {result.sweep}", blocks)


@summary.register
def _scrubbing(result: Scrubbing) -> Section:
    title = "The store holds no patient's score or hash."
    blocks: list[Block] = []
    if result.models or result.runs:
        done = "Cleaned" if result.scrubbed else "This would clean"
        title = f"{done}, of single patients' scores and hashes"
        blocks = [
            f"Models: {result.models:,}",
            f"Runs' tags, descriptions and reports: {result.runs:,}",
            "Thresholds are rounded down, so no model clears a patient whom it did not before.",
            "Backups, exported folders and saved reports stay as they were: make them again.",
        ]
    if result.keeping_rows:
        kept = ", ".join(result.keeping_rows)
        blocks.append(Notice(f"These keep training rows, until you delete them: {kept}"))
    return Section(title, blocks)


def brief_text(result: Result) -> str:
    """A few lines: the title, any alarm, and the headline figures or else the first finding."""
    found = summary(result)
    lines = [found.title]
    for block in found.blocks:
        match block:
            case Alarm(text):
                lines.append(text)
            case Highlights(items):
                lines.append(" · ".join(f"{each.name}: {each.figure}" for each in items))
                break
            case str(text) | Lead(text) if text != sentences.SIMULATED:
                lines.append(text)
                break
    return "\n".join(lines)


def notebook_html(result: Result) -> str:
    from cadsearch.reporting.html import fragment  # loads jinja2

    found = summary(result)
    return fragment(found.title, found.blocks)
