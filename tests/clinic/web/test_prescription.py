"""The standing prescription, as a nephrologist writes it and as it reaches each way of planning a session."""

import pytest

from clinic import records
from clinic.accounts.actors import SYSTEM
from clinic.care.prescriptions import orders_at, starting_point
from clinic.models import AuditEntry, Patient, Schedule
from clinic.refusal import Refusal
from tests.clinic import ward_records
from tests.clinic.api.client import api_of
from tests.clinic.ward_records import NOW, at, finished, text
from tests.clinic.ward_records import set_clock as set_clock
from tests.clinic.web.filling import form_on, opened
from tests.clinic.writing import add, check
from tests.conftest import add_user

OVER_THE_GOAL = "Past the prescribed cap: the goal is 3000 mL, and the cap is 2500 mL."


@pytest.fixture
def capped(patient, nephrologist):
    add("dry_weights", set_on=at(30).date(), dry_weight_kg=70)
    add("prescriptions", nephrologist, prescribed_at=at(3), max_uf_goal_ml=2500, max_uf_rate=11)
    return patient


def page(patient, path):
    return f"/patients/{patient.pk}/{path}"


def questions(*sessions):
    return check("sessions", *sessions).questions["message"].to_list()


def test_each_order_keeps_its_own_date_and_author(patient, nephrologist, unit, client_of, set_clock):
    edit, colleague = page(patient, "prescription/edit/"), add_user("locum", "nephrologist", unit)
    set_clock(at(5))
    opened(client_of(nephrologist), edit).send(
        max_uf_goal_ml="2500", dialysate_temp="36", pinned_note="Slowly"
    )

    set_clock(NOW)
    form = opened(client_of(colleague), edit)
    for _ in "two clicks":
        assert form.send(max_uf_goal_ml="2200", dialysate_temp="").status_code == 302

    signed = [(each.text, each.since.author, each.since.prescribed_at) for each in orders_at(patient, NOW)]
    assert signed == [("Slowly", nephrologist, at(5)), ("2,200 mL", colleague, NOW)]
    assert patient.prescriptions.count() == 2
    assert "Dialysate temperature: lifted" in text(client_of(colleague).get(page(patient, "prescription/")))


def test_only_a_nephrologist_prescribes(patient, nurse):
    with pytest.raises(Refusal, match="Only a nephrologist"):
        add("prescriptions", nurse, prescribed_at=NOW, max_uf_goal_ml=9000)


@pytest.mark.parametrize(
    ("oldest_first", "expected"),
    [
        ([], None),
        ([180], 180),
        ([240, 180], 240),
        ([240, 180, 240], 240),
        ([240] * 8 + [180], 240),
        ([240, 240, 180, None], 240),
        ([240] * 8 + [270, 270], 270),
    ],
)
def test_without_a_prescription_a_one_off_is_not_carried_over(patient, oldest_first, expected):
    for place, minutes in enumerate(oldest_first):
        finished(patient, at(40 - 2 * place), None, planned_minutes=minutes)
    assert starting_point(patient, NOW).minutes == expected


def test_a_new_session_starts_from_the_prescription_and_says_what_it_dropped(patient, client_of, nurse):
    for days_ago, dialyser in ((6, "FX80"), (4, "FX80"), (2, "Solacea")):
        finished(patient, at(days_ago), None, planned_minutes=180, dialyser=dialyser)
    add("prescriptions", prescribed_at=at(1), planned_minutes=255, dialysate_sodium=138)

    response = client_of(nurse).get(page(patient, "sessions/open/"))
    form = form_on(response)
    assert [form[name] for name in ("planned_minutes", "dialysate_sodium", "dialyser")] == [
        "255",
        "138",
        "FX80",
    ]
    assert "Not carried over from the last session: planned duration 180 min, dialyser Solacea" in text(
        response
    )


def test_an_order_written_while_the_form_was_open_is_met_before_saving(patient, client_of, nurse):
    form = opened(client_of(nurse), page(patient, "sessions/open/"))
    add("prescriptions", prescribed_at=NOW, pinned_note="No heparin")

    assert "is now No heparin" in text(form.send())
    assert not patient.sessions.exists()


@pytest.mark.parametrize(
    ("session", "expected"),
    [
        ({"uf_goal_ml": 2500, "planned_minutes": 240}, []),
        ({"uf_goal_ml": 2310, "planned_minutes": 180}, []),
        ({"uf_goal_ml": 3000, "planned_minutes": 240}, [OVER_THE_GOAL]),
        (
            {"uf_goal_ml": 2400, "planned_minutes": 180},
            ["Past the prescribed cap: 2400 mL in 180 minutes is 11.43 mL/kg/h, and the cap is 11 mL/kg/h."],
        ),
        ({"uf_goal_ml": 3000, "started_at": at(5)}, []),
    ],
)
def test_a_file_is_warned_by_the_cap_of_its_day(capped, session, expected):
    assert questions({"started_at": at(1), **session}) == expected


def test_a_lifted_cap_asks_nothing(capped):
    add("prescriptions", prescribed_at=at(2), pinned_note="Back to usual")
    assert questions({"started_at": at(1), "uf_goal_ml": 4000}) == []


def test_with_no_dry_weight_the_rate_is_the_one_that_the_chart_shows(patient):
    add("prescriptions", prescribed_at=at(9), max_uf_rate=10)
    finished(patient, at(2), None, pre_weight_kg=62, post_weight_kg=60)

    [question] = questions(
        {"started_at": at(0), "pre_weight_kg": 64, "uf_goal_ml": 2520, "planned_minutes": 240}
    )
    assert "10.5 mL/kg/h" in question


def test_the_api_warns_and_keeps_a_reason(capped, nurse):
    sent = {
        "patient_id": "P1",
        "started_at": at(0).isoformat(),
        "uf_goal_ml": 3000,
        "cap_reason": "Breathless",
    }
    answer = api_of(nurse).post("/api/v1/sessions/", sent).json()
    assert (answer["warnings"], answer["record"]["cap_reason"]) == ([OVER_THE_GOAL], "Breathless")


@pytest.mark.parametrize(
    ("path", "more"),
    [("sessions/open/", {}), ("sessions/{}/", {}), ("history/sessions/{}/", {"why": "Weighed again"})],
)
def test_every_form_asks_for_the_reason_and_keeps_it(capped, client_of, nurse, path, more):
    pk = "{}" in path and ward_records.opened(capped, at(0), uf_goal_ml=2000, planned_minutes=240).pk
    form = opened(client_of(nurse), page(capped, path.format(pk)))
    assert "cap_reason" not in form.values

    asked = form.send(uf_goal_ml="3000", **more)
    assert OVER_THE_GOAL in text(asked)
    assert OVER_THE_GOAL in text(form_on(asked).send(cap_reason=" ", confirmed="yes"))
    assert not capped.sessions.filter(uf_goal_ml=3000).exists()

    assert form_on(asked).send(cap_reason="Breathless").status_code == 302
    assert capped.sessions.values_list("uf_goal_ml", "cap_reason").get() == (3000, "Breathless")


def test_one_reason_covers_one_plan(capped, client_of, nurse):
    session = add("sessions", started_at=at(0), uf_goal_ml=2800, planned_minutes=240, cap_reason="Breathless")
    client, chart = client_of(nurse), page(capped, f"sessions/{session.pk}/")

    assert OVER_THE_GOAL in text(opened(client, chart).send(uf_goal_ml="3000"))
    assert opened(client, f"{chart}close/").send().status_code == 302


def test_a_cap_written_during_a_session_shows_against_its_plan(patient, client_of, nurse):
    Schedule.objects.create(patient=patient, set_week="mmmmmmm")
    session = ward_records.opened(patient, at(0), uf_goal_ml=3000)
    add("prescriptions", prescribed_at=NOW, max_uf_goal_ml=2500, pinned_note="<b>Slowly</b>")

    client = client_of(nurse)
    assert "<b>Slowly</b> Cap 2,500 mL Past the cap" in text(client.get("/today/"))
    assert "Past the prescribed cap" in text(client.get(page(patient, f"sessions/{session.pk}/")))


@pytest.mark.parametrize(
    ("kind", "values", "line"),
    [
        (
            "prescriptions",
            {"prescribed_at": "2026-01-12T09:00:00Z", "max_uf_rate": 9.5, "pinned_note": "=Slowly"},
            "P1,2026-01-12T09:00:00+00:00,,,9.5,,,,,,,'=Slowly",
        ),
        ("absences", {"away_from": "2026-01-12", "whereabouts": "hospital"}, "P1,2026-01-12,hospital,,"),
    ],
)
def test_a_new_record_is_audited_scoped_exported_and_merged(
    patient, nephrologist, outsider, client_of, kind, values, line
):
    def exported(user):
        response = client_of(user).get(f"/exports/{kind}.csv")
        return b"".join(response.streaming_content).decode().splitlines()[1:]

    address, sent = f"/api/v1/{kind}/", {"patient_id": "P1", **values}
    assert api_of(outsider).post(address, sent).status_code == 400
    assert api_of(nephrologist).post(address, sent).status_code == 201

    assert [len(api_of(user).get(address).json()["results"]) for user in (nephrologist, outsider)] == [1, 0]
    assert (exported(nephrologist), exported(outsider)) == ([line], [])
    audited = AuditEntry.objects.filter(subject__istartswith=kind, user=nephrologist)
    assert set(audited.values_list("action", flat=True)) == {"change", "view", "export"}

    survivor = Patient.objects.create(identifier="P2", unit=patient.unit, birth_date=patient.birth_date)
    records.merge(patient, survivor, SYSTEM, "Registered twice")
    assert getattr(survivor, kind).count() == 1
