"""Runs the benchmarks named on the command line, or all of them, and prints a Markdown table."""

import argparse
import math
import sys
from importlib import import_module
from pathlib import Path

NAMES = (
    "boosting",
    "whole_sweep",
    "empty_trial",
    "script",
    "svm",
    "suspicion",
    "rbm",
    "networks",
    "gpu",
    "image_memory",
    "imaging",
    "reading",
    "scoring",
    "explaining",
    "reports",
    "two_workers",
    "cluster",
    "growth",
    "scale",
    "driver",
)

WITH_TABLES = ("accuracy", "search", "promise")  # they need real data

if sys.argv[1:] and sys.argv[1] in WITH_TABLES:
    sys.exit(import_module(f"benchmarks.{sys.argv[1]}.command").main(sys.argv[2:]))

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument(
    "names", nargs="*", help=f"accuracy, search, promise, or any of {', '.join(NAMES)}"
)
parser.add_argument("--alone", action="store_true", help="whole_sweep leaves out its slow peer")
parser.add_argument("--release", type=Path, metavar="FOLDER", help="compare with the code in it")
given = parser.parse_args()
if unknown := set(given.names) - set(NAMES):
    sys.exit(
        f"Choose accuracy, search, promise, or from {', '.join(NAMES)}; got {', '.join(unknown)}."
    )
if given.release and not (given.release / "cadsearch").is_dir():
    sys.exit(f"There is no cadsearch folder in {given.release}.")

names = [*given.names, "release"] if given.release else given.names or NAMES
arguments = {"whole_sweep": [given.alone], "release": [given.release and given.release.resolve()]}
print("| Work | Peer | cadsearch | Peer's | Ratio | Target | Quality |")
print("|---|---|---|---|---|---|---|")
for name in names:
    for row in import_module(f"benchmarks.{name}").run(*arguments.get(name, ())):
        verdict = "met" if row.ratio >= row.target else "**missed**"
        target = f"{row.target:.3g}×, {verdict}" if row.target else "none"
        ratio = f"{row.ratio:.0f}×" if row.ratio >= 20 else f"{row.ratio:.2f}×"
        against = f"{row.theirs:.3g} {row.unit} | {ratio} | {target}"
        against = "not run | |" if math.isnan(row.theirs) else against
        cells = (row.work, row.peer, f"{row.ours:.3g} {row.unit}", against, row.quality)
        print("|", " | ".join(cells), "|", flush=True)
