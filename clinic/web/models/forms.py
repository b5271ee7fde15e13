"""The form that approves or withdraws one version of a model."""

from collections.abc import Sequence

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
        decide = approval.approve if self.status == Status.APPROVED else approval.withdraw
        decide(self.version, self.request.user)
        return []
