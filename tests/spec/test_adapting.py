import itertools

import pytest

from cadsearch.search.sampling import Sampler
from cadsearch.spec.configurations import adapted
from cadsearch.spec.space_files import load_space

NARROW = {
    "learner.rounds": {"low": 10, "high": 50, "step": 20},
    "learner.depth": [2, 4],
    "learner.learning_rate": {"low": 0.3, "high": 0.5},
}


def test_values_move_to_the_nearest_that_the_space_has():
    earlier = {"strategy.name": "none", "learner.name": "adaboost", "learner.rounds": 33}
    earlier |= {"learner.depth": 7, "learner.learning_rate": 0.1}
    params = adapted(earlier, load_space("fpt-adaboost", NARROW))
    assert [params[path] for path in NARROW] == [30, 4, 0.3]
    assert params["strategy.name"] == "fp-tolerance"
    assert adapted(earlier, load_space("svm", {})) is None


@pytest.mark.parametrize("on_grid", [False, True])
def test_the_sampler_accepts_whatever_is_adapted(on_grid):
    spaces = [load_space("adaboost", {}), load_space("fpt-adaboost", NARROW)]
    for earlier, later in itertools.product(spaces, repeat=2):
        study = Sampler(later, "tpe", 0)
        for number in range(5):
            params = Sampler(earlier, "random", 0).ask(number)
            result = adapted(params, later, on_grid=on_grid)
            study.add(number, result)
            if on_grid:
                assert result in later.grid()
            elif earlier is later:
                assert result == params
