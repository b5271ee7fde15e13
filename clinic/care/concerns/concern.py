from enum import Enum, StrEnum, auto
from typing import NamedTuple


class Evidence(Enum):
    """The records that say more."""

    SESSIONS = auto()
    FLUID = auto()
    BCM = auto()
    LABS = auto()


class Direction(StrEnum):
    """What a concern suggests for the fluid plan. Of those that agree, the first comes first."""

    REACH = "Towards reaching the present dry weight"
    LOWER = "Towards a lower dry weight"
    GAINS = "Towards smaller gains between sessions"
    HIGHER = "Towards a higher dry weight"


class Concern(NamedTuple):
    """Something that needs attention, in the words that every page uses."""

    label: str
    detail: str
    evidence: Evidence
    urgent: bool = False
    points: Direction | None = None


def urgent_first(concerns: list[Concern]) -> list[Concern]:
    return sorted(concerns, key=lambda concern: not concern.urgent)
