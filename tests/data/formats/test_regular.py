"""Splitting a block at once gives what reading it line by line gives."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cadsearch.data.formats import delimited, grid, lines
from cadsearch.data.formats.regular import regular_batch
from cadsearch.errors import InputError

ROWS = [f"P{n},{n % 2},{n}.5,{'ab'[n % 2]},{'NA' if n % 3 else n}" for n in range(16)]
DAMAGE = [*",;\"'\n\t #%\0\r.\u00a0\ufeffx", '""', '"a,b"', '" ', "\n,,,,\n", "\n#\n", "\n\n"]


def outcome(read, text):
    try:
        cohort = read(text)
    except InputError as error:
        return str(error)
    return cohort.fingerprint, cohort.categories, cohort.notes, cohort.candidates["row"].tolist()


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "HEAD_ROWS", 3)
    monkeypatch.setattr(grid, "HEAD_ROWS", 3)
    monkeypatch.setattr(lines, "BLOCK_CHARACTERS", 70)
    monkeypatch.setattr(lines, "_FEWEST_LINES", 1)


@settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(["\n", ",\n", "\r\n"]),
    st.sampled_from(["a", '"a"']),
    st.lists(
        st.tuples(st.integers(4, 15), st.integers(0, 18), st.sampled_from(DAMAGE)), max_size=2
    ),
)
def test_the_same_cohort_or_message(read, small_blocks, ending, level, damages):
    rows = [row.replace("a", level) for row in ROWS]
    for row, at, damage in damages:
        rows[row] = rows[row][:at] + damage + rows[row][at:]
    text = ending.join(["patient_id,label,x,c,y", *rows, ""])
    at_once = outcome(read, text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "regular_batch", lambda *_: None)
        assert outcome(read, text) == at_once


@pytest.mark.parametrize(
    ("text", "is_regular"),
    [
        ("a,1\nb,2", True),
        ('"a,""b",1\n,2\n', True),
        ("a,1\n\nb,2\n", False),
        ("a,1\n , \n", False),
        ("a,1\n #b,2\n", False),
        ('"a"b,1\n', False),
        ('"a\nb",1\n', False),
        ("a,1,\n", False),
    ],
)
def test_which_blocks_are_regular(save, text, is_regular):
    batch = regular_batch(lines.read_lines(save(text), "utf-8"), ",", 2, 2)
    assert (batch is not None) == is_regular
