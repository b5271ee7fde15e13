"""What the board shows of each running session. It takes the same few queries for any number of chairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from clinic.care.chairs import FRESH, Chair
from clinic.care.sessions import Cuff, cuffs_of
from clinic.modelling.alerts import FAMILY
from clinic.models import Alert, AlertThreshold, ModelVersion, Patient, Prediction, Session, Unit
from clinic.web.board.trace import Trace

SHORT_NAMES = {"fall20": "Fall of 20", "nadir90": "Low systolic", "fall20_map10": "Fall of 20, or MAP of 10"}
# A tile always shows these definitions, and also whichever raises alerts.
SYSTOLIC_DEFINITIONS = ("fall20", "nadir90")


class Risk(NamedTuple):
    """The risk of hypotension in the next ten minutes, by one definition."""

    definition: str
    name: str
    value: float
    # At or over the unit's alert threshold.
    is_raised: bool
    # The latest reading meets the definition.
    is_already_low: bool


@dataclass(frozen=True)
class Tile:
    chair: Chair
    session: Session
    cuffs: list[Cuff]
    prediction: Prediction | None
    alert: Alert | None
    version: ModelVersion | None
    threshold: AlertThreshold | None
    now: datetime

    @property
    def patient(self) -> Patient:
        return self.session.patient

    @property
    def is_stale(self) -> bool:
        return self.chair.is_stale

    @property
    def cuff(self) -> Cuff | None:
        return self.cuffs[-1] if self.cuffs else None

    @property
    def elapsed(self) -> str:
        hours, minutes = divmod((self.now - self.session.started_at) // timedelta(minutes=1), 60)
        return f"{hours} h {minutes:02} min"

    @property
    def silent_minutes(self) -> int:
        since = self.chair.last_reading_at or self.session.started_at
        return (self.now - since) // timedelta(minutes=1)

    @cached_property
    def no_estimate(self) -> str:
        """Why no risk is shown; empty where one is."""
        if self.version is None:
            return "No model is approved."
        if self.chair.last_reading_at is None:
            return "No reading has arrived."
        if self.now - self.chair.last_reading_at > FRESH:
            return f"Risk unknown until the next reading. The last was {self.silent_minutes} min ago."

        prediction = self.prediction
        if prediction is None or prediction.at < self.chair.last_reading_at:
            return "The latest readings have not been scored."
        return prediction.refusal

    @cached_property
    def risks(self) -> list[Risk]:
        if self.prediction is None:
            return []

        threshold = self.threshold
        shown = {*SYSTOLIC_DEFINITIONS, threshold.definition} if threshold else SYSTOLIC_DEFINITIONS
        already_low = self.prediction.idh_live_details["already_low"]
        return [
            Risk(
                definition,
                SHORT_NAMES[definition],
                quantity["value"],
                is_raised=threshold is not None and threshold.is_reached(definition, quantity["value"]),
                is_already_low=definition in already_low,
            )
            for definition, quantity in self.prediction.values.items()
            if definition in shown
        ]

    @property
    def reasons(self) -> list[str]:
        """The reasons for the risk that is raised, or else the highest, so that a low one's never reassure."""
        main = max(self.risks, key=attrgetter("is_raised", "is_already_low", "value"), default=None)
        # A reading that is low now needs no explaining.
        if self.prediction is None or main is None or main.is_already_low:
            return []
        return self.prediction.idh_live_details["reasons"][main.definition]

    @property
    def trace(self) -> Trace:
        return Trace(self.session, self.cuffs, self.now)


def tiles(
    chairs: Sequence[Chair],
    alerts: Mapping[int, Alert],
    unit: Unit,
    version: ModelVersion | None,
    threshold: AlertThreshold | None,
    now: datetime,
) -> list[Tile]:
    """A tile for each chair whose session is still there. `alerts` holds the waiting ones, by patient."""
    session_ids = [chair.session_id for chair in chairs]
    sessions = Session.objects.with_neighbours().select_related("patient").in_bulk(session_ids)
    cuffs = cuffs_of(list(sessions.values()), unit)

    patient_ids = [chair.patient_id for chair in chairs]
    current = Prediction.objects.current(FAMILY).filter(patient__in=patient_ids, version=version)
    predictions = {prediction.patient_id: prediction for prediction in current}

    return [
        Tile(
            chair,
            sessions[chair.session_id],
            cuffs=[cuff for cuff in cuffs[chair.session_id] if cuff["measured_at"] <= now],
            prediction=predictions.get(chair.patient_id),
            alert=alerts.get(chair.patient_id),
            version=version,
            threshold=threshold,
            now=now,
        )
        for chair in chairs
        if chair.session_id in sessions
    ]
