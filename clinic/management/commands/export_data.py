import io
import os
import sys
from argparse import ArgumentParser
from typing import Any

from clinic import exporting
from clinic.accounts import access
from clinic.accounts.actors import SYSTEM
from clinic.management.base import EuvolemCommand, find_patient


class Command(EuvolemCommand):
    help = (
        "Write one kind of record as CSV on standard output. Alerts, reviews and conversations do not import."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("kind", choices=list(exporting.exportable(SYSTEM)))
        parser.add_argument("--patient", metavar="ID", help="only this patient's records")

    def handle(self, *, kind: str, patient: str | None, **_: Any) -> None:
        patients = access.patients(SYSTEM)
        if patient is not None:
            patients = patients.filter(pk=find_patient(patient).pk)

        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        try:
            for chunk in exporting.csv_chunks(kind, patients, SYSTEM):
                self.stdout.write(chunk, ending="")
            self.stdout.flush()
        except BrokenPipeError:
            # The reader, such as `head`, has had enough. Python would complain again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
