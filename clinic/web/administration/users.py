"""Adding users, and changing what they may do."""

from datetime import timedelta

from django.contrib import messages
from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.functions import Lower
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST
from django_otp.plugins.otp_totp.models import TOTPDevice

from clinic.accounts import access, audit, users
from clinic.models import AuditEntry, User
from clinic.refusal import Refusal
from clinic.web.administration.forms import AccessForm, NewUserForm, PasswordForm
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
    form = NewUserForm(request)
    if form.save():
        messages.success(request, f"{form.person} is added. Give them the temporary password in person.")
        return redirect("users")
    return render(request, "administration/new_user.html", {"form": form})


@allow(access.ADMINS)
def user_access(request: SignedInRequest, user: int) -> HttpResponse:
    person = get_object_or_404(_users(), pk=user)
    form = AccessForm(request, person)
    if form.save():
        messages.success(request, f"The access of {person} is saved.")
        return redirect("users" if person != request.user or person.is_admin else "home")

    context = {"person": person, "form": form, "locked": users.locked_names()}
    return render(request, "administration/user.html", context)


@allow(access.ADMINS)
def password(request: SignedInRequest, user: int) -> HttpResponse:
    person = get_object_or_404(User, pk=user)
    # One's own is changed by giving the current one, so that an unattended screen is not enough.
    if person == request.user:
        return redirect("password")

    form = PasswordForm(request, person)
    if form.save():
        messages.success(request, f"The password of {person} is reset. Their sessions and tokens have ended.")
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
