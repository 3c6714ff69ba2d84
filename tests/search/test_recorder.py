import threading

import pytest

from cadsearch.errors import CadsearchError
from cadsearch.search.recorder import Recorder
from tests.records import trial


def numbers(batches):
    return [[each.number for each in batch] for batch in batches]


def test_trials_end_while_the_store_hangs_and_then_go_in_one_batch():
    batches, has_begun, answers = [], threading.Event(), threading.Event()

    def write(batch):
        has_begun.set()
        answers.wait()
        batches.append(batch)

    with Recorder(write) as recorder:
        recorder.add(trial(0))
        has_begun.wait()
        for number in range(1, 9):
            recorder.add(trial(number))
        assert batches == []
        answers.set()
    assert numbers(batches) == [[0], list(range(1, 9))]


def test_a_trial_that_cannot_wait_is_written_at_once_with_those_before_it():
    written = []
    with Recorder(written.extend) as recorder:
        recorder.add(trial(0))
        recorder.add(trial(1), at_once=True)
        assert numbers([written]) == [[0, 1]]


def test_an_interrupted_sweep_writes_what_was_waiting():
    written = []

    def sweep():
        with Recorder(written.extend) as recorder:
            for number in range(5):
                recorder.add(trial(number))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep()
    assert numbers([written]) == [list(range(5))]


@pytest.mark.parametrize("trials", [1, 1000])
def test_a_write_that_fails_stops_the_sweep(trials):
    added = []

    def refuse(batch):
        raise CadsearchError("The disk is full.")

    def sweep():
        with Recorder(refuse) as recorder:
            for number in range(trials):
                recorder.add(trial(number))
                added.append(number)

    with pytest.raises(CadsearchError, match="full"):
        sweep()
    assert len(added) < 300
