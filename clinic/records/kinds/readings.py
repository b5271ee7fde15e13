"""Readings from a cuff or a dialysis machine, and how every way in cleans them."""

from collections.abc import Iterable, Iterator

import polars as pl
from django.db.models import QuerySet

from clinic.frames import frame
from clinic.models import Patient, Reading, Unit
from clinic.records.kind import RecordKind
from clinic.records.rules import Rule, remarks
from predictors.schema.kinds import KINDS

CUFF = ("sbp", "dbp", "map", "pulse")
_MACHINE_VARIABLES = [
    each for each in KINDS["readings"].variables if each.type == "number" and each.code not in CUFF
]
MACHINE = tuple(variable.code for variable in _MACHINE_VARIABLES)
# A machine sends 0 for what it could not measure. These cannot really be 0.
ZERO_MEANS_MISSING = tuple(each.code for each in _MACHINE_VARIABLES if each.possible and each.possible[0] > 0)


class Readings(RecordKind[Reading]):
    schema = KINDS["readings"]
    table = Reading
    singular = "Reading"
    devices_may_write = True
    empty_message = "There is no value to store. A pressure of 0/0 is a failed reading."

    def clean(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        return without_unmeasured(rows, machine_values=ZERO_MEANS_MISSING)

    def record_rules(self, unit: Unit) -> Iterator[Rule]:
        yield diastolic_below_systolic()
        yield from super().record_rules(unit)

    def for_models(self, patients: QuerySet[Patient]) -> QuerySet[Reading]:
        """Only those with a cuff pressure, since the others are most of a database."""
        return self.of_patients(patients).filter(sbp__isnull=False)

    def model_rows(self, records: QuerySet[Reading], *, in_full: bool) -> pl.DataFrame:
        if in_full:
            return super().model_rows(records, in_full=True)

        # With no feed asked for, only the pressures are used; the rest would double the memory.
        paths = self.field_paths()
        return frame(records, {name: paths[name] for name in ("patient", "measured_at", "sbp", "dbp", "map")})


def diastolic_below_systolic(prefix: str = "") -> Rule:
    inverted = pl.col(f"{prefix}dbp") >= pl.col(f"{prefix}sbp")
    return Rule(f"{prefix}dbp", inverted, "Diastolic must be below systolic.")


def without_unmeasured(
    rows: pl.DataFrame, cuff_prefixes: Iterable[str] = ("",), machine_values: Iterable[str] = ()
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows without the zeros that stand for "not measured", and a caution for each.

    A cuff that could not read reports 0/0. A pulse too faint to count, or a dialysate in bypass, must not
    cost a row its low systolic.
    """
    unmeasured = "A value of 0 was not measured, and is left out."
    left_out = {name: pl.col(name) == 0 for name in machine_values}
    rules = [Rule(name, is_zero, unmeasured) for name, is_zero in left_out.items()]

    for prefix in cuff_prefixes:
        systolic, *others = (prefix + name for name in CUFF if prefix + name in rows)
        failed = pl.col(systolic).eq_missing(0) & (pl.col(f"{prefix}dbp").fill_null(0) == 0)
        rules.append(Rule(systolic, failed, "A pressure of 0/0 is a failed reading, and is left out."))
        rules += [Rule(name, (pl.col(name) == 0) & ~failed, unmeasured) for name in others]
        left_out |= {systolic: failed} | {name: pl.col(name) == 0 for name in others}

    cautions = remarks(rows, rules)
    if cautions.is_empty():
        return rows, cautions
    return rows.with_columns(
        pl.when(~gone).then(name).alias(name) for name, gone in left_out.items()
    ), cautions


KIND = Readings()
