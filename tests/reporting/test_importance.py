import numpy as np

from cadsearch.reporting.importance import importances
from cadsearch.reporting.search_figures import importance_chart
from tests.reporting.records import SEARCHED, mixed_trials, trial


def test_a_methods_idle_parameters_get_no_credit_for_the_choice_of_method():
    found = importances(mixed_trials(120), SEARCHED)
    assert list(found.by_path)[:2] == ["learner.name", "learner.C"]
    assert max(found.by_path["learner.depth"], found.by_path["learner.rounds"]) < 0.03
    assert found.is_telling


def test_noise_is_called_noise():
    draws = np.random.default_rng(0).random((60, 2)).tolist()
    trials = [trial(number, value, {"learner.C": c}) for number, (value, c) in enumerate(draws)]
    assert "are noise" in importance_chart(importances(trials, ["learner.C"]), "osps").caption


def test_few_trials_are_called_few():
    found = importances(mixed_trials(20), SEARCHED)
    assert "fewer than 40 trials" in importance_chart(found, "osps").caption


def test_nothing_is_ranked_without_enough_trials_that_differ():
    assert importances(mixed_trials(11), SEARCHED) is None  # nine of them finished
    assert importances([trial(n, 0.5, {"learner.C": n}) for n in range(30)], SEARCHED) is None
    assert importances([trial(n, n / 30) for n in range(30)], SEARCHED) is None
