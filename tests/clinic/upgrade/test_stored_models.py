"""An earlier release's models get verdicts, and those that cannot serve safely stop at the upgrade."""

import json
import sqlite3
import tarfile
from contextlib import closing
from zipfile import ZipFile

import pytest
from django.db import connection

from clinic.accounts.actors import SYSTEM
from clinic.backups import archive
from clinic.management.base import EuvolemCommand
from clinic.modelling import approval, files, predicting
from clinic.models import Job, ModelVersion, Prediction, User
from clinic.refusal import Refusal
from predictors import storage
from tests import furnished
from tests.clinic.upgrade.conftest import working_in


def findings(**which):
    version = ModelVersion.objects.get(patient=None, **which)
    return {verdict.outcome: verdict.finding for verdict in version.outcome_verdicts}


def as_released(release, table_name):
    [table] = [table for table in archive.verify(release.backup).tables if table.name == table_name]
    with ZipFile(release.backup) as zipped:
        lines = zipped.read(table.member).splitlines()
    return [dict(zip(table.columns, row, strict=True)) for line in lines for row in json.loads(line)]


def assert_stopped(version, because):
    assert (version.status, because in version.barred_because) == ("withdrawn", True)
    assert not version.predictions.filter(is_current=True).exists()
    assert Job.objects.filter(
        kind="train", state="queued", arguments__family=version.family, patient=version.patient
    ).exists()
    with pytest.raises(Refusal, match=because):
        approval.approve(version, SYSTEM, "We liked it")


def test_verdicts_come_from_the_stored_figures(upgraded):
    assert findings(family="hydration", method="en-svr") == {"oh": "no_gain"}
    assert findings(family="mortality") == {"death": "no_gain"}
    # Its AUROC for a low systolic was 0.673 (0.427 to 0.861), and that release showed it in green.
    assert findings(family="idh-pre", method="xgboost") == {
        "nadir90": "no_skill", "fall20": "better", "fall20_map10": "better",
    }  # fmt: skip
    assert_stopped(ModelVersion.objects.get(family="idh-pre", method="xgboost"), "better than guessing")
    assert not ModelVersion.objects.filter(awaits_safety_check=True).exists()


def test_a_pre_session_model_that_read_edited_goals_is_marked_so(upgraded):
    version = ModelVersion.objects.get(family="idh-pre", method="xgboost")
    version.spec.load()
    assert storage.loads(files.read(version)).experience.has_edited_goals


def test_only_barred_models_change_status_or_leave_the_screen(release, upgraded):
    barred = set(ModelVersion.objects.exclude(barred_because="").values_list("pk", flat=True))
    statuses = dict(ModelVersion.objects.values_list("pk", "status"))
    current = dict(Prediction.objects.values_list("pk", "is_current"))

    for old in as_released(release, "clinic_modelversion"):
        stopped = old["id"] in barred and old["status"] in ("approved", "candidate")
        assert statuses[old["id"]] == ("withdrawn" if stopped else old["status"])
    for old in as_released(release, "clinic_prediction"):
        assert current[old["id"]] == (bool(old["is_current"]) and old["version_id"] not in barred)


def test_a_model_that_lacks_what_a_guard_needs_stops_and_keeps_its_past(upgraded):
    version, because = ModelVersion.objects.get(family="mortality"), "the risk of a new starter"
    assert_stopped(version, because)
    assert version.predictions.exists()

    browser = furnished.client_for(User.objects.get(username="nephrologist"))
    assert because in browser.get(version.get_absolute_url()).text
    overview = browser.get("/models/").text
    assert because in overview
    assert "A replacement was queued" in overview

    # A worker that met it before the check would give no number either.
    with pytest.raises(Refusal, match=because):
        predicting.load_model(version, version.sha256)


@pytest.fixture
def sqlite():
    if connection.vendor != "sqlite":
        pytest.skip("It edits the release's SQLite file")


@pytest.mark.usefixtures("sqlite")
def test_noise_and_a_restored_model_of_an_undone_upload_stop_serving(
    release, tmp_path, django_db_setup, django_db_blocker
):
    with tarfile.open(release.archive) as packed:
        packed.extractall(tmp_path, filter="data")
    with closing(sqlite3.connect(tmp_path / "home/euvolem.sqlite3")) as old, old:
        in_use = "SELECT id FROM clinic_modelversion WHERE status = 'approved' AND family = 'hydration'"
        pooled, personal = (pk for (pk,) in old.execute(f"{in_use} ORDER BY patient_id"))
        old.execute(
            "UPDATE clinic_modelversion SET held_out = json_set(held_out, '$.r2', -0.04) WHERE id = ?",
            [pooled],
        )
        old.execute(
            "INSERT INTO clinic_auditentry (at, action, subject) VALUES ('2100-01-01 00:00:00', 'change', ?)",
            [f"Model {personal} (hydration) withdrawn: upload 999 undone"],
        )

    with django_db_blocker.unblock(), working_in(tmp_path / "home"):
        EuvolemCommand().prepare()
        assert_stopped(ModelVersion.objects.get(pk=pooled), "better than guessing")
        assert_stopped(ModelVersion.objects.get(pk=personal), "upload 999, which was undone")
