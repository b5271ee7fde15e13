"""What the schema says of every endpoint, beyond its own fields."""

from typing import Generic

from drf_spectacular.contrib.django_filters import DjangoFilterExtension
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import ComponentRegistry, get_lib_doc_excludes

from clinic.api.serializers.fields import StrictSerializer

ERRORS = {
    "400": "Refused: `detail` gives the cause, or each field at fault has its messages.",
    "401": "No token, or one that is unknown or revoked.",
    "403": "The caller's roles or the token's scope do not allow this.",
    "404": "There is no such thing, or it belongs to another unit.",
    "429": "Too many requests. `Retry-After` gives the seconds to wait.",
}
WRITING_ERRORS = {
    "409": "The record holds other values, or has changed since it was read. Nothing was saved.",
    "415": "The body is not of a type that is listed here.",
}


def undescribed_classes() -> list[type]:
    """Base classes whose docstrings say nothing of the things built on them."""
    return [StrictSerializer, Generic, *get_lib_doc_excludes()]


class SchemaWithErrors(AutoSchema):
    def get_operation(
        self, path: str, path_regex: str, path_prefix: str, method: str, registry: ComponentRegistry
    ) -> dict | None:
        operation = super().get_operation(path, path_regex, path_prefix, method, registry)
        if operation:
            errors = ERRORS if self.method == "GET" else ERRORS | WRITING_ERRORS
            body = {"application/json": {"schema": {"type": "object"}}}
            for status, meaning in sorted(errors.items()):
                operation["responses"].setdefault(status, {"description": meaning, "content": body})
        return operation


class StrictFilterExtension(DjangoFilterExtension):
    target_class = "clinic.api.filters.StrictFilterBackend"
