"""The lab limits of the settings form, each typed in the unit's own lab units."""

from dataclasses import dataclass
from math import isfinite

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator

from clinic.care import ranges
from clinic.care.ranges import ENDS, End, RangeSet
from clinic.models import Unit
from clinic.web.common.record_forms import NumberField
from predictors.schema.lab_units import LabDisplay

TITLES = {
    RangeSet.CRITICAL: "Critical, at any age",
    RangeSet.ADULT: "Adults",
    RangeSet.ADOLESCENT: "Aged 13 to 17",
    RangeSet.CHILD: "Aged 2 to 12",
    RangeSet.TODDLER: "Aged 1",
    RangeSet.INFANT: "Under 1",
}


@dataclass(frozen=True)
class LabLimit:
    """One end of one range."""

    range_set: RangeSet
    test: str
    end: End

    @property
    def name(self) -> str:
        return ranges.setting_name(self.range_set, self.test, self.end)

    def in_force(self, unit: Unit, display: LabDisplay) -> float | None:
        return self._as_shown(ranges.range_in_force(unit, self.range_set, self.test), display)

    def field(self, display: LabDisplay) -> forms.Field:
        shown = display.variable
        default = self._as_shown(ranges.default_range(self.range_set, self.test), display)
        field = NumberField(
            shown,
            label=f"{shown.label} {'under' if self.end == 'low' else 'above'} ({shown.unit})",
            required=False,
            help_text="No default" if default is None else f"Default {default:g}",
        )

        # These catch most limits that were typed in the other lab units.
        if shown.possible:
            lowest, highest = (round(limit, shown.decimals) for limit in shown.possible)
            message = f"Type a limit from {lowest:g} to {highest:g} {shown.unit}, or leave it empty."
            field.validators += [MinValueValidator(lowest, message), MaxValueValidator(highest, message)]
        return field

    def _as_shown(self, limits: ranges.Range, display: LabDisplay) -> float | None:
        limit = limits.low if self.end == "low" else limits.high
        # A range from nought has no lower limit.
        if not limit or not isfinite(limit):
            return None
        return float(round(display.convert(limit), display.variable.decimals))


LAB_LIMITS = [
    LabLimit(range_set, test, end)
    for range_set in RangeSet
    for test in ranges.tests_of(range_set)
    for end in ENDS
]
