from argparse import ArgumentParser
from typing import Any

from clinic.accounts import tokens
from clinic.accounts.actors import SYSTEM
from clinic.management.base import EuvolemCommand
from clinic.management.people import find_unit, find_user
from clinic.models import Token, Unit
from clinic.refusal import Refusal


class Command(EuvolemCommand):
    help = "Issue an API token and print it. It cannot be shown again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="what will use it")
        parser.add_argument("--scope", required=True, choices=Token.Scope.values)
        owner = parser.add_mutually_exclusive_group()
        owner.add_argument("--user", help="whom a read or write token acts as")
        owner.add_argument("--unit", help="whose readings a device token sends (default: the first unit)")

    def handle(self, *, name: str, scope: str, user: str | None, unit: str | None, **_: Any) -> None:
        if len(name) > Token.MAX_NAME_LENGTH:
            raise Refusal(f"A token's name has at most {Token.MAX_NAME_LENGTH} characters.")
        if (scope == Token.Scope.DEVICE) == bool(user):
            raise Refusal("A read or write token needs --user. A device token belongs to a unit instead.")

        if user:
            self.stdout.write(tokens.issue_personal(SYSTEM, find_user(user), name, scope))
        else:
            self.stdout.write(
                tokens.issue_for_device(SYSTEM, find_unit(unit) if unit else Unit.first(), name)
            )
