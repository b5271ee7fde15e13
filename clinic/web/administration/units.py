"""Units and their time zones."""

from collections.abc import Sequence
from functools import cache
from zoneinfo import available_timezones

from django import forms
from django.conf import settings
from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from clinic.accounts import access, audit
from clinic.jobs import staleness
from clinic.models import Unit
from clinic.web.common.guard import allow
from clinic.web.common.guarded_forms import GuardedForm, lock_unit
from clinic.web.common.requests import SignedInRequest


@cache
def time_zones() -> list[tuple[str, str]]:
    names = available_timezones() - {"localtime", "Factory"}
    return [(name, name.replace("_", " ")) for name in sorted(names)]


class UnitForm(GuardedForm):
    """Changes a unit's name and time zone, or adds a unit that is not yet stored."""

    name = forms.CharField(max_length=Unit._meta.get_field("name").max_length)
    time_zone = forms.ChoiceField(choices=time_zones, initial=settings.TIME_ZONE)

    def __init__(self, request: SignedInRequest, edited: Unit) -> None:
        super().__init__(request)
        self.edited = edited

    def clean_name(self) -> str:
        name = self.cleaned_data["name"]
        if Unit.objects.exclude(pk=self.edited.pk).filter(name__iexact=name).exists():
            raise forms.ValidationError("There is already a unit of this name.")
        return name

    def lock(self) -> None:
        if self.edited.pk:
            lock_unit(self.edited)

    def stored(self) -> dict[str, object]:
        return {"name": self.edited.name, "time_zone": self.edited.time_zone} if self.edited.pk else {}

    def write(self) -> Sequence[str]:
        unit, before = self.edited, _describe(self.edited)
        is_new, has_new_zone = unit.pk is None, self.touched("time_zone")
        if not (self.touched("name") or has_new_zone):
            return []

        unit.name, unit.time_zone = self.cleaned_data["name"], self.cleaned_data["time_zone"]
        unit.save()
        done = f"Added the unit {_describe(unit)}" if is_new else f"Changed {before} to {_describe(unit)}"
        audit.record(self.request.user, audit.Action.ADMINISTER, done)

        # Days and shifts are local, so what was computed in the old zone is out of date.
        if has_new_zone and not is_new:
            staleness.records_changed("patients", list(unit.patients.values_list("pk", flat=True)))
        return []


@allow(access.ADMINS)
def units(request: SignedInRequest) -> HttpResponse:
    form = UnitForm(request, Unit())
    if form.save():
        messages.success(request, f"{form.edited} is added. Give it to its users on their pages.")
        return redirect("units")

    listed = Unit.objects.annotate(user_count=Count("users", filter=Q(users__is_active=True))).order_by("pk")
    return render(request, "administration/units.html", {"units": listed, "form": form})


@allow(access.ADMINS)
def unit(request: SignedInRequest, unit: int) -> HttpResponse:
    found = get_object_or_404(Unit, pk=unit)
    form = UnitForm(request, found)
    if form.save():
        messages.success(request, f"{found} is saved.")
        return redirect("units")
    return render(request, "administration/unit.html", {"name": found.name, "form": form})


def _describe(unit: Unit) -> str:
    return f"“{unit}” ({unit.time_zone})"
