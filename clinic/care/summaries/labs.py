"""The labs of the monthly review, at the latest and by month."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date

import polars as pl

from clinic.care.concerns.labs import dose, to_judge_by
from clinic.care.lab_results import LabTest, Result
from clinic.care.labs import DOSE_TESTS, IS_ROUTINE, RESULT_COLUMNS
from clinic.models import Summary, Unit
from clinic.models.summaries import REVIEW_TESTS, StoredResult

col = pl.col

MONTH_SCHEMA = pl.Schema(
    {
        "patient_id": pl.String(),
        "month": pl.Date(),
        "dosed_patients": pl.Int64(),
        "underdosed_patients": pl.Int64(),
    }
)


def last_drawn(results: pl.DataFrame) -> pl.DataFrame:
    """Each patient's `last_labs_on`. The cardiothoracic ratio comes from an X-ray, and does not count."""
    blood = results.filter(col("test") != "cardiothoracic_ratio")
    return blood.group_by("patient_id").agg(last_labs_on=col("day").max())


def latest_to_store(results: pl.DataFrame, unit: Unit) -> dict[str, dict[str, StoredResult]]:
    """Each patient's `Summary.labs`."""
    routine = results.filter(IS_ROUTINE, col("test").is_in(REVIEW_TESTS))

    latest: dict[str, list[Result]] = defaultdict(list)
    for patient, result in _as_results(routine.unique(["patient_id", "test"], keep="last"), unit):
        latest[patient].append(result)

    return {
        patient: {result.test.code: _stored(result) for result in to_judge_by(theirs)}
        for patient, theirs in latest.items()
    }


def stored_result(summary: Summary, test: LabTest) -> Result | None:
    """Read back what `latest_to_store` gave."""
    stored: StoredResult | None = summary.labs.get(test.code)
    if stored is None:
        return None
    day = date.fromisoformat(stored["day"])
    return Result(
        test,
        day,
        stored["age"],
        stored["value"],
        stored["qualifier"],
        stored["calculated"],
        stored["other_schedule"],
    )


def by_month(results: pl.DataFrame, unit: Unit) -> pl.DataFrame:
    """Whether each patient's dose was below the minimum, in each month in which it was tested and had one."""
    doses = results.filter(col("test").is_in(DOSE_TESTS)).with_columns(month=col("day").dt.month_start())

    tested: dict[tuple[str, date], list[Result]] = defaultdict(list)
    for patient, result in _as_results(doses.unique(["patient_id", "month", "test"], keep="last"), unit):
        tested[patient, result.day.replace(day=1)].append(result)

    rows = [
        (patient, month, 1, int(bool(chosen.flag)))
        for (patient, month), theirs in tested.items()
        if (chosen := dose(theirs)) and chosen.usual.has_limits
    ]
    return pl.DataFrame(rows, MONTH_SCHEMA, orient="row")


def _as_results(rows: pl.DataFrame, unit: Unit) -> Iterator[tuple[str, Result]]:
    tests = {code: LabTest(code, unit) for code in REVIEW_TESTS}
    columns = rows.select("patient_id", "test", *RESULT_COLUMNS)
    for patient, code, *values in columns.iter_rows():
        yield patient, Result(tests[code], *values)


def _stored(result: Result) -> StoredResult:
    return StoredResult(
        value=result.stored_value,
        qualifier=result.qualifier,
        calculated=result.calculated,
        age=result.age,
        other_schedule=result.other_schedule,
        day=result.day.isoformat(),
    )
