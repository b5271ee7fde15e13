"""Wall displays: screens that show one unit's chairs, with nobody signed in."""

from datetime import timedelta
from typing import Self

from django.db import models
from django.utils import timezone

from clinic.models.units import Unit


class DisplayQuerySet(models.QuerySet["Display"]):
    def live(self) -> Self:
        return self.filter(revoked_at=None)


class Display(models.Model):
    """A screen that an admin has paired with a unit. See `clinic.accounts.displays`."""

    # A screen asks every few seconds, so one that has not answered its code by now has another.
    ANSWERS_WITHIN = timedelta(minutes=1)
    SILENT_AFTER = timedelta(minutes=3)

    name = models.CharField(max_length=60)
    unit = models.ForeignKey(Unit, models.PROTECT, related_name="displays")
    # What the admin read from the screen. It is emptied once that screen has answered.
    code = models.CharField(max_length=8, blank=True)
    # The hash of the screen's secret, from then on.
    digest = models.CharField(max_length=64, unique=True, null=True)  # noqa: DJ001
    paired_at = models.DateTimeField(default=timezone.now)
    last_seen_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)
    # The keys of the patients now on the screen, so that the audit log notes each once and not at each poll.
    showing = models.JSONField(default=list)

    objects = DisplayQuerySet.as_manager()

    def __str__(self) -> str:
        return f"the display “{self.name}” of {self.unit}"

    @property
    def is_awaited(self) -> bool:
        return self.digest is None and timezone.now() - self.paired_at < self.ANSWERS_WITHIN

    @property
    def is_on(self) -> bool:
        return self.last_seen_at is not None and timezone.now() - self.last_seen_at < self.SILENT_AFTER
