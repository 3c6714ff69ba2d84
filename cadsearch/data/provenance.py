"""Whether a cohort's features were made as those were that a model was trained on."""

from collections.abc import Iterable, Mapping

from cadsearch.data.cohort import (
    BACKBONE,
    DETECT,
    EMBED,
    EMBEDDING_PREFIX,
    PREPROCESSING,
    WEIGHTS,
    WINDOWS,
    Provenance,
)
from cadsearch.errors import InputError


def check_provenance(model: Provenance, cohort: Provenance, features: Iterable[str]) -> list[str]:
    """Warnings for a model that reads these features. Another backbone's features are refused."""
    trained = dict(model)
    given = dict(cohort)
    warnings = _on_detect(trained.get(DETECT), given.get(DETECT))
    if any(name.startswith(EMBEDDING_PREFIX) for name in features):
        warnings += _on_backbone(trained, given)
    return warnings


def _on_detect(trained: str | None, given: str | None) -> list[str]:
    if trained == given:
        return []
    # Version 1 left no record, but neither does a copy saved as CSV.
    trained, given = (
        f"version {version} of detect" if version else "an unrecorded source (as version 1 was)"
        for version in (trained, given)
    )
    return [
        f"The model's training cohort came from {trained}, and this one from {given}. Versions "
        "of detect can describe one image differently: make both cohorts with the same one."
    ]


def _on_backbone(trained: Mapping[str, str], given: Mapping[str, str]) -> list[str]:
    if (WEIGHTS in trained) != (WEIGHTS in given):
        silent = "This cohort" if WEIGHTS in trained else "The model"
        backbone = trained.get(BACKBONE) or given[BACKBONE]
        return [
            f"{silent} does not record the backbone of its embeddings, so nothing shows that it is "
            f"{backbone}. embed writes that in the column embedded_by."
        ]
    if trained.get(WEIGHTS) != given.get(WEIGHTS):
        raise InputError(
            f"The model was trained on embeddings from {trained[BACKBONE]} (weights "
            f"{trained[WEIGHTS]}), but these are from {given[BACKBONE]} (weights "
            f"{given[WEIGHTS]}). Run embed again with the model's --backbone."
        )
    # The first version whitened the brightest pixel. Since then, a window is like any other white.
    harmless = WINDOWS if EMBED in trained and EMBED in given else ""
    if len({each.get(PREPROCESSING, "").replace(harmless, "") for each in (trained, given)}) > 1:
        raise InputError(
            f"The model's images were prepared for the backbone as '{trained[PREPROCESSING]}', "
            f"but these as '{given[PREPROCESSING]}'. Run embed again on the same kind of source, "
            "with the same --size. If they still differ, embed the training images again too, "
            "and sweep again."
        )
    return []
