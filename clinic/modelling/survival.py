"""Keeps each patient's follow-up in step with their records, with or without a mortality model."""

from collections.abc import Callable

import polars as pl
from django.db.models import QuerySet
from django.utils import timezone

from clinic.frames import frame
from clinic.modelling import predicting
from clinic.models import FollowUp, ModelVersion, Patient, RiskGroup
from clinic.records.identity import KEYS_A_QUERY
from predictors.catalogue import FAMILIES
from predictors.prognosis.cohort import at_entry, left_before_records
from predictors.prognosis.factors import FACTORS

FAMILY = "mortality"


def refresh(patients: QuerySet[Patient], time_zone: str) -> Callable[[], None]:
    """Predict and follow up patients of one time zone, and return the function that stores both."""
    entry, now = FAMILIES[FAMILY], timezone.now()
    history = predicting.load_history(entry, patients, time_zone, now)
    made = list(predicting.predict(entry, patients, history, entry.load().when_to_predict(history, now)))
    rows = at_entry(history).select(
        "patient_id", "entry", "since", "days", "died", *FACTORS, entered=history.local_date(pl.col("at"))
    )

    def store() -> None:
        predicting.store(FAMILY, patients, made)
        FollowUp.objects.filter(patient__in=patients).delete()
        FollowUp.objects.bulk_create(FollowUp(**row) for row in _keyed(rows, patients))
        _flag_leavers()

    return store


def store_risk_groups(version: ModelVersion, groups: pl.DataFrame) -> None:
    RiskGroup.objects.bulk_create(
        (RiskGroup(version=version, **row) for row in _keyed(groups, Patient.objects.all())), 5_000
    )


def _keyed(rows: pl.DataFrame, patients: QuerySet[Patient]) -> list[dict]:
    """With keys for identifiers. An undone upload may have taken a patient away meanwhile."""
    keys = frame(patients, {"key": ("pk", pl.Int64()), "patient_id": ("identifier", pl.String())})
    return rows.join(keys, on="patient_id").drop("patient_id").rename({"key": "patient_id"}).to_dicts()


def _flag_leavers() -> None:
    """It depends on the whole cohort, so one patient's records can change another's flag."""
    types = {"entered": pl.Date(), "since": pl.Date(), "entry": pl.Int64(), "days": pl.Int64()}
    types |= {"pk": pl.Int64(), "left_before_records": pl.Boolean()}
    cohort = frame(FollowUp.objects.all(), {name: (name, dtype) for name, dtype in types.items()})
    changed = cohort.filter(pl.col("left_before_records") != left_before_records(pl.col("entered")))
    for was in (False, True):
        for part in changed.filter(left_before_records=was).iter_slices(KEYS_A_QUERY):
            FollowUp.objects.filter(pk__in=part["pk"].to_list()).update(left_before_records=not was)
