"""The forms that add a user, and change what they may do."""

from collections.abc import Sequence

from django import forms

from clinic.accounts import access, users
from clinic.models import Role, Unit, User
from clinic.web.common.guarded_forms import GuardedForm
from clinic.web.common.requests import SignedInRequest


def _password_field() -> forms.Field:
    return forms.CharField(
        label="Temporary password",
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text=f"{users.PASSWORD_RULES} They choose their own when they sign in.",
    )


class UserForm(GuardedForm):
    """A form about one user, who may be one not yet stored."""

    def __init__(self, request: SignedInRequest, person: User) -> None:
        super().__init__(request)
        self.person = person

    def lock(self) -> None:
        # Every user, in the order that the check for the last admin locks them, so that two saves cannot deadlock.
        list(User.objects.select_for_update(no_key=True).order_by("pk").values_list("pk"))
        if self.person.pk:
            self.person.refresh_from_db()


class AccessForm(UserForm):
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

    def stored(self) -> dict[str, object]:
        person = self.person
        return {
            "roles": person.roles,
            "units": person.units.all(),
            "needs_second_factor": person.needs_second_factor,
        }

    def write(self) -> Sequence[str]:
        actor, chosen = self.request.user, self.cleaned_data
        users.set_access(actor, self.person, chosen["roles"], chosen["units"])
        users.require_second_factor(actor, self.person, chosen["needs_second_factor"])
        return []


class NewUserForm(AccessForm):
    username = forms.CharField(
        max_length=User._meta.get_field("username").max_length,
        widget=forms.TextInput({"autocomplete": "off"}),
    )
    password = _password_field()
    field_order = ["username", "password"]

    def __init__(self, request: SignedInRequest) -> None:
        super().__init__(request, User())
        self.initial = {"roles": [Role.STAFF], "units": [Unit.first()]}

    def stored(self) -> dict[str, object]:
        return {}

    def write(self) -> Sequence[str]:
        actor, chosen = self.request.user, self.cleaned_data
        self.person = users.add(
            actor, chosen["username"], chosen["password"], chosen["roles"], chosen["units"]
        )
        users.require_second_factor(actor, self.person, chosen["needs_second_factor"])
        return []


class PasswordForm(UserForm):
    password = _password_field()

    def write(self) -> Sequence[str]:
        users.reset_password(self.request.user, self.person, self.cleaned_data["password"])
        return []
