"""Finding a stored model's columns in a table, also after another tool has renamed them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from cadsearch.data.names import is_punctuated, rewritten_keys
from cadsearch.data.parsing.table import Table
from cadsearch.errors import InputError, listed


def find_features(
    features: Sequence[str], table: Table, taken: Collection[int]
) -> tuple[dict[str, int], tuple[str, ...]]:
    """Each feature's position, and a note on those found under another name."""
    found = {name: at for name in features if (at := table.find(name)) is not None}
    sought = [name for name in features if name not in found]
    options = _possible_columns(sought, table, {*taken, *found.values()}) if sought else {}
    claims = Counter(position for positions in options.values() for position in positions)
    renamed = {name: at[0] for name, at in options.items() if len(at) == 1 == claims[at[0]]}
    if missing := [name for name in sought if name not in renamed]:
        unclear = sorted({position for name in missing for position in options[name]})
        names = listed([repr(table.names[position]) for position in unclear])
        raise InputError(
            f"{table.source} lacks {len(missing)} of the {len(features)} columns needed: "
            f"{listed(list(map(repr, missing)), 10)}. Add them, or correct their names."
            + (f" It is unclear which is which among {names}." if unclear else "")
        )
    pairs = [f"{table.names[position]!r} as {name!r}" for name, position in renamed.items()]
    notes = (f"Columns whose punctuation differs from the model's are read: {listed(pairs)}.",)
    found |= renamed
    return {name: found[name] for name in features}, notes if renamed else ()


def _possible_columns(sought: list[str], table: Table, taken: set[int]) -> dict[str, list[int]]:
    by_key = defaultdict(set)
    for position in set(range(len(table.names))) - taken:
        for key in rewritten_keys(table.names[position]):
            by_key[key].add(position)
    return {
        name: [
            position
            for position in set().union(*(by_key[key] for key in rewritten_keys(name)))
            # No tool turns CD4+ into CD4-.
            if not (is_punctuated(name) and is_punctuated(table.names[position]))
        ]
        for name in sought
    }
