from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.db import models

from clinic.models.units import Unit


class Role(models.TextChoices):
    STAFF = "staff"
    NEPHROLOGIST = "nephrologist"
    ADMIN = "admin"


class User(AbstractBaseUser):
    username = models.CharField(max_length=150, unique=True, validators=[UnicodeUsernameValidator()])
    roles = models.JSONField(default=list)
    units = models.ManyToManyField(Unit, related_name="users")
    is_active = models.BooleanField(default=True)

    objects = BaseUserManager()
    USERNAME_FIELD = "username"

    def has_role(self, *roles: str) -> bool:
        return any(role in self.roles for role in roles)

    @property
    def is_admin(self) -> bool:
        return self.has_role(Role.ADMIN)

    @property
    def is_nephrologist(self) -> bool:
        return self.has_role(Role.NEPHROLOGIST)

    @property
    def is_clinician(self) -> bool:
        return self.has_role(Role.STAFF, Role.NEPHROLOGIST)
