"""A built-in space keeps the trials that it was released with."""

import json
from pathlib import Path

import pytest

from tests.formats.likeness import losses
from tests.formats.replay import Replay

RECORDS = sorted(Path(__file__).parent.glob("v[0-9]*/trials/*.json"))
# A fold's figure is a count, so another processor's rounding can now and then tip it.
TIPPED_AT_MOST = 3


@pytest.fixture
def replay(record, release):
    if release.fixtures not in record.parents:
        pytest.skip("another release's cohort")
    return Replay(record.stem, "cohort.csv")


@pytest.mark.parametrize("record", RECORDS, ids=lambda file: file.stem)
def test_a_space_keeps_its_name_and_its_proposals(record, replay):
    """The sampler is told the released results, so that no rounding can lead it astray."""
    released = json.loads(record.read_text())
    assert replay.name == released["name"]
    for trial in released["trials"]:
        assert replay.propose() == {
            path: pytest.approx(value, rel=1e-9) if isinstance(value, float) else value
            for path, value in trial["params"].items()
        }, f"trial {trial['number']}"
        replay.learn(trial)


@pytest.mark.parametrize(
    "record",
    [pytest.param(f, id=f.stem, marks=[pytest.mark.slow] * ("rbm" in f.stem)) for f in RECORDS],
)
def test_a_space_keeps_its_fold_values(record, replay):
    with replay.one_thread():
        changes = [
            losses(trial, replay.run(trial["number"], trial["params"]), f"trial {trial['number']}")
            for trial in json.loads(record.read_text())["trials"]
        ]
    changed = [change for change in changes if change]
    assert len(changed) <= TIPPED_AT_MOST, changed
