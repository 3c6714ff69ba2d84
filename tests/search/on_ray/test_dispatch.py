import pytest

from cadsearch.errors import NoUsableTrial
from cadsearch.evaluation.cross_validation import Ending
from cadsearch.search.nesting import Searches
from cadsearch.search.on_ray.dispatch import Dispatcher
from cadsearch.search.schedule import Schedule
from cadsearch.spec.options import ComputeOptions
from cadsearch.spec.space_files import load_space
from tests.records import specification, trial


def end_in_order(states):
    """Eight trials start together, and those named end in the order given."""
    proposer = Searches(load_space("svm"), specification(sampler="random"), 8, [])
    dispatcher, recorded = Dispatcher(Schedule(proposer, print), ComputeOptions(), lambda: 8), []
    for number in range(8):
        dispatcher.next_job("wait")
        assert dispatcher.on_waiting("wait")
        assert dispatcher.next_job(str(number)).assignment.number == number
    for number, state in states.items():
        dispatcher.on_result(str(number), Ending(trial(number, state=state)))
        recorded.append(number)
    return recorded


def test_quick_failures_do_not_stop_a_sweep_whose_first_trial_may_yet_work():
    assert end_in_order(dict.fromkeys(range(1, 8), "failed") | {0: "finished"})[-1] == 0


def test_five_first_failures_stop_it_whatever_ends_before_them():
    with pytest.raises(NoUsableTrial, match="Trial 0: It broke"):
        end_in_order({7: "finished"} | dict.fromkeys([4, 3, 2, 1, 0], "failed"))
