"""Whose each row is. To the actor, a patient of another unit looks like no patient at all."""

from collections.abc import Iterator

import polars as pl
from django.db.models import Case, QuerySet, When

from clinic.accounts import access
from clinic.accounts.actors import Actor
from clinic.frames import frame
from clinic.models import Patient
from clinic.records.columns import could_be_same_day
from clinic.records.rules import Rule

# Well under each database's limit on the parameters of one query.
KEYS_A_QUERY = 5_000

TAKEN = "This ID is not available. Use another."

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
    known = _facts(access.patients(actor), rows["patient_id"])
    return rows.hstack(
        rows.select("patient_id").join(known, on="patient_id", how="left", maintain_order="left")[:, 1:]
    )


def _facts(patients: QuerySet[Patient], identifiers: pl.Series) -> pl.DataFrame:
    # PostgreSQL refuses even to look for a null character.
    wanted = [identifier for identifier in identifiers.unique().drop_nulls() if "\0" not in identifier]
    patients = patients.annotate(died=Case(When(left_because="death", then="left_on")))
    return pl.concat(
        frame(patients.filter(identifier__in=wanted[start : start + KEYS_A_QUERY]), FACTS)
        for start in range(0, len(wanted) or 1, KEYS_A_QUERY)
    )


def on_identity(kind: str, rows: pl.DataFrame, actor: Actor) -> Iterator[Rule]:
    unknown = pl.col("patient").is_null() & pl.col("patient_id").is_not_null()
    if kind == "patients":
        taken = _facts(Patient.objects.all(), rows.filter(unknown)["patient_id"])["patient_id"].to_list()
        yield Rule("patient_id", pl.col("patient_id").is_in(taken), TAKEN)
        yield on_unit(actor)
    else:
        yield Rule("patient_id", unknown, "No patient has this ID. Add the patient first.")
    if "birth_date" in rows:
        message = "This ID belongs to a patient with a different date of birth."
        yield Rule("birth_date", ~could_be_same_day("birth_date", "born"), message)


def on_unit(actor: Actor) -> Rule:
    names = list(access.units(actor).values_list("name", flat=True))
    return Rule("unit", ~pl.col("unit").is_in(names), f"Unit must be one of: {', '.join(names)}.")
