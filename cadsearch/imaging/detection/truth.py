"""What a truth file says of an image, and the labels that this gives its candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from cadsearch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats, Indices, Labels


class Kind(Enum):
    """The kind of finding that a truth file reports."""

    UNKNOWN = auto()
    NORMAL = auto()
    LESION = auto()  # any abnormality but a calcification
    CALCIFICATION = auto()


@dataclass(frozen=True)
class Circle:
    """A circle in the file's pixels. ``y`` counts from the top, unless ``from_bottom`` is set."""

    x: float
    y: float
    radius: float
    from_bottom: bool = False

    def centre(self, height: int) -> tuple[float, float]:
        """The x and y from the top left of an image of that height."""
        return self.x, height - 1 - self.y if self.from_bottom else self.y


@dataclass(frozen=True)
class Finding:
    """One row of a truth file. An abnormality may have no circle."""

    image: str
    patient: str
    kind: Kind
    circle: Circle | None = None

    @property
    def is_abnormal(self) -> bool:
        return self.kind in (Kind.LESION, Kind.CALCIFICATION)

    @property
    def is_target(self) -> bool:
        """Whether the detector is expected to find it, and is scored on it."""
        return self.kind is Kind.LESION and self.circle is not None


@dataclass(frozen=True, eq=False)
class Match:
    """The result of matching one image's candidates to its findings.

    Attributes:
        labels: Each candidate's label.
        lesions: For each positive candidate, the position of its finding; -1 for the others.
        found: The positions of the target findings whose circle holds a candidate's centre.
        has_stray_circle: Whether a circle's centre lies outside the image.
    """

    labels: Labels
    lesions: Indices
    found: frozenset[int]
    has_stray_circle: bool


def match(centres: Floats, findings: Sequence[Finding], shape: tuple[int, ...]) -> Match:
    """The match of an image's candidates to its findings.

    A candidate is negative only where the truth rules an abnormality out.
    """
    height, width = shape
    distances = np.full((len(centres), len(findings)), np.inf)  # in radii of each circle
    has_stray_circle = False
    for position, finding in enumerate(findings):
        if circle := finding.circle:
            x, y = circle.centre(height)
            has_stray_circle |= not (-1 <= x <= width and -1 <= y <= height)
            distances[:, position] = np.linalg.norm(centres - (x, y), axis=1) / circle.radius

    is_mapped = all(finding.circle or finding.kind is Kind.NORMAL for finding in findings)
    elsewhere = NEGATIVE if findings and is_mapped and not has_stray_circle else UNLABELLED
    labels = np.where((distances <= 1).any(axis=1), UNLABELLED, elsewhere).astype(np.int8)
    hits = (distances <= 1) & np.array([finding.is_target for finding in findings], bool)
    lesions = np.full(len(centres), -1)
    for candidate in np.flatnonzero(hits.any(axis=1)):
        labels[candidate] = POSITIVE
        lesions[candidate] = np.where(hits[candidate], distances[candidate], np.inf).argmin()
    found = frozenset(np.flatnonzero(hits.any(axis=0)).tolist())
    return Match(labels, lesions, found, has_stray_circle)
