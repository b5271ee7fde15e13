"""The form that approves, declines or withdraws one version of a model."""

from collections.abc import Sequence

from django import forms

from clinic.modelling import approval
from clinic.models import ModelVersion
from clinic.web.common.guarded_forms import GuardedForm
from clinic.web.common.requests import SignedInRequest

Status = ModelVersion.Status


class StatusForm(GuardedForm):
    """Its button names the model that is replaced, so it holds only while that one is still in use."""

    def __init__(self, request: SignedInRequest, version: ModelVersion, status: str) -> None:
        super().__init__(request)
        self.version, self.status = version, status

        if status == Status.APPROVED and version.needs_reason:
            self.fields["reason"] = forms.CharField(
                label="Why use it anyway?",
                help_text="The reason is kept, and shown with the model.",
                max_length=approval.MAX_REASON_LENGTH,
                # `approval` refuses without one, and says why it is needed.
                required=False,
                widget=forms.Textarea({"rows": 2, "required": True, "form": "approval"}),
            )

    def lock(self) -> None:
        list(approval.rivals(self.version).select_for_update().order_by("pk").values_list("pk"))
        self.version.refresh_from_db()

    def facts(self) -> dict[str, str]:
        in_use = approval.rivals(self.version).filter(status=Status.APPROVED).values_list("pk", flat=True)
        return {
            "This model’s status": f"“{self.version.get_status_display().lower()}”",
            "The model in use": ", ".join(f"model {pk}" for pk in in_use) or "none",
        }

    def is_repeat(self) -> bool:
        return self.version.status == self.status

    def write(self) -> Sequence[str]:
        version, user = self.version, self.request.user
        if self.status == Status.APPROVED:
            approval.approve(version, user, self.cleaned_data.get("reason", ""))
        elif self.status == Status.DECLINED:
            approval.decline(version, user)
        else:
            approval.withdraw(version, user)
        return []
