"""Patients: who they are, and which unit cares for them."""

from collections.abc import Iterator
from functools import cached_property

import polars as pl
from django.db.models import OuterRef, QuerySet, Subquery

from clinic.accounts import access
from clinic.accounts.actors import Actor
from clinic.models import Patient, Session, Unit
from clinic.models.names import sort_name
from clinic.records import identity
from clinic.records.cells import STORED, Cell
from clinic.records.columns import IMPRECISE_DATES, could_be_same_day, earliest
from clinic.records.kind import Change, RecordKind, Value
from clinic.records.lookups import of_patients
from clinic.records.rules import Rule, day_text, remarks
from clinic.refusal import Refusal
from predictors import clock
from predictors.schema.kinds import KINDS

TAKEN = "This ID is not available. Use another."
# How many characters of an ISO date each precision keeps.
DATE_LENGTHS = {"year": 4, "month": 7, "day": 10}


class ImpreciseDateCell(Cell):
    """A date of which perhaps only the year or the month is known."""

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.name, f"{self.name}_precision")

    def fills(self) -> pl.Expr:
        # "day", "month" and "year" happen to sort from the finest.
        finer = pl.col(f"{self.name}_precision") < pl.col(f"{STORED}{self.name}_precision")
        return super().fills() | (finer & ~self.differs())

    def differs(self) -> pl.Expr:
        return ~could_be_same_day(self.name, STORED + self.name)

    def file_text(self, time_zone: str, prefix: str = "") -> pl.Expr:
        length = pl.col(f"{prefix}{self.name}_precision").replace_strict(DATE_LENGTHS, return_dtype=pl.Int8)
        return super().file_text(time_zone, prefix).str.head(length)


class Patients(RecordKind[Patient]):
    schema = KINDS["patients"]
    table = Patient
    singular = "Patient details"
    patient_field = "pk"

    @cached_property
    def fields(self) -> dict[str, pl.DataType]:
        return {**super().fields, **{f"{name}_precision": pl.String() for name in IMPRECISE_DATES}}

    def cell(self, name: str) -> Cell:
        return ImpreciseDateCell(name, pl.Date()) if name in IMPRECISE_DATES else super().cell(name)

    def owner_rules(self, rows: pl.DataFrame, actor: Actor) -> Iterator[Rule]:
        unknown = rows.filter(pl.col("patient").is_null())["patient_id"]
        taken = identity.taken(unknown, by=Patient.objects.all())
        yield Rule("patient_id", pl.col("patient_id").is_in(taken), TAKEN)
        yield _own_unit(actor)

    def correction_rules(self, row: pl.DataFrame, actor: Actor) -> Iterator[Rule]:
        others = Patient.objects.exclude(pk=row["pk"].item())
        taken = identity.taken(row["patient_id"], by=others)
        yield Rule("patient_id", pl.col("patient_id").is_in(taken), TAKEN)
        yield _own_unit(actor)
        yield Rule("unit", pl.col("unit").is_null(), "Unit is required.")

    def record_rules(self, unit: Unit) -> Iterator[Rule]:
        for name in ("first_dialysis_date", "admitted_date"):
            # A year alone may be the year of birth, though its middle is earlier.
            born = pl.min_horizontal(earliest("birth_date"), earliest("birth_date", name))
            yield Rule(name, pl.col(name) < born, "This is before the date of birth.")

    def questions(self, rows: pl.DataFrame, unit: Unit) -> pl.DataFrame:
        sessions = Session.objects.filter(patient=OuterRef("pk")).order_by("started_at")
        patients = Patient.objects.annotate(first_session=Subquery(sessions.values("started_at")[:1]))
        firsts = of_patients(patients, rows, {"first_session": ("first_session", clock.INSTANT)}, "pk")

        first_day = clock.local_date(pl.col("first_session"), unit.time_zone)
        rules = [
            Rule(
                name,
                earliest(name) > first_day,
                pl.format(f"This {words} is after the patient's session of {{}}.", day_text(first_day)),
            )
            for name, words in (("birth_date", "date of birth"), ("first_dialysis_date", "first dialysis"))
        ]
        return remarks(rows.join(firsts, on="patient"), rules)

    def field_paths(self) -> dict[str, tuple[str, pl.DataType]]:
        return {**super().field_paths(), "unit": ("unit__name", pl.String())}

    def for_models(self, patients: QuerySet[Patient]) -> QuerySet[Patient]:
        return patients

    def prepare_write(self, rows: pl.DataFrame, actor: Actor) -> pl.DataFrame:
        # A patient who is not there yet has no row to lock, and may have been added since the check.
        list(Unit.objects.select_for_update(no_key=True))
        rows = rows.with_columns(identity.current_identifiers(access.patients(actor), rows["patient_id"]))
        known = access.patients(actor).filter(identifier__in=rows["patient_id"].to_list())
        pks = dict(known.values_list("identifier", "pk"))
        return rows.with_columns(
            patient=pl.col("patient_id").replace_strict(pks, default=None, return_dtype=pl.Int64)
        )

    def table_values(self, rows: pl.DataFrame, unit: Unit) -> dict[str, pl.Expr]:
        units = dict(Unit.objects.values_list("name", "pk"))
        names = rows.select("family_name", "given_name", "patient_id").fill_null("")
        sort_names = pl.Series([sort_name(*parts) for parts in names.iter_rows()], dtype=pl.String)
        return super().table_values(rows, unit) | {
            "sort_name": pl.lit(sort_names),
            "identifier": pl.col("patient_id"),
            "unit": pl.col("unit").replace_strict(units, default=unit.pk),
        }

    def values_of(self, record: Patient) -> dict[str, Value]:
        return super().values_of(record) | {"patient_id": record.identifier, "unit": record.unit.name}

    def assign(self, record: Patient, name: str, value: Value) -> None:
        if name != "unit":
            super().assign(record, "identifier" if name == "patient_id" else name, value)
        elif unit := Unit.objects.filter(name=value).first():
            record.unit = unit
        else:
            raise Refusal(f"There is no longer a unit called “{value}”.")

    def twins(self, theirs: pl.DataFrame, ours: pl.DataFrame) -> pl.DataFrame:
        return theirs.select("pk").join(ours.select(twin="pk"), how="cross")

    def before_removal(self, change: Change[Patient]) -> None:
        raise Refusal("A patient cannot be removed. Record an outcome instead.")


def _own_unit(actor: Actor) -> Rule:
    names = list(access.units(actor).values_list("name", flat=True))
    return Rule("unit", ~pl.col("unit").is_in(names), f"Unit must be one of: {', '.join(names)}.")


KIND = Patients()
