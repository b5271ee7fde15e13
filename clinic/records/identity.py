"""Whose each row is. To the actor, a patient of another unit looks like no patient at all."""

from collections.abc import Iterator

import polars as pl
from django.db.models import Case, QuerySet, When

from clinic.accounts import access
from clinic.accounts.actors import Actor
from clinic.frames import frame
from clinic.models import Patient
from clinic.records.columns import could_be_same_day
from clinic.records.lookups import KEYS_A_QUERY
from clinic.records.rules import Rule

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
    known = facts_of(access.patients(actor), rows["patient_id"])
    facts = rows.select("patient_id").join(known, on="patient_id", how="left", maintain_order="left")
    return rows.hstack(facts.drop("patient_id"))


def facts_of(patients: QuerySet[Patient], identifiers: pl.Series) -> pl.DataFrame:
    # PostgreSQL refuses even to look for a null character.
    wanted = [identifier for identifier in identifiers.unique().drop_nulls() if "\0" not in identifier]
    patients = patients.annotate(died=Case(When(left_because="death", then="left_on")))
    return pl.concat(
        frame(patients.filter(identifier__in=wanted[start : start + KEYS_A_QUERY]), FACTS)
        for start in range(0, len(wanted) or 1, KEYS_A_QUERY)
    )


def birth_date_rules(rows: pl.DataFrame) -> Iterator[Rule]:
    """A date of birth beside an ID must be that patient's."""
    if "birth_date" in rows:
        message = "This ID belongs to a patient with a different date of birth."
        yield Rule("birth_date", ~could_be_same_day("birth_date", "born"), message)
