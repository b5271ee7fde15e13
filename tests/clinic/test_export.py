import csv
import io
from datetime import date

import pytest
from django.core.management import call_command

from clinic import exporting, records
from clinic.accounts.actors import SYSTEM
from clinic.models import AuditEntry, Patient
from predictors import History
from predictors.schema.kinds import KINDS
from tests.clinic.api.client import one_of_everything
from tests.clinic.writing import add, at, check, upload

ADDED_COLUMNS = {
    "sessions": ["chair", "cap_reason"],
    "patients": ["dialysis_days", "chair"],
    "readings": ["new_cuff"],
    "bcm": ["review"],
}


def exported(kind, *options):
    output = io.StringIO()
    call_command("export_data", kind, *options, stdout=output)
    return list(csv.DictReader(io.StringIO(output.getvalue())))


@pytest.mark.parametrize("kind", KINDS)
def test_an_empty_installation_exports_the_headings(unit, kind):
    (headings,) = exporting.csv_chunks(kind, Patient.objects.all(), SYSTEM)
    assert headings == ",".join([*KINDS[kind].columns, *ADDED_COLUMNS.get(kind, [])]) + "\n"


def test_text_cannot_run_in_a_spreadsheet_and_dates_keep_their_precision(unit):
    names = {"patient_id": "-7", "family_name": "=1+1", "given_name": "'t Hooft"}
    add("patients", **names, birth_date=date(1946, 1, 1), birth_date_precision="year", diabetes=False)
    [row] = exported("patients")
    assert [row[name] for name in names] == ["'-7", "'=1+1", "''t Hooft"]
    assert (row["birth_date"], row["diabetes"], row["height_cm"]) == ("1946", "no", "")


def test_lab_results_keep_their_signs_and_words_in_stored_units(patient):
    add(
        "labs",
        sampled_at=at(),
        test="crp",
        value=5,
        qualifier="<",
        original_text="<0.5",
        original_unit="mg/dL",
    )
    add("labs", sampled_at=at(), test="potassium", original_text="@haemolysed")
    assert [(row["value"], row["unit"]) for row in exported("labs")] == [
        ("<5", "mg/L"),
        ("'@haemolysed", "mmol/L"),
    ]


def test_times_are_each_units_own_and_numbers_stay_numbers(patient, other_unit):
    add("patients", patient_id="P2", birth_date=date(1950, 1, 1), unit="Harbour")
    add("bcm", measured_at=at(days=120), oh_l=-0.4, phi_50_khz=4.9, z_100_khz=480.0)
    add("bcm", patient_id="P2", measured_at=at(), oh_l=1 / 3, z_5_khz=600.0)
    harbour, first = exported("bcm")
    assert (first["measured_at"], first["oh_l"]) == ("2024-07-02T09:00:00+01:00", "-0.4")
    assert (harbour["measured_at"], float(harbour["oh_l"])) == ("2024-03-04T03:00:00-05:00", 1 / 3)
    assert list(first.items())[-3:] == [("z_5_khz", ""), ("z_100_khz", "480"), ("phi_50_khz", "4.9")]
    assert len(exported("bcm", "--patient", "P2")) == 1


def test_a_long_export_comes_in_chunks_with_every_row_once(unit, monkeypatch):
    monkeypatch.setattr(exporting, "CHUNK_CELLS", 200)
    upload("patients", *({"patient_id": name, "birth_date": date(1950, 1, 1)} for name in "ABC"))
    upload(
        "readings",
        *({"patient_id": name, "measured_at": at(n), "sbp": 90 + n} for name in "CAB" for n in range(9)),
    )
    assert len(list(exporting.csv_chunks("readings", Patient.objects.all(), SYSTEM))) == 4
    found = [(row["patient_id"], int(row["sbp"])) for row in exported("readings")]
    assert found == [(name, 90 + n) for name in "ABC" for n in range(9)]


def test_a_download_holds_only_the_users_unit_and_is_audited(patient, nurse, outsider, admin, client_of):
    records.correct(patient, {"family_name": "Test-A\u030angström"}, SYSTEM, "Spelling")

    def download(user, url="/exports/patients.csv"):
        return client_of(user).get(url)

    assert "Test-Ångström" in download(nurse).getvalue().decode("utf-8-sig")
    assert AuditEntry.objects.get(action="export", user=nurse).patients.get().patient_id == patient.pk
    assert b"P1" not in download(outsider).getvalue()
    assert download(outsider, f"/patients/{patient.pk}/exports/labs.csv").status_code == 404
    assert download(nurse, "/exports/users.csv").status_code == 404
    assert download(admin).status_code == 403


def test_alerts_export_with_their_answers(patient, nurse, client_of):
    one_of_everything(patient, nurse)
    answer = {
        "acknowledged_at": at(),
        "acknowledged_by": nurse,
        "actions": ["checked", "fluid"],
        "note": "=200 mL",
        "fluid_ml": 200,
    }
    patient.alerts.update(**answer)

    [row] = exported("alerts")
    assert list(row.values())[2:11] == [
        "nadir90", "0.4", "0.3", "2024-03-04T08:00:00+00:00", "nurse", "checked fluid", "'=200 mL", "200", "risk",
    ]  # fmt: skip
    for kind in ("alerts", "events", "missed_sessions"):
        url = f"/patients/{patient.pk}/exports/{kind}.csv"
        assert url in client_of(nurse).get(f"/patients/{patient.pk}/history/").text
        assert b"patient_id" in client_of(nurse).get(url).getvalue()
    assert AuditEntry.objects.get(action="export", user=nurse, subject="Alerts").patients.count() == 1


def test_another_installations_unit_is_replaced_only_where_that_is_no_guess(unit, other_unit):
    def rejected(*names):
        rows = ({"patient_id": name, "birth_date": date(1950, 1, 1), "unit": name} for name in names)
        return check("patients", *rows).counts.rejected

    assert [rejected("Lakeside"), rejected("Harbour", "Harbor"), rejected("Lakeside", "Hillside")] == [
        0,
        1,
        2,
    ]


def test_entries_and_missed_days_must_fit_the_sessions(patient):
    session = add("sessions", started_at=at(), ended_at=at(240))
    entries = [{"at": time, "event": "cramps"} for time in (at(30), at(-20), at(days=3))]
    checked = check("events", *entries)
    assert (checked.problems["row"].to_list(), checked.questions["row"].to_list()) == ([3], [2])

    source = upload("events", *entries[:2])
    assert session.events.count() == 2
    records.undo(source, SYSTEM)
    assert session.events.count() == 0

    days = [{"date": time.date(), "reason": "Snow"} for time in (at(), at(days=2))]
    assert check("missed_sessions", *days).problems["row"].to_list() == [1]


def test_an_imported_decision_never_overturns_a_persons_unasked(patient):
    measurement = add("bcm", measured_at=at(), oh_l=2)

    def status(review):
        return check("bcm", {"measured_at": at(), "oh_l": 2.0, "review": review}).statuses["status"].item()

    assert [status("flagged"), status("rejected")] == ["unchanged", "filled"]
    records.review_bcm(measurement, True, SYSTEM)
    assert [status("sound"), status("accepted"), status("rejected")] == [
        "unchanged",
        "unchanged",
        "conflicting",
    ]


def test_a_notebook_keeps_to_the_reviews_in_an_export(patient, tmp_path):
    records.review_bcm(add("bcm", measured_at=at(), oh_l=1), False, SYSTEM)
    records.review_bcm(add("bcm", measured_at=at(days=7), oh_l=2, quality=50), True, SYSTEM)
    (tmp_path / "bcm.csv").write_text("".join(exporting.csv_chunks("bcm", Patient.objects.all(), SYSTEM)))
    assert History.read(tmp_path).bcm["oh_l"].to_list() == [2]
