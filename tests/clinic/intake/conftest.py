import io
import json
from datetime import datetime

import pytest
import xlsxwriter
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.test import Client

from clinic import records
from clinic.models import Patient, Upload
from clinic.worker import runner


@pytest.fixture
def load(unit, tmp_path):
    """`load("labs", text, "--dry-run")` gives the command's JSON, with its standard error as `refusal`."""

    def run(kind, content, *options):
        path, output, refusal = tmp_path / "file.csv", io.StringIO(), ""
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        try:
            call_command("import_data", kind, str(path), "--json", *options, stdout=output)
        except CommandError as error:
            refusal = str(error)
        return json.loads(output.getvalue()) | {"refusal": refusal}

    return run


def counts(result):
    return result["new"], result["unchanged"], result["conflicting"], result["rejected"]


SHOWN = {
    "patients": ("birth_date", "family_name", "given_name"),
    "sessions": ("started_at", "planned_minutes", "pre_sbp", "pre_dbp", "uf_removed_ml"),
    "readings": ("measured_at", "sbp", "dbp"),
    "labs": ("sampled_at", "test", "timing", "qualifier", "value"),
    "bcm": ("measured_at", "oh_l"),
}


def stored(kind):
    """Each record as a line of its main values, in local time. P1, P2 and P3 are there from the start."""
    lines = []
    for record in records.kind_named(kind).records:
        patient = record if isinstance(record, Patient) else record.patient
        if record is patient and patient.identifier in ("P1", "P2", "P3"):
            continue

        words = [patient.identifier]
        for value in filter(None, (getattr(record, name) for name in SHOWN[kind])):
            if isinstance(value, datetime):
                value = f"{value.astimezone(patient.unit.zone):%F %R}"
            words.append(f"{value:g}" if isinstance(value, float) else str(value))
        lines.append(" ".join(words).replace("< ", "<").replace("> ", ">"))
    return sorted(lines)


def workbook(formats=None, **sheets):
    """`formats` gives a number format by column."""
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True, "default_date_format": "dd/mm/yyyy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                for place, cell in enumerate(row):
                    style = (formats or {}).get(place)
                    sheet.write(number, place, cell, style and book.add_format({"num_format": style}))
    return data.getvalue()


class Uploader:
    """Someone at the upload pages, with a worker that keeps up."""

    def __init__(self, user):
        self.client = Client()
        self.client.force_login(user)

    def drop(self, content, url="/uploads/"):
        content = content.encode() if isinstance(content, str) else content
        self.url = self.client.post(url, {"file": SimpleUploadedFile("file.csv", content)}).url
        self.key = int(self.url.split("/")[2])
        return self.page()

    def page(self):
        runner.drain(kind__in=["check", "store"])
        return self.client.get(self.url, follow=True)

    @property
    def upload(self):
        return Upload.objects.get(pk=self.key)

    def answer(self, columns=None, **fields):
        """Changes these on the mapping page, and leaves the rest as shown."""
        form = self.client.get(self.url + "columns/").context["form"]
        by_label = {field.label: field.name for field in form}
        shown = {field.name: field.value() or "" for field in form}
        chosen = {by_label[label]: choice for label, choice in (columns or {}).items()}
        response = self.client.post(self.url + "columns/", shown | chosen | fields)
        assert response.status_code == 302
        return self.page()

    def press(self, action="import", **fields):
        form = self.client.get(self.url, follow=True).context.get("form")
        shown = {"shown": form["shown"].value()} if form else {}
        self.client.post(f"{self.url}{action}/", shown | fields)
        return self.page()

    def questions(self):
        return {each["heading"] or each["topic"] for each in self.upload.report["questions"]}


@pytest.fixture
def uploader(nurse):
    return Uploader(nurse)
