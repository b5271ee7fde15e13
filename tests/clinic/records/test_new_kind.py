"""A kind of record that the writer has never heard of needs only its own module and its table."""

import sys
from datetime import date

import pytest
from django.apps import apps
from django.db import connection, models
from django.test.utils import isolate_apps

from clinic import exporting, records
from clinic.accounts.actors import SYSTEM
from clinic.models import Patient, Upload, User
from clinic.records import kinds, registry
from clinic.refusal import Refusal
from tests.clinic.writing import add, check, upload

MODULE = """
import polars as pl

from clinic.accounts import access
from clinic.records.kind import RecordKind
from clinic.records.rules import Rule, remarks
from predictors.schema.kinds import Kind
from predictors.schema.variables import Variable

COLUMNS = ("patient_id", "date", "urine_ml")
URINE = Variable("urine_ml", "Urine", "mL", possible=(0, 5000))


class UrineVolumes(RecordKind):
    schema = Kind("urine", "Urine volumes", COLUMNS, COLUMNS, COLUMNS[:2], "date", own_variables=(URINE,))
    singular = "Urine volume"
    writers = access.NEPHROLOGISTS

    def questions(self, rows, unit):
        return remarks(rows, [Rule("urine_ml", pl.col("urine_ml") > 2000, "That is a lot.")])


KIND = UrineVolumes()
"""
MONDAY, TUESDAY = date(2024, 3, 4), date(2024, 3, 5)


@pytest.fixture
def urine_table(transactional_db, tmp_path, monkeypatch):
    # Defined apart, so that the other tables gain no relation to it.
    with isolate_apps("clinic"):

        class UrineVolume(models.Model):
            patient = models.ForeignKey(Patient, models.DO_NOTHING, related_name="+")
            upload = models.ForeignKey(Upload, models.DO_NOTHING, null=True, related_name="+")
            author = models.ForeignKey(User, models.DO_NOTHING, null=True, related_name="+")
            date = models.DateField()
            urine_ml = models.FloatField()

            class Meta:
                app_label = "clinic"

    apps.all_models["clinic"]["urinevolume"] = UrineVolume
    with connection.schema_editor() as editor:
        editor.create_model(UrineVolume)
    (tmp_path / "urine.py").write_text(MODULE)
    monkeypatch.setattr(kinds, "__path__", [*kinds.__path__, str(tmp_path)])
    registry.all_kinds.cache_clear()
    records.kind_named("urine").table = UrineVolume

    yield UrineVolume

    del apps.all_models["clinic"]["urinevolume"]
    apps.clear_cache()
    del sys.modules[f"{kinds.__name__}.urine"]
    registry.all_kinds.cache_clear()
    with connection.schema_editor() as editor:
        editor.delete_model(UrineVolume)


def test_a_new_kind_is_judged_stored_corrected_exported_and_undone(urine_table, patient, nurse):
    assert check("urine", {"date": MONDAY, "urine_ml": 9000}).counts.rejected == 1
    with pytest.raises(Refusal):
        add("urine", nurse, date=MONDAY, urine_ml=300)

    source = upload("urine", {"date": MONDAY, "urine_ml": 300})
    typed = add("urine", date=TUESDAY, urine_ml=250)
    assert check("urine", {"date": MONDAY, "urine_ml": 400}).conflicts.rows() == [
        (1, "urine_ml", "300", "400")
    ]
    assert records.correct(typed, {"urine_ml": 2500}, SYSTEM, "A slip").questions == ["That is a lot."]

    file = "".join(exporting.csv_chunks("urine", Patient.objects.all(), SYSTEM))
    assert file == "patient_id,date,urine_ml\nP1,2024-03-04,300\nP1,2024-03-05,2500\n"

    records.undo(source, SYSTEM)
    records.remove(typed, SYSTEM, "Wrong patient")
    assert not urine_table.objects.exists()
    assert [each.action for each in patient.corrections.order_by("pk")] == ["corrected", "removed"]
