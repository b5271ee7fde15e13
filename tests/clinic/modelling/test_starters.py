from dataclasses import replace
from datetime import timedelta

import polars as pl
import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from clinic.accounts.actors import SYSTEM
from clinic.modelling import alerts, approval, monitoring, readiness, starters, training
from clinic.modelling.requests import TRAIN, TrainingRequest
from clinic.modelling.starters import contest
from clinic.models import Alert, Job, ModelVersion, Prediction
from clinic.worker import runner
from predictors.catalogue import FAMILIES
from predictors.reporting.readiness import Readiness
from tests.clinic.live_ward import device, minutes_ago, open_session, reading, score
from tests.clinic.web.filling import form_on, opened
from tests.predictors import live_unit


def approve_starter(family="idh-live"):
    version = starters.offer(family, SYSTEM)
    approval.approve(version, SYSTEM)
    return version


def test_an_empty_unit_approves_a_starter_like_any_other_model(nephrologist, client_of):
    browser = client_of(nephrologist)
    for _ in range(2):
        opened(browser, "/models/", "See the starter").send()
    version = ModelVersion.objects.get()
    assert version.status == "candidate"

    form_on(browser.get(version.get_absolute_url()), "Approve").send()

    assert starters.serving(version.family) == version
    assert "Starter: not yet validated here" in browser.get("/models/").text


def test_the_command_adds_a_starter_only_where_there_is_one(unit):
    call_command("train", "idh-live", "--starter", "--approve")
    assert starters.serving("idh-live")

    for arguments in (["mortality"], ["idh-live", "--compare"]):
        with pytest.raises(CommandError, match="starter"):
            call_command("train", *arguments, "--starter")


def test_a_first_session_has_risks_from_minute_0_and_a_warning_as_it_falls(unit, patient):
    open_session(patient, pre_sbp=130, pre_dbp=70)
    approve_starter("idh-pre")
    alerts.choose(unit, approve_starter(), "balanced", SYSTEM)
    runner.drain(arguments__topic="idh-pre")
    assert 0 < Prediction.objects.current("idh-pre").get().values["nadir90"]["value"] < 0.5

    risks = []
    for minutes, sbp in [(70, 118), (40, 104), (1, 92)]:
        device(unit)(reading(minutes, sbp=sbp))
        score()
        risks.append(Prediction.objects.current("idh-live").get().values["next_low"]["value"])

    assert risks == sorted(risks)
    assert 0.15 < risks[-1] < 0.45
    assert Alert.objects.filter(cause="risk").exists()


def test_the_units_limit_reaches_the_risk_stored_at_the_start(unit, patient):
    open_session(patient, minutes=2, pre_sbp=115)
    version = approve_starter()
    score()
    under_90 = Prediction.objects.get()

    unit.nadir_limit = 105
    unit.save()
    approval.refresh_predictions(version)
    score()
    under_105 = Prediction.objects.current("idh-live").get()

    assert (under_105.value, under_105.headline) == (None, None)
    assert under_105.idh_live_details["forecast"]["low_limit"] == 105
    assert under_105.values["next_sbp"] == under_90.values["next_sbp"]
    assert under_105.values["next_low"]["value"] > 3 * under_90.values["next_low"]["value"]


def test_a_starter_is_scored_on_each_forecast_once_its_reading_comes(unit, patient):
    open_session(patient, pre_sbp=130)
    version = approve_starter()
    ModelVersion.objects.update(trained_at=minutes_ago(500))
    for row in [reading(70, sbp=118), reading(60, uf_rate=500), reading(40, sbp=85), reading(5, sbp=120)]:
        device(unit)(row)
        score()

    [month] = monitoring._scores(FAMILIES["idh-live"], unit)

    # Of the others, one repeats it, one follows a low and one has no next reading yet.
    risk = Prediction.objects.earliest("pk").values["next_low"]["value"]
    assert (month.version_id, month.count) == (version.pk, 1)
    assert month.rmse == pytest.approx(1 - risk)


@pytest.mark.parametrize(("risk_of_a_low", "is_offered"), [(0.9, True), (0.001, False)])
def test_a_local_model_is_offered_only_once_it_does_better(unit, risk_of_a_low, is_offered):
    approve_starter()
    trained, request = live_unit.trained("xgboost"), TrainingRequest("idh-live")
    risks = pl.when(observed=1).then(risk_of_a_low).otherwise(0.005)
    proven = [replace(verdict, finding="better", shows_skill=True) for verdict in trained.report.verdicts]
    trained = replace(
        trained,
        predictions=trained.predictions.with_columns(predicted=risks),
        report=replace(trained.report, verdicts=proven),
    )

    compared = contest.beside_the_starter("idh-live", trained, live_unit.history())
    local = training.save(request, compared, training.model_file(request, compared))

    assert (local in approval.waiting(ModelVersion.objects.all())) == is_offered
    assert approval.may_approve(local)


def test_a_challenger_is_trained_only_once_the_records_allow(unit):
    approve_starter()
    for counted, expected in [(Readiness("Too few."), 0), (Readiness(), 1)]:
        readiness.store("idh-live", counted, timezone.now() + timedelta(days=1))
        starters.queue_challengers()
        assert Job.objects.filter(kind=TRAIN).count() == expected
