import math
import random
from statistics import median

import pytest
from optuna.samplers import TPESampler
from optuna.trial import TrialState
from scipy.special import log_ndtr

from cadsearch.evaluation.records import Trial
from cadsearch.search import sampling
from cadsearch.search.proposals import Proposer
from cadsearch.spec.methods import TrainingSize
from cadsearch.spec.space_files import load_space
from tests.records import specification, trial

AUTO = load_space("auto").sized_for(TrainingSize(5000, 100))
SVM = load_space("fpt-svm")
# Few integers and nothing else, so that candidates tie.
TIED = load_space("adaboost", {"learner.rounds": {"low": 1, "high": 9}, "learner.learning_rate": 1})


def outcome(proposal):
    """A smooth objective with its peak at C = 0.1, and some failures and prunings."""
    number, params = proposal.number, dict(proposal.params)
    value = 1 / (1 + math.log10(params.get("learner.C", 5) / 0.1) ** 2)
    if number % 11 == 7:
        return trial(number, params=params, state="failed")
    if (value, 0.8) < proposal.bars.get(2, (0, 0)):
        return trial(number, value, params, state="pruned", folds=2)
    return trial(number, value, params)


def sweep(space, spec, budget, workers=1, ended=(), stop_after=math.inf):
    """Trials end in a random order, and pass through JSON as they do through the ledger."""
    proposer, running, order = Proposer(space, spec, budget, ended), [], random.Random(workers)
    while len(proposer.ended) < stop_after:
        while len(running) < workers and proposer.is_ready:
            running.append(proposer.propose())
        if not running:
            break
        proposer.tell(outcome(running.pop(order.randrange(len(running)))))
    stored = (proposer.ended[number].model_dump_json() for number in sorted(proposer.ended))
    return [Trial.model_validate_json(text) for text in stored]


@pytest.mark.parametrize("sampler", ["tpe", "random", "grid"])
@pytest.mark.parametrize("prune", [False, True])
def test_workers_kills_deletions_and_extension_change_no_trial(sampler, prune):
    spec = specification(sampler=sampler, prune=prune)
    undisturbed = sweep(AUTO, spec, 36)
    assert [each.number for each in undisturbed] == list(range(36))
    assert sweep(AUTO, spec, 36, workers=7) == undisturbed
    killed = sweep(AUTO, spec, 30, workers=4, stop_after=23)
    assert sweep(AUTO, spec, 36, workers=2, ended=killed) == undisturbed
    assert sweep(AUTO, spec, 36, ended=undisturbed[:20] + undisturbed[21:]) == undisturbed
    assert any(each.state == "pruned" for each in undisturbed) == prune


def test_another_seed_gives_other_trials():
    assert sweep(SVM, specification(), 3) != sweep(SVM, specification(seed=1), 3)


def test_tpe_homes_in_where_random_search_does_not():
    def late_median(sampler):
        return median(t.value or 0 for t in sweep(SVM, specification(sampler=sampler), 60)[30:])

    assert late_median("tpe") > late_median("random") + 0.2


@pytest.mark.parametrize(("overlap", "overlapping"), [(0, 1), (3, 4), ("auto", 9), ("none", 20)])
def test_at_most_the_overlap_plus_one_trials_run_at_once(overlap, overlapping):
    proposer, started = Proposer(SVM, specification(overlap=overlap), 20, []), []
    while proposer.is_ready:
        started.append(proposer.propose())
    assert len(started) == overlapping


def test_the_usual_overlap_grows_and_still_gives_the_same_trials_on_any_workers():
    spec = specification(overlap="auto")
    alone = sweep(SVM, spec, 90)
    assert sweep(SVM, spec, 90, workers=40, ended=sweep(SVM, spec, 50, workers=9)) == alone
    proposer, started = Proposer(SVM, spec, 200, alone[:60]), []
    while proposer.is_ready:
        started.append(proposer.propose())
    assert [each.params for each in started[:30]] == [each.params for each in alone[60:]]
    assert len(started) == 31


def test_a_grid_visits_each_point_once():
    visited = [each.params for each in sweep(SVM, specification(sampler="grid"), SVM.grid_size())]
    assert sorted(map(repr, visited)) == sorted(map(repr, SVM.grid()))


def test_the_best_third_and_then_eighth_of_a_familys_visible_trials_go_on():
    spec = specification(sampler="random", prune=True, overlap=2)
    svm, other = {"learner.name": "svm"}, {"learner.name": "adaboost"}
    ended = [trial(n, n / 100, svm, folds=1 + (n > 3)) for n in range(18)]
    ended += [trial(18, 0.9, other), trial(19, 0.9, svm), trial(20, 0.9, svm)]
    assert Proposer(SVM, spec, 30, ended).propose().bars == {1: (0.12, 0.8), 2: (0.16, 0.8)}
    assert Proposer(SVM, spec, 30, ended[:2]).propose().bars == {}
    two_folds = spec.model_copy(update={"folds": 2})
    assert list(Proposer(SVM, two_folds, 30, ended).propose().bars) == [1]


@pytest.mark.parametrize("space", [AUTO, TIED], ids=["auto", "tied"])
def test_proposals_are_those_of_optunas_own_sampler(space, monkeypatch):
    """It fails when a release of Optuna changes a private part that cadsearch leans on."""

    def stock(seed, leaders):
        return TPESampler(seed=seed, multivariate=True, group=True, constant_liar=True)

    uses = []
    monkeypatch.setattr(sampling, "log_ndtr", lambda x: uses.append(x) or log_ndtr(x))
    quick = sweep(space, specification(prune=True), 60)
    assert uses

    monkeypatch.setattr(sampling, "QuickTPE", stock)
    assert sweep(space, specification(prune=True), 60) == quick


def test_a_seed_gives_the_trials_that_it_gave_in_release_0_3():
    """Stored sweeps are resumed and extended, so these values are never rewritten."""
    gamma = {"low": 0.01, "high": 1.0, "log": True}
    svm = {"name": "svm", "C": {"low": 0.001, "high": 100.0, "log": True}}
    boosting = {"name": "adaboost", "rounds": {"low": 3, "high": 300}, "depth": [1, 2, 3]}
    strategy = {"name": "fp-tolerance", "gamma": gamma}
    space = load_space({"strategy": strategy, "learner": [svm, boosting]})

    trials = sweep(space, specification(prune=True, overlap="auto"), 60)

    pruned = [each.number for each in trials if each.state == "pruned"]
    assert (len(pruned), pruned[:6], pruned[-3:]) == (25, [10, 22, 23, 25, 26, 28], [53, 56, 59])
    gammas = [each.params["strategy.gamma"] for each in trials[9::10]]
    expected = [0.02064749, 0.01184241, 0.1192346, 0.10314042, 0.11185004, 0.76269086]
    assert gammas == pytest.approx(expected)


def test_earlier_trials_draw_the_first_proposals_to_where_they_did_well():
    space = load_space({"learner": {"name": "svm", "C": {"low": 0.01, "high": 100.0}}})
    earlier = [
        Trial(
            number=C,
            state="finished",
            params={"learner.name": "svm", "learner.C": float(C)},
            value=1 - abs(C - 80) / 100,
        )
        for C in range(1, 100, 2)
    ]

    def distances(known):
        proposer = Proposer(space, specification(overlap=8), 8, [], earlier=known)
        return [abs(proposer.propose().params["learner.C"] - 80) for _ in range(8)]

    assert max(distances(earlier)) < 15 < max(distances([]))


@pytest.mark.parametrize("sampler", ["tpe", "random"])
def test_no_configuration_is_tried_again_while_there_are_others(sampler):
    learner = {"name": "svm", "C": [float(n) for n in range(1, 17)]}
    space = load_space({"learner": learner})
    first = [{"learner.name": "svm", "learner.C": 1.0}]
    spec = specification(sampler=sampler, overlap=0, first_trials=first)
    tried = [each.params["learner.C"] for each in sweep(space, spec, 20)]
    assert tried[0] == 1
    assert len(set(tried[:14])) == 14
    assert len(tried) == 20


def test_a_late_proposal_sees_few_trials_and_is_still_good_and_independent_of_workers(monkeypatch):
    seen = []
    sample = TPESampler._sample

    def counting(self, study, *arguments):
        seen.append(len(study._get_trials(states=list(TrialState))))
        return sample(self, study, *arguments)

    monkeypatch.setattr(TPESampler, "_sample", counting)
    spec = specification(overlap="auto", prune=True)
    trials = sweep(SVM, spec, 220)
    assert max(seen) == sampling.MOST_SEEN
    assert median(each.value or 0 for each in trials[180:]) > 0.9
    assert sweep(SVM, spec, 220, workers=30, ended=trials[:190]) == trials
