"""The catalogue of methods that a search space may name."""

from cadsearch.errors import InputError, suggestion
from cadsearch.spec.methods import osps_paper, rbm_paper, screening
from cadsearch.spec.methods.method import Abilities, Method, Step

_NO_OVERSAMPLER = Method(
    "none", "oversampler", "cadsearch.models.base.Unchanged", abilities=Abilities(gaps=True)
)

CATALOGUE = (*osps_paper.METHODS, *rbm_paper.METHODS, *screening.METHODS, _NO_OVERSAMPLER)
IMPORTED_LEARNER = "cadsearch.models.external.imported.ImportedClassifier"


def find_method(step: Step, name: str) -> Method:
    """The named method. A learner may also be the import path of a scikit-learn classifier."""
    known = {method.name: method for method in CATALOGUE if method.step == step}
    if name in known:
        return known[name]
    if step == "learner" and ("." in name or ":" in name):
        return Method(name, step, IMPORTED_LEARNER, abilities=Abilities(seeded=True))
    raise InputError(f"There is no {step} {name!r}. {suggestion(name, known)}")
