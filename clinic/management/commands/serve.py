from argparse import ArgumentParser
from typing import Any

import waitress

from clinic.management.base import EuvolemCommand
from clinic.models import Lane
from clinic.refusal import Refusal
from clinic.worker import children


class Command(EuvolemCommand):
    help = "Run the site and its workers."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, port: int, **options: Any) -> None:
        from clinic.wsgi import application

        try:
            server = waitress.create_server(application, host="127.0.0.1", port=port, threads=8)
        except (OSError, ValueError) as error:
            raise Refusal(f"Port {port} cannot be used ({error}). Choose another with --port.") from None
        address = f"http://127.0.0.1:{server.effective_port}"
        self.start_children(address)
        self.stdout.write(f"Euvolem is at {address}/ (Ctrl-C stops it)")
        self.stdout.flush()
        server.run()

    def start_children(self, address: str) -> None:
        for lane in Lane:
            children.keep_running("work", lane)
