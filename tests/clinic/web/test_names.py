"""Names are found and filed as in a dictionary, however the patient came in."""

import re
from datetime import date

import pytest
from django.db import connection

from clinic import records
from clinic.models import Patient
from clinic.models.patients import BY_NAME
from tests.clinic.ward_records import at, opened, person, rows, text
from tests.clinic.ward_records import set_clock as set_clock

IN_ORDER = ["Åberg", "Adams", "Dean", "de la Cruz", "Dell", "Łukasz", "Müller", "O’Brien", "Ødegård", "Zed"]


@pytest.mark.parametrize("address", ["/patients/", "/unit/", "/fluid-round/?show=all", "/board/", "/today/"])
def test_every_list_is_in_dictionary_order(unit, client_of, nephrologist, address):
    for name in reversed(IN_ORDER):
        opened(person(unit, name), at(0))

    page = text(client_of(nephrologist).get(address))
    assert list(dict.fromkeys(re.findall("|".join(IN_ORDER), page))) == IN_ORDER


@pytest.mark.parametrize(
    ("typed", "found"),
    [("muller", "Müller"), ("MÜLLER", "Müller"), ("o'brien", "O’Brien"), ("odegard", "Ødegård"),
     ("la cruz", "de"), ("иван", "Иванов")],
)  # fmt: skip
def test_a_name_is_found_as_a_plain_keyboard_types_it(unit, client_of, nurse, typed, found):
    for name in [*IN_ORDER, "Иванов"]:
        person(unit, name)
    assert list(rows(client_of(nurse).get("/patients/", {"q": typed}))) == [found]


def test_a_typed_or_corrected_name_is_filed(unit, nurse):
    values = {"patient_id": "A-1", "birth_date": date(1950, 1, 1), "family_name": "Müller"}
    records.add("patients", values, nurse, unit)
    patient = Patient.objects.get()
    assert patient.sort_name == "muller  a1"

    records.correct(patient, {"given_name": "Zoë"}, nurse, "Left out", seen=records.fingerprint(patient))
    assert Patient.objects.get().sort_name == "muller zoe a1"


def test_a_list_is_read_from_the_index_in_order(unit):
    if connection.vendor == "postgresql":
        # On so small a table the planner would rightly not trouble with an index.
        connection.cursor().execute("SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off")

    plan = Patient.objects.filter(unit=unit, left_on=None).order_by(*BY_NAME).values("pk").explain()
    assert "patients_by_name" in plan
    assert not re.search("TEMP B-TREE|Sort Key", plan)
