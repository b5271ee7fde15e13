"""What a model says about one patient at one moment."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any, Self


@dataclass(frozen=True)
class Quantity:
    """A predicted value with its interval. The unit "%" marks a probability, held from 0 to 1."""

    label: str
    value: float
    unit: str
    low: float | None = None
    high: float | None = None

    @classmethod
    def around(cls, label: str, value: float, unit: str, half_width: float | None) -> Self:
        return cls(
            label, value, unit, *(() if half_width is None else (value - half_width, value + half_width))
        )


@dataclass(frozen=True)
class Input:
    code: str
    label: str
    value: float | None
    unit: str = ""
    measured: date | None = None


@dataclass(frozen=True)
class Estimate:
    """Either `values`, with the headline first, or a `refusal` that says why there are none."""

    patient_id: str
    # In the unit's local time, as are the times in `inputs` and `details`.
    at: datetime
    values: dict[str, Quantity] = field(default_factory=dict)
    refusal: str = ""
    # What the baseline says of the headline value, on the same scale.
    baseline: float | None = None
    inputs: Sequence[Input] = ()
    # The main reasons in plain words, worded as association.
    reasons: Sequence[str] = ()
    # What is particular to the family: a tier, a risk group, what-if curves.
    details: dict[str, Any] = field(default_factory=dict)
