"""Codes that stand for a missing value: 999 in every column, or 0 in one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from cadsearch.data.categories import level_key
from cadsearch.data.parsing.levels import level_in
from cadsearch.data.parsing.table import Table


@dataclass(frozen=True)
class GapCodes:
    """The codes that mean a missing value, held as ``code_key`` spells them.

    Attributes:
        declared: As ``--missing-values`` takes them, with each column under its own name.
        everywhere: The codes for all columns.
        by_position: Those for one column.
    """

    declared: tuple[str, ...] = ()
    everywhere: frozenset[str] = frozenset()
    by_position: Mapping[int, frozenset[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, declared: Iterable[str], table: Table, features: Mapping[str, int]) -> "GapCodes":
        """The declared codes, matched to a table's columns.

        ``features`` has the positions of a model's columns, which the table may spell otherwise.
        """
        declared = tuple(dict.fromkeys(declared))
        everywhere = set()
        by_position: dict[int, frozenset[str]] = {}
        for column, code in map(split_code, declared):
            if column is None:
                everywhere.add(code_key(code))
            elif (position := features.get(column, table.find(column))) is not None:
                by_position[position] = by_position.get(position, frozenset()) | {code_key(code)}
        return cls(declared, frozenset(everywhere), by_position)

    def at(self, position: int) -> frozenset[str]:
        return self.everywhere | self.by_position.get(position, frozenset())


def split_code(declared: str) -> tuple[str | None, str]:
    """The column that a code is for, if it names one, and the code."""
    column, _, code = declared.rpartition("=")
    return (column.strip(), code.strip()) if column.strip("<> ") else (None, declared.strip())


def code_key(cell: str) -> str:
    """The form in which codes are compared: ``999.0`` is ``999``, ``Unknown`` is ``unknown``."""
    return level_key(level_in(cell))
