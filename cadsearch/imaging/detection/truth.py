"""What a truth file says of an image."""

from dataclasses import dataclass
from enum import Enum, auto


class Kind(Enum):
    UNKNOWN = auto()
    NORMAL = auto()
    LESION = auto()  # any abnormality but a calcification
    CALCIFICATION = auto()


@dataclass(frozen=True)
class Circle:
    """In the file's pixels. ``y`` counts from the top, or else from the bottom."""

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
