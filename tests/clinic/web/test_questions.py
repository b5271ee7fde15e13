"""What is unlikely but may be true is asked about, and stored only once it is confirmed."""

from datetime import date

import pytest
from django.apps import apps
from django.urls import reverse

from clinic import records
from clinic.models import AuditedPatient, AuditEntry, Patient
from tests.clinic.web.filling import confirm, opened, questions_on
from tests.clinic.writing import add, at


def everything_stored():
    """Every row of the application but the audit's, which rightly notes a look at a page."""
    audit = (AuditEntry, AuditedPatient)
    tables = apps.get_app_config("clinic").get_models(include_auto_created=True)
    return {table: list(table.objects.order_by("pk").values_list()) for table in tables if table not in audit}


@pytest.fixture
def doctor(client_of, nephrologist):
    return client_of(nephrologist)


@pytest.fixture
def session(patient):
    return add("sessions", started_at=at(), ended_at=at(240), pre_weight_kg=58, post_weight_kg=56.5)


@pytest.mark.parametrize(
    ("name", "typed", "question"),
    [
        ("session-open", {"started_at": "2024-03-06T08:00"}, "missed"),
        ("session-open", {"started_at": "2024-03-08T08:00", "pre_weight_kg": "85.3"}, "85.3 kg"),
        ("outcome-new", {"date": "2024-03-01", "outcome": "death"}, "last session"),
        ("outcome-new", {"date": "2024-03-01", "outcome": "transfer"}, "last session"),
        ("patient-edit", {"birth_date": "2024-06-01", "why": "Misread"}, "session"),
        ("patient-fluid", {"dry_weight_kg": "7.2", "reason": "First"}, "7.2 kg"),
    ],
)
def test_nothing_is_stored_until_it_is_confirmed(doctor, nurse, patient, session, name, typed, question):
    records.note_missed_session(patient, date(2024, 3, 6), "No transport", nurse)
    if name == "patient-fluid":
        today = patient.unit.today()
        add("sessions", started_at=at(days=(today - at().date()).days - 2), pre_weight_kg=74)
    form, before = opened(doctor, reverse(name, args=[patient.pk])), everything_stored()

    asked = form.send(**typed)
    assert question in questions_on(asked)
    assert everything_stored() == before

    assert confirm(asked).status_code == 302
    assert everything_stored() != before


def test_changing_a_value_asks_again(doctor, patient, session):
    form = opened(doctor, reverse("session-open", args=[patient.pk]))
    asked = form.send(started_at="2024-03-06T08:00", pre_weight_kg="85.3")

    assert "95.3 kg" in questions_on(confirm(asked, pre_weight_kg="95.3"))
    assert "85.3 kg" in questions_on(confirm(asked, pre_sbp="140"))
    assert patient.sessions.count() == 1

    confirm(asked, pre_weight_kg="58.3")
    assert patient.sessions.latest("started_at").pre_weight_kg == 58.3


def test_small_steps_of_one_day_count_together(doctor, patient):
    add("dry_weights", set_on=date(2024, 1, 1), dry_weight_kg=70)
    address = reverse("patient-fluid", args=[patient.pk])

    opened(doctor, address).send(dry_weight_kg="69.5", reason="Oedema")
    second = opened(doctor, address).send(dry_weight_kg="69", reason="Oedema")
    assert "1 kg lower" in questions_on(second)
    confirm(second)

    assert "1.5 kg lower" in questions_on(opened(doctor, address).send(dry_weight_kg="68.5", reason="Oedema"))
    assert patient.dry_weights.latest("set_on").dry_weight_kg == 69


def test_a_lab_panel_asks_too(doctor, patient):
    add("outcomes", date=date(2024, 3, 1), outcome="death")
    asked = opened(doctor, reverse("lab-new", args=[patient.pk])).send(potassium="5.1")
    assert "after the patient's death" in questions_on(asked)
    assert not Patient.objects.get().labs.exists()

    confirm(asked)
    assert patient.labs.get().value == 5.1


@pytest.fixture
def amending(patient, session):
    """The address that amends a session with one low pressure in it."""
    add("readings", measured_at=at(200), sbp=72, dbp=40)
    return reverse("record-edit", args=[patient.pk, "sessions", session.pk])


def test_removing_a_session_asks_about_its_pressures(doctor, patient, amending):
    form, before = opened(doctor, amending, "Remove"), everything_stored()

    asked = form.send(why="Wrong patient")
    assert questions_on(asked)
    assert everything_stored() == before

    confirm(asked)
    assert (patient.sessions.count(), patient.readings.count()) == (0, 0)


@pytest.mark.parametrize(
    "typed",
    [{"ended_at": "2024-03-04T10:00"}, {"started_at": "2024-03-05T08:00", "ended_at": "2024-03-05T12:00"}],
)
def test_a_session_that_is_retimed_asks_about_its_pressures(doctor, amending, typed):
    form, before = opened(doctor, amending), everything_stored()

    asked = form.send(**typed, why="Misread")
    assert questions_on(asked)
    assert everything_stored() == before
    assert confirm(asked).status_code == 302
