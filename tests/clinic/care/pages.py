"""Reads what the rendered pages say of each patient."""

import re

from django.urls import reverse

from tests.clinic.ward_records import rows, text, words

COLUMNS = ["hypotension", "systolic", "gain", "rate", "oh", "dose", "Haemoglobin", "Albumin", "Potassium"]


def _patient_rows(response):
    body = re.search("<tbody>(.*)</tbody>", response.text)
    return {words(row).split()[0]: row for row in re.findall("<tr>.*?</tr>", body[1] if body else "")}


def _critical(html):
    found = re.findall('<div class="critical-lab">(.*?)</div>', html, re.DOTALL)
    return {words(each).removeprefix("▲ ") for each in found}


class Pages:
    """Lists are by the first word of each patient's name."""

    def __init__(self, client):
        self.client = client

    def attention(self, patient, tab=""):
        """The Overview's concerns, or those of the tab "summary/": each label with its detail."""
        page = self.client.get(f"/patients/{patient.pk}/{tab}").text
        section = page.partition("Needs attention")[2].partition("What changed")[0]
        found = re.findall("<a [^>]*>(.*?)</a\\s*>(.*?)</li>", section)
        return {words(label): words(detail) for label, detail in found}

    def round(self):
        found = {}
        for name, row in _patient_rows(self.client.get("/fluid-round/?show=all")).items():
            reasons = re.findall('<div>(.*?)<span class="note">(.*?)</div>', row)
            found[name] = {
                words(label).removeprefix("▲ Urgent: "): words(detail) for label, detail in reasons
            }
        return found

    def due_for_round(self):
        return set(_patient_rows(self.client.get("/fluid-round/")))

    def changed_on_round(self):
        listed = _patient_rows(self.client.get("/fluid-round/"))
        return {name for name, row in listed.items() if 'class="changes"' in row}

    def unit_list(self):
        """Each patient's cells as text, by the names in `COLUMNS`."""
        found = {}
        for name, row in _patient_rows(self.client.get("/unit/")).items():
            cells = []
            for attributes, content in re.findall("<td([^>]*)>(.*?)</td>", row):
                span = re.search('colspan="(\\d+)"', attributes)
                cells += [words(content)] * (int(span[1]) if span else 1)
            found[name] = dict(zip(COLUMNS, cells, strict=False))
        return found

    def today(self):
        return rows(self.client.get("/today/?shift=m"))

    def critical_today(self):
        page = self.client.get("/today/?shift=m").text
        lines = re.findall("<tr.*?</tr>", "".join(re.findall("<tbody>.*?</tbody>", page)))
        return {words(line).split()[0]: _critical(line) for line in lines}

    def critical_on_chart(self, session):
        return _critical(self.client.get(reverse("session", args=[session.patient_id, session.pk])).text)

    def trends(self, month="Jan"):
        """That month's counts, as (part, whole) by the table's headings."""
        page = self.client.get("/unit/trends/")
        headings = [words(each) for each in re.findall('<th scope="col">(.*?)</th>', page.text)][1:]
        if month not in rows(page):
            return {}

        cells = re.findall(r"\((\d+) of (\d+)\)|not recorded", rows(page)[month])
        return {
            name: (int(part or 0), int(whole or 0))
            for name, (part, whole) in zip(headings, cells, strict=True)
        }

    def fluid_tab(self, patient):
        return text(self.client.get(f"/patients/{patient.pk}/fluid/"))
