"""Runs the benchmarks named on the command line, or all of them, and prints a Markdown table."""

import sys
from importlib import import_module

NAMES = (
    "boosting",
    "whole_sweep",
    "empty_trial",
    "svm",
    "suspicion",
    "rbm",
    "reading",
    "two_workers",
    "scale",
    "driver",
)

if sys.argv[1:2] == ["accuracy"]:  # it needs real data, and has options and a table of its own
    sys.exit(import_module("benchmarks.accuracy.command").main(sys.argv[2:]))
if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"Choose accuracy, or from {', '.join(NAMES)}; got {', '.join(unknown)}.")
print("| Work | Peer | cadsearch | Peer's | Ratio | Target | Quality |")
print("|---|---|---|---|---|---|---|")
for name in sys.argv[1:] or NAMES:
    for row in import_module(f"benchmarks.{name}").run():
        verdict = "met" if row.ratio >= row.target else "**missed**"
        target = f"{row.target:.3g}×, {verdict}" if row.target else "none"
        costs = f"{row.ours:.3g} {row.unit} | {row.theirs:.3g} {row.unit}"
        ratio = f"{row.ratio:.0f}×" if row.ratio >= 20 else f"{row.ratio:.2f}×"
        print(
            f"| {row.work} | {row.peer} | {costs} | {ratio} | {target} | {row.quality} |",
            flush=True,
        )
