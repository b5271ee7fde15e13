"""Fills the demo's data folder as a real unit would: files imported, models trained, machines posting."""

import shutil
import time
from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from clinic import home
from clinic.accounts.actors import SYSTEM
from clinic.demo.replay import replay
from clinic.demo.simulation import SimulatedUnit, simulate
from clinic.intake.files.answers import Decision
from clinic.jobs import staleness
from clinic.modelling import approval
from clinic.modelling.requests import TRAIN, TrainingRequest
from clinic.models import Job, ModelVersion, Role, Unit, User
from clinic.worker.importing import import_file
from predictors.catalogue import FAMILIES

SEED = 2022
UNIT_NAME = "Simulated unit"
# The simulation runs a day past its start. After that the board would stand still.
LIFETIME = timedelta(hours=20)
APPROVAL_REASON = "The demo shows it on simulated patients. A real unit should weigh this verdict first."

# Holds the simulation's start, from which it can be rebuilt.
MARK = settings.HOME / home.SIMULATED_MARK
FILLED = settings.HOME / "filled"


def clear_if_outdated() -> None:
    """Empty a demo that has outlived its simulation. Call it before the database is opened."""
    if not settings.SIMULATED:
        raise RuntimeError("Only the demo's own folder may be cleared.")
    if MARK.read_text() and timezone.now() - _began() < LIFETIME:
        return

    for path in [FILLED, *settings.HOME.glob("euvolem.sqlite3*")]:
        path.unlink(missing_ok=True)
    shutil.rmtree(settings.MEDIA_ROOT, ignore_errors=True)
    MARK.write_text(timezone.now().isoformat())


def add_accounts() -> None:
    """Add a user for each role, with no password: the demo's sign-in page has a button for each."""
    Unit.objects.filter(pk=Unit.first().pk).update(name=UNIT_NAME)
    for role in Role.values:
        if not User.objects.filter(username=role).exists():
            user = User(username=role, roles=[role])
            user.set_unusable_password()
            user.save()
            user.units.add(Unit.first())


def run(address: str) -> None:
    """Fill the unit, then play its sessions through the feed at `address`. Every step can be repeated."""
    unit = Unit.first()
    simulated = simulate(seed=SEED, now=_began().astimezone(unit.zone))
    if not FILLED.exists():
        _import(simulated)
        _train(simulated)
        FILLED.touch()
    replay(simulated.upcoming["sessions"], simulated.upcoming["readings"], unit, address)


def _began() -> datetime:
    return datetime.fromisoformat(MARK.read_text())


def _import(simulated: SimulatedUnit) -> None:
    simulated.write_samples(settings.HOME / "samples")
    for kind, path in simulated.write(settings.HOME / "simulated").items():
        if obstacles := import_file(kind, path).obstacles(Decision()):
            raise RuntimeError(f"The simulated {kind} did not import: {obstacles}")


def _train(simulated: SimulatedUnit) -> None:
    """The models of the simulated files are approved as they come. Any that a visitor causes wait for them."""
    # The slowest first, so that the demo's two training workers finish together.
    for family in reversed(FAMILIES):
        TrainingRequest(family).queue()

    candidates = ModelVersion.objects.filter(trained_by=None).exclude(
        patient__identifier__in=simulated.withheld["bcm"]["patient_id"].unique().to_list()
    )
    unfinished = Job.objects.filter(state__in=[Job.State.QUEUED, Job.State.RUNNING])

    while True:
        busy = unfinished.filter(kind=TRAIN) | unfinished.filter(arguments__topic=staleness.PERSONAL_MODELS)
        finished = not busy.exists()
        for version in approval.waiting(candidates):
            approval.approve(version, SYSTEM, APPROVAL_REASON if version.needs_reason else "")
        if finished:
            return
        time.sleep(0.5)
