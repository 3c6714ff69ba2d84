"""These fail when a release of Optuna changes a private part that cadsearch leans on."""

import pytest
from optuna.samplers import TPESampler
from scipy.special import log_ndtr

from cadsearch.search import internals
from cadsearch.spec.space_files import load_space
from tests.records import specification
from tests.search.test_proposals import AUTO, sweep

# Few integers and nothing else, so that candidates tie.
TIED = load_space("adaboost", {"learner.rounds": {"low": 1, "high": 9}, "learner.learning_rate": 1})


@pytest.mark.parametrize("space", [AUTO, TIED], ids=["auto", "tied"])
def test_proposals_are_those_of_optunas_own_sampler(space, monkeypatch):
    def stock(seed, history):
        return TPESampler(seed=seed, multivariate=True, group=True, constant_liar=True)

    uses = []
    monkeypatch.setattr(internals, "log_ndtr", lambda x: uses.append(x) or log_ndtr(x))
    quick = sweep(space, specification(prune=True), 60)
    assert uses

    monkeypatch.setattr(internals, "QuickTPE", stock)
    assert sweep(space, specification(prune=True), 60) == quick
