"""Records as CSV, in the import columns and stored units, so that the file imports again unchanged."""

from collections.abc import Iterator

import polars as pl
from django.db.models import Count, QuerySet

from clinic.accounts import audit
from clinic.accounts.actors import Actor
from clinic.frames import frame
from clinic.jobs import upload_turns
from clinic.models import Alert, Patient
from clinic.records.cells import Cell
from clinic.records.kind import RecordKind
from clinic.records.registry import all_kinds
from predictors.schema.kinds import FILE_KINDS, Kind
from predictors.schema.variables import Variable

CHUNK_CELLS = 800_000
CHUNK_PATIENTS = 2_000
# A spreadsheet runs a cell that begins with one of these, unless an apostrophe comes first.
FORMULA_START = r"^([=+\-@\t\r'])"


class Alerts(RecordKind[Alert]):
    """Alerts are exported but never imported, since each records what this installation told its staff."""

    schema = Kind(
        "alerts",
        "Alerts",
        columns=(
            "patient_id", "at", "definition", "risk", "threshold",
            "acknowledged_at", "acknowledged_by", "actions", "note",
            "fluid_ml", "cause", "sbp", "dbp", "low_limit", "raised_at", "withdrawn_at",
        ),
        required=("patient_id", "at"),
        key=("patient_id", "at"),
        dated_by="at",
        own_variables=(
            Variable("definition", "Event that was predicted", type="text"),
            Variable("risk", "Risk"),
            Variable("threshold", "Threshold"),
            Variable("acknowledged_at", "Acknowledged", type="time"),
            Variable("acknowledged_by", "Acknowledged by", type="text"),
            Variable("actions", "Actions", type="text"),
            Variable("fluid_ml", "Fluid given", "mL"),
            Variable("cause", "Cause", type="text"),
            Variable("low_limit", "Systolic limit", "mmHg"),
            Variable("raised_at", "Raised", type="time"),
            Variable("withdrawn_at", "Withdrawn", type="time"),
        ),
    )  # fmt: skip
    table = Alert

    def field_paths(self) -> dict[str, tuple[str, pl.DataType]]:
        elsewhere = {
            "definition": "threshold__definition",
            "threshold": "threshold__risk",
            "acknowledged_by": "acknowledged_by__username",
        }
        paths = {name: (elsewhere.get(name, name), dtype) for name, dtype in self.fields.items()}
        return paths | {"patient": ("patient", pl.Int64())}

    def for_export(self, rows: pl.DataFrame) -> pl.DataFrame:
        actions = pl.col("actions").str.json_decode(pl.List(pl.String)).list.join(" ")
        return rows.with_columns(actions.replace("", None))


def exportable() -> dict[str, RecordKind]:
    """Each kind that has a file, by name, in an order in which they import."""
    kinds = all_kinds()
    return {name: kinds[name] for name in FILE_KINDS} | kinds | {"alerts": Alerts()}


def csv_chunks(kind_name: str, patients: QuerySet[Patient], actor: Actor) -> Iterator[str]:
    """The patients' records of one kind, a few patients at a time. The export is audited before it begins.

    It is refused while an upload is half stored, and breaks off if one overtakes it.
    """
    revision = upload_turns.latest_revision()
    upload_turns.require_whole(patients, revision)

    kind = exportable()[kind_name]
    owners = _owners(kind, patients)
    audit.record(actor, audit.Action.EXPORT, kind.label, owners["patient"].to_list())
    return _while_whole(_chunks(kind, owners, kind.export_columns(patients)), patients, revision)


def _while_whole(chunks: Iterator[str], patients: QuerySet[Patient], revision: int) -> Iterator[str]:
    for chunk in chunks:
        upload_turns.require_whole(patients, revision)
        yield chunk


def _owners(kind: RecordKind, patients: QuerySet[Patient]) -> pl.DataFrame:
    """The patients who have records of the kind, with how many."""
    counted = kind.of_patients(patients).values(kind.patient_field).annotate(rows=Count("pk"))
    counts = frame(counted, {"patient": (kind.patient_field, pl.Int64()), "rows": ("rows", pl.Int64())})
    owners = frame(
        patients,
        {
            "patient": ("pk", pl.Int64()),
            "patient_id": ("identifier", pl.String()),
            "zone": ("unit__time_zone", pl.String()),
        },
    )
    return owners.join(counts, on="patient").sort("zone", "patient_id")


def _chunks(kind: RecordKind, owners: pl.DataFrame, names: list[str]) -> Iterator[str]:
    yield ",".join(names) + "\n"

    batches = owners.group_by(
        "zone",
        by_rows=pl.col("rows").cum_sum() * len(names) // CHUNK_CELLS,
        by_patients=pl.int_range(pl.len()) // CHUNK_PATIENTS,
        maintain_order=True,
    )
    for (zone, *_), batch in batches:
        rows = kind.stored(kind.of_patients(batch["patient"].to_list()), kind.extra_columns(names))
        rows = rows.join(batch.select("patient", "patient_id"), on="patient").sort(kind.schema.key)
        rows = kind.for_export(rows)

        cells = [kind.cell(name) if name in kind.fields else Cell(name, rows.schema[name]) for name in names]
        yield rows.select(_text(cell, zone) for cell in cells).write_csv(include_header=False)


def _text(cell: Cell, time_zone: str) -> pl.Expr:
    text = cell.file_text(time_zone).alias(cell.name)
    return text.str.replace(FORMULA_START, "'$1") if cell.holds_free_text else text
