"""What the board shows of each running session. It takes the same few queries for any number of chairs."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from operator import itemgetter
from typing import Any

from clinic.care import histories
from clinic.care.chairs import FRESH, Chair
from clinic.modelling.alerts import FAMILY
from clinic.models import Alert, AlertThreshold, ModelVersion, Patient, Prediction, Reading, Session, Unit
from clinic.web.board.trace import Trace
from predictors.dialysis.session_span import LONGEST_SESSION
from predictors.hypotension.definitions import DEFINITIONS
from predictors.hypotension.labels import label_readings

SHORT_NAMES = {"fall20": "Fall of 20", "nadir90": "Low systolic", "fall20_map10": "Fall of 20, or MAP of 10"}


@dataclass(frozen=True)
class Tile:
    session: Session
    # The session's cuff readings in order, each with its labels.
    cuffs: list[dict[str, Any]]
    last_heard: datetime | None
    is_stale: bool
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
        if self.now - self.last_heard > FRESH:
            return f"Risk unknown until the next reading. The last was {self.silent_minutes} min ago."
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
                "already": name in self.prediction.idh_live_details["already_low"],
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
        return (
            self.prediction.idh_live_details["reasons"][main["definition"]]
            if main and not main["already"]
            else []
        )

    @property
    def trace(self) -> Trace:
        return Trace(self.session, self.cuffs, self.now)


def tiles(
    chairs: list[Chair],
    waiting: dict[int | None, Alert],
    unit: Unit,
    version: ModelVersion | None,
    threshold: AlertThreshold | None,
    now: datetime,
) -> list[Tile]:
    sessions = Session.objects.select_related("patient").in_bulk([chair.session_key for chair in chairs])
    cuffs = cuff_readings(list(sessions.values()), unit, (now - LONGEST_SESSION, now))
    current = Prediction.objects.filter(
        patient__in=[chair.patient_key for chair in chairs], family=FAMILY, is_current=True, version=version
    )
    predictions = {prediction.patient_id: prediction for prediction in current}
    return [
        Tile(
            session,
            cuffs.get(session.patient.identifier, []),
            chair.last_heard,
            chair.is_stale,
            predictions.get(chair.patient_key),
            waiting.get(chair.alert_key),
            version,
            threshold,
            now,
        )
        for chair in chairs
        if (session := sessions.get(chair.session_key))
    ]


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
    labelled = label_readings(
        history.sessions, history.readings, history.patients, unit.time_zone, unit.nadir_limit
    )
    return labelled.rows_by_key("patient_id", named=True)
