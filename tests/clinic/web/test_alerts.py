"""Presets, the strip on every page, and what staff say was done. Stored predictions stand in for a model."""

import pytest
from django.urls import reverse

from clinic.accounts.actors import SYSTEM
from clinic.modelling import alerts, approval
from clinic.models import Alert, AlertThreshold, AuditedPatient, Prediction
from tests.clinic.api.client import add_model, api_of
from tests.clinic.live_ward import device, minutes_ago, open_session, reading
from tests.clinic.ward_records import text
from tests.clinic.web.filling import form_on, opened

POLL = {"HX-Request": "true", "X-Poll": "true"}


def approve(definition="next_low", thresholds=(0.4, 0.2, 0.1)):
    common = {"sessions": 200, "alerts": 40, "true_share": 0.4, "lead_minutes": 30, "onsets": 20}
    rates = [
        common | {"threshold": threshold, "alerts_per_session": rate, "onsets_warned": caught}
        for threshold, rate, caught in zip(thresholds, (0.1, 0.35, 1.0), (0.2, 0.45, 0.85), strict=True)
    ]
    version = add_model("idh-live", details={"alert_rates": {definition: rates}})
    approval.approve(version, SYSTEM)
    return version


def predict(patient, minutes, risk, definition="next_low", cuff_minutes=None):
    """Store a risk as scoring does, and say whether it raised an alert. A forecast follows a cuff reading."""
    details = {"already_low": [], "reasons": {}}
    if definition == "next_low":
        follows_at = minutes_ago(cuff_minutes or minutes).isoformat()
        details["forecast"] = {
            "follows_at": follows_at,
            "follows_sbp": 100,
            "is_start": False,
            "low_limit": 90,
        }

    prediction = Prediction.objects.create(
        patient=patient,
        family="idh-live",
        version=alerts.serving(),
        at=minutes_ago(minutes),
        is_current=False,
        quantities=[{"name": definition, "value": risk}],
        details=details,
    )
    alerts.raise_due([prediction])
    return Alert.objects.filter(prediction=prediction).exists()


@pytest.fixture
def low(unit, patient):
    open_session(patient)
    device(unit)(reading(1, sbp=78, dbp=44))
    return Alert.objects.get()


def test_a_preset_is_chosen_by_its_figures_and_outlives_its_model(unit, patient, nephrologist, client_of):
    open_session(patient)
    approve()
    assert not predict(patient, 9, 0.9)

    page = client_of(nephrologist).get(reverse("alert-threshold"))
    assert "Most lows caught 1.0 alerts a shift of 1 patient 85% of 20 lows caught" in text(page)
    form_on(page).send(preset="balanced")
    assert not predict(patient, 8, 0.19)

    version = approve(thresholds=(0.3, 0.15, 0.05))
    assert predict(patient, 7, 0.19)
    assert Alert.objects.get().threshold.chosen_by == nephrologist
    assert not alerts.notice(alerts.latest_choice(unit), version)


def test_off_stays_off_under_a_new_model(unit, patient):
    open_session(patient)
    version = approve()
    for preset in ("most", ""):
        alerts.choose(unit, version, preset, SYSTEM)
    approve()
    assert not predict(patient, 1, 0.9)


def test_an_earlier_threshold_holds_and_never_lapses_silently(unit, patient, nephrologist, client_of):
    open_session(patient)
    earlier, doctor = approve("fall20"), client_of(nephrologist)
    AlertThreshold.objects.create(unit=unit, version=earlier, definition="fall20", risk=0.1)
    opened(doctor, reverse("alert-threshold")).send()
    assert predict(patient, 9, 0.15, "fall20")

    approval.withdraw(earlier, SYSTEM)
    for page in ("alert-banner", "board"):
        assert "Early warnings have stopped" in doctor.get(reverse(page)).text

    approve()
    assert "now follow the preset “Most lows caught”" in doctor.get(reverse("alert-banner")).text
    opened(doctor, reverse("alert-threshold")).send()
    assert "Early warnings" not in doctor.get(reverse("alert-banner")).text
    assert alerts.latest_choice(unit).preset == "most"


def test_a_warning_does_not_repeat_while_it_waits_soon_after_or_beside_a_low(unit, patient):
    open_session(patient)
    alerts.choose(unit, approve(), "balanced", SYSTEM)
    assert predict(patient, 90, 0.5)
    assert not predict(patient, 55, 0.5)

    Alert.objects.update(acknowledged_at=minutes_ago(85))
    assert not predict(patient, 60, 0.5)
    assert predict(patient, 50, 0.5)

    device(unit)(reading(48, sbp=80))
    Alert.objects.update(acknowledged_at=minutes_ago(45))
    assert not predict(patient, 5, 0.5)


@pytest.mark.parametrize(
    ("minutes", "cuff_minutes", "risk", "is_raised"),
    [
        pytest.param(40, 90, 0.6, False, id="the same forecast"),
        pytest.param(40, 87, 0.6, False, id="a reading from before the answer"),
        pytest.param(80, 80, 0.4, False, id="a better recheck"),
        pytest.param(80, 80, 0.6, True, id="a worse recheck"),
        pytest.param(50, 80, 0.4, True, id="a better recheck, still standing after the quiet period"),
    ],
)
def test_only_a_new_reading_warns_again_after_an_answer(
    unit, patient, minutes, cuff_minutes, risk, is_raised
):
    open_session(patient)
    alerts.choose(unit, approve(), "balanced", SYSTEM)
    assert predict(patient, 90, 0.5)
    Alert.objects.update(acknowledged_at=minutes_ago(85))

    assert predict(patient, minutes, risk, cuff_minutes=cuff_minutes) == is_raised


def test_the_strip_grows_louder_is_audited_once_and_stays_in_its_unit(low, nurse, outsider, client_of):
    client, url = client_of(nurse), reverse("alert-banner")
    first = client.get(url, headers=POLL)
    assert "Low pressure, 78/44" in first.text
    assert client.get(url, headers=POLL | {"X-Shown": first["X-Shown"]}).status_code == 204

    for minutes, loudness in [(0, 1), (2, 2), (5, 3)]:
        Alert.objects.update(raised_at=minutes_ago(minutes))
        assert f'data-loudness="{loudness}"' in client.get(url, headers=POLL).text
    assert AuditedPatient.objects.filter(entry__subject="Alerts").count() == 1

    assert "78/44" not in client_of(outsider).get(url).text
    elsewhere = client_of(outsider).get(url, {"unit": low.patient.unit_id}, headers=POLL)
    assert (elsewhere.text, elsewhere["HX-Redirect"]) == ("", "/")


@pytest.mark.parametrize(
    "answer",
    [
        {},
        {"actions": ["fluid", "none"], "fluid_ml": "200"},
        {"actions": ["fluid"]},
        {"actions": ["fluid"], "fluid_ml": "0.2"},
        {"actions": ["fluid"], "fluid_ml": "20000"},
        {"actions": ["checked"], "fluid_ml": "200"},
        {"actions": ["other"]},
    ],
)
def test_an_answer_that_makes_no_sense_is_refused(low, nurse, client_of, answer):
    assert opened(client_of(nurse), low.get_absolute_url()).send(**answer).context["form"].errors
    assert Alert.objects.get().acknowledged_at is None


def test_the_second_nurse_is_told_and_can_chart_hers(low, patient, nurse, nephrologist, client_of):
    first, second = (opened(client_of(user), low.get_absolute_url()) for user in (nurse, nephrologist))
    for _ in range(2):
        assert first.send(actions=["fluid"], fluid_ml="200").status_code == 302

    told = second.send(actions=["repositioned"], note="Felt faint")
    assert "acknowledged by nurse" in told.text
    assert not patient.events.exists()

    again = form_on(told, "Add mine to the chart")
    again.send()
    again.send()
    entry = patient.events.get()
    assert (entry.author, Alert.objects.get().actions) == (nephrologist, ["fluid"])
    assert "Laid the patient flat. Felt faint" in entry.note


@pytest.mark.parametrize("in_a_session", [True, False])
def test_an_answer_is_amended_with_a_reason_and_its_history_kept(
    low, patient, nurse, client_of, in_a_session
):
    if not in_a_session:
        patient.sessions.all().delete()
    client = client_of(nurse)
    opened(client, low.get_absolute_url()).send(actions=["fluid"], fluid_ml="2000")

    form = opened(client, reverse("alert-amend", args=[patient.pk, low.pk]))
    assert "Give a reason" in form.send(fluid_ml="200").text
    assert Alert.objects.get().fluid_ml == 2000
    form.send(fluid_ml="200", why="Mistyped")

    [listed] = api_of(nurse).get("/api/v1/alerts/?cause=low").json()["results"]
    assert (listed["sbp"], listed["fluid_ml"], listed["acknowledged_by"]) == (78, 200, "nurse")
    assert "Gave fluid, 2,000 mL" in client.get(reverse("patient-history", args=[patient.pk])).text
    if in_a_session:
        chart = client.get(reverse("session", args=[patient.pk, patient.sessions.get().pk]))
        assert "by nurse: Gave fluid, 200 mL." in text(chart)


@pytest.mark.parametrize(("page", "back"), [("/today/", "/today/"), ("//example.test/", "/board/")])
def test_answering_returns_to_a_page_of_this_site(low, nurse, client_of, page, back):
    form = opened(client_of(nurse), f"{low.get_absolute_url()}?next={page}")
    assert form.send(actions=["checked"]).url == back
