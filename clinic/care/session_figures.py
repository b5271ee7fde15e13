"""A session's gain, reference weight and ultrafiltration rate, as every page shows them.

The arithmetic is `ultrafiltration.with_figures`, which the summaries apply to whole histories.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl

from clinic.models import Session, Summary
from predictors import clock
from predictors.dialysis import ultrafiltration

# The fields of a session that its figures are made from.
MEASUREMENTS = ("pre_weight_kg", "post_weight_kg", "uf_removed_ml", "planned_minutes")
_TIMES = ("started_at", "ended_at", "last_started_at")
_WEIGHTS = ("last_post_weight_kg", "dry_weight_kg")
_SCHEMA = pl.Schema(
    [(name, clock.INSTANT) for name in _TIMES] + [(name, pl.Float64()) for name in (*_WEIGHTS, *MEASUREMENTS)]
)


@dataclass(frozen=True)
class Rate:
    """An ultrafiltration rate in mL/kg/h, with what it was worked out from."""

    value: float
    flag: ultrafiltration.Flag | None
    millilitres: float
    minutes: float
    # False for the fluid that was really removed.
    is_planned: bool


@dataclass(frozen=True)
class SessionFigures:
    session: Session
    dry_weight_kg: float | None
    gain_kg: float | None
    gain_percent: float | None
    # The weight that a rate is divided by.
    reference_kg: float | None
    removed_ml: float | None
    treated_minutes: float | None
    uf_rate: float | None

    @property
    def over_dry_weight_kg(self) -> float | None:
        """How far the weight before dialysis is above the dry weight."""
        if self.session.pre_weight_kg is None or self.dry_weight_kg is None:
            return None
        return self.session.pre_weight_kg - self.dry_weight_kg

    @property
    def is_weight_doubtful(self) -> bool:
        """Whether the weight before dialysis does not fit the patient's others, as with a wheelchair."""
        return self._summary.doubts(self.session.started_at, self.session.pre_weight_kg)

    @property
    def is_gain_doubtful(self) -> bool:
        """Whether either weight behind the gain is doubtful, so that no mean counts it."""
        if self.gain_kg is None:
            return False
        return self.is_weight_doubtful or self._summary.doubts(*self.session.last_session)

    @property
    def goal_ml(self) -> float | None:
        """The goal that was set, or else the volume that would bring the patient to their dry weight."""
        if self.session.uf_goal_ml is None and self.over_dry_weight_kg is not None:
            return max(0, round(1000 * self.over_dry_weight_kg))
        return self.session.uf_goal_ml

    @property
    def achieved_rate(self) -> Rate | None:
        if self.uf_rate is None or self.removed_ml is None or self.treated_minutes is None:
            return None
        flag = self._flag(self.uf_rate, self.treated_minutes)
        return Rate(self.uf_rate, flag, self.removed_ml, self.treated_minutes, is_planned=False)

    def planned_rate(self, goal_ml: float | None, minutes: float | None) -> Rate | None:
        if goal_ml is None or not minutes or self.reference_kg is None:
            return None
        value = ultrafiltration.rate(goal_ml, minutes, self.reference_kg)
        return Rate(value, self._flag(value, minutes), goal_ml, minutes, is_planned=True)

    def rate_at(self, now: datetime) -> Rate | None:
        """The plan's rate until the session is over, and then what was achieved."""
        if self.session.is_unfinished_at(now):
            return self.planned_rate(self.goal_ml, self.session.planned_minutes)
        return self.achieved_rate

    @property
    def _summary(self) -> Summary:
        return getattr(self.session.patient, "summary", None) or Summary()

    def _flag(self, rate: float, minutes: float) -> ultrafiltration.Flag | None:
        patient = self.session.patient
        day = self.session.started_at.astimezone(patient.unit.zone).date()
        return patient.unit.uf_limits.flag(rate, minutes, patient.age_on(day))


def figures_of(
    sessions: Sequence[Session], dry_weights_kg: Mapping[int, float | None]
) -> dict[int, SessionFigures]:
    """The figures of each session, by its id. It makes no query for sessions read `with_neighbours`.

    `dry_weights_kg` holds, by the same ids, the dry weight in force on each session's day.
    """
    inputs = []
    for session in sessions:
        last_started_at, last_post_weight_kg = session.last_session
        times = [at and at.astimezone(UTC) for at in (session.started_at, session.ended_at, last_started_at)]
        measured = [getattr(session, name) for name in MEASUREMENTS]
        inputs.append([*times, last_post_weight_kg, dry_weights_kg.get(session.pk), *measured])

    rows = ultrafiltration.with_figures(pl.DataFrame(inputs, _SCHEMA, orient="row"))
    figures = rows.drop(*_TIMES, *MEASUREMENTS, "last_post_weight_kg").to_dicts()
    return {
        session.pk: SessionFigures(session, **row) for session, row in zip(sessions, figures, strict=True)
    }
