"""The forms that sign in, check a second factor, and change one's own account."""

from base64 import b32encode
from textwrap import wrap

import segno
from django import forms
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm
from django.db import transaction
from django.http import HttpRequest
from django_otp.oath import TOTP
from django_otp.plugins.otp_totp.models import TOTPDevice, default_key

from clinic.accounts import users
from clinic.models import Token, User
from clinic.web.common.requests import SignedInRequest

WRONG_CODE = "That code is not right, or has been used. Wait for the next one and try again."


class CodeForm(forms.Form):
    code = forms.CharField(
        label="Six-digit code",
        max_length=10,
        widget=forms.TextInput({"inputmode": "numeric", "autocomplete": "one-time-code", "autofocus": True}),
    )

    def __init__(self, request: HttpRequest, user: User) -> None:
        super().__init__(request.POST if request.method == "POST" else None)
        self.user = user

    def clean_code(self) -> str:
        # Apps show the code as two groups of three.
        code = "".join(self.cleaned_data["code"].split())
        if not (code.isdecimal() and self.accepts(code)):
            raise forms.ValidationError(WRONG_CODE)
        return code

    @transaction.atomic
    def accepts(self, code: str) -> bool:
        # The lock keeps a code from being used twice.
        devices = TOTPDevice.objects.select_for_update().filter(user=self.user, confirmed=True)
        return any(device.verify_token(code) for device in devices)

    def save(self) -> None:
        """Checking the code has already spent it."""


class EnrolmentForm(CodeForm):
    """The new key waits in the session until a code shows that the app has it."""

    def __init__(self, request: HttpRequest, user: User) -> None:
        super().__init__(request, user)
        self.session = request.session
        self.device = TOTPDevice(user=user, key=self.session.setdefault("new_totp_key", default_key()))
        self.totp = TOTP(self.device.bin_key)

    def accepts(self, code: str) -> bool:
        return self.totp.verify(int(code), self.device.tolerance)

    def save(self) -> None:
        users.add_second_factor(self.user, self.session.pop("new_totp_key"), self.totp.t())

    def enrolment(self) -> dict[str, str]:
        return {
            "qr_code": segno.make(self.device.config_url).svg_data_uri(scale=4, light="#fff"),
            "key": " ".join(wrap(b32encode(self.device.bin_key).decode(), 4)),
        }


class SignInForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": "That username and password do not match. Capital letters count in both.",
    }


class PersonalTokenForm(forms.ModelForm):
    scope = forms.ChoiceField(
        label="May", choices=[(scope.value, scope.label) for scope in (Token.Scope.READ, Token.Scope.WRITE)]
    )

    class Meta:
        model = Token
        fields = ["name"]
        labels = {"name": "What will use it"}


class NewPasswordForm(PasswordChangeForm):
    def __init__(self, request: SignedInRequest) -> None:
        super().__init__(request.user, request.POST or None)
        self.fields["old_password"].label = "Current password"
        self.fields["new_password1"].help_text = users.PASSWORD_RULES
        self.fields["new_password2"].label = "New password again"
        self.fields["new_password2"].help_text = ""

    def clean_new_password1(self) -> str:
        if self.cleaned_data["new_password1"] == self.cleaned_data.get("old_password"):
            raise forms.ValidationError("Choose one that differs from your current password.")
        return self.cleaned_data["new_password1"]
