"""What a patient list may carry beside who each patient is: dialysis days, a chair and a dry weight."""

from collections.abc import Iterator

import polars as pl
from django.db.models import OuterRef, QuerySet, Subquery

from clinic.accounts import access
from clinic.accounts.actors import Actor
from clinic.frames import frame
from clinic.models import DryWeight, FluidReview, Patient, Schedule, Unit, Upload
from clinic.records import identity, storing, weeks
from clinic.records.batches import check
from clinic.records.cells import STORED, Cell
from clinic.records.corrections import finish_write
from clinic.records.kind import Value
from clinic.records.kinds import dry_weights
from clinic.records.lookups import of_patients
from clinic.records.rules import Rule, remarks
from clinic.refusal import Link, Refusal
from predictors.schema.variables import VARIABLES

SCHEDULE_PATHS = {"dialysis_days": "schedule__set_week", "chair": "schedule__chair"}
DRY_WEIGHT_REASON = "From a patient list"


class WeekCell(Cell):
    """Dialysis days with their shifts, in the words of `weeks.as_written`."""

    def differs(self) -> pl.Expr:
        """A list that gives no shift says nothing against the one that is set."""
        arriving, stored = pl.col(self.name), pl.col(STORED + self.name)
        other_days = pl.any_horizontal(
            arriving.str.contains(day[:3]) != stored.str.contains(day[:3]) for day in weeks.WEEKDAYS
        )
        return pl.when("has_shifts").then(arriving != stored).otherwise(other_days)


def with_weeks_read(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows with their days in one spelling, `has_shifts` and any `fault_in_days`; and cautions."""
    if "shift" not in rows:
        rows = rows.with_columns(shift=pl.lit(None, pl.String))

    days, shift = pl.col("dialysis_days"), pl.col("shift")
    written = rows.select(days, shift).filter(days.str.len_chars() <= VARIABLES["dialysis_days"].max_length)
    readings = pl.DataFrame(
        [(*each, *_reading(*each)) for each in written.unique().iter_rows()],
        {**written.schema, "week": pl.String(), "has_shifts": pl.Boolean(), "fault_in_days": pl.String()},
        orient="row",
    )
    rows = rows.join(readings, on=written.columns, how="left", nulls_equal=True, maintain_order="left")

    cautions = [
        Rule(
            "dialysis_days", ~pl.col("has_shifts"), "No shift is given, so a new schedule is for the morning."
        ),
        Rule("shift", shift.is_not_null() & days.is_null(), "A shift with no dialysis days is left out."),
    ]
    return rows.with_columns(dialysis_days=pl.coalesce("week", days)).drop("week"), remarks(rows, cautions)


def _reading(text: str, shift: str | None) -> tuple[str | None, bool | None, str | None]:
    try:
        week, has_shifts = weeks.read(text, shift)
    except Refusal as fault:
        return None, None, str(fault)
    return weeks.as_written(week), has_shifts, None


def dry_weight_rules(rows: pl.DataFrame, actor: Actor) -> Iterator[Rule]:
    if "dry_weight_kg" in rows and not access.has_role(actor, dry_weights.KIND.writers):
        message = (
            "Only a nephrologist can set a dry weight. Leave this column out, or ask one to upload the list."
        )
        yield Rule("dry_weight_kg", pl.col("dry_weight_kg").is_not_null(), message)


def as_stored(rows: pl.DataFrame) -> pl.DataFrame:
    """Stored patients, with each set week in words."""
    spelt = {week: weeks.as_written(week) for week in rows["dialysis_days"].drop_nulls().unique()}
    return rows.with_columns(pl.col("dialysis_days").replace(spelt), has_shifts=True)


def with_dry_weight(patients: QuerySet[Patient]) -> QuerySet[Patient]:
    latest = DryWeight.objects.without_planned().filter(patient=OuterRef("pk"))
    return patients.annotate(dry_weight_kg=Subquery(latest.values("dry_weight_kg")[:1]))


def schedule_values(patient: Patient) -> dict[str, Value]:
    schedule = getattr(patient, "schedule", None) or Schedule()
    return {"dialysis_days": weeks.as_written(schedule.set_week), "chair": schedule.chair}


def assign_to_schedule(patient: Patient, name: str, value: Value) -> None:
    patient.schedule, _ = Schedule.objects.update_or_create(
        patient=patient, defaults=_schedule_fields({name: value})
    )


def _schedule_fields(values: dict[str, Value]) -> dict[str, str | None]:
    fields: dict[str, str | None] = {}
    if "dialysis_days" in values:
        fields["set_week"] = weeks.read(str(days))[0] if (days := values["dialysis_days"]) else None
    if "chair" in values:
        fields["chair"] = str(values["chair"] or "")
    return fields


def add_schedules(newcomers: pl.DataFrame) -> None:
    """Give patients who have just been inserted the schedules in their rows."""
    given = newcomers.filter(pl.any_horizontal(pl.col(*SCHEDULE_PATHS).is_not_null()))
    patients = Patient.objects.filter(identifier__in=given["patient_id"].to_list())
    pks = dict(patients.values_list("identifier", "pk"))
    Schedule.objects.bulk_create(
        Schedule(patient_id=pks[row["patient_id"]], **_schedule_fields(row))
        for row in given.iter_rows(named=True)
    )


def set_dry_weights(rows: pl.DataFrame, actor: Actor, upload: Upload | None) -> None:
    """Set each listed dry weight that is not already in force, as of today. It belongs to the list's upload."""
    patients = with_dry_weight(Patient.objects.filter(identifier__in=rows["patient_id"].to_list()))
    columns = {
        "patient_id": ("identifier", pl.String()),
        "unit": ("unit", pl.Int64()),
        "in_force": ("dry_weight_kg", pl.Float64()),
    }
    listed = (
        rows.select("patient_id", "dry_weight_kg")
        .drop_nulls()
        .join(frame(patients, columns), on="patient_id")
    )
    changed = listed.filter(~pl.col("dry_weight_kg").is_close(pl.col("in_force")).fill_null(False))

    for (unit_pk,), theirs in changed.group_by("unit"):
        unit = Unit.objects.get(pk=unit_pk)
        todays = theirs.with_columns(set_on=unit.today(), reason=pl.lit(DRY_WEIGHT_REASON))
        checked = check(dry_weights.KIND.name, todays, actor, unit)
        if checked.problems.height:
            raise Refusal(checked.problems["message"][0])

        written, _ = storing.write(checked, checked.pending, upload, replace=True, reason=DRY_WEIGHT_REASON)
        finish_write(checked.kind, written, actor, "from a patient list")


def dry_weights_repeated(rows: pl.DataFrame, actor: Actor) -> pl.DataFrame:
    """The `pk` and `upload` of each dry weight in force that a list gives again."""
    listed = identity.with_patients(rows.select("patient_id", "dry_weight_kg").drop_nulls(), actor)
    columns = {
        "pk": ("pk", pl.Int64()),
        "upload": ("upload", pl.Int64()),
        "set_on": ("set_on", pl.Date()),
        "in_force": ("dry_weight_kg", pl.Float64()),
    }
    latest = (
        of_patients(DryWeight.objects.all(), listed, columns).sort("set_on").unique("patient", keep="last")
    )
    same = latest.join(listed, on="patient").filter(pl.col("dry_weight_kg").is_close(pl.col("in_force")))
    return same.select("pk", "upload")


def check_undo(added: QuerySet[Patient]) -> None:
    """Refuse to remove patients of whom people have since decided something that is in no record."""
    if review := FluidReview.objects.filter(patient__in=added).select_related("patient").first():
        raise _rests_on("has since been reviewed on the fluid round", review.patient)

    # A week that was set in 0.1.0 is in nobody's history. It is the list's only if the list has such a column.
    for schedule in Schedule.objects.filter(patient__in=added).exclude(set_week=None)[:1]:
        report = schedule.patient.upload.report if schedule.patient.upload else {}
        if all(column["target"] != "dialysis_days" for column in report.get("columns", [])):
            raise _rests_on("has since been given a schedule", schedule.patient)


def _rests_on(what: str, patient: Patient) -> Refusal:
    return Refusal(
        f"This upload cannot be undone, because patient {patient.identifier} {what}. "
        "Correct its patients one by one.",
        link=Link(f"Open {patient.identifier}", patient.get_absolute_url()),
    )
