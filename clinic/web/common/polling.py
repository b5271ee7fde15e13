"""The audit of a list that refreshes by itself."""

from collections.abc import Collection

from clinic.accounts import audit
from clinic.web.common.requests import SignedInRequest


def record_look(request: SignedInRequest, subject: str, patients: Collection[int]) -> None:
    """A look is recorded when the page opens and when another patient appears on it, not at each poll."""
    key, shown = f"shown: {subject}", sorted(set(patients))
    seen = request.session.get(key, [])
    if not request.htmx or not set(shown) <= set(seen):
        audit.record(request.user, audit.Action.VIEW, subject, shown)
        if shown != seen:
            request.session[key] = shown
