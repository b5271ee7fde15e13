"""Prognosis in plain words, the high-risk list, and the record of a talk."""

import csv
import io
from datetime import timedelta

import pytest
from bs4 import BeautifulSoup
from django.utils import timezone

from clinic import records
from clinic.care.prognosis import alive_of_100
from clinic.models import AuditEntry, Conversation, Patient, Prediction
from clinic.records.conversations import record_conversation
from clinic.refusal import Refusal
from tests.clinic.api.client import add_model
from tests.clinic.ward_records import person, rows, text
from tests.clinic.web.filling import forms_on

AGREED = "=Wants <b>dialysis</b> at home"


@pytest.fixture
def version(db):
    return add_model("mortality", status="approved")


def estimate(patient, version, risk, days_ago=0, **details):
    quantity = {"name": "risk_1y", "label": "1-year risk of death", "unit": "%", "value": risk}
    return Prediction.objects.create(
        patient=patient,
        family="mortality",
        version=version,
        at=timezone.now() - timedelta(days=days_ago),
        is_current=not days_ago,
        value=risk,
        quantities=[quantity | {"low": risk - 0.03, "high": risk + 0.05}],
        details={"derived": [], **details},
    )


def counted(patient, count, high_risk):
    published = {"factors": {}, "count": count, "missing": 0, "high_risk": high_risk}
    details = {"derived": [], "published": published}
    Prediction.objects.create(patient=patient, family="mortality", at=timezone.now(), details=details)


def tab(patient):
    return f"/patients/{patient.pk}/prognosis/"


def talk_form(client, patient):
    return next(form for form in forms_on(client.get(tab(patient))) if form.action == tab(patient))


@pytest.fixture
def talk(patient, version, nephrologist):
    shown = estimate(patient, version, 0.12)
    return record_conversation(patient, patient.unit.today(), "Her son", AGREED, shown, nephrologist)


@pytest.mark.parametrize(("risk", "alive"), [(0.124, 88), (0.126, 87), (0.001, 99), (0.999, 1)])
def test_people_are_whole_and_nothing_is_certain(risk, alive):
    assert alive_of_100(risk) == alive


def test_the_words_picture_and_change_agree_with_the_risk(client_of, nephrologist, patient, version):
    another = add_model("mortality", status="replaced")
    for model, risk, days_ago in [(version, 0.04, 200), (version, 0.07, 100), (another, 0.5, 95)]:
        estimate(patient, model, risk, days_ago)
    estimate(patient, version, 0.12)

    response = client_of(nephrologist).get(tab(patient))
    page, picture = text(response), BeautifulSoup(response.text, "html.parser").select_one(".people")
    assert "About 88 of 100 people like this are alive in a year" in page
    assert "as few as 83 or as many as 91" in page
    assert "it was about 93 of 100, and it is now about 88" in page
    assert [len(picture.select(f".{state} use")) for state in ("alive", "died")] == [88, 12]

    Patient.objects.update(left_on=patient.unit.today(), left_because="death")
    assert "people like this" not in text(client_of(nephrologist).get(tab(patient)))


def test_the_list_ranks_the_group_and_sets_apart_those_not_known(
    client_of, nephrologist, unit, other_unit, version
):
    seven = {"factors": {}, "count": 7, "missing": 0, "high_risk": True}
    estimate(person(unit, "Ash"), version, 0.2, risk_group="Higher risk")
    estimate(birch := person(unit, "Birch"), version, 0.4, risk_group="Higher risk")
    estimate(person(unit, "Cedar"), version, 0.1, risk_group="Middle risk", published=seven)
    counted(person(unit, "Dogwood"), 7, True)
    counted(person(unit, "Elm"), 2, False)
    counted(person(unit, "Fir"), 6, None)
    estimate(person(unit, "Gorse"), version, 0.04)
    person(unit, "Hazel")
    estimate(person(other_unit, "Harbour"), version, 0.5, risk_group="Higher risk")
    estimate(left := person(unit, "Left"), version, 0.5, risk_group="Higher risk")
    Patient.objects.filter(pk=left.pk).update(left_on=unit.today())
    record_conversation(birch, unit.today(), "Patient", "Carry on", None, nephrologist)

    def listed(show):
        return rows(client_of(nephrologist).get("/survival/high-risk/", {"show": show}))

    assert list(listed("")) == ["Birch", "Ash", "Dogwood"]
    assert AuditEntry.objects.latest("pk").patients.count() == 3
    assert "60 of 100 alive in a year" in listed("")["Birch"]
    assert list(listed("no-conversation")) == ["Ash", "Dogwood"]
    assert list(listed("unplaced")) == ["Fir", "Gorse", "Hazel"]


def test_a_talk_is_recorded_once_with_the_figure_that_was_shown(client_of, nephrologist, patient, version):
    shown = estimate(patient, version, 0.12)
    form = talk_form(client_of(nephrologist), patient)
    Prediction.objects.update(is_current=False)
    estimate(patient, version, 0.3)

    for _ in range(2):
        assert form.send(present="Her son", agreed=AGREED).status_code == 302

    saved = Conversation.objects.get()
    assert (saved.prediction, saved.author, saved.held_on) == (shown, nephrologist, patient.unit.today())
    assert AuditEntry.objects.get(action="change").patients.get().patient == patient
    assert "&lt;b&gt;dialysis" in client_of(nephrologist).get(tab(patient)).text


@pytest.mark.parametrize("typed", [{"held_on": "2999-01-01"}, {"held_on": "1927-01-01"}, {"agreed": " "}])
def test_a_mistyped_entry_is_refused(client_of, nephrologist, patient, typed):
    form = talk_form(client_of(nephrologist), patient)
    response = form.send(**{"present": "Her son", "agreed": AGREED} | typed)
    assert list(response.context["form"].errors) == list(typed)
    assert not Conversation.objects.exists()


def test_a_wrong_entry_is_struck_out_and_stays_readable(client_of, nephrologist, nurse, outsider, talk):
    address = f"{tab(talk.patient)}{talk.pk}/strike-out/"
    statuses = [client_of(user).post(address).status_code for user in (nurse, outsider, *[nephrologist] * 2)]
    assert statuses == [403, 404, 302, 302]
    assert AuditEntry.objects.filter(subject__endswith="struck out").count() == 1

    page = text(client_of(nephrologist).get(tab(talk.patient)))
    assert "at home" in page
    assert "Struck out by nephrologist" in page


def test_only_the_units_nephrologists_write_or_export_one(client_of, nephrologist, nurse, outsider, talk):
    patient = talk.patient
    for user in (nurse, outsider):
        with pytest.raises(Refusal):
            record_conversation(patient, talk.held_on, "Patient", "Carry on", None, user)

    def exported(user):
        content = b"".join(client_of(user).get("/exports/conversations.csv").streaming_content)
        return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))

    [row] = exported(nephrologist)
    assert (row["agreed"], row["estimate"], row["estimate_value"]) == (f"'{AGREED}", "risk_1y", "0.12")
    assert AuditEntry.objects.get(action="export").patients.get().patient == patient
    assert exported(outsider) == []

    staff, theirs = client_of(nurse), f"/patients/{patient.pk}/"
    for folder in ("/", theirs):
        assert staff.get(f"{folder}exports/conversations.csv").status_code == 404
    for page in ("/exports/", theirs, f"{theirs}history/?all", f"{theirs}summary/"):
        assert "conversation" not in staff.get(page).text.lower()


def test_a_talk_follows_a_merge_and_its_undoing(unit, nephrologist, talk):
    retired, survivor = talk.patient, person(unit, "Ash")
    retired_pk = retired.pk
    merge = records.merge(retired, survivor, nephrologist, "Registered twice").record
    assert survivor.conversations.get().prediction.patient == survivor

    records.undo_merge(merge, nephrologist)
    assert Conversation.objects.get().patient_id == retired_pk
