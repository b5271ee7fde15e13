"""Pairing a wall display, recognising it, and revoking it.

A screen keeps a secret in a cookie, and shows a short code that is made from it. An admin types that code on
their own computer, and the screen with the matching secret becomes the display. So nobody signs in at the
screen, the admin never holds its secret, and nothing is stored for a screen that no admin has named.
"""

import secrets
from collections.abc import Collection

from django.db import transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac

from clinic.accounts import audit
from clinic.accounts.actors import Actor
from clinic.accounts.tokens import LAST_USE_PRECISION
from clinic.models import Display, Token, Unit

# With no 0, 1, I or O, which are misread across a room.
CODE_ALPHABET = "23456789ABCDEFGHJKLMNPQRSTUVWXYZ"
CODE_LENGTH = 8


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def code_of(secret: str) -> str:
    """It is keyed, so that someone who sees a code cannot search for a secret that gives it."""
    mixed = salted_hmac("display pairing", secret, algorithm="sha256").digest()
    return "".join(CODE_ALPHABET[byte % len(CODE_ALPHABET)] for byte in mixed[:CODE_LENGTH])


@transaction.atomic
def pair(actor: Actor, unit: Unit, name: str, code: str) -> Display:
    """Offer the unit to the screen that shows this code. It replaces any offer of that code not yet taken."""
    Display.objects.live().filter(code=code).update(revoked_at=timezone.now())
    display = Display.objects.create(unit=unit, name=name, code=code)
    audit.record(actor, audit.Action.ADMINISTER, f"Paired {display}")
    return display


@transaction.atomic
def revoke(actor: Actor, display: Display) -> None:
    if Display.objects.live().filter(pk=display.pk).update(revoked_at=timezone.now(), showing=[]):
        audit.record(actor, audit.Action.ADMINISTER, f"Revoked {display}")


def find(secret: str) -> Display | None:
    """The display with this secret, revoked or not. A screen whose code has just been typed becomes one."""
    digest = Token.digest_of(secret)
    theirs = Display.objects.select_related("unit").filter(digest=digest)
    if display := theirs.first():
        return display

    offered_since = timezone.now() - Display.ANSWERS_WITHIN
    offer = Display.objects.live().filter(code=code_of(secret), paired_at__gt=offered_since).last()
    if offer is None:
        return None
    Display.objects.filter(pk=offer.pk, digest=None).update(digest=digest, code="")
    return theirs.first()


def note_showing(display: Display, patients: Collection[int]) -> None:
    """Note that the display is on, and audit the patients who were not on it before."""
    now, showing = timezone.now(), sorted(set(patients))
    was_showing = display.showing if display.is_on else []
    is_noted = display.last_seen_at is not None and abs(now - display.last_seen_at) < LAST_USE_PRECISION
    if is_noted and showing == was_showing:
        return

    with transaction.atomic():
        Display.objects.filter(pk=display.pk).update(last_seen_at=now, showing=showing)
        if newcomers := set(showing) - set(was_showing):
            audit.record(display, audit.Action.VIEW, f"Shown on {display}", newcomers)
