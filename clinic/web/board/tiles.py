"""What the board shows of each running session. It takes the same few queries for any number of chairs."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from operator import itemgetter
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery

from clinic import histories
from clinic.modelling.alerts import FAMILY
from clinic.models import Alert, AlertThreshold, ModelVersion, Patient, Prediction, Reading, Session, Unit
from clinic.web.board.trace import Trace
from predictors.hypotension.definitions import DEFINITIONS
from predictors.hypotension.labels import LONGEST_OPEN_SESSION, label_readings
from predictors.hypotension.live_rules import HORIZON_MINUTES

# An estimate speaks of the next ten minutes, so after that it says nothing.
FRESH = timedelta(minutes=HORIZON_MINUTES)
SHORT_NAMES = {"fall20": "Fall of 20", "nadir90": "Low systolic", "fall20_map10": "Fall of 20, or MAP of 10"}


@dataclass(frozen=True)
class Tile:
    session: Session
    # The session's cuff readings in order, each with its labels.
    cuffs: list[dict[str, Any]]
    last_heard: datetime | None
    prediction: Prediction | None
    alert: Alert | None
    version: ModelVersion | None
    threshold: AlertThreshold | None
    now: datetime

    @property
    def patient(self) -> Patient:
        return self.session.patient

    @property
    def cuff(self) -> dict[str, Any] | None:
        return self.cuffs[-1] if self.cuffs else None

    @property
    def elapsed(self) -> str:
        hours, minutes = divmod((self.now - self.session.started_at) // timedelta(minutes=1), 60)
        return f"{hours} h {minutes:02} min"

    @property
    def is_stale(self) -> bool:
        return self.now - (self.last_heard or self.session.started_at) > FRESH

    @property
    def silent_minutes(self) -> int:
        return (self.now - (self.last_heard or self.session.started_at)) // timedelta(minutes=1)

    @cached_property
    def no_estimate(self) -> str:
        """Why no risk is shown; empty where one is."""
        prediction = self.prediction
        if self.version is None:
            return "No model is approved."
        if self.last_heard is None:
            return "No reading has arrived."
        if prediction is None or prediction.at < self.session.started_at or self.now - prediction.at > FRESH:
            return "The latest readings have not been scored."
        return prediction.refusal

    @property
    def watched(self) -> str:
        return self.threshold.definition if self.threshold else next(iter(DEFINITIONS))

    @property
    def risks(self) -> list[dict[str, Any]]:
        """The two systolic definitions, and whichever raises alerts."""
        assert self.prediction
        return [
            {
                "definition": name,
                "name": SHORT_NAMES[name],
                "value": quantity["value"],
                "is_raised": bool(
                    self.threshold and name == self.watched and quantity["value"] >= self.threshold.risk
                ),
                "already": name in self.prediction.details["already_low"],
            }
            for name, quantity in self.prediction.values.items()
            if name in ("fall20", "nadir90", self.watched)
        ]

    @property
    def reasons(self) -> list[str]:
        """Those of the risk that is raised or else the highest, so that a low one's never reassure."""
        assert self.prediction
        main = max(self.risks, key=itemgetter("is_raised", "already", "value"), default=None)
        # A reading that is low now needs no explaining.
        return self.prediction.details["reasons"][main["definition"]] if main and not main["already"] else []

    @property
    def trace(self) -> Trace:
        return Trace(self.session, self.cuffs, self.now)


def tiles(
    patients: QuerySet[Patient],
    unit: Unit,
    version: ModelVersion | None,
    threshold: AlertThreshold | None,
    now: datetime,
) -> list[Tile]:
    """Those that need someone come first. The rest stay in order of name, so that a tile keeps its place."""
    since = now - LONGEST_OPEN_SESSION
    begun = Session.objects.filter(started_at__range=(since, now))
    heard = Reading.objects.filter(
        patient=OuterRef("patient"), measured_at__range=(OuterRef("started_at"), now)
    )
    sessions = list(
        begun.filter(Q(ended_at=None) | Q(ended_at__gt=now), patient__in=patients, patient__unit=unit)
        .exclude(Exists(begun.filter(patient=OuterRef("patient"), started_at__gt=OuterRef("started_at"))))
        .annotate(last_heard=Subquery(heard.order_by("-measured_at").values("measured_at")[:1]))
        .select_related("patient")
        .order_by("patient__family_name", "patient__given_name", "patient__identifier")
    )
    keys = [session.patient_id for session in sessions]
    cuffs = cuff_readings(sessions, unit, (since, now))
    current = Prediction.objects.filter(patient__in=keys, family=FAMILY, is_current=True, version=version)
    predictions = {prediction.patient_id: prediction for prediction in current}
    waiting = Alert.objects.filter(patient__in=keys, at__gte=since, acknowledged_at=None)
    starts = {session.patient_id: session.started_at for session in sessions}
    alerts = {
        alert.patient_id: alert
        for alert in waiting.select_related("threshold")
        if alert.at >= starts[alert.patient_id]
    }
    made = [
        Tile(
            session,
            cuffs.get(session.patient.identifier, []),
            session.last_heard,
            predictions.get(session.patient_id),
            alerts.get(session.patient_id),
            version,
            threshold,
            now,
        )
        for session in sessions
    ]
    return sorted(made, key=lambda tile: not (tile.alert or (tile.cuff and tile.cuff["nadir90"])))


def cuff_readings(
    sessions: list[Session], unit: Unit, span: tuple[datetime, datetime]
) -> dict[str, list[dict[str, Any]]]:
    """By patient identifier, these sessions' labelled cuff readings."""
    keys = [session.patient_id for session in sessions]
    only = {
        "sessions": Session.objects.filter(pk__in=[session.pk for session in sessions]),
        "readings": Reading.objects.filter(patient__in=keys, sbp__isnull=False, measured_at__range=span),
    }
    history = histories.load(Patient.objects.filter(pk__in=keys), only, unit.time_zone, only=only)
    labelled = label_readings(history.sessions, history.readings, history.patients, unit.nadir_limit)
    return labelled.rows_by_key("patient_id", named=True)
