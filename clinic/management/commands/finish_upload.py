from argparse import ArgumentParser
from typing import Any

from clinic.accounts.actors import SYSTEM
from clinic.intake import uploads
from clinic.management.base import EuvolemCommand
from clinic.models import Upload
from clinic.refusal import Refusal
from clinic.worker.importing import see_through


class Command(EuvolemCommand):
    help = "Go on with an import or undo that has stopped partway, or take it back."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("number", type=int, help="the upload's number")
        instead = parser.add_mutually_exclusive_group().add_argument
        instead("--undo", action="store_true", help="take out what an import has stored")
        instead("--keep", action="store_true", help="put back what an undo has taken out")

    def handle(self, number: int, undo: bool, keep: bool, **options: Any) -> None:
        upload = Upload.objects.filter(pk=number).first()
        if upload is None:
            raise Refusal(f"There is no upload {number}.")
        if upload.is_draft or not upload.has_stalled:
            raise Refusal(f"Upload {number} has not stopped partway: {upload.get_state_display().lower()}.")

        step = uploads.undo if undo else uploads.keep_after_all if keep else uploads.try_again
        step(upload, SYSTEM)
        upload = see_through(upload)

        if upload.is_draft:
            raise Refusal(f"Upload {number} needs its uploader's answer, under Uploads. Nothing was stored.")
        self.stdout.write(f"Upload {number}: {upload.get_state_display().lower()}.")
