"""Which version is the champion. Search figures decide; hold-out figures never do."""

import json

from mlflow.entities.model_registry import ModelVersion

from cadsearch.spec.options import ThresholdOptions
from cadsearch.spec.specification import Specification
from cadsearch.tracking import tags
from cadsearch.tracking.registry import Registry, uri_of

_MOST_LOSS = 0.02  # of sensitivity
_MOST_EXTRA_MISSES = 0.25  # as a share of those that the champion's bound allows


def entry_tags(
    spec: Specification, guarantee: ThresholdOptions, standing: tuple[float, float]
) -> dict[str, str]:
    """What a version needs in order to challenge, or be challenged."""
    terms = spec.contest | guarantee.terms  # a weaker promise must not slip into use
    return {tags.CONTEST: json.dumps(terms), tags.STANDING: json.dumps(standing)}


def standing_of(version: ModelVersion) -> tuple[float, float]:
    """Its search figure, and its search AUC."""
    value, auc = json.loads(version.tags[tags.STANDING])
    return value, auc


def challenge(registry: Registry, version: ModelVersion) -> str | None:
    """Give ``version`` the alias if it has earned it. Otherwise returns why it has not."""
    with registry.store.lock(f"champion {version.name}"):
        champion = registry.champion(version.name)
        is_champion = champion is not None and uri_of(champion) == uri_of(version)
        objection = None if is_champion else _objection(version, champion)
        if not (is_champion or objection):
            if tags.CONTESTED in version.tags:
                return "the alias has been moved by hand since it was registered"
            registry.promote(version)
        if tags.CONTESTED not in version.tags:
            registry.tag(version, tags.CONTESTED, "true")
        return objection


def _objection(version: ModelVersion, champion: ModelVersion | None) -> str | None:
    if champion is None:
        return None
    holder = f"the champion, version {champion.version},"
    if tags.CONTEST not in champion.tags or tags.CONTEST not in version.tags:
        return f"{holder} has no search figure in common with it"
    theirs, ours = (json.loads(each.tags[tags.CONTEST]) for each in (champion, version))
    if changed := [name.replace("_", " ") for name in ours if ours[name] != theirs.get(name)]:
        return f"{holder} cannot be compared with it (other {', '.join(changed)})"
    held, offered = standing_of(champion), standing_of(version)
    if offered <= held:
        return f"{holder} searched as well or better ({held[0]:.3f} against {offered[0]:.3f})"
    kept, promised = (float(each.tags[tags.BOUND]) for each in (champion, version))
    if ours["sensitivity"] is None and _is_weaker(promised, kept):
        return f"{holder} promises a higher sensitivity ({kept:.3f} against {promised:.3f})"
    return None


def _is_weaker(promised: float, kept: float) -> bool:
    """A bound follows from the number of positives, and says nothing of how a model scored them."""
    return kept - promised > min(_MOST_LOSS, _MOST_EXTRA_MISSES * (1 - kept))
