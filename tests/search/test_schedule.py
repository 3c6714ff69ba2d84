import math

from cadsearch.search.nesting import Searches
from cadsearch.search.schedule import Schedule

from cadsearch.evaluation.cross_validation import Ending, Trainer
from cadsearch.evaluation.folds import SearchData
from cadsearch.evaluation.worker_context import WorkerContext
from cadsearch.spec.space_files import load_space
from tests.records import specification, trial
from tests.running import small_cohort


def schedule(recorded, *limits):
    proposer = Searches(load_space("svm"), specification(), 9, [])
    return Schedule(proposer, lambda trial, _: recorded.append(trial), *limits)


def test_the_time_that_building_needs_comes_out_of_the_timeout():
    recorded = []
    trials = schedule(recorded, 1000, lambda: 600 * len(recorded))
    assert trials.take().seconds == math.inf  # without one trial there would be no model
    trials.end(Ending(trial(0)))
    assert 300 < trials.take().seconds <= 400
    trials.end(Ending(trial(1)))
    assert (trials.has_more, trials.take()) == (False, None)


def test_a_trial_that_would_overrun_is_given_up_unrecorded_and_ends_the_search():
    trainer = Trainer(WorkerContext(SearchData.of(small_cohort(), specification()), "osps"))
    recorded = []
    trials = schedule(recorded, 1000, lambda: 1)
    trials.end(trainer.run(0, trials.take().params, {}, seconds=0))
    assert (recorded, trials.has_more) == ([], False)
