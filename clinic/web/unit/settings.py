"""The unit's thresholds, shifts and lab display units."""

from typing import Any

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from clinic.accounts import access, audit
from clinic.jobs import staleness
from clinic.models import Unit
from clinic.web.common.guard import allow
from clinic.web.common.record_forms import NumberField
from clinic.web.common.requests import SignedInRequest
from predictors.schema.variables import Variable

GROUPS = {
    "Shifts and display": ("afternoon_from", "evening_from", "lab_units"),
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


class SettingsForm(forms.ModelForm):
    class Meta:
        model = Unit
        fields = [name for names in GROUPS.values() for name in names]
        widgets = {
            name: forms.TimeInput({"type": "time"}, "%H:%M") for name in ("afternoon_from", "evening_from")
        }

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for name, field in self.fields.items():
            if isinstance(field, forms.FloatField):
                variable = Variable(name, field.label)
                self.fields[name] = NumberField(
                    variable, label=field.label, help_text=f"Default {field.initial:g}"
                )
        self.fields["nadir_limit"].help_text += ". For counts and flags; the models always predict 90."

    def clean(self) -> None:
        for lower, upper in ORDERED:
            pair = self.cleaned_data.get(lower), self.cleaned_data.get(upper)
            if None not in pair and pair[1] < pair[0]:
                self.add_error(upper, f"This cannot come below “{self.fields[lower].label}”.")

    def groups(self) -> list[tuple[str, list[forms.BoundField]]]:
        return [(title, [self[name] for name in names]) for title, names in GROUPS.items()]


@allow(access.NEPHROLOGISTS)
def edit(request: SignedInRequest, unit: int) -> HttpResponse:
    """The unit is in the address, so that switching units in another tab cannot redirect a save."""
    found = get_object_or_404(access.units(request.user), pk=unit)
    form = SettingsForm(request.POST or None, instance=found)
    if not form.is_valid():
        return render(request, "unit/settings.html", {"form": form, "unit": found})
    if form.changed_data:
        with transaction.atomic():
            found.save(update_fields=form.changed_data)
            changes = ", ".join(
                f"{name} {form.initial[name]} to {form.cleaned_data[name]}" for name in form.changed_data
            )
            audit.record(request.user, audit.Action.ADMINISTER, f"Settings of {found}: {changes}")
            staleness.mark([staleness.SUMMARIES], list(found.patients.values_list("pk", flat=True)))
    messages.success(request, "Settings saved.")
    return redirect(request.path)
