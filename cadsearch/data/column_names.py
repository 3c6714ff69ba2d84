"""The rules by which two column names count as the same."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache

from cadsearch.data.limits import MAX_COLUMNS

_SPACING = re.compile(r"[\s_\ufeff]+|(?<=[^\W\d])[-.](?=[^\W\d])")
_PERSON = re.compile(
    r"(patient|person|subject|participant|member|woman|pat|pt|subj)(id|nbr|no|nr|num|number|code|key)?"
    r"|mrn|pid|empi|ssn|(nhs|medicalrecord|hospital)(no|number)"
)
_UNNAMED = re.compile(r"unnamed:[\d.]+|level0|index|indexlevel\d+")

# Signs that say what is measured: EO% is a share, and EO# a count.
_SIGN = re.compile(r"[%#+<>]|-$")
_SIGN_WORDS = (
    {"%": "percent", "#": "number", "+": "plus", "-": "minus", "<": "lt", ">": "gt"},
    {"%": "pct", "#": "num", "+": "pos", "-": "neg", "<": "below", ">": "above"},
)
# By which a tool or a person tells apart two names that lost their signs.
_QUALIFIER = r"(perc|percent|percentage|pct|pc|p|number|num|n|count|abs|plus|pos|minus|neg)"
_TELLS_APART = re.compile(rf"[._]+(\d+|{_QUALIFIER})$|^{_QUALIFIER}[._]+", re.IGNORECASE)


@lru_cache(maxsize=2 * MAX_COLUMNS)
def name_key(name: str) -> str:
    """The form in which column names are compared.

    ``Patient ID``, ``patientID`` and ``patient_id`` have the same key.
    """
    # Spacing between digits does tell names apart: glcm_1_11 is not glcm_11_1.
    pieces = re.split(r"(?<=\d)[\s_]+(?=\d)", unicodedata.normalize("NFC", name.casefold()))
    return "_".join(_SPACING.sub("", piece) for piece in pieces)


def is_index_name(name: str) -> bool:
    """Whether pandas gives this name to a row index, or to a column that has no name."""
    return _UNNAMED.fullmatch(name_key(name)) is not None


def names_a_person(name: str) -> bool:
    """Whether a column of this name usually holds an id of the person, as ``patient_nbr`` does."""
    return _PERSON.fullmatch(name_key(name)) is not None


def matches(pattern: str, name: str) -> bool:
    """Whether a column name matches a pattern.

    ``*`` is any text and ``?`` any one character. Brackets are plain, as in ``Hb [g/l]``.
    """
    pattern, name = (re.sub(r"\s", "_", text.casefold()) for text in (pattern, name))
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def respellings(
    sought: Collection[str], present: Mapping[int, str], *, needs_traces: bool
) -> tuple[dict[str, int], dict[str, list[int]]]:
    """The sought names among those present, after R, janitor or SQL has rewritten either.

    Returns the position of each name that can be nothing else, and every name's candidates. With
    ``needs_traces``, a sign that vanished is not made up: ``eo`` need not be ``EO%``.
    """
    by_key = defaultdict(set)
    for position, name in present.items():
        for key in _bare_keys(name) | _spelled_keys(name):
            by_key[key].add(position)

    def having(keys: set[str], name: str) -> set[int]:
        found = set[int]().union(*(by_key[key] for key in keys))
        # No tool turns CD4+ into CD4-.
        return {n for n in found if not (_is_punctuated(name) and _is_punctuated(present[n]))}

    fitting = {x: having(_spelled_keys(x), x) or having(_bare_keys(x), x) for x in sought}
    claims = Counter(position for positions in fitting.values() for position in positions)
    for position in present.keys() - claims.keys():  # rivals, as EO..1 and eo_abs are to EO.
        for key in _bare_keys(_TELLS_APART.sub("", present[position])):
            by_key[key].add(position)

    settled = {}
    candidates = {}
    for name, positions in fitting.items():
        candidates[name] = sorted(positions | having(_bare_keys(name), name))
        if len(positions) != 1 or claims[position := min(positions)] > 1:
            continue
        pair = (name, present[position])
        is_spelled = any(
            _spelled_keys(one) & _bare_keys(other) for one, other in (pair, pair[::-1])
        )
        has_trace = not needs_traces or (_keeps_signs(*pair) and _keeps_signs(*pair[::-1]))
        if is_spelled or (has_trace and len(candidates[name]) == 1):
            settled[name] = position
    return settled, candidates


def _bare_keys(name: str) -> set[str]:
    """The keys of a name that has lost its punctuation and accents. R puts an X before a digit."""
    folded = unicodedata.normalize("NFKD", name.casefold())
    plain = "".join(letter for letter in folded if not unicodedata.combining(letter))
    prefixes = ("",) if plain[:1].isalpha() else ("", "x")
    spellings = (name_key(re.sub(r"\W", "_", plain.replace("μ", micro))) for micro in "μu")
    return {prefix + spelling for spelling in spellings for prefix in prefixes}


def _spelled_keys(name: str) -> set[str]:
    """The keys of a name whose signs are spelled out. One without signs has none."""
    spellings = {_SIGN.sub(lambda sign: f" {words[sign[0]]} ", name) for words in _SIGN_WORDS}  # noqa: B023
    return {key for spelling in spellings - {name} for key in _bare_keys(spelling.strip())}


def _keeps_signs(name: str, other: str) -> bool:
    """Whether the other name has a character for each of the name's, as R gives each sign a dot."""
    return not _SIGN.search(name) or len(other) >= len(name)


def _is_punctuated(name: str) -> bool:
    """Whether a name has punctuation that R's make.names, janitor and SQL would not leave."""
    return re.search(r"[^\w\s.]", name) is not None
