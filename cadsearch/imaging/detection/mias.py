"""The conventions of mini-MIAS: its file names, its scale and its Info.txt."""

import re
from pathlib import PurePosixPath
from typing import Final

from cadsearch.errors import InputError
from cadsearch.imaging.detection.truth import Circle, Finding, Kind

SHAPE: Final = (1024, 1024)
SPACING_MM: Final = 0.2
KINDS: Final = {
    "NORM": Kind.NORMAL,
    "CALC": Kind.CALCIFICATION,
    **dict.fromkeys(("CIRC", "SPIC", "MISC", "ARCH", "ASYM"), Kind.LESION),
}

_NAME = re.compile(r"mdb(\d{3})", re.IGNORECASE)
_TISSUE_AND_CLASS = re.compile(rf" [FGD] (?P<code>{'|'.join(KINDS)})\b")
_ROW = re.compile(
    rf"(?P<image>mdb\d{{3}}){_TISSUE_AND_CLASS.pattern}( [BM])?"
    r"((?P<circle>( \d+(\.0)?){2} [1-9]\d*(\.0)?)| \*NOTE \d\*)?"
)


def patient_of(image: str) -> str | None:
    """The patient of a mini-MIAS image, or None for any other name.

    Images 2k − 1 and 2k are the two breasts of patient k.
    """
    name = _NAME.fullmatch(PurePosixPath(image).name)
    return f"P{(int(name[1]) + 1) // 2:03}" if name else None


def is_info(text: str) -> bool:
    return any(_ROW.match(_tidy(line)) for line in text.splitlines())


def parse_info(text: str, source: str) -> list[Finding]:
    """The findings in the text of Info.txt.

    Lines that look nothing like a row are the database's own notes, and are skipped.
    """
    findings = []
    for number, line in enumerate(map(_tidy, text.splitlines()), start=1):
        if not (_NAME.match(line) or _TISSUE_AND_CLASS.search(line)):
            continue
        row = _ROW.fullmatch(line)
        if not row or (row["code"] == "NORM" and row.end("code") < len(line)):
            raise InputError(
                f"{source}, line {number}: expected a row like 'mdb001 G CIRC B 535 425 197' "
                f"or 'mdb003 D NORM', but found {line!r}."
            )
        circle = None
        if row["circle"]:
            x, y, radius = map(float, row["circle"].split())
            circle = Circle(x, y, radius, from_bottom=True)
        image = row["image"]
        findings.append(Finding(image, str(patient_of(image)), KINDS[row["code"]], circle))
    return findings


def _tidy(line: str) -> str:
    """The line with single spaces between its fields. Copies of Info.txt also exist as CSV."""
    return " ".join(re.sub(r'[,;"]', " ", line).split())
