"""Units and their time zones."""

from functools import cache
from zoneinfo import available_timezones

from django import forms
from django.conf import settings
from django.contrib import messages
from django.db import transaction
from django.db.models import Count, Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from clinic.accounts import access, audit
from clinic.jobs import staleness
from clinic.models import Unit
from clinic.web.common.guard import allow
from clinic.web.common.requests import SignedInRequest


@cache
def time_zones() -> list[tuple[str, str]]:
    names = available_timezones() - {"localtime", "Factory"}
    return [(name, name.replace("_", " ")) for name in sorted(names)]


class UnitForm(forms.ModelForm):
    time_zone = forms.ChoiceField(choices=time_zones, initial=settings.TIME_ZONE)

    class Meta:
        model = Unit
        fields = ["name", "time_zone"]

    def clean_name(self) -> str:
        name = self.cleaned_data["name"]
        if Unit.objects.exclude(pk=self.instance.pk).filter(name__iexact=name).exists():
            raise forms.ValidationError("There is already a unit of this name.")
        return name


@allow(access.ADMINS)
def units(request: SignedInRequest) -> HttpResponse:
    form = UnitForm(request.POST or None)
    if form.is_valid():
        with transaction.atomic():
            added = form.save()
            audit.record(request.user, audit.Action.ADMINISTER, f"Added the unit {_describe(added)}")
        messages.success(request, f"{added} is added. Give it to its users on their pages.")
        return redirect("units")
    listed = Unit.objects.annotate(user_count=Count("users", filter=Q(users__is_active=True))).order_by("pk")
    return render(request, "administration/units.html", {"units": listed, "form": form})


@allow(access.ADMINS)
def unit(request: SignedInRequest, unit: int) -> HttpResponse:
    found = get_object_or_404(Unit, pk=unit)
    name, before = found.name, _describe(found)
    form = UnitForm(request.POST or None, instance=found)
    if not form.is_valid():
        return render(request, "administration/unit.html", {"name": name, "form": form})
    if form.has_changed():
        with transaction.atomic():
            form.save()
            audit.record(request.user, audit.Action.ADMINISTER, f"Changed {before} to {_describe(found)}")
            # Days and shifts are local, so what was computed in the old zone is out of date.
            if "time_zone" in form.changed_data:
                staleness.records_changed("patients", list(found.patients.values_list("pk", flat=True)))
    messages.success(request, f"{found} is saved.")
    return redirect("units")


def _describe(unit: Unit) -> str:
    return f"“{unit}” ({unit.time_zone})"
