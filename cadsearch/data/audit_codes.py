"""Values that look like a code for missing, and were not declared as one."""

import shlex
from collections.abc import Iterator
from typing import Final

import numpy as np

from cadsearch.caveats import Caveat, caveat
from cadsearch.data.cohort import FEATURES, Cohort

# Only these are ever named, so a warning holds nobody's measurement.
_PLAIN_CODES: Final = (
    *(sign * int(digit * n) for sign in (1, -1) for digit in "987" for n in range(3, 8)),
    *(997, 998, 9997, 9998, 999.9, -999.9, 999.99, -99, -88, -77, -99.9),
)
_SMALL_CODES: Final = (9, 99, 88, 98, 99.9, -9, -8, -7, -1)  # each is often an honest value
_ROUND_CODES: Final = (*range(200, 1000, 100), 1000, 10000)  # as for an age that is masked
CODES: Final = np.array([*_PLAIN_CODES, *_SMALL_CODES, *_ROUND_CODES], np.float32)
_FEWEST_ROWS: Final = 20
_FEWEST_REPEATS: Final = 3
_MANY_VALUES: Final = 10
_MOST_NAMED: Final = 30


def audit_codes(cohort: Cohort) -> Iterator[Caveat]:
    """One warning for all columns, with the flag that declares their codes."""
    features = cohort.views[FEATURES]
    if len(features) < _FEWEST_ROWS:
        return
    lowest = np.fmin.reduce(features)
    highest = np.fmax.reduce(features)
    is_suspect = np.isin(lowest, [*CODES, 0]) | np.isin(highest, CODES)
    found = [
        (cohort.feature_names[column].replace(",", "?"), code, rows)
        for column in np.flatnonzero(is_suspect & ~cohort.is_categorical)
        for code, rows in _codes_in(features[:, column])
    ]
    if not found:
        return
    flag = [f"{name}={code}" for name, code, _ in found[:_MOST_NAMED]]
    more = f", and {len(found) - _MOST_NAMED:,} more" if len(found) > _MOST_NAMED else ""
    count = int(sum(rows for *_, rows in found))
    yield caveat("undeclared-codes", count=count, codes=shlex.quote(",".join(flag)) + more)


def _codes_in(column: np.ndarray) -> Iterator[tuple[str, int]]:
    """Each likely code, and how many rows have it."""
    values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    is_code = np.isin(values, CODES)
    is_outer = np.logical_and.accumulate(is_code) | np.logical_and.accumulate(is_code[::-1])[::-1]
    rest = values[~is_outer]
    if len(rest) < 2:
        return
    for code, rows in zip(values[is_outer], counts[is_outer], strict=True):
        if _stands_apart(float(code), rows, rest):
            yield str(code).removesuffix(".0"), rows
    if rest[0] == 0 and _is_impossible_zero(rest, counts[~is_outer]):
        yield "0", counts[~is_outer][0]


def _stands_apart(code: float, rows: int, rest: np.ndarray) -> bool:
    """Whether a code lies apart from ``rest``, the column's other distinct values, sorted."""
    low = float(rest[0])
    high = float(rest[-1])
    gap = max(low - code, code - high)
    is_repeated = rows >= _FEWEST_REPEATS
    if code in _ROUND_CODES:
        return is_repeated and len(rest) >= _MANY_VALUES and code - high >= high - low
    if np.float32(code) not in np.array(_SMALL_CODES, np.float32):
        return gap > (high - low) / (2 if is_repeated else 1) or code < 0 <= low
    if code < 0 <= low and len(rest) >= _MANY_VALUES:
        return is_repeated
    return is_repeated and gap >= high - low and (code != -1 or low > 1)  # -1, 0 and 1 are a scale


def _is_impossible_zero(values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether zeros lie far below a measurement, as a blood pressure of 0 does. They come first."""
    is_common = counts[0] >= _FEWEST_REPEATS and 0.005 <= counts[0] / counts.sum() < 0.5
    if len(values) <= _MANY_VALUES or not is_common:
        return False
    shares = np.cumsum(counts[1:]) / counts[1:].sum()
    floor, lower, upper = values[1:][np.searchsorted(shares, [0.01, 0.25, 0.75])]
    spacing = np.median(np.diff(values[1:]))  # in a count, 0 is just the next step down
    return bool(floor > upper - lower and values[1] > 4 * spacing)
