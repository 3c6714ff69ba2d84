"""The fast reader for text tables, in which Arrow splits a whole block of regular lines.

A block with anything that Arrow might split otherwise than the line-by-line reader, or that needs
a note or a message, is left to that reader.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from cadsearch.data.formats.lines import Lines
from cadsearch.data.parsing.table import Batch


def regular_batch(lines: Lines, delimiter: str, width: int, length: int) -> Batch | None:
    """The rest of the current block, if each line is ``width`` cells, padded to ``length``."""
    if delimiter == " " or (block := lines.untried()) is None:
        return None
    first, count, text = block
    data = text.encode()
    if b'"' in data and not _is_plainly_quoted(data, delimiter):
        return None
    columns = _split(data, delimiter, length)
    if not columns or len(columns[0]) != count or _has_comment_or_empty_row(columns):
        return None
    if any(pc.max(pc.binary_length(padding)).as_py() for padding in columns[width:]):
        return None
    lines.skip_block()
    return Batch(np.arange(first, first + count), columns.__getitem__)


def _is_plainly_quoted(data: bytes, delimiter: str) -> bool:
    mark = re.escape(delimiter)
    cell = rf'("([^"\n]|"")*"|[^"\n{mark}]*)'
    whole = pc.match_substring_regex(pa.array([data]), rf"\A({cell}[\n{mark}])*{cell}\z")
    return whole[0].as_py() and b'" ' not in data


def _split(data: bytes, delimiter: str, length: int) -> list[pa.Array]:
    """The columns of a block, or an empty list if some line does not have ``length`` cells."""
    names = list(map(str, range(length)))
    try:
        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(delimiter=delimiter),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return []
    return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]


def _has_comment_or_empty_row(columns: list[pa.Array]) -> bool:
    if pc.any(pc.match_substring_regex(columns[0], "^[^[:alnum:]]*[#%]")).as_py():
        return True
    bare = np.arange(len(columns[0]))
    for cells in columns:
        is_filled = pc.match_substring_regex(cells.take(bare), "[[:alnum:]]")
        if not len(bare := bare[~is_filled.to_numpy(zero_copy_only=False)]):
            return False
    return True
