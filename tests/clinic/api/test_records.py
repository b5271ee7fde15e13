from datetime import UTC, datetime, timedelta

import pytest

from clinic.models import AuditEntry, Correction, LabResult, Patient, Reading, Session
from tests.clinic.api.client import SAMPLES, api_of


@pytest.fixture
def api(nephrologist, patient):
    return api_of(nephrologist)


def add(api, kind, **changes):
    return api.post(f"/api/v1/{kind}/", {"patient_id": "P1", **SAMPLES[kind], **changes})


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_record_reads_back_as_it_was_sent_and_a_repeat_is_harmless(api, kind):
    first, again = add(api, kind), add(api, kind)
    (listed,) = api.get(f"/api/v1/{kind}/", {"patient_id": "P1"}).json()["results"]

    assert (first.status_code, again.status_code, again.json()["status"]) == (201, 200, "unchanged")
    assert listed == first.json()["record"] == api.get(f"/api/v1/{kind}/{listed['id']}/").json()
    assert {name: listed[name] for name in SAMPLES[kind]} == SAMPLES[kind]


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_record_that_was_read_can_be_sent_back_whole(api, kind):
    record = add(api, kind).json()["record"]
    assert api.patch(f"/api/v1/{kind}/{record['id']}/", record).json()["status"] == "unchanged"


def test_a_patient_keeps_leading_zeros_and_a_date_known_only_by_its_year(api):
    sent = {"patient_id": "00123", "birth_date": "1946", "first_dialysis_date": "2019-04", "diabetes": False}
    record = api.post("/api/v1/patients/", sent).json()["record"]
    assert {name: record[name] for name in sent} == sent
    assert (record["unit"], record["sex"]) == ("Dialysis unit", None)
    assert api.get("/api/v1/patients/", {"patient_id": "123"}).json()["results"] == []


def test_a_user_of_two_units_must_say_which_a_new_patient_joins(api, nephrologist, other_unit):
    nephrologist.units.add(other_unit)
    sent = {"patient_id": "P2", "birth_date": "1950-01-01"}
    assert "Dialysis unit, Harbour" in api.post("/api/v1/patients/", sent).json()["unit"][0]
    api.post("/api/v1/patients/", sent | {"unit": "Harbour"})
    assert Patient.objects.get(identifier="P2").unit == other_unit


def test_a_time_with_no_offset_is_the_patients_local_time(api, nephrologist, patient, other_unit):
    nephrologist.units.add(other_unit)
    Patient.objects.update(unit=other_unit)
    record = add(api, "sessions", started_at="2026-01-15T19:30").json()["record"]
    assert Session.objects.get().started_at == datetime(2026, 1, 16, 0, 30, tzinfo=UTC)
    assert record["started_at"] == "2026-01-15T19:30:00-05:00"


def test_a_lab_value_is_converted_and_its_unit_never_guessed(api):
    assert "µmol/L" in add(api, "labs", test="creatinine", value=804, unit=None).json()["unit"][0]
    record = add(api, "labs", test="creatinine", value=804, unit="umol/L").json()["record"]
    assert record["value"] == pytest.approx(9.1, abs=0.01)
    assert (record["unit"], record["original_text"], record["original_unit"]) == ("mg/dL", "804", "umol/L")


def test_a_converted_result_keeps_the_laboratorys_text_until_its_value_changes(api):
    record = add(api, "labs", test="creatinine", value=804, unit="umol/L").json()["record"]
    url = f"/api/v1/labs/{record['id']}/"
    assert api.patch(url, record).json()["record"] == record
    changed = api.patch(url, record | {"value": 8, "why": "Amended report"}).json()["record"]
    assert (changed["value"], changed["original_text"], changed["original_unit"]) == (8, "8", "mg/dL")


@pytest.mark.parametrize(
    "body",
    ["[" * 100_000, " " * 3_000_000, r'{"patient_id": "P2", "birth_date": "1950", "sex": "\ud800"}'],
    ids=["deep", "large", "half a character"],
)
def test_unreadable_json_is_refused(api, body):
    assert api.post("/api/v1/patients/", body, content_type="application/json").status_code == 400


def test_a_lab_limit_keeps_its_sign_and_words_have_no_value(api):
    add(api, "labs", test="crp", value=5, qualifier="<", unit="mg/L")
    add(api, "labs", test="potassium", value=None, unit=None, original_text="haemolysed")
    assert list(LabResult.objects.order_by("pk").values_list("value", "qualifier", "original_text")) == [
        (5, "<", "<5"),
        (None, "", "haemolysed"),
    ]


@pytest.mark.parametrize(
    ("spoilt", "field", "message"),
    [
        ({"pre_weight_kg": 724}, "pre_weight_kg", "between 2 and 300"),
        ({"pre_weight_kg": "nan"}, "pre_weight_kg", ""),
        ({"pre_sbp": 80, "pre_dbp": 120}, "pre_dbp", "below systolic"),
        ({"pre_wieght_kg": 70}, "pre_wieght_kg", "no such field"),
        ({"started_at": "2026-03-02"}, "started_at", "a date and a time"),
        ({"patient_id": "nobody"}, "patient_id", "No patient"),
        ({"started_at": "2026-10-25T01:30"}, "started_at", "Europe/London"),
        ({"started_at": "0001-01-01T00:00:00+14:00"}, "started_at", ""),
    ],
)
def test_a_bad_record_is_refused_by_field_and_stores_nothing(api, spoilt, field, message):
    response = add(api, "sessions", **spoilt)
    assert response.status_code == 400
    assert message in response.json()[field][0]
    assert not Session.objects.exists()


def test_other_values_for_a_stored_record_are_a_conflict(api):
    add(api, "sessions")
    assert add(api, "sessions", pre_weight_kg=80).status_code == 409
    assert Session.objects.get().pre_weight_kg == 72.4


def test_a_correction_needs_a_reason_keeps_the_old_value_and_cannot_overwrite_anothers(api, nephrologist):
    record = add(api, "sessions").json()["record"]
    url, change = (
        f"/api/v1/sessions/{record['id']}/",
        {"fingerprint": record["fingerprint"], "pre_weight_kg": 74.2},
    )

    assert "fingerprint" in api.patch(url, {"pre_weight_kg": 74.2, "why": "Typo"}).json()
    assert "why" in api.patch(url, change).json()
    assert api.patch(url, change | {"why": "Typo", "patient_id": "P2"}).status_code == 400
    assert api.patch(url, change | {"why": "Typo"}).json()["record"]["pre_weight_kg"] == 74.2
    assert api.patch(url, change | {"why": "Mine", "pre_weight_kg": 60}).status_code == 409

    kept = Correction.objects.get()
    assert (kept.old, kept.reason, kept.author) == ({"pre_weight_kg": 72.4}, "Typo", nephrologist)


def test_a_record_is_removed_with_a_reason(api):
    record = add(api, "labs").json()["record"]
    url = f"/api/v1/labs/{record['id']}/?fingerprint={record['fingerprint']}"
    assert api.delete(url).status_code == 400
    assert api.delete(f"{url}&why=Wrong+patient").status_code == 204
    assert not LabResult.objects.exists()


def test_pages_cover_a_period_once_in_a_constant_number_of_queries(
    api, patient, django_assert_max_num_queries
):
    start = datetime(2026, 3, 2, tzinfo=UTC)
    Reading.objects.bulk_create(
        Reading(patient=patient, measured_at=start + timedelta(minutes=n), uf_volume=n) for n in range(300)
    )
    volumes, url = [], "/api/v1/readings/?since=2026-03-02T00:10&before=2026-03-02T04:00"
    while url:
        with django_assert_max_num_queries(9):
            page = api.get(url).json()
        volumes, url = volumes + [row["uf_volume"] for row in page["results"]], page["next"]
    assert volumes == list(range(10, 240))


@pytest.mark.parametrize("query", ["patient=P1", "patient_id=", "patient_id=P1&patient_id=P2", "since=soon"])
def test_a_filter_that_is_not_understood_is_refused_and_not_ignored(api, query):
    assert api.get(f"/api/v1/sessions/?{query}").status_code == 400


def test_reading_is_audited_with_the_token_that_did_it(api, nephrologist, patient):
    add(api, "labs")
    api.get("/api/v1/labs/")
    entries = AuditEntry.objects.filter(patients__patient=patient, user=nephrologist).order_by("pk")
    assert [entry.action for entry in entries] == ["change", "view"]
    assert entries.last().subject == "Lab results (API, token “Test script”)"


def test_another_units_patient_cannot_be_written_to(patient, outsider):
    assert "No patient" in add(api_of(outsider), "labs").json()["patient_id"][0]


def test_a_path_with_no_final_slash_is_refused_and_not_redirected(api):
    response = api.post("/api/v1/labs", {"patient_id": "P1", **SAMPLES["labs"]})
    assert response.status_code == 404
    assert "end with a slash" in response.json()["detail"]
