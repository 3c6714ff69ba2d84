"""When two column names are the same name."""

import re

_SPACING = re.compile(r"[\s_\ufeff]+|(?<=[^\W\d])[-.](?=[^\W\d])")
_UNNAMED = re.compile(r"unnamed:[\d.]+|level0|index|indexlevel\d+")


def name_key(name: str) -> str:
    """``Patient ID``, ``patientID`` and ``patient_id`` have one key."""
    # Spacing between digits does tell names apart: glcm_1_11 is not glcm_11_1.
    pieces = re.split(r"(?<=\d)[\s_]+(?=\d)", name.casefold())
    return "_".join(_SPACING.sub("", piece) for piece in pieces)


def is_index_name(name: str) -> bool:
    """Whether pandas gives this name to a row index, or to a column that has no name."""
    return _UNNAMED.fullmatch(name_key(name)) is not None
