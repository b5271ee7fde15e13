"""Whose each row is. To the actor, a patient of another unit looks like no patient at all."""

import polars as pl
from django.db.models import Case, QuerySet, When

from clinic.accounts import access
from clinic.accounts.actors import Actor
from clinic.frames import frame
from clinic.models import Patient, PatientMerge
from clinic.records.locking import lock
from clinic.records.lookups import KEYS_A_QUERY

FACTS = {
    "patient_id": ("identifier", pl.String()),
    "patient": ("pk", pl.Int64()),
    "born": ("birth_date", pl.Date()),
    "born_precision": ("birth_date_precision", pl.String()),
    "first_dialysed": ("first_dialysis_date", pl.Date()),
    "first_dialysed_precision": ("first_dialysis_date_precision", pl.String()),
    "died": ("died", pl.Date()),
}


def with_patients(rows: pl.DataFrame, actor: Actor) -> pl.DataFrame:
    """Add the `FACTS` of each row's patient, which are null where the actor has no such patient."""
    patients = access.patients(actor)
    rows = rows.with_columns(current_identifiers(patients, rows["patient_id"]))
    known = facts_of(patients, rows["patient_id"])
    facts = rows.select("patient_id").join(known, on="patient_id", how="left", maintain_order="left")
    return rows.hstack(facts.drop("patient_id"))


def current_identifiers(patients: QuerySet[Patient], identifiers: pl.Series) -> pl.Series:
    """The IDs, with the survivor's in place of each that was retired in a merge into one of the patients."""
    merges = PatientMerge.objects.filter(survivor__in=patients)
    successors = dict(merges.values_list("retired_identifier", "survivor__identifier"))
    return identifiers.replace(successors) if successors else identifiers


def taken(identifiers: pl.Series, by: QuerySet[Patient]) -> list[str]:
    """Those of the IDs that one of the patients has, or that any merge has retired."""
    retired = set(PatientMerge.objects.values_list("retired_identifier", flat=True)).intersection(identifiers)
    return [*facts_of(by, identifiers)["patient_id"], *retired]


def after_merges(rows: pl.DataFrame) -> pl.DataFrame:
    """Lock the rows' patients, and give the survivor the rows of any who was merged since they were checked."""
    patient_pks = rows["patient"].drop_nulls().unique().to_list()
    lock(patient_pks)

    merges = PatientMerge.objects.filter(retired_pk__in=patient_pks)
    survivors = dict(merges.values_list("retired_pk", "survivor"))
    return rows.with_columns(pl.col("patient").replace(survivors)) if survivors else rows


def facts_of(patients: QuerySet[Patient], identifiers: pl.Series) -> pl.DataFrame:
    # PostgreSQL refuses even to look for a null character.
    wanted = [identifier for identifier in identifiers.unique().drop_nulls() if "\0" not in identifier]
    patients = patients.annotate(died=Case(When(left_because="death", then="left_on")))
    return pl.concat(
        frame(patients.filter(identifier__in=wanted[start : start + KEYS_A_QUERY]), FACTS)
        for start in range(0, len(wanted) or 1, KEYS_A_QUERY)
    )
