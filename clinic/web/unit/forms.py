"""The form of a unit's thresholds, shifts and lab display units."""

from collections.abc import Sequence

from django import forms
from django.db import models
from django.utils.text import capfirst

from clinic.accounts import audit
from clinic.jobs import staleness
from clinic.models import Unit
from clinic.web.common.guarded_forms import GuardedForm, lock_unit
from clinic.web.common.record_forms import NumberField
from clinic.web.common.requests import SignedInRequest
from clinic.web.unit.lab_limits import LAB_LIMITS, TITLES
from predictors.schema.variables import Variable

GROUPS = {
    "Shifts and display": ("afternoon_from", "evening_from", "lab_units"),
    "Charting": ("washback_ml", "child_washback_ml", "feed_opens_sessions"),
    "Ultrafiltration": (
        "uf_rate_note",
        "uf_rate_warning",
        "child_uf_hourly_percent",
        "child_uf_session_percent",
    ),
    "Hypotension": ("nadir_limit", "frequent_hypotension_percent"),
    "Overhydration": ("overload_percent", "normal_oh_l", "child_overload_percent", "child_normal_oh_percent"),
    "Adequacy": ("ktv_minimum", "ktv_target", "urr_minimum"),
    "Dry weight": ("dry_weight_step_kg", "child_dry_weight_step_percent"),
    "Routine checks": ("bcm_due_days", "labs_due_days"),
}
# In each pair the second may not come below the first.
ORDERED = (
    ("uf_rate_note", "uf_rate_warning"),
    ("ktv_minimum", "ktv_target"),
    ("afternoon_from", "evening_from"),
    ("child_normal_oh_percent", "child_overload_percent"),
    *((low.name, high.name) for low, high in zip(LAB_LIMITS[::2], LAB_LIMITS[1::2], strict=True)),
)


SETTINGS = [name for names in GROUPS.values() for name in names]


class SettingsForm(GuardedForm):
    unit: Unit

    def __init__(self, request: SignedInRequest, unit: Unit) -> None:
        super().__init__(request, unit)
        self._read_lab_limits()

        self.fields |= {
            column.name: _field_for(column) for column in Unit._meta.fields if column.name in SETTINGS
        }
        self.fields |= {limit.name: limit.field(self.lab(limit.test)) for limit in LAB_LIMITS}
        self.fields["nadir_limit"].help_text += ". At least 100 after a pre-dialysis systolic of 160 or more."

    def clean(self) -> None:
        for lower, upper in ORDERED:
            low, high = self.cleaned_data.get(lower), self.cleaned_data.get(upper)
            if low is not None and high is not None and high < low:
                self.add_error(upper, f"This cannot come below “{self.fields[lower].label}”.")

    def groups(self) -> list[tuple[str, list[forms.BoundField]]]:
        return [(title, [self[name] for name in names]) for title, names in GROUPS.items()]

    def lab_groups(self) -> list[tuple[str, list[forms.BoundField], bool]]:
        """Each set of lab limits, with whether it has an error to show."""
        groups = []
        for range_set, title in TITLES.items():
            fields = [self[limit.name] for limit in LAB_LIMITS if limit.range_set == range_set]
            groups.append((title, fields, any(field.errors for field in fields)))
        return groups

    def lock(self) -> None:
        lock_unit(self.unit)
        self._read_lab_limits()

    def stored(self) -> dict[str, object]:
        return {name: getattr(self.unit, name) for name in SETTINGS} | self.lab_limits

    def _read_lab_limits(self) -> None:
        """Once, since `stored` is asked for each of the many fields."""
        self.lab_limits = {
            limit.name: limit.in_force(self.unit, self.lab(limit.test)) for limit in LAB_LIMITS
        }

    def write(self) -> Sequence[str]:
        before = self.stored()
        changed = {name: self.cleaned_data[name] for name in before if self.touched(name)}
        if not changed:
            return []

        lab_limits = dict(self.unit.lab_limits)
        for limit in LAB_LIMITS:
            if limit.name in changed:
                typed = changed[limit.name]
                lab_limits[limit.name] = None if typed is None else typed / self.lab(limit.test).factor

        settings = {name: value for name, value in changed.items() if name in SETTINGS}
        Unit.objects.filter(pk=self.unit.pk).update(**settings, lab_limits=lab_limits)

        # An entry for each, since one that listed many would be cut short.
        for name, value in changed.items():
            subject = f"Settings of {self.unit}: {name} {before[name]} to {value}"
            audit.record(self.request.user, audit.Action.ADMINISTER, subject)

        patients = list(self.unit.patients.values_list("pk", flat=True))
        staleness.mark([staleness.SUMMARIES, "idh-live"], patients)
        return []


def _field_for(column: "models.Field[object, object]") -> forms.Field:
    label = capfirst(str(column.verbose_name))
    if column.choices:
        return forms.ChoiceField(label=label, choices=column.choices)
    if isinstance(column, models.BooleanField):
        return forms.BooleanField(label=label, required=False)
    if isinstance(column, models.TimeField):
        return forms.TimeField(label=label, widget=forms.TimeInput({"type": "time"}, "%H:%M"))

    field = NumberField(Variable(column.name, label), label=label, help_text=f"Default {column.default:g}")
    field.validators += column.validators
    return field
