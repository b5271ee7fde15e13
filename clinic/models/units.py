from datetime import date
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db import models
from django.utils import timezone


class Unit(models.Model):
    name = models.CharField(max_length=100, unique=True)
    time_zone = models.CharField(max_length=64)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def first(cls) -> "Unit":
        """An installation always has a unit, made when it is first needed."""
        return (
            cls.objects.first()
            or cls.objects.get_or_create(name="Dialysis unit", defaults={"time_zone": settings.TIME_ZONE})[0]
        )

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone)

    def today(self) -> date:
        return timezone.localdate(timezone=self.zone)
