from argparse import ArgumentParser
from typing import Any

from clinic.accounts import users
from clinic.accounts.actors import SYSTEM
from clinic.management.base import EuvolemCommand
from clinic.management.people import ask_password, find_user


class Command(EuvolemCommand):
    help = "Unlock a user and set their password, from a prompt or EUVOLEM_PASSWORD."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--second-factor", action="store_true", help="also remove their second factor")

    def handle(self, *, name: str, second_factor: bool, **_: Any) -> None:
        user = find_user(name)
        users.reset_password(SYSTEM, user, ask_password())
        if second_factor:
            users.remove_second_factor(SYSTEM, user)
        self.stdout.write(f"Reset {user}. Their sessions and tokens have ended.")
