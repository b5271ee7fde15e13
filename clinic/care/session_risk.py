"""Which stored risk belongs to a session, and whether it still holds.

Only a patient's latest session is scored again when its values change. An earlier one keeps the risk that
staff saw, so every page must say when that was made from other values than those beside it.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Exists, OuterRef, Q

from clinic.models import Correction, Prediction, Session, Stale
from predictors.schema.kinds import BEFORE, PLAN, PRESCRIPTION

FAMILY = "idh-pre"
# What a risk before the session is made from. No model reads the dialyser's name.
INPUTS = tuple(code for code in (*BEFORE, *PLAN, *PRESCRIPTION) if code != "dialyser")
# What the risk during the session reads of the session itself.
LIVE_INPUTS = ("started_at", "pre_sbp", "pre_dbp", "pre_pulse")


@dataclass(frozen=True)
class SessionRisk:
    prediction: Prediction
    # The session's columns that held something else when it was made.
    changed: frozenset[str]

    @property
    def holds(self) -> bool:
        return not self.changed

    @property
    def holds_but_for_plan(self) -> bool:
        """Whether its what-if curves still hold, which give the risk under any plan."""
        return self.changed <= set(PLAN)


def risks_of(sessions: Sequence[Session], now: datetime, *, brief: bool = False) -> dict[int, SessionRisk]:
    """The last risk made for each session that has one, by the session's id.

    `brief` leaves the inputs, reasons and curves unread, for a list.
    """
    by_start = {(session.patient_id, session.started_at): session for session in sessions}
    predictions = Prediction.objects.filter(
        family=FAMILY,
        patient__in={session.patient_id for session in sessions},
        at__in={session.started_at for session in sessions},
    )
    if brief:
        predictions = predictions.defer("inputs", "reasons", "details")
    is_stale = Exists(Stale.objects.filter(patient=OuterRef("patient"), topic=FAMILY))

    latest: dict[int, Prediction] = {}
    unchecked: set[int] = set()
    for prediction in predictions.annotate(is_stale=is_stale).order_by("pk"):
        session = by_start.get((prediction.patient_id, prediction.at))
        # A withdrawn model's risk is history, and must not guide a session that is still to run.
        if session is None or (session.is_unfinished_at(now) and not prediction.is_current):
            continue
        prediction.patient = session.patient
        latest[session.pk] = prediction
        if prediction.is_stale or not prediction.is_current:
            unchecked.add(prediction.pk)

    # A refusal is worded from its inputs, so those are read together, and not one by one by the page.
    refused = {row.pk: row for row in latest.values() if row.refusal}
    if brief and refused:
        for pk, inputs in Prediction.objects.filter(pk__in=refused).values_list("pk", "inputs"):
            refused[pk].inputs = inputs

    # A worker has checked the others against the records as they are.
    doubtful = {session_id: row for session_id, row in latest.items() if row.pk in unchecked}
    later = _corrections_since(doubtful)

    return {
        session_id: SessionRisk(prediction, _net_changes(later.get(session_id, [])))
        for session_id, prediction in latest.items()
    }


def pressures_corrected_at(session: Session) -> datetime | None:
    """When a value that the live risk reads was last corrected or removed. Earlier estimates read the old one."""
    of_session = Q(kind="sessions", record_id=session.pk, new__has_any_keys=LIVE_INPUTS)
    overwritten = Q(kind="readings") & ~Q(action=Correction.Action.COMPLETED)
    corrections = session.patient.corrections.filter(of_session | overwritten, at__gte=session.started_at)

    span = session.span
    for correction in corrections.order_by("-at"):
        if correction.kind == "sessions":
            return correction.at
        was_measured_at = correction.old.get("measured_at") or correction.record_key["measured_at"]
        if span.covers(datetime.fromisoformat(was_measured_at)):
            return correction.at
    return None


def _corrections_since(predictions: Mapping[int, Prediction]) -> dict[int, list[Correction]]:
    """By session, the corrections made after its prediction, in order."""
    if not predictions:
        return {}

    later = defaultdict(list)
    for correction in Correction.objects.filter(kind="sessions", record_id__in=predictions).order_by("pk"):
        if correction.at > predictions[correction.record_id].made_at:
            later[correction.record_id].append(correction)
    return later


def _net_changes(corrections: Iterable[Correction]) -> frozenset[str]:
    """The inputs that a run of corrections left changed. One that was put back is not among them."""
    first: dict[str, object] = {}
    last: dict[str, object] = {}
    for correction in corrections:
        first = correction.old | first
        last |= correction.new
    return frozenset(code for code in INPUTS if first.get(code) != last.get(code))
