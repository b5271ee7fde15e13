"""The messy day: two people, two tabs, and pages left open."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import pytest
from bs4 import BeautifulSoup
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.urls import reverse

from clinic import records
from clinic.models import AlertThreshold, FluidReview, Patient, Schedule, Unit, Upload
from clinic.web.common.record_forms import this_minute
from clinic.web.patients.forms import WeekForm
from tests.clinic.api.client import add_model
from tests.clinic.web.filling import form_on, opened
from tests.clinic.writing import add, at


@pytest.fixture
def doctor(client_of, nephrologist):
    return client_of(nephrologist)


@pytest.fixture
def two_units(nephrologist, other_unit, doctor):
    """Returns the function by which the doctor switches to the other unit, in another tab."""
    nephrologist.units.add(other_unit)
    return lambda: doctor.post(reverse("choose-unit"), {"unit": other_unit.pk})


@pytest.fixture
def running(patient):
    return add(
        "sessions", started_at=this_minute() - timedelta(hours=1), uf_goal_ml=2000, planned_minutes=240
    )


def amending(record):
    return reverse("record-edit", args=[record.patient_id, records.kind_of(record).name, record.pk])


def page(name, session):
    return reverse(name, args=[session.patient_id, session.pk])


def test_a_result_is_stored_in_the_units_of_its_label(doctor, patient):
    form = opened(doctor, reverse("lab-new", args=[patient.pk]))
    Unit.objects.update(lab_units="si")

    redrawn = form.send(pth="150", sodium="13 8")
    assert "(pg/mL)" in redrawn.text
    form_on(redrawn).send(sodium="138")
    assert patient.labs.get(test="pth").value == 150


def test_amending_only_a_time_leaves_the_value(doctor, patient):
    form = opened(doctor, amending(add("labs", sampled_at=at(), test="pth", value=150.123456)))
    Unit.objects.update(lab_units="si")

    form.send(sampled_at="2024-03-04T09:00", why="Wrong hour")
    assert patient.labs.values_list("sampled_at", "value").get() == (at(60), 150.123456)


def test_the_second_to_save_a_schedule_is_told_and_then_keeps_both_changes(doctor, patient):
    address = reverse("patient-schedule", args=[patient.pk])
    first, second = opened(doctor, address), opened(doctor, address)
    first.send(monday="m")

    refused = second.send(friday="e")
    assert "Monday was No session, and is now Morning." in refused.text
    assert Schedule.objects.get().week == "m------"

    form_on(refused).send()
    assert Schedule.objects.get().week == "m---e--"


def test_of_two_saves_in_one_instant_only_one_is_stored(
    transactional_db, client_of, nurse, nephrologist, patient, monkeypatch
):
    address = reverse("patient-schedule", args=[patient.pk])
    forms = [opened(client_of(user), address) for user in (nurse, nephrologist)]
    write = WeekForm.write

    def write_slowly(form):
        # Long enough for the other save to pass its check, if nothing held it back.
        time.sleep(0.5)
        return write(form)

    def send(form, shift):
        try:
            return form.send(monday=shift).status_code
        finally:
            connection.close()

    monkeypatch.setattr(WeekForm, "write", write_slowly)
    with ThreadPoolExecutor(2) as pool:
        statuses = list(pool.map(send, forms, "me"))

    assert sorted(statuses) == [200, 302]
    assert Schedule.objects.get().week[0] == "me"[statuses.index(302)]


def test_two_people_who_change_one_setting_end_with_the_informed_choice(doctor, unit):
    address = reverse("unit-settings", args=[unit.pk])
    first, second = opened(doctor, address), opened(doctor, address)
    first.send(ktv_minimum="1.1", lab_units="si")

    form_on(second.send(ktv_minimum="1,3")).send()
    assert Unit.objects.values_list("ktv_minimum", "lab_units").get() == (1.3, "si")


def test_a_removed_unit_is_not_given_back(client_of, admin, nurse, unit, other_unit):
    third = Unit.objects.create(name="Hill", time_zone="UTC")
    nurse.units.add(other_unit)
    first, second = (opened(client_of(admin), reverse("user", args=[nurse.pk])) for _ in range(2))
    first.send(units=[unit.pk])

    refused = second.send(units=[unit.pk, other_unit.pk, third.pk])
    assert list(nurse.units.all()) == [unit]

    form_on(refused).send()
    assert list(nurse.units.all()) == [unit, third]


def test_a_new_time_zone_is_told_and_moves_no_untouched_time(doctor, patient):
    form = opened(doctor, amending(add("sessions", started_at=at(), pre_sbp=140)))
    adding = opened(doctor, reverse("bcm-new", args=[patient.pk]))
    Unit.objects.update(time_zone="Asia/Taipei")

    form_on(form.send(pre_sbp="150", why="Misread")).send()
    assert patient.sessions.values_list("started_at", "pre_sbp").get() == (at(), 150)

    refused = adding.send(measured_at="2024-03-04T08:00", oh_l="1")
    assert "and is now Asia/Taipei" in refused.text
    assert not patient.bcm.exists()
    form_on(refused).send()
    assert patient.bcm.get().measured_at == datetime(2024, 3, 4, tzinfo=UTC)


def test_a_threshold_lands_on_the_unit_shown(doctor, unit, two_units, monkeypatch):
    add_model("idh-live", status="approved")
    monkeypatch.setattr("clinic.modelling.alerts.presets", lambda version: {})
    form = opened(doctor, reverse("alert-threshold"))
    two_units()

    board = form.send(follow=True)
    assert AlertThreshold.objects.get().unit == board.wsgi_request.unit == unit


def test_a_new_patient_and_an_upload_land_on_the_unit_shown(doctor, unit, two_units):
    adding, uploading = opened(doctor, reverse("patient-new")), opened(doctor, reverse("uploads"), "Upload")
    two_units()

    adding.send(patient_id="P9", birth_date="1950-02-20")
    uploading.send(file=SimpleUploadedFile("list.csv", b"patient_id,birth_date\nP8,1950-02-20\n"))
    assert Patient.objects.get().unit == Upload.objects.get().unit == unit


@pytest.mark.parametrize("name", ["board", "today"])
def test_a_poll_stays_on_its_unit_until_the_user_loses_it(
    name, doctor, nephrologist, unit, running, two_units
):
    shown = BeautifulSoup(doctor.get(reverse(name)).content, "html.parser")
    poll = reverse(name) + "?" + shown.select_one("[data-poll]")["hx-get"].partition("?")[2]
    two_units()
    assert doctor.get(poll, headers={"HX-Request": "true"}).wsgi_request.unit == unit

    nephrologist.units.remove(unit)
    assert doctor.get(poll, headers={"HX-Request": "true"})["HX-Redirect"] == "/"


def test_a_form_of_a_lost_unit_lands_on_no_other(doctor, nephrologist, unit, two_units):
    uploading = opened(doctor, reverse("uploads"), "Upload")
    nephrologist.units.remove(unit)

    assert uploading.send(file=SimpleUploadedFile("list.csv", b"patient_id\nP8\n")).status_code == 404
    assert not Upload.objects.exists()


def test_the_second_to_close_a_session_keeps_what_they_typed(doctor, patient, running):
    first, second = (opened(doctor, page("session-close", running)) for _ in range(2))
    first.send(post_weight_kg="71", post_pulse="80")
    closed = patient.sessions.get()

    refused = second.send(post_weight_kg="70.5", post_sbp="120")
    assert "already closed" in refused.text
    assert records.values_of(patient.sessions.get()) == records.values_of(closed)

    form_on(refused).send()
    after = patient.sessions.values_list("ended_at", "post_weight_kg", "post_pulse", "post_sbp").get()
    assert after == (closed.ended_at, 70.5, 80, 120)


def test_a_bcm_decision_made_twice(doctor, patient):
    add("bcm", measured_at=at(), oh_l=-2.1, icw_l=27)
    add("bcm", measured_at=at(2), oh_l=1.4, icw_l=19)
    first, second = (opened(doctor, reverse("bcm-review")) for _ in range(2))

    assert [first.send("Reject").url for _ in range(2)] == [reverse("bcm-review")] * 2
    refused = second.send("Accept")
    assert "was flagged, and is now rejected" in refused.text
    assert patient.corrections.count() == 1

    form_on(refused).send()
    assert patient.bcm.get(measured_at=at()).review == "accepted"


def test_a_form_whose_record_was_removed_lists_what_was_typed(doctor, nurse, running):
    amendment, symptom = opened(doctor, amending(running)), opened(doctor, page("session", running), "entry")
    records.remove(running, nurse, "Wrong patient")

    assert "<dd>72,5</dd>" in amendment.send(pre_weight_kg="72,5").text
    assert "<dd>Left calf</dd>" in symptom.send(event="cramps", note="Left calf").text


def test_a_double_click_saves_once_and_raises_no_alarm(doctor, patient, running, monkeypatch):
    minute = this_minute()
    monkeypatch.setattr("clinic.web.charting.forms.this_minute", lambda: minute)
    add("dry_weights", set_on=date(2024, 1, 1), dry_weight_kg=70)
    clicks = [
        (amending(running), {"pre_weight_kg": "72,5"}),
        (page("session", running), {"uf_goal_ml": "2500"}),
        (page("session-close", running), {"post_weight_kg": "70.2"}),
        (reverse("patient-fluid", args=[patient.pk]), {"dry_weight_kg": "69.5", "reason": "Oedema"}),
    ]
    for address, typed in clicks:
        form = opened(doctor, address)
        assert [form.send(**typed).status_code for _ in range(2)] == [302, 302], address
    assert (patient.corrections.count(), FluidReview.objects.count()) == (3, 1)


def test_a_draft_plan_still_knows_what_it_showed(doctor, nurse, running):
    """It waits while a pressure is added, and someone else changes the plan meanwhile."""
    plan, pressure = (opened(doctor, page("session", running), button) for button in ("plan", "pressure"))
    records.correct(running, {"planned_minutes": 180}, nurse, "Transport")
    draft = {f"plan.{name}": plan[name] for name in plan.values} | {"plan.uf_goal_ml": "1500"}

    kept = form_on(pressure.send(sbp="120", follow=True, **draft), "plan")
    assert kept["uf_goal_ml"] == "1500"
    assert "was 240, and is now 180" in kept.send().text
