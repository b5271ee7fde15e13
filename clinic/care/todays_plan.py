"""A session's situation, read from the records: what must come off, the limits, and what the patient has tolerated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median

from clinic.care import prescriptions
from clinic.care.concerns.sessions import is_often_hypotensive
from clinic.care.goals import goal_to_dry_weight
from clinic.care.plan_choices import Situation
from clinic.care.sessions import ChartedSession, charted_sessions
from clinic.models import Summary
from predictors.dialysis.ultrafiltration import USUAL_MINUTES, Caps


@dataclass(frozen=True)
class TodaysPlan:
    situation: Situation
    # The patient's own, which `situation.caps` already includes.
    prescribed_caps: Caps
    # Newest first.
    recent: Sequence[ChartedSession]
    # Only for a patient whose pressure often falls, whose counts it has.
    hypotensive: Summary | None
    # Every choice rests on today's weight.
    is_weight_doubtful: bool

    @property
    def lows_at_tolerated_rate(self) -> int:
        """How many recent sessions had a low although they ran no faster than the rate that is called tolerated."""
        tolerated = round(self.situation.tolerated_rate or 0, 1)
        rates = [each.figures.uf_rate for each in self.recent if _had_a_low(each)]
        return sum(rate is not None and round(rate, 1) <= tolerated for rate in rates)


def worked_out(charted: ChartedSession) -> TodaysPlan | None:
    """The plan of an unfinished session whose patient is over a limit or often hypotensive. None for any other."""
    session, patient, unit = charted.session, charted.patient, charted.patient.unit
    dry_weight_kg = charted.figures.dry_weight_kg
    if not charted.is_unfinished or session.pre_weight_kg is None or dry_weight_kg is None:
        return None
    if session.pre_weight_kg <= dry_weight_kg:
        return None

    day = session.started_at.astimezone(unit.zone).date()
    age = patient.age_on(day)
    start = prescriptions.starting_point(patient, before=session.started_at)
    washback_ml = unit.washback_for(age)
    situation = Situation(
        dry_weight_kg,
        needed_ml=goal_to_dry_weight(session.pre_weight_kg, dry_weight_kg, washback_ml),
        washback_ml=washback_ml,
        usual_minutes=start.minutes or session.planned_minutes or USUAL_MINUTES,
        caps=unit.uf_limits.as_caps(dry_weight_kg, age).tightened(start.caps),
    )

    summary: Summary | None = getattr(patient, "summary", None)
    hypotensive = summary if summary and is_often_hypotensive(summary, unit, day) else None
    if not (situation.is_over_limit or hypotensive):
        return None

    earlier = patient.sessions.with_neighbours().filter(started_at__lt=session.started_at)
    recent = charted_sessions(patient, list(earlier.order_by("-started_at")[: prescriptions.RECENT_SESSIONS]))
    trusted = [each.figures for each in recent if not each.figures.is_gain_doubtful]
    gains = [figures.gain_kg for figures in trusted if figures.gain_kg is not None]
    situation = replace(
        situation,
        usual_gain_kg=fmean(gains) if gains else None,
        tolerated_rate=_tolerated_rate(recent) if hypotensive else None,
    )
    return TodaysPlan(situation, start.caps, recent, hypotensive, charted.figures.is_weight_doubtful)


def _tolerated_rate(sessions: Sequence[ChartedSession]) -> float | None:
    """The median rate of the sessions that had pressures charted, with no low one and no symptom."""
    rates = [
        each.figures.uf_rate
        for each in sessions
        if each.figures.uf_rate and each.cuffs and not each.symptoms and not _had_a_low(each)
    ]
    return median(rates) if rates else None


def _had_a_low(charted: ChartedSession) -> bool:
    return any(cuff["is_low"] for cuff in charted.cuffs)
