import pytest

from clinic import records
from clinic.accounts.actors import SYSTEM
from predictors.schema.lab_units import lab_display
from tests.clinic.writing import add, at, check

HAEMOGLOBIN = {"sampled_at": at(), "test": "hemoglobin"}


@pytest.fixture
def si_unit(unit, patient):
    unit.lab_units = unit.LabUnits.SI
    unit.save()


def test_a_range_is_given_in_the_units_that_the_ward_reads(si_unit):
    [message] = check("labs", HAEMOGLOBIN | {"value": 1.05}).problems["message"]
    assert "between 20 and 250 g/L" in message


def test_a_conflict_is_given_in_the_units_that_the_ward_reads(si_unit):
    add("labs", **HAEMOGLOBIN, value=10.5)
    assert check("labs", HAEMOGLOBIN | {"value": 11.2}).conflicts.rows() == [(1, "value", "105", "112")]


def test_amending_only_the_time_leaves_the_result_as_it_was(si_unit):
    result = {"value": 150.0, "qualifier": "<", "original_text": "<150", "original_unit": "pg/mL"}
    record = add("labs", sampled_at=at(), test="pth", **result)
    amended = records.correct(record, {"sampled_at": at(30)}, SYSTEM, "A slip").record
    assert {name: getattr(amended, name) for name in result} == result


@pytest.mark.parametrize(
    ("test", "si", "stored", "qualifier", "shown"),
    [
        ("crp", False, 0.04, "<", "<0.04"),
        ("crp", False, 5, "<", "<5"),
        ("crp", False, 0, ">", ">0"),
        ("crp", False, 4.04, "", "4.0"),
        ("ferritin", True, 2000, ">", ">2,000"),
        ("pth", True, 0.6 / 0.106, "<", "<0.6"),
    ],
)
def test_a_limit_keeps_its_digits(test, si, stored, qualifier, shown):
    assert lab_display(test, si).result(stored, qualifier) == shown
