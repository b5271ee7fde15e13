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
    "Hypotension and overload": ("nadir_limit", "frequent_hypotension_percent", "overload_percent"),
    "Adequacy": ("ktv_minimum", "ktv_target", "urr_minimum"),
    "Dry weight": ("dry_weight_step_kg", "child_dry_weight_step_percent"),
    "Routine checks": ("bcm_due_days", "labs_due_days"),
}
# In each pair the second may not come below the first.
ORDERED = (
    ("uf_rate_note", "uf_rate_warning"),
    ("ktv_minimum", "ktv_target"),
    ("afternoon_from", "evening_from"),
)


SETTINGS = [name for names in GROUPS.values() for name in names]


class SettingsForm(GuardedForm):
    unit: Unit

    def __init__(self, request: SignedInRequest, unit: Unit) -> None:
        super().__init__(request, unit)
        self.fields |= {
            column.name: _field_for(column) for column in Unit._meta.fields if column.name in SETTINGS
        }
        self.fields["nadir_limit"].help_text += ". At least 100 after a pre-dialysis systolic of 160 or more."

    def clean(self) -> None:
        for lower, upper in ORDERED:
            values = self.cleaned_data
            if lower in values and upper in values and values[upper] < values[lower]:
                self.add_error(upper, f"This cannot come below “{self.fields[lower].label}”.")

    def groups(self) -> list[tuple[str, list[forms.BoundField]]]:
        return [(title, [self[name] for name in names]) for title, names in GROUPS.items()]

    def lock(self) -> None:
        lock_unit(self.unit)

    def stored(self) -> dict[str, object]:
        return {name: getattr(self.unit, name) for name in SETTINGS}

    def write(self) -> Sequence[str]:
        before = self.stored()
        changed = {name: self.cleaned_data[name] for name in SETTINGS if self.touched(name)}
        if not changed:
            return []

        Unit.objects.filter(pk=self.unit.pk).update(**changed)
        changes = ", ".join(f"{name} {before[name]} to {value}" for name, value in changed.items())
        audit.record(self.request.user, audit.Action.ADMINISTER, f"Settings of {self.unit}: {changes}")
        staleness.mark(
            [staleness.SUMMARIES, "idh-live"], list(self.unit.patients.values_list("pk", flat=True))
        )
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
