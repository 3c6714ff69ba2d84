"""Runs the manual's examples. To show what they print now: python -m tests.guides [PAGE...]

A ``text`` block shows some whole lines of what the ``sh`` block before it prints. To show another
line, add its first few words. Commands in ``bash`` blocks need other data, and are not run.
"""

import os
import re
import shlex
import shutil
import sys
from difflib import SequenceMatcher
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.running import Cadsearch

ROOT = Path(__file__).parents[1]
GUIDES = ROOT / "docs"
# The pages that are run, each with the public data that it reads.
DATA_OF = {
    "in-use": [],
    "own-models": [],
    "papers": [],
    "report": ["heart/heart_disease_uci.csv"],
    "tutorial": [],
    "visits": [],
}
BLOCK = re.compile(r"^```(?P<language>\w+)\n(?P<body>.*?)^```", re.DOTALL | re.MULTILINE)

_COMMAND = re.compile(r"(?:^|\s)(?:cadsearch|\S+\.sbatch) +([a-z]+(?: [^>]*)?)(?:>|$)")
_NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?")
_TOLERANCE = 0.01  # of a figure, since another processor rounds differently


def commands_in(script):
    """The words after ``cadsearch`` in each of a script's commands."""
    found = map(_COMMAND.search, script.replace("\\\n", " ").splitlines())
    return [shlex.split(each[1], comments=True) for each in found if each]


def outputs(guide, folder, data_folder):
    """Runs a guide. Yields each ``text`` block, with the lines that were printed before it."""
    for file in [*ROOT.glob("examples/own_[ms]*"), *(data_folder / x for x in DATA_OF[guide])]:
        shutil.copy(file, folder)
    printed = []
    for block in BLOCK.finditer((GUIDES / f"{guide}.md").read_text()):
        if block["language"] == "sh":
            ran = [Cadsearch(folder).run(*words) for words in commands_in(block["body"])]
            printed = [line for each in ran for line in _untimed(each.stderr + each.stdout)]
        elif block["language"] == "text":
            yield block, printed


def _untimed(output):
    """The lines, without a table's last column if that is of seconds."""
    end = None
    for line in output.splitlines():
        if line.rstrip().endswith("  Seconds"):
            end = line.index("  Seconds")
        elif not line.strip():
            end = None
        yield line[:end].rstrip()


def is_alike(shown, printed):
    """Whether two lines have the same words, and nearly the same numbers."""
    if _wording(shown) != _wording(printed):
        return False
    return all(map(_is_close, _NUMBER.findall(shown), _NUMBER.findall(printed)))


def _wording(line):
    return _NUMBER.sub("#", line).split()


def _is_close(shown, printed):
    first, second = (float(each.replace(",", "")) for each in (shown, printed))
    _, _, decimals = shown.partition(".")
    last_digit = 1.5 * 10 ** -len(decimals) if decimals else 0
    return abs(first - second) <= max(last_digit, _TOLERANCE * abs(first))


def closest(shown, printed):
    """The printed line that a shown one stands for."""

    def likeness(line):
        words = SequenceMatcher(None, _wording(shown), _wording(line)).ratio()
        letters = SequenceMatcher(None, shown, line).ratio()
        return line.startswith(shown), words, letters

    return max(printed, key=likeness) if shown else ""


def refresh(guide, data_folder):
    file = GUIDES / f"{guide}.md"
    text = file.read_text()
    with TemporaryDirectory() as folder:
        found = list(outputs(guide, Path(folder), data_folder))
    for block, printed in reversed(found):
        body = "".join(f"{closest(line, printed)}\n" for line in block["body"].splitlines())
        text = text[: block.start("body")] + body + text[block.end("body") :]
    file.write_text(text)


if __name__ == "__main__":
    for name in sys.argv[1:] or DATA_OF:
        refresh(name, Path(os.environ.get("CADSEARCH_TEST_DATA", "")).resolve())
