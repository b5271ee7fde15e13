from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from django.conf import settings

from clinic.demo.recordings import latest_sessions
from clinic.demo.replay import replay
from clinic.management.base import EuvolemCommand, find_patient
from clinic.models import Patient, Unit
from clinic.models.merges import known_as
from clinic.refusal import Refusal


class Command(EuvolemCommand):
    help = (
        "Replay patients' latest recorded sessions through the feed of a running site, as if they were now."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=8000, help="where `serve` is listening")
        parser.add_argument(
            "--patient", action="append", metavar="ID", help="may repeat; default: the first unit's"
        )
        parser.add_argument("--chairs", type=int, default=12, help="how many sessions at most (default 12)")
        parser.add_argument("--minutes-in", type=int, default=45, help="how far in to begin (default 45)")
        parser.add_argument(
            "--trial-data",
            action="store_true",
            help="confirm that this data folder is not a unit's real record",
        )

    def handle(
        self, port: int, patient: list[str] | None, chairs: int, minutes_in: int, **options: Any
    ) -> None:
        if not (settings.SIMULATED or options["trial_data"]):
            raise Refusal(
                "A replay stores copies of sessions in the patients' records, dated today. "
                "Run it only on a trial data folder, and say so with --trial-data."
            )
        if not (0 < port < 65536 and chairs > 0 and 0 <= minutes_in <= 720):
            raise Refusal("Give a port of 1 to 65535, at least one chair, and 0 to 720 minutes.")

        named = [find_patient(identifier) for identifier in patient or []]
        if len({found.unit for found in named}) > 1:
            raise Refusal("Replay the patients of one unit at a time.")

        unit = named[0].unit if named else Unit.first()
        patients = Patient.objects.filter(known_as(patient)) if patient else Patient.objects.all()
        sessions, readings = latest_sessions(patients, unit, chairs, minutes_in)

        self.stdout.write(
            f"Replaying {len(sessions)} sessions, with {len(readings):,} readings (Ctrl-C stops it)"
        )
        self.stdout.flush()
        with suppress(KeyboardInterrupt):
            replay(sessions, readings, unit, f"http://127.0.0.1:{port}")
