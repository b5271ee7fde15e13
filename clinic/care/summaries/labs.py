"""The labs of the monthly review, at the latest and by month."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date

import polars as pl

from clinic.care.concerns.labs import dose, to_judge_by
from clinic.care.lab_results import LabTest, Result
from clinic.care.labs import DOSE_TESTS, IS_ROUTINE, RESULT_COLUMNS
from clinic.models import Summary, Unit
from clinic.models.summaries import REVIEW_TESTS, TARGET_TESTS, StoredResult
from predictors.reporting import wording

col = pl.col

# For each figure of a month: its fields for being judged, for being off target, and for the result in words.
MONTH_FIELDS = {
    "dose": ("dosed_patients", "underdosed_patients", "dose_result"),
    **{test: (f"{test}_judged", f"{test}_off_target", f"{test}_result") for test in TARGET_TESTS},
}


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
    """Each patient is judged by their last results of the month, where a limit holds for them."""
    routine = results.filter(IS_ROUTINE, col("test").is_in([*DOSE_TESTS, *TARGET_TESTS]))
    last = routine.with_columns(month=col("day").dt.month_start()).unique(
        ["patient_id", "month", "test"], keep="last"
    )

    chosen: dict[str, dict[tuple[str, date], Result]] = {figure: {} for figure in MONTH_FIELDS}
    for patient, result in _as_results(last, unit):
        key = patient, result.day.replace(day=1)
        if result.test.code in DOSE_TESTS:
            chosen["dose"][key] = dose([chosen["dose"].get(key, result), result]) or result
        else:
            chosen[result.test.code][key] = result

    return pl.concat([_judged(chosen[figure], *MONTH_FIELDS[figure]) for figure in chosen], how="align")


def _judged(
    results: dict[tuple[str, date], Result], judged: str, off_target: str, in_words: str
) -> pl.DataFrame:
    rows = []
    for (patient, month), result in results.items():
        has_limits = result.usual.has_limits
        rows.append(
            (patient, month, int(has_limits), int(has_limits and bool(result.flag)), _in_words(result))
        )

    schema = {
        "patient_id": pl.String,
        "month": pl.Date,
        judged: pl.Int64,
        off_target: pl.Int64,
        in_words: pl.String,
    }
    return pl.DataFrame(rows, schema, orient="row")


def _in_words(result: Result) -> str:
    """Such as "8.9 g/dL on 3 May 2026: low; range 10.0–12.0"."""
    test = result.test
    figure = " ".join(filter(None, [test.label if test.code in DOSE_TESTS else "", result.text, test.unit]))
    limits = f"range {result.usual_in_words}" if result.usual.has_limits else result.why_unjudged
    verdict = "; ".join(filter(None, [result.flag_in_words.lower(), limits]))
    return f"{figure} on {wording.day(result.day)}" + (f": {verdict}" if verdict else "")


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
