"""Asks each patient's approved model, and stores what it says."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import lru_cache

import polars as pl
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from clinic.care import histories
from clinic.modelling import files
from clinic.models import ModelVersion, Patient, Prediction
from predictors import storage
from predictors.catalogue import FAMILIES, FamilySpec
from predictors.family import Model
from predictors.history import History
from predictors.reporting.estimate import Estimate
from predictors.reporting.json_values import as_json

# Longer than any session, so that a running one has all its machine readings.
MACHINE_FEED_SPAN = timedelta(days=1)

# Two predictions that agree in these say the same thing.
CONTENT = ("version_id", "at", "refusal", "baseline", "quantities", "inputs", "reasons", "details")

logger = logging.getLogger(__name__)


def refresh(family: str, patients: QuerySet[Patient], time_zone: str) -> Callable[[], None]:
    """Predict for patients of one time zone, and return the function that stores the predictions."""
    entry, now = FAMILIES[family], timezone.now()
    history = load_history(entry, patients, time_zone, now)
    made = list(predict(entry, patients, history, entry.load().when_to_predict(history, now)))
    return lambda: store(family, patients, made)


def load_history(entry: FamilySpec, patients: QuerySet[Patient], time_zone: str, at: datetime) -> History:
    since = at - MACHINE_FEED_SPAN if entry.machine_feed else None
    return histories.load(patients, entry.kinds, time_zone, machine_since=since)


def predict(
    entry: FamilySpec, patients: QuerySet[Patient], history: History, prediction_times: pl.DataFrame
) -> Iterator[Prediction]:
    """Unsaved predictions, each from the patient's own approved model or else the pooled one."""
    keys = dict(patients.values_list("identifier", "pk"))
    approved = ModelVersion.objects.filter(family=entry.name, status=ModelVersion.Status.APPROVED)
    versions = {
        version.patient_id: version for version in approved.filter(Q(patient=None) | Q(patient__in=patients))
    }
    served = defaultdict(list)
    for identifier, key in keys.items():
        served[versions.get(key, versions.get(None))].append(identifier)
    for version, identifiers in served.items():
        theirs = prediction_times.filter(pl.col("patient_id").is_in(identifiers))
        if len(theirs) and (version or entry.works_untrained):
            their_history = history if len(served) == 1 else history.only(identifiers)
            for estimate in _estimates(entry, version, their_history, theirs):
                yield _as_row(estimate, entry.name, keys[estimate.patient_id], version)


@transaction.atomic
def store(family: str, patients: QuerySet[Patient], made: list[Prediction]) -> None:
    """Make these the patients' current predictions. One that says nothing new leaves the old in place."""
    approved = ModelVersion.objects.filter(family=family, status=ModelVersion.Status.APPROVED)
    # Versions are locked before predictions, in the order that `approval` takes them.
    still_serving = {
        None,
        *approved.select_for_update(no_key=True).order_by("pk").values_list("pk", flat=True),
    }
    fresh = {row.patient_id: row for row in made if row.version_id in still_serving}
    outdated = []
    for old in Prediction.objects.filter(family=family, patient__in=patients, is_current=True):
        new = fresh.get(old.patient_id)
        if new and all(getattr(new, field) == getattr(old, field) for field in CONTENT):
            del fresh[old.patient_id]
        else:
            outdated.append(old.pk)
    Prediction.objects.filter(pk__in=outdated).update(is_current=False)
    Prediction.objects.bulk_create(fresh.values())


@lru_cache(maxsize=64)
def load_model(version: ModelVersion, sha256: str) -> Model:
    """The hash is part of the cache's key, since a restored database can reuse a version's number."""
    version.entry.load()
    try:
        return storage.loads(files.read(version))
    except storage.DamagedModel as why:
        raise files.UnusableModelFile(version, str(why)) from None


def _estimates(
    entry: FamilySpec, version: ModelVersion | None, history: History, prediction_times: pl.DataFrame
) -> list[Estimate]:
    try:
        model = load_model(version, version.sha256) if version else None
    except files.UnusableModelFile as why:
        return _refusals(prediction_times, str(why))
    try:
        return entry.load().estimate(model, history, prediction_times)
    except Exception:
        # One patient's odd record must not leave everyone else with an outdated prediction.
        if len(prediction_times) == 1:
            logger.exception("The %s model failed on a patient's records.", entry.name)
            return _refusals(prediction_times, "The model failed on this patient’s records. Tell your admin.")
    halves = prediction_times.iter_slices((len(prediction_times) + 1) // 2)
    return [
        each for half in halves for each in _estimates(entry, version, history.only(half["patient_id"]), half)
    ]


def _refusals(prediction_times: pl.DataFrame, why: str) -> list[Estimate]:
    return [Estimate(who, at, refusal=why) for who, at in prediction_times.select("patient_id", "at").rows()]


def _as_row(estimate: Estimate, family: str, patient_key: int, version: ModelVersion | None) -> Prediction:
    quantities = [{"name": name, **as_json(quantity)} for name, quantity in estimate.values.items()]
    return Prediction(
        patient_id=patient_key,
        family=family,
        version=version,
        at=estimate.at,
        value=quantities[0]["value"] if quantities else None,
        baseline=as_json(estimate.baseline),
        refusal=estimate.refusal,
        quantities=quantities,
        inputs=as_json(estimate.inputs),
        reasons=as_json(estimate.reasons),
        details=as_json(estimate.details),
    )
