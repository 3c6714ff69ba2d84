"""Telling the tables that cadsearch's commands write from a user's own, by what they hold.

CSV has no place for a mark, and the first release left none. Whatever a user has added to, such as
decisions with a column of their notes, is theirs.
"""

import re
from pathlib import Path
from typing import Final

import pandas as pd
import pyarrow.parquet as pq

from cadsearch.data.cohort import EMBEDDING_PREFIX, SIMULATED_ID_PREFIX
from cadsearch.data.formats.frames import KEPT_COLUMNS_KEY
from cadsearch.data.parsing.roles import (
    CANDIDATE_TEXT,
    IMAGE_ID,
    LABEL,
    PATIENT_ID,
    PATIENT_LABEL,
    ROI,
    ROI_XYWH,
    SPLIT,
    VISIT,
)

PROBABILITY: Final = "probability"
DECISION_COLUMNS: Final = (PATIENT_ID, "score", "decision", "reason")
EXPLANATION_COLUMNS: Final = ("row", IMAGE_ID, ROI_XYWH, "weighed_most")
SIDE_COLUMNS: Final = (PATIENT_ID, "side", "fold")  # scores has its kept columns between these two
SCORE_COLUMNS: Final = (LABEL, "score", "decision", "reason")

_LEADING: Final = (PATIENT_ID, LABEL, PATIENT_LABEL)
_SIMULATED_FEATURE: Final = re.compile(r"feature_\d+")


def holds_decisions(path: Path) -> bool:
    optional = (VISIT, PROBABILITY, *EXPLANATION_COLUMNS)
    return tuple(name for name in _header(path) if name not in optional) == DECISION_COLUMNS


def holds_scores(path: Path) -> bool:
    names = [name for name in _header(path) if name not in (VISIT, PROBABILITY)]
    return (*names[:3], *names[-4:]) == (*SIDE_COLUMNS, *SCORE_COLUMNS)


def holds_simulation(path: Path) -> bool:
    rest = [name for name in _rest_of_cohort(path) if name != VISIT]
    if not rest or not all(map(_SIMULATED_FEATURE.fullmatch, rest)):
        return False
    return bool(_read(path, [PATIENT_ID])[PATIENT_ID].str.startswith(SIMULATED_ID_PREFIX).all())


def holds_split(path: Path) -> bool:
    if SPLIT not in _rest_of_cohort(path):
        return False
    table = _read(path, [PATIENT_ID, SPLIT])
    # An id that a spreadsheet would run is written with an apostrophe, and sorted without it.
    ids = table[PATIENT_ID][~table[PATIENT_ID].str.startswith("'")]
    return ids.is_monotonic_increasing and set(table[SPLIT]) <= {"train", "test"}


def holds_detections(path: Path) -> bool:
    rest = _rest_of_cohort(path)
    is_from_images = ROI in rest and IMAGE_ID in _header(path)
    return is_from_images and SPLIT not in rest and not holds_embeddings(path)


def holds_embeddings(path: Path) -> bool:
    return any(name.startswith(EMBEDDING_PREFIX) for name in _rest_of_cohort(path))


def _rest_of_cohort(path: Path) -> list[str]:
    """The columns after the ids and labels, if the file is laid out as ``write_cohort`` does it."""
    names = [name for name in _header(path) if name not in CANDIDATE_TEXT]
    is_foreign = _is_parquet(path) and KEPT_COLUMNS_KEY not in (pq.read_schema(path).metadata or {})
    return [] if is_foreign or tuple(names[: len(_LEADING)]) != _LEADING else names[len(_LEADING) :]


def _is_parquet(path: Path) -> bool:
    """Whether the file's content is Parquet.

    The name does not tell, because the first release wrote CSV into ``decisions.parquet``.
    """
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _header(path: Path) -> list[str]:
    if _is_parquet(path):
        return list(pq.read_schema(path).names)
    return list(pd.read_csv(path, sep=_separator(path), nrows=0).columns)


def _read(path: Path, columns: list[str]) -> pd.DataFrame:
    if _is_parquet(path):
        return pd.read_parquet(path, columns=columns)
    return pd.read_csv(path, sep=_separator(path), usecols=columns, dtype=str, na_filter=False)


def _separator(path: Path) -> str:
    return "\t" if "\t" in pd.read_csv(path, nrows=0).columns[0] else ","
