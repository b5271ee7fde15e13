"""What a model says about one patient at one time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Self

from predictors.reporting.details import EstimateDetails, NoDetails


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
        """A value in the middle of its interval, or alone where the width is unknown."""
        if half_width is None:
            return cls(label, value, unit)
        return cls(label, value, unit, value - half_width, value + half_width)


@dataclass(frozen=True)
class Input:
    """A value that the estimate was made from, in its stored unit."""

    code: str
    label: str
    value: float | None
    unit: str = ""
    measured: date | None = None


@dataclass(frozen=True)
class Estimate:
    """Either `values`, with the headline first, or a `refusal` that says why there is no headline.

    Only a session's forecast of the next cuff reading may stand in `values` beside a refusal.
    """

    patient_id: str
    # In the unit's local time, as are the times in `inputs` and `details`.
    at: datetime
    values: dict[str, Quantity] = field(default_factory=dict)
    refusal: str = ""
    # What the baseline says of the headline value, on the same scale.
    baseline: float | None = None
    inputs: Sequence[Input] = ()
    # The main reasons in the ward's words, worded as association. See `lab_wording` for how to quote a lab.
    reasons: Sequence[str] = ()
    # What is particular to the family: a tier, a risk group, what-if curves.
    details: EstimateDetails = field(default_factory=NoDetails)
