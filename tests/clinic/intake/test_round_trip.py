"""Export, then import, is the identity."""

from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest
from django.db import transaction
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from clinic import exporting, records
from clinic.accounts.actors import SYSTEM
from clinic.intake.files.answers import Answers, Decision
from clinic.intake.files.examining import examine
from clinic.models import Patient
from clinic.records import columns
from predictors.schema.kinds import KINDS
from predictors.schema.variables import LAB_TESTS

AWKWARD = ["=1+1", "'=x", "<b>x</b>", "-", "NA", "00123", 'a "b", c', "a;b\tc", "a\r\nb", "Müller", "王伟"]
TEXT = st.sampled_from(AWKWARD) | st.text(st.characters(exclude_categories=["C"]), min_size=1, max_size=12)
# These begin in the hour that London has twice.
FIRST_TIME = datetime(2022, 10, 30, 0, 30, tzinfo=UTC)


def values(variable):
    match variable.type:
        case "number":
            low, high = variable.possible
            return st.floats(low, high) | st.floats(low, high).map(lambda value: round(value, 3))
        case "choice":
            return st.sampled_from(list(variable.choices))
        case "flag":
            return st.booleans()
        case "date":
            return st.dates(date(2000, 1, 1), date(2022, 1, 1))
        case _:
            return TEXT


@st.composite
def record(draw, kind, number):
    row = {"patient_id": "P1"}
    for variable in KINDS[kind].variables[1:]:
        if variable.type != "time" and variable.code not in ("unit", "value"):
            optional = variable.code not in KINDS[kind].required
            row[variable.code] = draw(values(variable) | st.none() if optional else values(variable))
    at = FIRST_TIME + timedelta(days=number, microseconds=draw(st.integers(0, 3_600_000_000)))
    row |= dict.fromkeys(("started_at", "measured_at", "sampled_at"), at) | {
        "ended_at": at + timedelta(hours=4)
    }
    for name in ("dbp", "pre_dbp", "post_dbp"):
        if row.get(name) and row[name] >= (row[name.replace("dbp", "sbp")] or 999):
            row[name] = None
    if kind == "patients":
        row |= {
            "patient_id": draw(TEXT) + str(number),
            "birth_date": draw(st.dates(date(1920, 1, 1), date(1998, 1, 1))),
        }
        row |= {
            f"{name}_precision": draw(st.sampled_from(["day", "month", "year"]))
            for name in columns.IMPRECISE_DATES
        }
    if kind == "labs":
        row["value"] = draw(values(LAB_TESTS[row["test"]]) | st.none())
        row["qualifier"] = None if row["value"] is None else draw(st.sampled_from([None, "<", ">="]))
        row["original_text"] = draw(st.sampled_from(["haemolysed", "n/a", "-", "see note, below"]))
    if kind == "bcm":
        row |= {name: draw(st.floats(0, 2000) | st.none()) for name in ("z_5_khz", "phi_7.5_khz")}
    return row


def exported(kind):
    return "".join(exporting.csv_chunks(kind, Patient.objects.all(), SYSTEM)).encode()


@pytest.mark.parametrize("kind", KINDS)
@settings(
    max_examples=6,
    deadline=None,
    derandomize=True,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(data=st.data())
def test_an_export_imports_as_it_was(kind, patient, unit, data):
    rows = pl.DataFrame([data.draw(record(kind, number)) for number in range(3)])

    def imported(file):
        found = examine(lambda: file, Answers(kind), SYSTEM, unit)
        assert not found.report.obstacles(Decision()), (found.report.questions, found.report.problems, file)
        return found

    with transaction.atomic():
        stored = records.store(records.check(kind, rows, SYSTEM, unit)).new
        file = exported(kind)
        assert imported(file).report.new == 0
        transaction.set_rollback(True)
    with transaction.atomic():
        if (found := imported(file)).checked:
            records.store(found.checked)
        assert (found.report.new, exported(kind)) == (stored, file)
        transaction.set_rollback(True)
