"""Adding users, and changing what they may do."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import messages
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.functions import Lower
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST
from django_otp.plugins.otp_totp.models import TOTPDevice

from clinic.accounts import access, audit, users
from clinic.models import AuditEntry, Role, Unit, User
from clinic.refusal import Refusal
from clinic.web.common.guard import allow
from clinic.web.common.paging import page_of
from clinic.web.common.requests import SignedInRequest

OWN_CHANGES_SHOWN_FOR = timedelta(days=90)

# The buttons on a user's page: what each does, and what it then says.
BUTTONS = {
    "unlock": (users.unlock, "{} can sign in again."),
    "deactivate": (users.deactivate, "{} is deactivated. Their sessions and tokens have ended."),
    "reactivate": (users.reactivate, "{} can sign in again."),
    "remove-second-factor": (users.remove_second_factor, "The second factor of {} is removed."),
}


class AccessForm(forms.Form):
    roles = forms.MultipleChoiceField(
        choices=Role.choices,
        widget=forms.CheckboxSelectMultiple,
        help_text="A nephrologist can do all that staff can. The admin role alone shows no patient data.",
        error_messages={"required": "Choose at least one role."},
    )
    units = forms.ModelMultipleChoiceField(
        Unit.objects.all(), required=False, widget=forms.CheckboxSelectMultiple
    )
    needs_second_factor = forms.BooleanField(label="Require a second factor", required=False)

    def clean(self) -> None:
        is_clinician = set(self.cleaned_data.get("roles", ())) & set(access.CLINICIANS)
        if is_clinician and not self.cleaned_data.get("units"):
            self.add_error("units", "Staff and nephrologists need at least one unit.")


class PasswordForm(forms.Form):
    password = forms.CharField(
        label="Temporary password",
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text=f"{users.PASSWORD_RULES} They choose their own when they sign in.",
    )


class NewUserForm(AccessForm, PasswordForm):
    username = User._meta.get_field("username").formfield(widget=forms.TextInput({"autocomplete": "off"}))
    field_order = ["username", "password"]


@allow(access.ADMINS)
def user_list(request: SignedInRequest) -> HttpResponse:
    found = _users().order_by("-is_active", Lower("username")).prefetch_related("units")
    if search := request.GET.get("q", "").replace("\0", "").strip():
        found = found.filter(username__icontains=search)
    own_changes = AuditEntry.objects.filter(
        action=audit.Action.OWN_ACCESS, at__gt=timezone.now() - OWN_CHANGES_SHOWN_FOR
    )
    context = {
        "page": page_of(request, found),
        "search": search,
        "locked": users.locked_names(),
        "own_changes": own_changes.select_related("user").order_by("-pk")[:5],
    }
    return render(request, "administration/users.html", context)


@allow(access.ADMINS)
def new_user(request: SignedInRequest) -> HttpResponse:
    form = NewUserForm(request.POST or None, initial={"roles": [Role.STAFF], "units": [Unit.first()]})

    def add(needs_second_factor: bool, **fields: Any) -> str:
        added = users.add(request.user, **fields)
        users.require_second_factor(request.user, added, needs_second_factor)
        return f"{added} is added. Give them the temporary password in person."

    if _applied(request, form, add):
        return redirect("users")
    return render(request, "administration/new_user.html", {"form": form})


@allow(access.ADMINS)
def user_access(request: SignedInRequest, user: int) -> HttpResponse:
    person = get_object_or_404(_users(), pk=user)
    present = {"roles": person.roles, "units": person.units.all()}
    form = AccessForm(
        request.POST or None, initial={**present, "needs_second_factor": person.needs_second_factor}
    )

    def change(needs_second_factor: bool, **fields: Any) -> str:
        users.set_access(request.user, person, **fields)
        users.require_second_factor(request.user, person, needs_second_factor)
        return f"The access of {person} is saved."

    if _applied(request, form, change):
        return redirect("users" if person != request.user or person.is_admin else "home")
    context = {"person": person, "form": form, "locked": users.locked_names()}
    return render(request, "administration/user.html", context)


@allow(access.ADMINS)
def password(request: SignedInRequest, user: int) -> HttpResponse:
    person, form = get_object_or_404(User, pk=user), PasswordForm(request.POST or None)
    # One's own is changed by giving the current one, so that an unattended screen is not enough.
    if person == request.user:
        return redirect("password")

    def reset(password: str) -> str:
        users.reset_password(request.user, person, password)
        return f"The password of {person} is reset. Their sessions and tokens have ended."

    if _applied(request, form, reset):
        return redirect("user", person.pk)
    return render(request, "administration/password.html", {"person": person, "form": form})


@allow(access.ADMINS)
@require_POST
def press(request: SignedInRequest, user: int) -> HttpResponse:
    person = get_object_or_404(User, pk=user)
    if request.POST.get("button") not in BUTTONS:
        raise Http404
    act, done = BUTTONS[request.POST["button"]]
    try:
        act(request.user, person)
        messages.success(request, done.format(person))
    except Refusal as refusal:
        messages.error(request, str(refusal))
    return redirect("user", person.pk)


def _users() -> QuerySet[User]:
    devices = TOTPDevice.objects.filter(user=OuterRef("pk"), confirmed=True)
    return User.objects.annotate(has_second_factor=Exists(devices))


def _applied(request: SignedInRequest, form: forms.Form, apply: Callable[..., str]) -> bool:
    """Apply a valid form whole, or leave the reason why not on it."""
    if not form.is_valid():
        return False
    try:
        with transaction.atomic():
            messages.success(request, apply(**form.cleaned_data))
    except Refusal as refusal:
        form.add_error(None, str(refusal))
    return not form.errors
