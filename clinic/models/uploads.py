from django.conf import settings
from django.db import models

from clinic.models.units import Unit


class Upload(models.Model):
    unit = models.ForeignKey(Unit, models.PROTECT, related_name="uploads")
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)
