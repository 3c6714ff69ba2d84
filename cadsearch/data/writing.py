"""Writing cohorts and tables, and telling those that cadsearch wrote from a user's own.

CSV has no place for a mark, so a table is known by what it holds. Whatever a user has added to,
such as decisions with a column of their notes, is theirs.
"""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final, TextIO
from zipfile import is_zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_numeric_dtype

from cadsearch.arrays import UNLABELLED, Indices, Labels, Mask, Matrix
from cadsearch.data.cohort import (
    EMBEDDING_PREFIX,
    FEATURES,
    PIXELS,
    SIMULATED_ID_PREFIX,
    Category,
    Cohort,
    as_frame,
    level_key,
)
from cadsearch.data.embedded_by import as_columns
from cadsearch.data.formats.text import suffix_of
from cadsearch.data.groups import kept_columns
from cadsearch.data.parsing.table import defuse
from cadsearch.data.parsing.values import NUMBER_WORDS, number_in
from cadsearch.data.roles import (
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
from cadsearch.errors import InputError
from cadsearch.folders import drafts_folder

_SEPARATORS: Final = {".csv": ",", ".tsv": "\t"}
_UNWRITTEN: Final = re.compile(
    r"\.(arff|arrow|db|docx?|dta|feather|h5|hdf5?|html?|jsonl?|mat|np[yz]|ods|pdf|pickle|pkl|por"
    r"|psv|rdata|rds|sas7bdat|sav|sqlite|xls[bm]?|xml|xpt|ya?ml|(parquet|pq|xlsx)(?=\.gz))(\.gz)?$",
    re.IGNORECASE,
)
_ROWS_OF_A_SHEET: Final = 2**20
_ROW_GROUP_CELLS: Final = 8_000_000
_CHUNK_ROWS: Final = (
    500  # by default pandas takes fewer of a wide table, and visits each column anew
)
_NO_CANDIDATE: Final = -1

PROBABILITY: Final = "probability"
MODEL: Final = "model"
AUDIT: Final = "audit"
DECISION_COLUMNS: Final = (PATIENT_ID, "score", "decision", "reason")
EXPLANATION_COLUMNS: Final = ("row", IMAGE_ID, ROI_XYWH, "weighed_most")
SIDE_COLUMNS: Final = (PATIENT_ID, "side", "fold")  # scores has its kept columns between these two
SCORE_COLUMNS: Final = (LABEL, "score", "decision", "reason")

_LEADING: Final = (PATIENT_ID, LABEL, PATIENT_LABEL)
_SIMULATED_FEATURE: Final = re.compile(r"feature_\d+")


def write_cohort(cohort: Cohort, path: str | Path, *, split: Mask | None = None) -> None:
    """Write CSV, TSV or Parquet, by suffix. ``split`` is true for the test patients."""
    path = Path(path).expanduser()
    is_parquet = path.suffix.lower() == ".parquet"
    separator = _SEPARATORS.get(suffix_of(path))
    if not is_parquet and not separator:
        raise InputError(f"Cannot write {path}: its name must end in .csv, .tsv or .parquet.")
    if not is_parquet and PIXELS in cohort.views:
        raise InputError(f"Cannot write {path}: only Parquet holds pixels. End it in .parquet.")
    patients = cohort.patients
    if split is not None:
        patients = patients.assign(**{SPLIT: np.where(split, "test", "train")})
    rows, columns = _rows_and_columns(cohort, patients)
    with replacing(path) as draft:
        if separator:
            write_csv(pd.concat([columns, _features(cohort, rows)], axis=1), draft, separator)
        else:
            from cadsearch.data.formats.parquet import write_parquet  # slow to import

            write_parquet(cohort, _row_groups(cohort, rows, columns), draft)


def flags_to_read_back(cohort: Cohort, path: str | Path) -> list[str]:
    """The flags needed to read the file back, which say what Parquet records and text does not."""
    if Path(path).suffix.lower() == ".parquet":
        return []
    flags = {
        "--visit-column": _visit_columns(cohort),
        "--keep": kept_columns(cohort),
        "--categorical": [c.name.replace(",", "?") for c in cohort.categories if _looks_numeric(c)],
        "--missing-values": list(cohort.missing_values),
    }
    return [word for flag, values in flags.items() if values for word in (flag, ",".join(values))]


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write Parquet, a workbook or TSV where the name says so, and otherwise CSV."""
    with replacing(path) as draft:
        if path.suffix.lower() in (".parquet", ".pq"):
            frame.to_parquet(draft, index=False)
        elif path.suffix.lower() == ".xlsx":
            _to_workbook(frame, draft)
        else:
            write_csv(frame, draft, _SEPARATORS.get(suffix_of(path), ","))


def require_table_name(path: Path) -> None:
    """Refuse a name that promises a format which ``write_table`` does not write."""
    if _UNWRITTEN.search(path.name):
        raise InputError(f"Cannot write {path}: end its name in .csv, .tsv, .xlsx or .parquet.")


def write_csv(frame: pd.DataFrame, target: Path | TextIO, separator: str = ",") -> None:
    """Write without the index. Text that a spreadsheet would run gets an apostrophe before it."""
    columns = {
        position: cells if is_numeric_dtype(cells) else cells.map(_safe_text, na_action="ignore")
        for position, (_, cells) in enumerate(frame.reset_index(drop=True).items())
    }
    header = list(map(_safe_text, frame.columns))
    safe = pd.DataFrame(columns)
    safe.to_csv(
        target,
        sep=separator,
        header=header,
        index=False,
        lineterminator="\n",
        chunksize=_CHUNK_ROWS,
    )


def _visit_columns(cohort: Cohort) -> list[str]:
    return [cohort.schedule.column] if cohort.schedule else []


def _looks_numeric(category: Category) -> bool:
    has_number = any(number_in(level) is not None for level in category.levels)
    return has_number or set(map(level_key, category.levels)) <= NUMBER_WORDS.keys()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that takes the place of ``path`` only once it is complete."""
    try:
        if path.is_char_device() or path.is_fifo():  # /dev/stdout must not be replaced
            yield path
            return
        path = path.resolve()
        with drafts_folder(path) as folder:
            draft = Path(folder, path.name)
            yield draft
            if path.exists():
                draft.chmod(path.stat().st_mode)
            draft.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Check that its folder exists, may be "
            "written to and has room."
        ) from None


def _rows_and_columns(cohort: Cohort, patients: pd.DataFrame) -> tuple[Indices, pd.DataFrame]:
    """Each written row's candidate, and all its columns but features and pixels."""
    owners = cohort.candidate_patients
    without = np.setdiff1d(np.arange(len(patients)), owners)
    owners = np.concatenate([owners, without])
    rows = np.concatenate([np.arange(len(cohort.candidates)), np.full(len(without), _NO_CANDIDATE)])
    order = np.argsort(owners, kind="stable")
    rows = rows[order]
    owners = owners[order]

    text = cohort.candidates.filter(CANDIDATE_TEXT).reset_index(drop=True)
    columns = text.reindex(rows).reset_index(drop=True).astype("string")
    columns.insert(0, PATIENT_ID, patients.index[owners])
    columns[LABEL] = _blank_if_unknown(np.append(cohort.candidate_labels, UNLABELLED)[rows])
    columns[PATIENT_LABEL] = _blank_if_unknown(cohort.patient_labels[owners])
    for name in patients.columns.drop(LABEL).difference(list(cohort.feature_names), sort=False):
        columns[name] = patients[name].to_numpy()[owners]
    for name in _visit_columns(cohort):
        visits = cohort.visits
        columns[name] = visits.names[owners]
        if visits.order:  # which their names do not show
            in_order = pd.unique(visits.names[np.argsort(visits.times)])
            columns[name] = pd.Categorical(columns[name], in_order, ordered=True)
    return rows, columns.assign(**as_columns(cohort.provenance))


def _blank_if_unknown(labels: Labels) -> pd.arrays.IntegerArray:
    return pd.arrays.IntegerArray(labels.astype(np.int8), labels == UNLABELLED)


def _gathered(view: Matrix, rows: Indices) -> Matrix:
    """The given rows of a view, with NaN where a patient has no candidate.

    Null would not do, because Parquet readers refuse null fixed-size lists.
    """
    values = np.full((len(rows), view.shape[1]), np.nan, np.float32)
    values[rows != _NO_CANDIDATE] = view[rows[rows != _NO_CANDIDATE]]
    return values


def _features(cohort: Cohort, rows: Indices) -> pd.DataFrame:
    return as_frame(
        _gathered(cohort.views[FEATURES], rows), cohort.feature_names, cohort.categories
    )


def _row_groups(cohort: Cohort, rows: Indices, columns: pd.DataFrame) -> Iterator[pa.Table]:
    leading = pa.Table.from_pandas(columns, preserve_index=False)
    step = max(_ROW_GROUP_CELLS // (1 + sum(view.shape[1] for view in cohort.views.values())), 1)
    for start in range(0, max(len(rows), 1), step):
        group = rows[start : start + step]
        arrays = dict(zip(leading.column_names, leading.slice(start, step).columns, strict=True))
        arrays |= _features(cohort, group).items()
        if PIXELS in cohort.views:
            pixels = _gathered(cohort.views[PIXELS], group)
            arrays[ROI] = pa.FixedSizeListArray.from_arrays(pixels.ravel(), pixels.shape[1])
        yield pa.table(arrays)


def _to_workbook(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(frame) >= _ROWS_OF_A_SHEET:
        raise InputError(f"A sheet cannot hold {len(frame):,} rows. Write .csv or .parquet.")
    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: object) -> object:
        if value is None or (isinstance(value, int | float) and math.isfinite(value)):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value)))
        text.data_type = "s"  # or else =1+1 would be a formula, and #N/A an error
        return text

    values = frame.astype(object).where(frame.notna(), None)
    sheet.append(list(map(cell, frame.columns)))
    for row in values.itertuples(index=False):
        sheet.append(list(map(cell, row)))
    book.save(path)


def _safe_text(cell: object) -> str:
    # Before Python 3.13, csv may leave a lone carriage return unquoted, where it starts a new row.
    return defuse(str(cell).replace("\r\n", "\n").replace("\r", "\n"))


def holds_decisions(path: Path) -> bool:
    optional = (VISIT, PROBABILITY, AUDIT, MODEL, *EXPLANATION_COLUMNS)
    return tuple(name for name in _header(path) if name not in optional) == DECISION_COLUMNS


def holds_scores(path: Path) -> bool:
    names = [name for name in _header(path) if name not in (VISIT, PROBABILITY, MODEL)]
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
    from cadsearch.data.formats.parquet import is_cohort

    names = [name for name in _header(path) if name not in CANDIDATE_TEXT]
    is_foreign = _is_parquet(path) and not is_cohort(path)
    return [] if is_foreign or tuple(names[: len(_LEADING)]) != _LEADING else names[len(_LEADING) :]


def _is_parquet(path: Path) -> bool:
    """Whether the file's content is Parquet.

    The name does not tell, because the first release wrote CSV into ``decisions.parquet``.
    """
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _header(path: Path) -> list[str]:
    if _is_parquet(path):
        from pyarrow.parquet import read_schema

        return list(read_schema(path).names)
    if path.suffix.lower() == ".xlsx" and is_zipfile(path):
        first, *added = pd.read_excel(path, sheet_name=None, nrows=0).values()
        return [] if added else list(first.columns)
    return list(_read(path, nrows=0).columns)


def _read(path: Path, columns: list[str] | None = None, nrows: int | None = None) -> pd.DataFrame:
    if _is_parquet(path):
        return pd.read_parquet(path, columns=columns)
    separator = "\t" if "\t" in pd.read_csv(path, nrows=0).columns[0] else ","
    return pd.read_csv(
        path, sep=separator, usecols=columns, nrows=nrows, dtype=str, na_filter=False
    )
