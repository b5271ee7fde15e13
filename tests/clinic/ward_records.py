"""A stopped clock and a few records, for the tests of Today, the summaries and the patient's pages."""

import re
from datetime import date, datetime, timedelta
from html import unescape
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone
from django.utils.html import strip_tags

from clinic.care import summaries
from clinic.models import DryWeight, LabResult, Patient, Prediction, Reading, Session, Summary

LONDON = ZoneInfo("Europe/London")
# A Wednesday morning.
NOW = datetime(2026, 1, 14, 9, tzinfo=LONDON)


@pytest.fixture(autouse=True)
def set_clock(monkeypatch):
    def stop_at(moment):
        monkeypatch.setattr(timezone, "now", lambda: moment.astimezone(ZoneInfo("UTC")))

    stop_at(NOW)
    return stop_at


def at(days_ago, hour=7, minute=0):
    return (NOW - timedelta(days=days_ago)).replace(hour=hour, minute=minute)


def person(unit, name, born=date(1956, 3, 14), dry=None):
    patient = Patient.objects.create(identifier=f"ID-{name}", family_name=name, unit=unit, birth_date=born)
    if dry:
        DryWeight.objects.create(patient=patient, set_on=at(400).date(), dry_weight_kg=dry)
    return patient


def opened(patient, start, **values):
    return Session.objects.create(patient=patient, started_at=start, **{"pre_sbp": 140} | values)


def finished(patient, start, nadir=125, **values):
    if nadir:
        Reading.objects.create(patient=patient, measured_at=start + timedelta(hours=2), sbp=nadir)
    usual = {"ended_at": start + timedelta(hours=4), "pre_weight_kg": 72, "post_weight_kg": 70}
    return opened(patient, start, **usual | values)


def thrice_weekly(patient, nadirs=(), weeks=4, hour=7, **values):
    """Monday, Wednesday and Friday up to last Monday. `nadirs` run from the latest session back."""
    days = [7 * week + back for week in range(weeks) for back in (2, 5, 7)]
    for days_ago, nadir in zip(days, [*nadirs, *[125] * len(days)], strict=False):
        finished(patient, at(days_ago, hour), nadir, **values)
    return patient


def lab(patient, test, value, sampled_at=None, **values):
    return LabResult.objects.create(
        patient=patient, test=test, value=value, sampled_at=sampled_at or at(5), **values
    )


def predict(patient, moment, family="idh-pre", **values):
    quantities = [{"name": name, "value": value, "unit": "%"} for name, value in values.items()]
    return Prediction.objects.create(
        patient=patient, family=family, at=moment, quantities=quantities, value=quantities[0]["value"]
    )


def summarise(patient):
    """Refresh everyone in the patient's unit, and return this patient's summary."""
    summaries.refresh(patient.unit.patients.all(), patient.unit.time_zone)()
    return Summary.objects.get(patient=patient)


def words(html):
    return " ".join(unescape(strip_tags(re.sub("<(?=t[dh]|small|dd|dt)", " <", html))).split())


def text(response):
    assert response.status_code == 200
    return words(response.text)


def rows(response):
    """The page's table rows as text, by the first word of each, in order."""
    assert response.status_code == 200
    body = "".join(re.findall("<tbody>.*?</tbody>", response.text, re.DOTALL))
    return {row.split()[0]: row for row in map(words, re.findall("<tr.*?</tr>", body, re.DOTALL))}
