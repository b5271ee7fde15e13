"""The unit's thresholds, shifts and lab display units."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from clinic.accounts import access
from clinic.web.common.guard import allow
from clinic.web.common.requests import SignedInRequest
from clinic.web.unit.forms import SettingsForm


@allow(access.NEPHROLOGISTS)
def edit(request: SignedInRequest, unit: int) -> HttpResponse:
    request.unit = get_object_or_404(access.units(request.user), pk=unit)
    form = SettingsForm(request, request.unit)
    if form.save():
        messages.success(request, "Settings saved.")
        return redirect(request.path)
    return render(request, "unit/settings.html", {"form": form})
