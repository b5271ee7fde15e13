"""How far the records are from allowing a model."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Count:
    """One thing that training needs enough of."""

    have: int
    need: int
    # Completes "140 of 200 …", as in "sessions with a cuff reading".
    of: str

    @property
    def is_met(self) -> bool:
        return self.have >= self.need

    def __str__(self) -> str:
        return f"{self.have:,} of {self.need:,} {self.of}"


@dataclass(frozen=True)
class Readiness:
    """Why training would refuse, with the counts behind that. Both are empty where it would go ahead."""

    refusal: str = ""
    counts: Sequence[Count] = ()
