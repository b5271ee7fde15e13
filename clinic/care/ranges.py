"""The limits that a lab result is judged by: for the patient's age, and as the unit has set them."""

from enum import StrEnum
from math import inf
from typing import Literal, NamedTuple

from clinic.models import Unit
from predictors.dialysis.age import ADULT_AGE
from predictors.schema.variables import LAB_TESTS

End = Literal["low", "high"]
ENDS: tuple[End, ...] = ("low", "high")


class Range(NamedTuple):
    """An end with no limit is infinite."""

    low: float = -inf
    high: float = inf

    @property
    def has_limits(self) -> bool:
        return self != Range()


class RangeSet(StrEnum):
    """The usual ranges of each age group, and the critical limits, which hold at every age."""

    CRITICAL = "critical"
    ADULT = "adult"
    ADOLESCENT = "adolescent"
    CHILD = "child"
    TODDLER = "toddler"
    INFANT = "infant"


# In completed years. The guidelines below change their ranges at these ages.
FIRST_AGES = {
    RangeSet.ADULT: ADULT_AGE,
    RangeSet.ADOLESCENT: 13,
    RangeSet.CHILD: 2,
    RangeSet.TODDLER: 1,
}

# KDOQI 2005 (bone disease in children) aims at up to 9.5, and acts above 10.2.
_CHILD_CALCIUM = Range(8.8, 10.2)

# In stored units. Children's phosphate is from KDOQI 2005, and their haemoglobin from NICE.
DEFAULTS: dict[RangeSet, dict[str, Range]] = {
    RangeSet.CRITICAL: {
        "hemoglobin": Range(7, 20),
        "potassium": Range(3, 6),
        "sodium": Range(125, 155),
        "bicarbonate": Range(12, 40),
        "calcium": Range(7, 12),
        "phosphate": Range(1.5, inf),
    },
    RangeSet.ADULT: {code: Range(*test.usual) for code, test in LAB_TESTS.items() if test.usual},
    RangeSet.ADOLESCENT: {
        "hemoglobin": Range(10, 12),
        "calcium": _CHILD_CALCIUM,
        "phosphate": Range(3.5, 5.5),
    },
    RangeSet.CHILD: {"hemoglobin": Range(10, 12), "calcium": _CHILD_CALCIUM, "phosphate": Range(4, 6)},
    RangeSet.TODDLER: {"hemoglobin": Range(9.5, 11.5), "calcium": _CHILD_CALCIUM, "phosphate": Range(4, 6)},
    RangeSet.INFANT: {"hemoglobin": Range(9.5, 11.5), "calcium": _CHILD_CALCIUM},
}


def age_group(age: int) -> RangeSet:
    return next((group for group, first_age in FIRST_AGES.items() if age >= first_age), RangeSet.INFANT)


def tests_of(range_set: RangeSet) -> list[str]:
    """The tests for which a unit can set a range."""
    return list(DEFAULTS[RangeSet.CRITICAL if range_set == RangeSet.CRITICAL else RangeSet.ADULT])


def setting_name(range_set: RangeSet, test: str, end: End) -> str:
    """The key of one limit in `Unit.lab_limits`."""
    return f"{range_set}_{test}_{end}"


def default_range(range_set: RangeSet, test: str) -> Range:
    return DEFAULTS[range_set].get(test, Range())


def range_in_force(unit: Unit, range_set: RangeSet, test: str) -> Range:
    """In stored units. A child's range never falls back on the adult one."""
    minimum = {"ktv": unit.ktv_minimum, "urr": unit.urr_minimum}.get(test)
    if minimum and range_set != RangeSet.CRITICAL:
        return Range(low=minimum)

    default = default_range(range_set, test)
    low = unit.lab_limits.get(setting_name(range_set, test, "low"), default.low)
    high = unit.lab_limits.get(setting_name(range_set, test, "high"), default.high)
    return Range(-inf if low is None else low, inf if high is None else high)
