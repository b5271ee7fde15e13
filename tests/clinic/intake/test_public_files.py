"""Real files, as their publishers made them."""

import pytest

from clinic.models import Patient, Reading, Session
from tests.clinic.intake.conftest import counts


@pytest.mark.parametrize(
    ("folder", "rows"),
    [
        ("rio", {"patients": 6665, "outcomes": 6665}),
        ("nhanes", {"patients": 124, "labs": 679, "outcomes": 124}),
        ("hemobp", {"patients": 28, "sessions": 3955, "readings": 17615}),
    ],
)
def test_files_in_the_import_format_load_as_they_are(load, shared_data, folder, rows):
    for kind, count in rows.items():
        result = load(kind, (shared_data / folder / f"{kind}.csv").read_bytes())
        assert counts(result) == (count, 0, 0, 0)
        assert len(result["warnings"]) == (16 if kind == "sessions" else 0)


def test_a_publishers_patient_list_and_machine_logs_load_unedited(uploader, shared_data):
    folder = shared_data / "hemobp"
    uploader.drop((folder / "idp.csv").read_bytes())
    uploader.answer()
    uploader.press()
    assert (
        Patient.objects.filter(birth_date_precision="year", first_dialysis_date_precision="month").count()
        == 1072
    )

    uploader.drop((folder / "machine-log-1.csv").read_bytes())
    assert uploader.questions() == {"uf", "weightstart", "weightend"}
    uploader.answer(
        {"uf": "uf_rate|L/h", "weightstart": "pre_weight_kg|kg", "weightend": "post_weight_kg|kg"}
    )
    uploader.press(create_sessions="on")
    uploader.drop((folder / "machine-log-2.csv").read_bytes())
    uploader.press(create_sessions="on")

    sessions = Session.objects.order_by("started_at").values_list(
        "pre_weight_kg", "post_weight_kg", "body_temp_c"
    )
    assert list(sessions) == [(70, 68.2, 36.3), (72.8, 71.1, 36.5)]
    readings = Reading.objects.order_by("measured_at")
    assert list(readings.values_list("sbp", "uf_rate", "blood_flow")[:2]) == [(112, 750, 0), (None, 392, 198)]
    assert (readings.count(), readings.exclude(sbp=None).count()) == (34, 16)
