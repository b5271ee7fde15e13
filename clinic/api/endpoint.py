"""What every endpoint shares."""

from collections.abc import Iterable, Sequence
from typing import Any

from django.core.exceptions import RequestDataTooBig
from django.db.models import QuerySet
from rest_framework.exceptions import ValidationError
from rest_framework.pagination import CursorPagination
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from clinic import access, audit
from clinic.api.permissions import is_device
from clinic.models import Patient, User
from clinic.refusal import Refusal


class Pages(CursorPagination):
    """A cursor costs the same on the last page of a million readings as on the first."""

    ordering = "id"
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = 1000


class Endpoint(GenericViewSet):
    # Who may read; who may write, if they are fewer; and the actions open to a device token.
    roles: Sequence[str] = ()
    writers: Sequence[str] = ()
    device_actions: Sequence[str] = ()

    pagination_class = Pages
    lookup_url_kwarg = "id"
    lookup_value_converter = "int"

    @property
    def author(self) -> User | None:
        """Whom a change is credited to. None is a device, so never pass this to `clinic.access`."""
        return None if is_device(self.request) else self.request.user

    def patients(self) -> QuerySet[Patient]:
        if is_device(self.request):
            return access.patients_of_device(self.request.auth)
        return access.patients(self.request.user)

    def audit(self, action: str, subject: str, patients: Iterable[Patient | int]) -> None:
        token = f", token “{self.request.auth.name}”" if self.request.auth else ""
        audit.record(self.author, action, f"{subject} (API{token})", patients)

    def handle_exception(self, exc: Any) -> Response:
        if isinstance(exc, Refusal):
            exc = ValidationError({"detail": str(exc)})
        if isinstance(exc, RequestDataTooBig):
            exc = ValidationError({"detail": "The request is too large. Send it in parts, or as an upload."})
        return super().handle_exception(exc)
