"""Records as CSV, in the import columns and stored units, so that the file imports again unchanged."""

from collections.abc import Iterator

import polars as pl
from django.db.models import Count, QuerySet

from clinic.accounts import audit
from clinic.accounts.actors import Actor
from clinic.frames import frame
from clinic.models import Patient
from clinic.models.clinical import TABLES
from clinic.records import columns
from predictors import clock
from predictors.schema.kinds import KINDS
from predictors.schema.variables import LAB_TESTS

CHUNK_CELLS = 800_000
CHUNK_PATIENTS = 2_000
# A spreadsheet runs a cell that begins with one of these, unless an apostrophe comes first.
FORMULA_START = r"^([=+\-@\t\r'])"


def csv_chunks(kind: str, patients: QuerySet[Patient], actor: Actor) -> Iterator[str]:
    """The patients' records of one kind, a few patients at a time. The export is audited before it begins."""
    owners = _owners(kind, patients)
    audit.record(actor, audit.Action.EXPORT, KINDS[kind].label, owners["patient"].to_list())
    return _chunks(kind, owners, _frequencies(patients) if kind == "bcm" else [])


def _chunks(kind: str, owners: pl.DataFrame, frequencies: list[str]) -> Iterator[str]:
    names = [*KINDS[kind].columns, *frequencies]
    yield ",".join(names) + "\n"
    batches = owners.group_by(
        "zone",
        by_rows=pl.col("rows").cum_sum() * len(names) // CHUNK_CELLS,
        by_patients=pl.int_range(pl.len()) // CHUNK_PATIENTS,
        maintain_order=True,
    )
    for (zone, *_), batch in batches:
        whose = {"pk__in" if kind == "patients" else "patient__in": batch["patient"].to_list()}
        rows = columns.stored(kind, TABLES[kind].objects.filter(**whose), frequencies)
        rows = rows.join(batch.select("patient", "patient_id"), on="patient").sort(KINDS[kind].key)
        if kind == "labs":
            units = {code: test.unit or None for code, test in LAB_TESTS.items()}
            rows = rows.with_columns(unit=pl.col("test").replace_strict(units, return_dtype=pl.String))
        cells = (_cell(name, rows.schema[name], zone).alias(name) for name in names)
        yield rows.select(cells).write_csv(include_header=False)


def _owners(kind: str, patients: QuerySet[Patient]) -> pl.DataFrame:
    """The patients who have records of the kind, with how many."""
    owners = frame(
        patients.annotate(rows=Count("pk" if kind == "patients" else kind)),
        {
            "patient": ("pk", pl.Int64()),
            "patient_id": ("identifier", pl.String()),
            "zone": ("unit__time_zone", pl.String()),
            "rows": ("rows", pl.Int64()),
        },
    )
    return owners.filter(pl.col("rows") > 0).sort("zone", "patient_id")


def _frequencies(patients: QuerySet[Patient]) -> list[str]:
    """Impedances, then phases, each by rising frequency."""
    spectra = TABLES["bcm"].objects.filter(patient__in=patients).values_list("spectrum", flat=True)
    names = {name for spectrum in spectra.iterator() for name in spectrum or ()}
    return sorted(names, key=lambda name: (name.startswith("phi"), float(name.split("_")[1])))


def _cell(name: str, dtype: pl.DataType, time_zone: str) -> pl.Expr:
    value = pl.col(name)
    if isinstance(dtype, pl.Datetime):
        return clock.csv_text(value, time_zone)
    text = columns.as_text(dtype, name, value)
    return text.str.replace(FORMULA_START, "'$1") if dtype == pl.String or name == "value" else text
