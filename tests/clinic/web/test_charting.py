from datetime import UTC, date, datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from clinic import records
from clinic.models import ModelVersion, Prediction, Stale
from clinic.web.common.record_forms import this_minute
from tests.clinic.web.filling import opened
from tests.clinic.writing import add, at, upload


@pytest.fixture
def client(client_of, nurse):
    return client_of(nurse)


@pytest.fixture
def running(patient):
    add("dry_weights", set_on=date(2024, 1, 1), dry_weight_kg=70)
    start = this_minute() - timedelta(hours=1)
    return add(
        "sessions", started_at=start, pre_weight_kg=73, pre_sbp=140, uf_goal_ml=2000, planned_minutes=240
    )


def url(name, session):
    return reverse(name, args=[session.patient_id, session.pk])


def close(client, session, **values):
    return opened(client, url("session-close", session)).send(**values, follow=True)


def predict(session):
    """A risk that rises with the goal, and that the model cannot give for the fastest plan."""
    version = ModelVersion.objects.create(
        family="idh-pre", status="approved", beats_baseline=True, held_out={}, baseline={}, seconds=0
    )
    curves = {"goal_ml": 2000, "planned_minutes": 240, "weight_kg": 70, "rate": [], "note": ""}
    curves |= {
        "goals_ml": [2000, 4000],
        "minutes": [180, 240],
        "risk": {"nadir90": [[0.3, 0.2], [None, 0.6]]},
    }
    Prediction.objects.create(
        patient=session.patient,
        family="idh-pre",
        version=version,
        at=session.started_at,
        quantities=[{"name": "nadir90", "label": "Low", "value": 0.2, "unit": "%", "low": None}],
        details={
            "started_at": session.started_at.isoformat(),
            "recent": {},
            "unit_rate": {},
            "what_if": curves,
        },
    )
    end = {
        "basis": "calculated",
        "running": True,
        "goal_l": [0, 4],
        "oh_l": [3.5, -0.5],
        "half_width_l": None,
        "start_weight_kg": None,
        "planned_goal_l": None,
    }
    details = {"tier": "baseline", "end_of_session": end, "pre_dialysis": {"at": [], "oh_l": []}}
    Prediction.objects.create(patient=session.patient, family="hydration", at=timezone.now(), details=details)
    Stale.objects.all().delete()


@pytest.mark.parametrize(
    ("goal", "minutes", "expected"),
    [
        ("2000", "240", ["7.1 mL/kg/h", ">20%<", ">1.5 L<"]),
        ("3000", "240", ["10.7 mL/kg/h", "Over 10", ">40%<", ">0.5 L<", "not saved", "starting plan"]),
        ("2000", "210", [">25%<"]),
        ("3000", "180", ["Over 13", "Outside the model’s experience"]),
        ("9000", "240", ["Outside the model’s experience", "No estimate"]),
        ("two", "0", ["needs a goal", "For a goal of 2,000 mL in 240 min"]),
    ],
)
def test_the_outlook_follows_the_plan(client, running, goal, minutes, expected):
    predict(running)
    page = client.get(url("session-outlook", running), {"uf_goal_ml": goal, "planned_minutes": minutes}).text
    assert [text for text in expected if text not in page] == []


def test_the_outlook_says_why_there_is_no_what_if(client, running):
    predict(running)
    prediction = Prediction.objects.get(family="idh-pre")
    prediction.details |= {"what_if": None, "no_what_if": "The curve is flat."}
    prediction.save()

    page = client.get(url("session-outlook", running), {"uf_goal_ml": 4000, "planned_minutes": 240}).text

    assert [text for text in (">20%<", "do not follow", "The curve is flat.") if text not in page] == []


def test_a_risk_is_hidden_once_its_inputs_are_corrected_but_not_for_a_new_plan(client, running, nurse):
    predict(running)
    records.correct(running, {"uf_goal_ml": 3000}, nurse, "Plan")
    assert ">40%<" in client.get(url("session", running)).text
    records.correct(running, {"pre_sbp": 90}, nurse, "Misread")
    page = client.get(url("session", running)).text
    assert "being worked out" in page
    assert ">40%<" not in page


def test_the_last_sessions_risk_is_never_shown_for_this_one(client, running):
    predict(running)
    Prediction.objects.update(at=running.started_at - timedelta(days=2))
    page = client.get(url("session", running)).text
    assert "No prediction" in page
    assert "No estimate" in page


@pytest.mark.parametrize(
    ("start", "end", "minutes"),
    [
        ("2024-03-04T22:00", "02:00", 240),
        ("2024-10-26T22:00", "06:00", 540),
        ("2024-03-30T22:00", "06:00", 420),
    ],
)
def test_an_overnight_session_lasts_its_real_time(client, patient, start, end, minutes):
    client.post(reverse("session-open", args=[patient.pk]), {"started_at": start})
    page = close(client, patient.sessions.get(), ended_at=end).text
    assert f"{minutes} min" in page
    assert "Overnight" in page


def test_a_new_york_evening_belongs_to_its_own_day(client_of, outsider, other_unit):
    patient = add("patients", birth_date=date(1950, 1, 1), unit=other_unit.name)
    client = client_of(outsider)
    client.post(reverse("session-open", args=[patient.pk]), {"started_at": "2024-01-15T19:30"})
    assert patient.sessions.get().started_at == datetime(2024, 1, 16, 0, 30, tzinfo=UTC)
    assert "Monday 15 Jan 2024, 19:30" in client.get(url("session", patient.sessions.get())).text


def test_a_shortened_session_keeps_its_reason(client, patient):
    session = add("sessions", started_at=at(), planned_minutes=240)
    assert "outside the session" in close(client, session, ended_at="07:50").text
    page = close(client, session, ended_at="11:00", early="Clotted circuit").text
    assert "Shortened by 60 min" in page
    assert "Clotted circuit" in page


def test_one_session_is_open_at_a_time(client, running):
    opening = reverse("session-open", args=[running.patient_id])
    assert client.get(opening).url == url("session", running)
    assert "still open" in client.post(opening, {"started_at": f"{timezone.localtime():%Y-%m-%dT%H:%M}"}).text
    assert running.patient.sessions.count() == 1


def test_a_pressure_can_be_repeated_within_the_minute_but_a_double_click_counts_once(
    client, running, monkeypatch
):
    minute = this_minute() - timedelta(minutes=1)
    monkeypatch.setattr("clinic.web.charting.forms.this_minute", lambda: minute)
    for sbp in (84, 84, 96):
        assert client.post(url("session", running), {"form": "pressure", "sbp": sbp}).status_code == 302
    assert list(running.patient.readings.order_by("measured_at").values_list("sbp", flat=True)) == [84, 96]


def test_a_missed_session_is_listed_but_is_no_session(client, patient):
    add("sessions", started_at=at())
    missed = reverse("session-missed", args=[patient.pk])
    assert "has a session on this day" in client.post(missed, {"date": "2024-03-04", "reason": "Snow"}).text
    assert "Snow" in client.post(missed, {"date": "2024-03-06", "reason": "Snow"}, follow=True).text
    assert patient.sessions.count() == 1


def test_gain_is_blank_after_a_gap_and_the_rate_uses_the_dry_weight_then_in_force(client, patient):
    upload(
        "dry_weights",
        *({"set_on": at(days=day).date(), "dry_weight_kg": kg} for day, kg in ((-9, 70), (2, 50))),
    )
    values = {"pre_weight_kg": 73, "post_weight_kg": 70.5, "uf_removed_ml": 3000}
    upload(
        "sessions", *({"started_at": at(days=day), "ended_at": at(240, day), **values} for day in (0, 2, 30))
    )
    rows = [
        row["charted"] for row in client.get(reverse("patient-sessions", args=[patient.pk])).context["rows"]
    ]
    assert [row.figures.gain_kg for row in rows] == [None, 2.5, None]
    assert [round(row.figures.achieved_rate.value, 1) for row in rows] == [15, 15, 10.7]


def test_query_counts_do_not_grow_with_the_record(client, patient, nurse):
    def chart(days):
        upload("sessions", *({"started_at": at(days=day), "pre_sbp": 140} for day in days))
        upload("readings", *({"measured_at": at(30 * n, day), "sbp": 100} for day in days for n in range(4)))
        upload("dry_weights", *({"set_on": at(days=day).date(), "dry_weight_kg": 70} for day in days))
        upload("bcm", *({"measured_at": at(n, day), "oh_l": 3 * n} for day in days for n in (0, 1)))
        for session in patient.sessions.order_by("-started_at")[: len(days) // 10]:
            records.note_event(session, session.started_at, "cramps", "", nurse)
            records.correct(session, {"pre_sbp": 141}, nurse, "Misread")
        pages = [
            reverse(name, args=[patient.pk])
            for name in ("patient-sessions", "patient-history", "patient-bcm")
        ]
        counts = []
        for page in [*pages, url("session", session), reverse("bcm-review")]:
            with CaptureQueriesContext(connection) as queries:
                assert client.get(page).status_code == 200
            counts.append(len(queries))
        return counts

    client.get(reverse("exports"))
    assert chart(range(10)) == chart(range(10, 70))


def test_no_page_reaches_another_patients_or_units_session(client, client_of, outsider, running):
    other = add("patients", patient_id="P2", birth_date=date(1950, 1, 1))
    for name in ("session", "session-outlook", "session-close"):
        assert client.get(reverse(name, args=[other.pk, running.pk])).status_code == 404
        assert client_of(outsider).get(url(name, running)).status_code == 404
    assert client.get(reverse("record-edit", args=[other.pk, "sessions", running.pk])).status_code == 404
