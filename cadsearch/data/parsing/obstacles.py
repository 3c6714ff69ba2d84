"""One message for all the columns that stop a table from being read."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping

from cadsearch.data.parsing.cells import shown
from cadsearch.data.parsing.kinds import GROUPED, WITH_UNIT, Kind
from cadsearch.data.parsing.numbers import SEPARATOR_ADVICE, NumberColumn
from cadsearch.data.parsing.roles import Roles
from cadsearch.data.parsing.table import Table
from cadsearch.errors import InputError, listed

_MOST_SHOWN = 30


def refusal(table: Table, roles: Roles, columns: Mapping[NumberColumn, Kind]) -> InputError:
    """The error for a table with columns that cannot be features.

    ``columns`` has all of them, including those that alone would not stop the reading.
    """
    stray = {c: c.first_word for c, kind in columns.items() if kind is Kind.STRAY and c.first_word}
    lines = [
        f"{table.place(line, column.position)}: {shown(word)} is not a number."
        for column, (line, word) in list(stray.items())[:_MOST_SHOWN]
    ]
    if len(stray) > _MOST_SHOWN:
        lines.append(f"So it is in {len(stray) - _MOST_SHOWN:,} more columns.")
    if stray:
        lines[-1] += f" {_advice([word for _, word in stray.values()])}"
    for kind in (Kind.ID, Kind.FREE_TEXT, Kind.DATE, Kind.PATH):
        if names := [table.flag_value(c.position) for c in columns if columns[c] is kind]:
            lines.append(
                f"{table.source} has columns of {kind.value}: {listed(names, _MOST_SHOWN)}."
            )
    if roles.is_open:
        lines += _ways_out(table, roles, columns)
    return InputError("\n".join(lines))


def _advice(words: list[str]) -> str:
    if any(map(GROUPED.fullmatch, words)):
        return SEPARATOR_ADVICE
    if any(map(WITH_UNIT.fullmatch, words)):
        return "Correct it, and save numbers without their units."
    codes = [word for word in dict.fromkeys(words) if not re.search(r"[\d,=\n]", word)]
    if not codes:
        return "Correct it, or leave it empty if it is missing."
    flag = f"--missing-values {shlex.quote(','.join(codes))}"
    return f"Correct it, or if it means missing, leave it empty or add {flag}."


def _ways_out(table: Table, roles: Roles, columns: Mapping[NumberColumn, Kind]) -> Iterator[str]:
    blocking = [column.position for column, kind in columns.items() if kind is not Kind.CONSTANT]
    yield (
        "Name a column of categories with --categorical, and one to keep unlearnt with --keep. To "
        f"go on without {'them' if len(blocking) > 1 else 'it'}, add: {_ignoring(table, blocking)}"
    )
    # Exports name their bookkeeping alike, and some of it is numbers, which nothing would refuse.
    unused = {column.position for column in columns}
    for prefix in dict.fromkeys(_prefix(table.names[position]) for position in blocking):
        family = set(table.find_all(f"{prefix}*")) & set(roles.features.values())
        if prefix and not table.numbered and 0 < 2 * len(family - unused) < len(family):
            others = _ignoring(table, (n for n in blocking if n not in family), f"{prefix}*")
            names = listed([table.flag_value(position) for position in sorted(family - unused)])
            yield f"That leaves {names} as features. To drop those too, add instead: {others}"


def _prefix(name: str) -> str:
    return found[0] if (found := re.match(r"[^\W_]+[_. ]", name)) else ""


def _ignoring(table: Table, positions: Iterable[int], *patterns: str) -> str:
    # A comma would part the name in two, so a wildcard stands for it.
    names = [str(n + 1) if table.numbered else table.names[n].replace(",", "?") for n in positions]
    return f"--ignore {shlex.quote(','.join([*names, *patterns]))}"
