"""Sessions as staff read them: each with its gain, rate, lowest pressure and what was charted."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import polars as pl
from django.utils import timezone

from clinic.frames import frame
from clinic.models import DryWeight, Patient, Session, SessionEvent
from predictors import clock
from predictors.dialysis import ultrafiltration
from predictors.hypotension.labels import label_readings
from predictors.schema.kinds import PRESCRIPTION
from predictors.schema.variables import VARIABLES

# A session that ends this much before its planned time is marked as shortened.
SHORTENED_BY_MINUTES = 15

TIME = clock.INSTANT
SPAN = {
    **dict.fromkeys(["pk", "patient_id"], pl.Int64()),
    **dict.fromkeys(["started_at", "ended_at"], TIME),
    **dict.fromkeys(["pre_sbp", "pre_dbp"], pl.Float64()),
}
CUFF = {name: (name, pl.Float64()) for name in ("sbp", "dbp", "map", "pulse")} | {
    "pk": ("pk", pl.Int64()),
    "patient_id": ("patient", pl.Int64()),
    "measured_at": ("measured_at", TIME),
}


@dataclass(frozen=True)
class Treatment:
    session: Session
    patient: Patient
    previous: Session | None
    dry_weight: DryWeight | None
    # Rows of `label_readings`.
    cuffs: list[dict[str, Any]]
    events: list[SessionEvent]

    @property
    def until(self) -> datetime:
        """The last moment that belongs to the session."""
        return self.session.span.covered_until

    @property
    def is_running(self) -> bool:
        return self.session.state_at(timezone.now()) in (Session.State.UPCOMING, Session.State.RUNNING)

    @property
    def minutes(self) -> float | None:
        session = self.session
        return session.ended_at and (session.ended_at - session.started_at) / timedelta(minutes=1)

    @property
    def minutes_short(self) -> int | None:
        short = self.minutes and self.session.planned_minutes and self.session.planned_minutes - self.minutes
        return round(short) if short and short >= SHORTENED_BY_MINUTES else None

    @property
    def is_overnight(self) -> bool:
        start, end = self.session.started_at, self.session.ended_at
        return end is not None and timezone.localdate(end) > timezone.localdate(start)

    @property
    def gain_kg(self) -> float | None:
        if self.previous is None:
            return None
        interval = self.session.started_at - self.previous.started_at
        return ultrafiltration.gain(self.session.pre_weight_kg, self.previous.post_weight_kg, interval)

    @property
    def over_dry_weight_kg(self) -> float | None:
        weight = self.session.pre_weight_kg
        return weight and self.dry_weight and weight - self.dry_weight.dry_weight_kg

    @property
    def reference_kg(self) -> float | None:
        """The weight that a rate is divided by."""
        if self.dry_weight:
            return self.dry_weight.dry_weight_kg
        if self.previous and self.gain_kg is not None:
            return self.previous.post_weight_kg
        return self.session.pre_weight_kg

    def rate(self, millilitres: float | None, minutes: float | None) -> dict[str, Any] | None:
        """In mL/kg/h, with the unit's flag."""
        if millilitres is None or not minutes or self.reference_kg is None:
            return None
        value = ultrafiltration.rate(millilitres, minutes, self.reference_kg)
        age = self.patient.age_on(timezone.localdate(self.session.started_at))
        return {"value": value, "flag": self.patient.unit.uf_limits.flag(value, minutes, age)}

    @property
    def achieved_rate(self) -> dict[str, Any] | None:
        return self.rate(self.session.uf_removed_ml, self.minutes)

    @property
    def nadir(self) -> dict[str, Any] | None:
        return min(self.cuffs, key=lambda cuff: cuff["sbp"], default=None)

    @property
    def other_values(self) -> list[tuple[str, str]]:
        found = ((VARIABLES[code], getattr(self.session, code)) for code in ("body_temp_c", *PRESCRIPTION))
        return [
            (one.label, one.show(value) if one.type == "number" else value) for one, value in found if value
        ]

    @property
    def symptoms(self) -> list[str]:
        return list(dict.fromkeys(event.get_event_display() for event in self.events if event.is_symptom))


def treatments(patient: Patient, sessions: list[Session]) -> list[Treatment]:
    """For consecutive sessions, newest first, in the same few queries however many they are."""
    if not sessions:
        return []
    first, last = sessions[-1], sessions[0]
    before = patient.sessions.filter(started_at__lt=first.started_at).order_by("-started_at").first()
    # The next session takes over the readings of one that was never closed.
    after = patient.sessions.filter(started_at__gt=last.started_at).order_by("started_at")[:1]
    cuffs = _cuffs(patient, [*after, *sessions], first.started_at, last.span.covered_until)
    events = list(
        SessionEvent.objects.filter(session__in=sessions).select_related("author").order_by("at", "pk")
    )

    first_day, last_day = timezone.localdate(first.started_at), timezone.localdate(last.started_at)
    newest_first = patient.dry_weights.order_by("-set_on")
    dry_weights = [
        *newest_first.filter(set_on__gt=first_day, set_on__lte=last_day),
        *newest_first.filter(set_on__lte=first_day)[:1],
    ]
    return [
        Treatment(
            session,
            patient,
            previous,
            next((row for row in dry_weights if row.set_on <= timezone.localdate(session.started_at)), None),
            [cuff for cuff in cuffs if cuff["session"] == session.pk],
            [event for event in events if event.session_id == session.pk],
        )
        for session, previous in zip(sessions, [*sessions[1:], before], strict=True)
    ]


def _cuffs(
    patient: Patient, sessions: list[Session], since: datetime, until: datetime
) -> list[dict[str, Any]]:
    readings = frame(patient.readings.filter(sbp__isnull=False, measured_at__range=(since, until)), CUFF)
    spans = pl.DataFrame([{name: getattr(session, name) for name in SPAN} for session in sessions], SPAN)
    born = pl.DataFrame({"patient_id": [patient.pk], "birth_date": [patient.birth_date]})
    labelled = label_readings(spans, readings, born, patient.unit.time_zone, patient.unit.nadir_limit)
    keys = spans.select("started_at", session="pk")
    return labelled.join(keys, on="started_at", maintain_order="left").to_dicts()
