"""Many images at once, each in a worker process."""

import logging
from collections.abc import Callable, Sequence

from joblib import Parallel, cpu_count, delayed

from cadsearch.imaging.detection.examination import (
    USUAL_LENGTH_MM,
    Examination,
    Settings,
    Unreadable,
    examine,
)
from cadsearch.imaging.detection.roster import Patient
from cadsearch.imaging.reading.folder import some_of

_MOST_WORKERS_UNASKED = 16  # each holds a whole image, of some hundred megabytes

logger = logging.getLogger("cadsearch")


def examine_all(
    patients: Sequence[Patient],
    settings: Settings,
    workers: int | None,
    on_progress: Callable[[int, int], None] | None,
) -> tuple[dict[str, Examination], dict[str, str]]:
    """The examined images by id, and for each unreadable file the reason."""
    entries = [entry for patient in patients for entry in patient.entries if entry.path]
    workers = min(workers or min(cpu_count(), _MOST_WORKERS_UNASKED), len(entries))
    report = on_progress or (lambda done, total: None)
    report(0, len(entries))
    results = Parallel(workers, return_as="generator")(
        delayed(examine)(entry.path, entry, settings) for entry in entries
    )
    examined, unreadable = {}, {}
    for done, (entry, result) in enumerate(zip(entries, results, strict=True), start=1):
        if isinstance(result, Unreadable):
            unreadable[str(entry.path)] = result.reason
            logger.warning("Cannot read %s: %s", entry.path, result.reason)
        else:
            examined[entry.image] = result
        report(done, len(entries))
    _warn_of_doubts(examined)
    return examined, unreadable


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
