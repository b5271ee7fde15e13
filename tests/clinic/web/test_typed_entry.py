from datetime import date

import pytest
from django.urls import reverse

from clinic.models import Patient, Unit
from tests.clinic.web.filling import opened
from tests.clinic.writing import add, at

WHEN = "2024-03-04T08:00"


@pytest.fixture
def send(client_of, nurse, patient):
    client = client_of(nurse)
    return lambda name, *keys, **values: client.post(reverse(name, args=[patient.pk, *keys]), values)


@pytest.fixture
def amend(client_of, nurse):
    """Open the record's form, change some boxes, and send the rest back as the page gave them."""
    client = client_of(nurse)
    return lambda address, **changes: opened(client, address).send(**changes)


@pytest.mark.parametrize(("typed", "stored"), [("70,5", 70.5), (" 70.5 ", 70.5), ("70", 70)])
def test_either_decimal_mark_is_read(send, patient, typed, stored):
    send("bcm-new", measured_at=WHEN, oh_l="−0,4", weight_kg=typed)
    assert patient.bcm.values_list("oh_l", "weight_kg").get() == (-0.4, stored)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"uf_goal_ml": "1,800"}, "could mean either"),
        ({"uf_goal_ml": "2.5"}, "For 2.5 L, type 2500"),
        ({"pre_weight_kg": "nan"}, "Enter a number"),
        ({"pre_weight_kg": "9" * 400}, "between 2 and 300"),
        ({"pre_sbp": "80", "pre_dbp": "140"}, "below systolic"),
        ({"started_at": "2024-03-31T01:30"}, "clocks went forward"),
        ({"started_at": "0001-01-01T00:00"}, "before 1890"),
        ({"started_at": "2024-02-30T08:00"}, "Enter a date and time"),
    ],
)
def test_a_slip_is_named_beside_its_box_and_nothing_is_stored(send, patient, values, cause):
    errors = send("session-open", **{"started_at": WHEN} | values).context["form"].errors
    assert cause in errors[list(values)[-1]][0]
    assert not patient.sessions.exists()


def test_a_panel_is_typed_in_the_units_own_units_and_keeps_signs_and_words(send, patient):
    Unit.objects.update(lab_units="si")
    panel = {"sampled_at": WHEN, "creatinine": "804", "crp": "< 5", "potassium": "haemolysed"}
    assert set(send("lab-new", **panel, albumin="350").context["form"].errors) == {"albumin"}
    assert set(send("lab-new", **panel, sodium="13 8").context["form"].errors) == {"sodium"}
    assert not patient.labs.exists()
    send("lab-new", **panel)
    assert list(patient.labs.order_by("test").values_list("value", "qualifier", "original_text")) == [
        (pytest.approx(9.095, abs=0.001), "", "804"),
        (5, "<", "< 5"),
        (None, "", "haemolysed"),
    ]
    assert "already has another result" in send("lab-new", sampled_at=WHEN, crp="12").text


def test_a_corrected_result_shows_in_the_history_with_its_old_value(amend, patient, client_of, nurse):
    result = add("labs", sampled_at=at(), test="potassium", original_text="haemolysed")
    address = reverse("record-edit", args=[patient.pk, "labs", result.pk])
    assert "Give a reason" in amend(address, value="5,1").text
    amend(address, value="5,1", why="Repeated by the <lab>")
    page = client_of(nurse).get(reverse("patient-history", args=[patient.pk])).text
    assert "<del>haemolysed</del> → <ins>5.1 mmol/L</ins>" in page
    assert "Repeated by the &lt;lab&gt;" in page


def test_an_amendment_touches_only_what_was_changed(amend, patient):
    session = add("sessions", started_at=at(0.5), pre_weight_kg=154 / 2.2046226, pre_sbp=140)
    amend(reverse("record-edit", args=[patient.pk, "sessions", session.pk]), pre_sbp="150", why="Misread")
    Patient.objects.update(birth_date=date(1956, 7, 1), birth_date_precision="year")
    amend(reverse("patient-edit", args=[patient.pk]), given_name="Wren")
    assert [correction.old for correction in patient.corrections.order_by("pk")] == [
        {"pre_sbp": 140},
        {"given_name": None},
    ]


def test_a_corrected_pressure_drops_the_mean_that_went_with_the_old_one(amend, patient):
    reading = add("readings", measured_at=at(), sbp=70, dbp=40, map=50)
    amend(reverse("record-edit", args=[patient.pk, "readings", reading.pk]), sbp="170", why="Misread")
    assert patient.readings.values_list("sbp", "map").get() == (170, None)


def test_adding_a_patient_never_edits_another(client_of, nurse, patient):
    values = {
        "patient_id": "P1",
        "birth_date": patient.birth_date,
        "given_name": "Wren",
        "unit": patient.unit.name,
    }
    assert "already has this ID" in client_of(nurse).post(reverse("patient-new"), values).text
    client_of(nurse).post(reverse("patient-new"), values | {"patient_id": "P2", "diabetes": "unknown"})
    assert list(Patient.objects.order_by("pk").values_list("given_name", "diabetes")) == [
        ("", None),
        ("Wren", None),
    ]


def test_removing_a_death_entered_in_error_brings_the_patient_back(send, patient, client_of, nurse):
    send("outcome-new", date="2024-03-04", outcome="death")
    assert Patient.objects.get().left_because == "death"
    death = patient.outcomes.get()
    address = reverse("record-edit", args=[patient.pk, "outcomes", death.pk])
    opened(client_of(nurse), address, "Remove").send(why="Wrong patient")
    assert Patient.objects.get().left_on is None


def test_staff_cannot_amend_a_dry_weight(send):
    assert (
        send(
            "record-edit", "dry_weights", add("dry_weights", set_on=at().date(), dry_weight_kg=70).pk
        ).status_code
        == 403
    )
