from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from clinic import backups
from clinic.management.base import EuvolemCommand


class Command(EuvolemCommand):
    help = "Write the database, uploads and models to one file. The site can go on serving."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, file: Path, **options: Any) -> None:
        backup = backups.make(file)
        for name in backup.faulty_files:
            self.stderr.write(f"{name} was already missing or damaged. Only an earlier backup can hold it.")
        self.stdout.write(f"Backed up to {file}. Rows: {backup.rows:,}. Files: {backup.files:,}.")
