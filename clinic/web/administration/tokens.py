"""Every live token. An admin issues only devices' tokens, since a personal one would read patient data."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from clinic.accounts import access, tokens
from clinic.models import Token, Unit
from clinic.web.common.guard import allow
from clinic.web.common.paging import page_of
from clinic.web.common.requests import SignedInRequest


class DeviceTokenForm(forms.Form):
    name = Token._meta.get_field("name").formfield(label="What will use it")
    unit = forms.ModelChoiceField(Unit.objects.all(), empty_label=None)


@allow(access.ADMINS)
def live_tokens(request: SignedInRequest) -> HttpResponse:
    form, secret = DeviceTokenForm(request.POST or None), ""
    if form.is_valid():
        secret = tokens.issue_for_device(request.user, **form.cleaned_data)
        form = DeviceTokenForm()
    page = page_of(request, Token.objects.live().select_related("user", "unit").order_by("-pk"))
    return render(request, "administration/tokens.html", {"page": page, "form": form, "secret": secret})


@allow(access.ADMINS)
@require_POST
def revoke(request: SignedInRequest, token: int) -> HttpResponse:
    found = get_object_or_404(Token, pk=token)
    tokens.revoke(request.user, found)
    messages.success(request, f"“{found.name}” is revoked.")
    return redirect("tokens")
