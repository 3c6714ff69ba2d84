"""Successive halving: where the rungs are, and how well a trial must stand to go on from each."""

from collections.abc import Sequence

Standing = tuple[float, float]  # the objective, and the AUC that breaks its ties

SURVIVORS = (1 / 3, 1 / 8)  # the share of a family's trials that go on after one fold, and two

EPOCH_RUNGS = (1 / 4, 1 / 2)  # as shares of the first fold's epochs
EPOCH_SURVIVORS = (1 / 3, 1 / 4)


def bar(rivals: Sequence[Sequence[Standing]], rung: int, share: float) -> Standing | None:
    """The standing below which a trial is stopped, or None if no rival has reached the rung.

    Args:
        rivals: For each, its standings at the rungs that it reached.
    """
    reached = sorted(each[rung] for each in rivals if len(each) > rung)
    return reached[-min(int(share * len(rivals)) or 1, len(reached))] if reached else None
