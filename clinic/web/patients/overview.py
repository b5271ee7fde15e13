"""How is this patient, and what changed? On one screen, and on one sheet for the monthly review."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from clinic.accounts import access
from clinic.care import concerns
from clinic.jobs import staleness
from clinic.models import Patient, Schedule, Stale, Summary
from clinic.models.summaries import REVIEW_TESTS
from clinic.web.common.guard import patient_view
from clinic.web.common.requests import SignedInRequest
from clinic.web.patients import labs
from clinic.web.patients.schedule import in_words

DRY_WEIGHTS = 8
SUMMARY_LAB_DAYS = 6
# A mean's label, its `Summary` field and its format.
MEANS = (
    ("Systolic before", "pre_sbp", "0 mmHg"),
    ("Lowest systolic", "nadir_sbp", "0 mmHg"),
    ("Systolic after", "post_sbp", "0 mmHg"),
    ("Gain between sessions", "gain_kg", "1 kg"),
    ("Ultrafiltration rate", "uf_rate", "1 mL/kg/h"),
    ("Weight after, against dry", "over_dry_weight_kg", "+1 kg"),
)
# A count's label, its field, and the field that it is out of.
COUNTS = (
    ("Low systolic", "nadir_sessions", "cuff_sessions"),
    ("Fall of 20 mmHg or more", "fall_sessions", "baseline_sessions"),
    ("Rate over the limit", "fast_sessions", "rate_sessions"),
)


@patient_view(access.CLINICIANS, "Overview")
def overview(request: SignedInRequest, patient: Patient) -> HttpResponse:
    context = _standing(patient)
    session = patient.sessions.with_neighbours().order_by("-started_at").first()
    state = session and session.state_at(timezone.now())
    risk = context["predictions"].get("idh-pre")
    context |= {
        "session": session,
        "state": state,
        # A risk is for one session, and says nothing once that is over.
        "risk": risk if state == "running" and risk and risk.at == session.started_at else None,
        "key_labs": [
            course
            for course in context["courses"]
            if course.latest.flag or (course.test.code in REVIEW_TESTS and not course.test.post_dialysis)
        ],
    }
    return render(request, "patients/overview.html", context)


@patient_view(access.CLINICIANS, "Monthly summary")
def monthly_summary(request: SignedInRequest, patient: Patient) -> HttpResponse:
    """Paper travels, so the sheet leaves out prognosis, whoever prints it."""
    context = _standing(patient)
    sheet = labs.sheet_of(context["courses"], SUMMARY_LAB_DAYS)
    return render(request, "patients/summary.html", context | {"sheet": sheet, "now": timezone.now()})


def _standing(patient: Patient) -> dict[str, Any]:
    today = patient.unit.today()
    summary = Summary.objects.filter(patient=patient).first()
    schedule = Schedule.objects.filter(patient=patient).first() or Schedule()
    courses = labs.courses_of(patient)
    dry_weights = list(patient.dry_weights.filter(set_on__lte=today).order_by("-set_on")[:DRY_WEIGHTS])
    predictions = patient.predictions.filter(is_current=True, family__in=["hydration", "idh-pre"])
    context = {
        "patient": patient,
        "summary": summary,
        "is_behind": Stale.objects.filter(patient=patient, topic=staleness.SUMMARIES).exists(),
        "courses": courses,
        "dry_weight": next(iter(dry_weights), None),
        "predictions": {row.family: row for row in predictions.defer("details")},
        "week": in_words(schedule.week),
        "week_is_set": bool(schedule.set_week),
        "lately_days": concerns.LATELY.days,
    }
    if summary and summary.sessions:
        context |= _recent_sessions(summary)
    if not patient.left_on:
        context["concerns"] = concerns.concerns(patient, summary, courses, today)
        context["changes"] = concerns.changes(patient, summary, courses, dry_weights, today)
    return context


def _recent_sessions(summary: Summary) -> dict[str, Any]:
    earlier, trail = summary.earlier or {}, summary.trail
    return {
        "counts": [
            (label, getattr(summary, part), getattr(summary, whole), earlier.get(part), earlier.get(whole))
            for label, part, whole in COUNTS
        ],
        "means": [
            (label, getattr(summary, field), earlier.get(field), pattern, trail[field])
            for label, field, pattern in MEANS
        ],
    }
