"""What a version's verdicts allow, by page, API and command alike."""

import json
from dataclasses import replace
from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.urls import reverse
from django.utils import timezone

from clinic import records
from clinic.accounts.actors import SYSTEM
from clinic.modelling import approval, training
from clinic.modelling.requests import TrainingRequest
from clinic.models import Job, ModelVersion
from clinic.records.undoing import undo
from clinic.refusal import Refusal
from clinic.worker import runner
from clinic.worker.importing import import_file
from predictors.reporting.verdicts import Verdict
from tests import mortality_unit
from tests.clinic.api.client import add_model, api_of

REASON = "The rule is <b>unsafe</b> here"


def judged(finding):
    trained = mortality_unit.trained()
    verdict = Verdict("death", "Death", finding, shows_skill=finding != "no_skill")
    return replace(trained, report=replace(trained.report, verdicts=[verdict]))


def stored(finding):
    request, trained = TrainingRequest("mortality"), judged(finding)
    return training.save(request, trained, training.model_file(request, trained))


@pytest.fixture(params=["page", "api", "command"])
def try_to_approve(request, nephrologist, client_of, monkeypatch):
    """Stores a model with that finding, asks for its approval, and returns what the person is told."""

    def by_page(finding, reason):
        version, browser = stored(finding), client_of(nephrologist)
        shown = browser.get(version.get_absolute_url()).context["form"]["shown"].value()
        url = reverse("model-approve", args=[version.pk])
        return browser.post(url, {"shown": shown, "reason": reason}, follow=True).text

    def by_api(finding, reason):
        return (
            api_of(nephrologist)
            .post(f"/api/v1/models/{stored(finding).pk}/approve/", {"reason": reason})
            .text
        )

    def by_command(finding, reason):
        monkeypatch.setattr(training, "train", lambda *_: judged(finding))
        output = StringIO()
        try:
            call_command("train", "mortality", "--approve", "--reason", reason, "--json", stdout=output)
        except CommandError:
            return json.loads(output.getvalue())["refusal"]
        return output.getvalue()

    return {"page": by_page, "api": by_api, "command": by_command}[request.param]


def test_noise_cannot_be_approved_for_any_reason(try_to_approve):
    assert "cannot be approved, because" in try_to_approve("no_skill", REASON)
    assert not ModelVersion.objects.approved().exists()
    assert not approval.waiting(ModelVersion.objects.all()).exists()


def test_a_worse_model_takes_a_reason_that_is_kept_and_shown(try_to_approve, nephrologist, client_of):
    assert "was not approved" in try_to_approve("worse", "  ")
    assert not ModelVersion.objects.approved().exists()

    try_to_approve("worse", REASON)
    version = ModelVersion.objects.approved().get()
    assert version.approval_reason == REASON
    for url in ("/models/", version.get_absolute_url()):
        assert "The rule is &lt;b&gt;unsafe" in client_of(nephrologist).get(url).text


def test_a_model_with_no_proven_gain_needs_no_reason(try_to_approve):
    try_to_approve("no_gain", "")
    assert ModelVersion.objects.approved().exists()


def test_a_gain_for_an_outcome_that_nobody_acts_on_is_not_green(nephrologist, client_of):
    version, browser = add_model("idh-pre", finding="no_gain"), client_of(nephrologist)
    version.verdicts.insert(0, version.verdicts[0] | {"finding": "better", "acted_on": False})
    version.save()

    assert "badge good" not in browser.get(version.get_absolute_url()).text
    browser.post("/models/approve/", {"version": [version.pk]})
    assert not ModelVersion.objects.approved().exists()


def test_no_model_trained_since_an_undone_upload_can_come_back(patient, nephrologist, client_of, tmp_path):
    earlier = add_model("hydration", patient)
    (file := tmp_path / "bcm.csv").write_text("patient_id,measured_at,oh_l\nP1,2024-03-01 08:00,1.2\n")
    import_file("bcm", file)
    replaced, serving = add_model("hydration", patient), add_model("hydration", patient)
    for version in (earlier, replaced, serving):
        approval.approve(version, SYSTEM)

    undo(upload := patient.bcm.get().upload, SYSTEM)

    for version in (replaced, serving):
        with pytest.raises(Refusal, match=f"upload {upload.pk}, which was undone"):
            approval.approve(version, SYSTEM, REASON)
        page = client_of(nephrologist).get(version.get_absolute_url()).text
        assert "which was undone" in page
        assert reverse("model-approve", args=[version.pk]) not in page
    approval.approve(earlier, SYSTEM)


def test_the_menu_tells_a_nephrologist_of_a_candidate_until_it_is_decided(nephrologist, nurse, client_of):
    version = add_model("idh-pre")
    assert "1 waiting" in client_of(nephrologist).get(reverse("patients")).text
    assert "1 waiting" not in client_of(nurse).get(reverse("patients")).text

    assert api_of(nephrologist).post(f"/api/v1/models/{version.pk}/decline/").json()["status"] == "declined"
    assert "1 waiting" not in client_of(nephrologist).get(reverse("patients")).text


def measure(patient, days):
    for day in days:
        for hour in range(5):
            at = timezone.now() - timedelta(days=day, hours=hour / 60)
            values = {"patient_id": patient.identifier, "measured_at": at, "oh_l": 1 + hour / 10}
            records.add("bcm", values, SYSTEM, patient.unit)
    runner.drain(arguments__topic="summaries")


def test_training_is_offered_only_once_there_are_enough_records(patient, nephrologist, client_of):
    browser = client_of(nephrologist)
    buttons = {
        "/models/": reverse("model-train", args=["hydration"]),
        reverse("patient-fluid", args=[patient.pk]): reverse("patient-train", args=[patient.pk]),
    }

    def after_counting(url):
        browser.get(url)
        runner.drain(kind="count-records")
        return browser.get(url).text

    measure(patient, range(1, 4))
    for url, button in buttons.items():
        page = after_counting(url)
        assert "15 of 40 BCM measurements" in page
        assert button not in page

    measure(patient, range(4, 11))
    for url, button in buttons.items():
        assert button in after_counting(url)
    assert not Job.objects.filter(kind="count-records", state="queued").exists()

    browser.post(reverse("patient-train", args=[patient.pk]))
    assert Job.objects.get(kind="train").patient == patient
