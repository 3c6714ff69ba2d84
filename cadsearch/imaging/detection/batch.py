"""Examining many images at once, each in a worker process."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from joblib import Parallel, delayed

from cadsearch.environment import usable_cores
from cadsearch.imaging.detection.examination import (
    USUAL_LENGTH_MM,
    Examination,
    Settings,
    Skipped,
    Unreadable,
    examine,
)
from cadsearch.imaging.detection.roster import Patient
from cadsearch.imaging.reading.folder import some_of

_MOST_WORKERS_UNASKED = 16  # each holds a whole image, of some hundred megabytes

logger = logging.getLogger("cadsearch")


@dataclass(frozen=True)
class Outcomes:
    """What became of each file: ``examined`` and ``skipped`` by id, ``unreadable`` by path."""

    examined: dict[str, Examination]
    skipped: dict[str, str]
    unreadable: dict[str, str]


def examine_all(
    patients: Sequence[Patient],
    settings: Settings,
    workers: int | None,
    on_progress: Callable[[int, int], None] | None,
) -> Outcomes:
    files = [(entry, patient) for patient in patients for entry in patient.entries if entry.path]
    workers = min(workers or min(usable_cores(), _MOST_WORKERS_UNASKED), len(files))
    report = on_progress or (lambda done, total: None)
    report(0, len(files))
    results = Parallel(workers, return_as="generator")(
        delayed(examine)(entry.path, entry, patient, settings) for entry, patient in files
    )
    outcomes = Outcomes({}, {}, {})
    for done, ((entry, _), result) in enumerate(zip(files, results, strict=True), start=1):
        if isinstance(result, Unreadable):
            outcomes.unreadable[str(entry.path)] = result.reason
            logger.warning("Cannot read %s: %s", entry.path, result.reason)
        elif isinstance(result, Skipped):
            outcomes.skipped[entry.image] = result.kind
        else:
            outcomes.examined[entry.image] = result
        report(done, len(files))
    _name_the_skipped(outcomes.skipped)
    _warn_of_doubts(outcomes.examined)
    return outcomes


def _name_the_skipped(skipped: Mapping[str, str]) -> None:
    by_kind = defaultdict(list)
    for image, kind in skipped.items():
        by_kind[kind].append(image)
    for kind, images in by_kind.items():
        logger.warning("Skipped, as %s: %s.", kind, some_of(images))


def _warn_of_doubts(examined: dict[str, Examination]) -> None:
    doubts: dict[str, Callable[[Examination], bool]] = {
        f"These images state no pixel spacing, so their long side was taken as "
        f"{USUAL_LENGTH_MM:.0f} mm (--pixel-spacing gives the true one)": (
            lambda result: result.assumed_spacing
        ),
        "These images gave no candidate, so their patients cannot be cleared": (
            lambda result: not result.candidates
        ),
        "A circle in the truth file lies outside each of these images (is it in their pixels?)": (
            lambda result: result.match.has_stray_circle
        ),
    }
    for doubt, applies in doubts.items():
        if images := [image for image, result in examined.items() if applies(result)]:
            logger.warning("%s: %s.", doubt, some_of(images))
