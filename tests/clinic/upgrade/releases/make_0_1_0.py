"""Writes 0.1.0.tar.xz: what release 0.1.0 stored about a simulated unit, and what it answered.

It is written for that release's code, and runs only in a copy of it:

    mkdir /tmp/release && git archive 5c0c7ca | tar -x -C /tmp/release
    PYTHONPATH=/tmp/release .venv/bin/python -P tests/clinic/upgrade/releases/make_0_1_0.py

The archive holds `home` (a data folder), `backup.zip` (its backup) and `observed.json`.
"""

import json
import os
import re
import tarfile
import tempfile
from datetime import UTC, date, datetime, timedelta
from io import StringIO
from pathlib import Path
from zipfile import ZipFile

import django
import time_machine

SCRATCH = tempfile.TemporaryDirectory()
FOLDER = Path(SCRATCH.name)
os.environ.update(
    DJANGO_SETTINGS_MODULE="clinic.settings",
    EUVOLEM_HOME=str(FOLDER / "home"),
    EUVOLEM_TIME_ZONE="Europe/London",
    DATABASE_URL="",
    REDIS_URL="",
)
django.setup()

# ruff: noqa: E402, I001
import clinic
from clinic import accounts, jobs, records, staleness, tokens
from clinic.api.urls import ENDPOINTS
from clinic.demo.simulation import TINY, Size, simulate
from clinic.importing import uploads
from clinic.importing.answers import Answers, Decision
from clinic.modelling import alerts, approval, training
from clinic.modelling.requests import TrainingRequest
from clinic.models import (
    Alert,
    FluidReview,
    Job,
    ModelVersion,
    MonthlyScore,
    Patient,
    Schedule,
    Token,
    Unit,
    Upload,
)
from clinic.worker import runner, schedule
from clinic.worker.importing import import_file
from django.apps import apps
from django.core.files.base import ContentFile
from django.core.management import call_command, get_commands, load_command_class
from django.db import connection, transaction
from django.db.models import Count
from predictors import evaluation
from predictors.catalogue import FAMILIES
from predictors.family import Options
from predictors.history import History
from predictors.kinds import KINDS
from tests import furnished

RELEASE = Path(clinic.__file__).parents[1]
NOW = datetime(2026, 6, 10, 8, tzinfo=UTC)
SIZE = Size(current_patients=7, children=1, past_patients=6, session_days=28, minute_days=1, dense_children=1)
PASSWORD = "a long test password"
SECOND_FACTOR_KEY = "01" * 20

# Between them, every class that a model file can hold. Each family's last method stays approved.
METHODS = {
    "hydration": ["baseline", "en-svr"],
    "dry-weight": ["ridge", "rvfl", "slaprvfl"],
    "mortality": ["full"],
    "idh-pre": ["baseline", "logistic", "xgboost"],
    "idh-live": ["baseline", "xgboost", "cnn"],
}


def printed(*words):
    call_command(*words, stdout=(output := StringIO()), stderr=StringIO())
    return output.getvalue()


def add_people(unit):
    """Returns the nephrologist, the nurse, and each token's secret."""
    harbour = Unit.objects.create(
        name="Harbour", time_zone="America/New_York", lab_units="si", nadir_limit=95
    )
    accounts.add(None, "admin", PASSWORD, ["admin"], [unit])
    doctor = accounts.add(None, "nephrologist", PASSWORD, ["nephrologist"], [unit, harbour])
    nurse = accounts.add(None, "staff", PASSWORD, ["staff"], [unit])
    accounts.add_second_factor(nurse, SECOND_FACTOR_KEY, 0)
    furnished.client_for(None).post("/login/", {"username": "admin", "password": "mistyped"})

    secrets = {
        "read": tokens.issue_personal(doctor, doctor, "Notebook", "read"),
        "write": tokens.issue_personal(doctor, doctor, "Lab interface", "write"),
        "device": tokens.issue_for_device(None, unit, "Gateway"),
        "revoked": tokens.issue_personal(doctor, doctor, "Lost laptop", "read"),
    }
    tokens.revoke(doctor, Token.objects.get(name="Lost laptop"))

    abroad = {"patient_id": "ABROAD", "birth_date": date(1961, 5, 4), "family_name": "Démo-Åberg"}
    records.add("patients", abroad, doctor, harbour)
    return doctor, nurse, secrets


def add_records(unit):
    simulated = simulate(SIZE, seed=11, now=NOW.astimezone(unit.zone))
    files = simulated.write(FOLDER / "simulated")
    for kind, rows in simulated.tables.items():
        if kind in ("patients", "dry_weights"):
            import_file(kind, files[kind])
        else:
            records.store(records.check(kind, rows, None, unit))


def add_models(unit, child, doctor):
    """Pooled models learn from a larger unit than the one that is kept, which is too small to train on."""
    Job.objects.filter(arguments__topic=staleness.PERSONAL_MODELS).delete()
    larger = History.of(simulate(TINY, seed=11, now=NOW.astimezone(unit.zone)).tables, unit.time_zone)
    for family, methods in METHODS.items():
        for method in methods:
            trained = evaluation.train(FAMILIES[family].load(), larger, Options(method=method))
            approval.approve(keep(TrainingRequest(family, method=method, author=doctor), trained), doctor)
            runner.drain()

    personal = TrainingRequest("hydration", child, "en-gbr")
    approval.approve(keep(personal, training.train(personal, lambda *_: None)), doctor)
    for protocol in ("published", "default"):
        request = TrainingRequest("hydration", child, "baseline", protocol=protocol)
        keep(request, training.train(request, lambda *_: None))

    approval.withdraw(ModelVersion.objects.get(method="en-svr"), doctor)
    approval.approve(ModelVersion.objects.get(family="hydration", method="baseline", patient=None), doctor)
    MonthlyScore.objects.create(
        version=alerts.serving(), month=date(2026, 5, 1), count=80, rmse=0.41, baseline_rmse=0.44
    )
    runner.drain()


def keep(request, trained):
    return training.save(request, trained, training.model_file(request, trained))


def chart(patient, doctor, nurse):
    """What staff enter by hand: notes, corrections and a decision on the fluid round."""
    unit, today = patient.unit, NOW.date()
    session = patient.sessions.latest("started_at")
    records.note_event(session, NOW - timedelta(minutes=5), "cramps", "Left calf, “tight”", nurse)
    records.note_missed_session(patient, today - timedelta(days=3), "No transport", nurse)
    Schedule.objects.update_or_create(patient=patient, defaults={"set_week": "m-m-a--"})

    theirs = {"patient_id": patient.identifier}
    records.add("outcomes", theirs | {"date": today, "outcome": "last_contact"}, doctor, unit)
    first_lab, *_, last_lab = patient.labs.order_by("sampled_at", "pk")
    records.correct(last_lab, {"value": 0.99 * last_lab.value}, doctor, "Copied wrongly")
    records.remove(first_lab, doctor, "Another patient’s sample")
    records.review_bcm(Patient.objects.get(model_versions__method="en-gbr").bcm.earliest("pk"), False, doctor)

    suggestion = patient.predictions.get(family="dry-weight", is_current=True)
    weight = round(patient.dry_weights.latest("set_on").dry_weight_kg - 0.3, 1)
    prescription = theirs | {"set_on": today, "dry_weight_kg": weight, "reason": "Ankle oedema"}
    records.add("dry_weights", prescription, doctor, unit, prediction=suggestion)
    FluidReview.objects.create(
        patient=patient,
        author=doctor,
        new_dry_weight_kg=weight,
        note="Ankle oedema",
        dry_weight_prediction=suggestion,
        hydration_prediction=patient.predictions.get(family="hydration", is_current=True),
    )
    runner.drain()


def add_alerts(patient, doctor, nurse):
    """One that was acknowledged, and one that waits."""
    alerts.choose(patient.unit, alerts.serving(), "fall20", 0.5, doctor)
    scored = patient.predictions.filter(family=alerts.FAMILY).exclude(value=None).order_by("pk")
    threshold = alerts.latest_choice(patient.unit)
    common = {"patient": patient, "threshold": threshold, "risk": 0.6}

    earlier = Alert.objects.create(prediction=scored.first(), at=NOW - timedelta(minutes=20), **common)
    alerts.acknowledge(earlier, ["checked", "fluid"], "100 mL of saline", nurse)
    Alert.objects.create(prediction=scored.last(), at=scored.last().at, **common)


def add_uploads(unit, doctor):
    """One in each state, under a name that says which."""

    def send(name, text, decision=None, **answers):
        file = ContentFile(text.encode(), f"{name}.csv")
        return uploads.receive(file, doctor, unit, Answers(kind="patients", **answers), decision)

    send("stored", "patient_id,birth_date\nSTORED,1950-02-20\nREJECTED,never\n", Decision(skip_rejected=True))
    send("ready", "patient_id,birth_date\nREADY,1950-02-20\nREJECTED,never\n")
    send("asking", "patient_id;birth_date\nASKING;03/04/1950\n")
    send("refused", "\0\1\2\3")
    mapping = {"targets": {"Who": "patient_id", "Arrived": "birth_date", "G": "sex"}, "date_order": "dmy"}
    send("mapped", "Who,Arrived,G\nMAPPED,03/04/1950,7\n", Decision(), words={"sex": {"7": "F"}}, **mapping)
    undone = send("undone", "birth_date,patient_id\n1950-02-20,UNDONE\n", Decision())
    runner.drain()

    replacing = Decision(replace=True, reason="From the registry")
    send("replacing", "patient_id,birth_date,sex\nMAPPED,1950-04-03,M\n", replacing)
    uploads.undo(Upload.objects.get(pk=undone.pk), doctor)
    runner.drain()
    assert Patient.objects.get(identifier="MAPPED").sex == "M"
    return send


def leave_work_undone(send, child, doctor):
    """Jobs that wait, and one whose worker stopped with the old release."""
    send("checking", "patient_id,birth_date\nCHECKING,1950-02-20\n")
    send("storing", "patient_id,birth_date\nSTORING,1950-02-20\n", Decision())
    staleness.mark([staleness.SUMMARIES, *FAMILIES], list(Patient.objects.values_list("pk", flat=True)))
    schedule.tick()

    interrupted = TrainingRequest("hydration", child, "baseline", author=doctor).queue()
    jobs.claim(interrupted.pk)
    Job.objects.filter(pk=interrupted.pk).update(lease_until=NOW)


def answers_of_each_model(patient):
    answers = []
    for version in ModelVersion.objects.exclude(file="").order_by("pk"):
        whom = version.patient or patient
        words = ["predict", version.family, "--patient", whom.identifier, "--at", NOW.isoformat(), "--json"]
        with transaction.atomic():
            if version.status != "approved":
                approval.approve(version, None)
            answer = json.loads(printed(*words))
            transaction.set_rollback(True)
        assert answer["version"] == version.pk, answer
        assert answer["value"] is not None, answer
        answers.append({"command": words, "answer": answer})
    return answers


def interface(client, child):
    """What the manual promised to scripts."""
    commands = [name for name, app in get_commands().items() if app == "clinic"]
    usages = {
        name: load_command_class("clinic", name).create_parser("", name).format_help() for name in commands
    }
    manual = "".join(page.read_text() for page in [RELEASE / "README.md", *RELEASE.glob("docs/**/*.md")])

    (file := FOLDER / "one.csv").write_text("patient_id,birth_date\nONE,never\n")
    train = ["train", "hydration", "--patient", child.identifier, "--method", "baseline", "--json"]
    with transaction.atomic():
        imported = printed("import_data", "patients", file, "--skip-rejected", "--dry-run", "--json")
        trained = printed(*train)
        transaction.set_rollback(True)

    return {
        "help": usages,
        "settings": sorted(set(re.findall(r"EUVOLEM_[A-Z_]+|DATABASE_URL|REDIS_URL", manual))),
        "imports": sorted(set(re.findall(r"^from (?:clinic|predictors)\S* import .*", manual, re.M))),
        "import_data": json.loads(imported),
        "train": {"command": train, "answer": json.loads(trained)},
        "openapi": client.get("/api/schema/?format=json").json(),
    }


def api_lists(client):
    lists = {}
    for name in ENDPOINTS:
        # The exports hold every record, so a page of each list is enough.
        url = f"/api/v1/{name}/?page_size=25"
        lists[url] = client.get(url).json()["results"]
    return lists


def plots_by_page(pages):
    clients = {user: furnished.client_for(user) for user in {page.user for page in pages}}
    users = {page.url: page.user for page in pages}
    for version in ModelVersion.objects.all():
        users[version.get_absolute_url()] = users["/today/"]
    counts = {url: clients[user].get(url).text.count('class="plot"') for url, user in users.items()}
    return {url: count for url, count in counts.items() if count}


def pack(observed):
    (FOLDER / "observed.json").write_text(json.dumps(observed))
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")
    connection.close()

    # With its members uncompressed, the backup shares the archive's one copy of each model file.
    with ZipFile(FOLDER / "deflated.zip") as deflated, ZipFile(FOLDER / "backup.zip", "w") as stored:
        for name in deflated.namelist():
            stored.writestr(name, deflated.read(name))

    def without_owner(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz"), "w:xz", preset=9) as archive:
        for name in ("home", "backup.zip", "observed.json"):
            archive.add(FOLDER / name, name, filter=without_owner)


def main():
    call_command("migrate", verbosity=0)
    unit = Unit.first()
    doctor, nurse, secrets = add_people(unit)
    add_records(unit)

    child = Patient.objects.annotate(measurements=Count("bcm")).latest("measurements")
    on_the_machine = Patient.objects.filter(sessions__ended_at=None, sessions__started_at__lt=NOW)
    patient = on_the_machine.filter(bcm__isnull=False, labs__isnull=False).earliest("pk")
    add_models(unit, child, doctor)
    chart(patient, doctor, nurse)
    add_alerts(patient, doctor, nurse)
    send = add_uploads(unit, doctor)
    pages = furnished.pages(patient)
    call_command("backup", FOLDER / "earlier.zip")
    leave_work_undone(send, child, doctor)

    client = furnished.client_for(doctor)
    observed = {
        "at": NOW.isoformat(),
        "patient": patient.identifier,
        "password": PASSWORD,
        "second_factor_key": SECOND_FACTOR_KEY,
        "tokens": secrets,
        "exports": {kind: printed("export_data", kind) for kind in KINDS},
        "lists": api_lists(client),
        "plots": plots_by_page(pages),
        "predictions": answers_of_each_model(patient),
        "interface": interface(client, child),
    }
    call_command("backup", FOLDER / "deflated.zip")

    empty = [
        table.__name__ for table in apps.get_app_config("clinic").get_models() if not table.objects.exists()
    ]
    assert empty == ["Worker"], empty
    assert Upload.objects.values("state").distinct().count() == len(Upload.State) - 1
    pack(observed)


if __name__ == "__main__":
    with time_machine.travel(NOW):
        main()
