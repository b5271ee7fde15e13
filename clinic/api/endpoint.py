"""What every endpoint shares."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from django.core.exceptions import RequestDataTooBig
from django.db.models import QuerySet
from django.utils import timezone
from rest_framework.exceptions import NotFound, ValidationError
from rest_framework.pagination import Cursor, CursorPagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer
from rest_framework.viewsets import GenericViewSet

from clinic import records
from clinic.accounts import access, audit
from clinic.accounts.actors import Actor, Device
from clinic.api.permissions import is_device
from clinic.models import Patient, Unit
from clinic.refusal import Refusal


class Pages(CursorPagination):
    """A cursor costs the same on the last page of a million readings as on the first."""

    ordering = "id"
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = 1000

    def decode_cursor(self, request: Request) -> Cursor | None:
        cursor = super().decode_cursor(request)
        if cursor and cursor.position is not None and not re.fullmatch("[0-9]{1,18}", cursor.position):
            raise NotFound(self.invalid_cursor_message)
        return cursor


class Endpoint(GenericViewSet):
    # Who may read; who may write, if they are fewer; and the actions open to a device token.
    roles: Sequence[str] = ()
    writers: Sequence[str] = ()
    device_actions: Sequence[str] = ()

    pagination_class = Pages
    lookup_url_kwarg = "id"
    lookup_value_converter = "int"

    @property
    def actor(self) -> Actor:
        return Device(self.request.auth.unit) if is_device(self.request) else self.request.user

    def patients(self) -> QuerySet[Patient]:
        return access.patients(self.actor)

    def unit(self, name: str | None) -> Unit:
        """The caller's unit of that name. With only one, they need not name it."""
        units = list(access.units(self.request.user))
        named = [unit for unit in units if name in (None, unit.name)]
        if len(named) != 1:
            raise ValidationError({"unit": [f"Name one of your units: {', '.join(map(str, units))}."]})
        return named[0]

    def audit(self, action: str, subject: str, patients: Iterable[Patient | int]) -> None:
        token = f", token “{self.request.auth.name}”" if self.request.auth else ""
        audit.record(self.actor, action, f"{subject} (API{token})", patients)

    @staticmethod
    def valid(serializer: Serializer) -> dict[str, Any]:
        serializer.is_valid(raise_exception=True)
        return serializer.validated_data

    def handle_exception(self, exc: Any) -> Response:
        if isinstance(exc, RequestDataTooBig | RecursionError):
            exc = Refusal("The request is too large or too deeply nested. Send it in parts, or as an upload.")
        if isinstance(exc, Refusal):
            exc = _as_error(exc)
        return super().handle_exception(exc)


class Readable(Endpoint):
    """A list and its items. Each answer that holds patients' data is audited."""

    subject: str

    def list(self, request: Request) -> Response:
        """A page of those that you may see. Follow `next` until it is null."""
        first_unit = access.units(request.user).first()
        with timezone.override(first_unit and first_unit.zone):
            rows = self.paginate_queryset(self.filter_queryset(self.get_queryset()))
        self.audit_view(rows)
        return self.get_paginated_response(self.get_serializer(rows, many=True).data)

    def retrieve(self, request: Request, id: int) -> Response:
        """One, by its `id`."""
        row = self.get_object()
        self.audit_view([row])
        return Response(self.get_serializer(row).data)

    def patient_key(self, row: Any) -> int | None:
        return row.patient_id

    def audit_view(self, rows: Iterable[Any]) -> None:
        if patients := set(filter(None, map(self.patient_key, rows))):
            self.audit(audit.Action.VIEW, self.subject, patients)


def _as_error(refusal: Refusal) -> ValidationError:
    """In the shape of the framework's own errors: messages by field, or one `detail`."""
    fields: dict[str, list[str]] = {}
    for column, message in getattr(refusal, "problems", ()):
        fields.setdefault(column, []).append(message)
    error = ValidationError(fields) if fields else ValidationError({"detail": str(refusal)})
    if isinstance(refusal, records.Conflict | records.StaleEdit):
        error.status_code = 409
    return error
