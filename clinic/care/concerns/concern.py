from enum import Enum, auto
from typing import NamedTuple


class Evidence(Enum):
    """The records that say more."""

    SESSIONS = auto()
    FLUID = auto()
    BCM = auto()
    LABS = auto()


class Concern(NamedTuple):
    """Something that needs attention, in the words that every page uses."""

    label: str
    detail: str
    evidence: Evidence
    urgent: bool = False


def urgent_first(concerns: list[Concern]) -> list[Concern]:
    return sorted(concerns, key=lambda concern: not concern.urgent)
