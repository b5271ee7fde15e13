"""Is the patient underdosed, or out of range in a lab?"""

from collections.abc import Iterable
from datetime import date

from clinic.care.concerns.concern import Concern, Evidence
from clinic.care.lab_results import Result
from clinic.care.labs import DOSE_TESTS
from predictors.reporting import wording
from predictors.schema.variables import LAB_TESTS


def is_current(result: Result, today: date) -> bool:
    """Whether the result is within its test's shelf life."""
    return (today - result.day).days <= (LAB_TESTS[result.test.code].shelf_life_days or 0)


def is_out_of_range(result: Result, today: date) -> bool:
    return bool(result.flag) and is_current(result, today)


def dose(results: Iterable[Result]) -> Result | None:
    """The result to judge the dose by: the last Kt/V of the latest month tested or, without one, its last URR."""

    def precedence(result: Result) -> tuple[date, bool, date]:
        return result.day.replace(day=1), result.test.code == "ktv", result.day

    tested = [result for result in results if result.test.code in DOSE_TESTS and result.value is not None]
    return max(tested, key=precedence, default=None)


def to_judge_by(latest: list[Result]) -> list[Result]:
    """Of each test's latest result, all but a Kt/V or URR that the other has overruled."""
    chosen = dose(latest)
    return [result for result in latest if result is chosen or result.test.code not in DOSE_TESTS]


def concerns(latest: list[Result], today: date) -> list[Concern]:
    """`latest` has each test's latest result."""
    return [_concern(result) for result in to_judge_by(latest) if is_out_of_range(result, today)]


def _concern(result: Result) -> Concern:
    test = result.test
    figure = f"{result.text} {test.unit}".strip()
    detail = f"{figure} on {wording.day(result.day)}"

    if test.code in DOSE_TESTS:
        return Concern("Dose below the minimum", f"{test.label} {detail}", Evidence.LABS)
    return Concern(f"{test.label} {result.flag_in_words.lower()}", detail, Evidence.LABS, result.is_critical)
