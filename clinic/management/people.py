"""What the commands for users and tokens share."""

import os
import sys
from getpass import getpass

from clinic.models import Unit, User
from clinic.refusal import Refusal


def ask_password() -> str:
    if password := os.environ.get("EUVOLEM_PASSWORD"):
        return password
    if not sys.stdin.isatty():
        raise Refusal("There is no terminal to ask for a password. Set EUVOLEM_PASSWORD.")
    password = getpass("Password: ")
    if password != getpass("Password again: "):
        raise Refusal("The two passwords differ.")
    return password


def find_user(name: str) -> User:
    user = User.objects.filter(username=name, is_active=True).first()
    if user is None:
        raise Refusal(f"There is no active user “{name}”.")
    return user


def find_unit(name: str) -> Unit:
    unit = Unit.objects.filter(name__iexact=name).first()
    if unit is None:
        raise Refusal(f"There is no unit “{name}”. The units are: {', '.join(map(str, Unit.objects.all()))}.")
    return unit
