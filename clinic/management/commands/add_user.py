from argparse import ArgumentParser
from typing import Any

from clinic.accounts import users
from clinic.accounts.actors import SYSTEM
from clinic.management.base import EuvolemCommand
from clinic.management.people import ask_password, find_unit
from clinic.models import Role, Unit


class Command(EuvolemCommand):
    help = "Add a user. The password comes from a prompt, or from EUVOLEM_PASSWORD."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--role", action="append", required=True, choices=Role.values, help="may repeat")
        parser.add_argument("--unit", action="append", help="a unit's name; may repeat (default: the first)")

    def handle(self, *, name: str, role: list[str], unit: list[str] | None, **_: Any) -> None:
        units = [find_unit(each) for each in unit] if unit else [Unit.first()]
        user = users.add(SYSTEM, name, ask_password(), role, units)
        self.stdout.write(f"Added {user} ({user.role_names}) to {', '.join(map(str, units))}.")
