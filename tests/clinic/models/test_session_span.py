"""The database, the frames and a single session agree on when a session runs."""

import random
from datetime import date, timedelta

import polars as pl

from clinic.models import Patient, Session
from predictors import clock
from predictors.dialysis import session_span
from tests.clinic.writing import START

SCHEMA = {"id": pl.Int64, "patient_id": pl.Int64, "started_at": clock.INSTANT, "ended_at": clock.INSTANT}


def untidy_sessions(patient, rng):
    """Some are left open, some are long, and some end at the very time that the next starts."""
    start = START + timedelta(hours=rng.choice([0, 1, 7]))
    for _ in range(4):
        length = timedelta(hours=rng.choice([1, 4, 12, 14, 24]), seconds=-rng.choice([0, 0, 25]))
        yield Session(patient=patient, started_at=start, ended_at=rng.choice([None, start + length]))
        start += length + timedelta(hours=rng.choice([0, 0, 3, 30]))


def test_sql_polars_and_python_agree(unit):
    rng = random.Random(13)
    for number in range(12):
        patient = Patient.objects.create(identifier=f"S{number}", unit=unit, birth_date=date(1960, 1, 1))
        Session.objects.bulk_create(untidy_sessions(patient, rng))
    sessions = Session.objects.with_neighbours().select_related("patient").in_bulk()
    rows = session_span.with_spans(pl.DataFrame(list(Session.objects.values(*SCHEMA)), SCHEMA))

    for row in rows.to_dicts():
        span = sessions[row["id"]].span
        assert (span.closed_at, span.covered_until) == (row["closed_at"], row["covered_until"])

    edges = {*rows["started_at"], *rows["closed_at"]}
    for at in sorted(edge + step * timedelta.resolution for edge in edges for step in (-1, 0)):
        in_sql = set(Session.objects.running(at).values_list("pk", flat=True))
        assert in_sql == set(rows.filter(session_span.is_running(at))["id"])
        assert in_sql == {pk for pk, session in sessions.items() if session.state_at(at) == "running"}
        assert len({sessions[pk].patient_id for pk in in_sql}) == len(in_sql)


def test_nobody_who_has_died_is_running(patient):
    session = Session.objects.create(patient=patient, started_at=START)
    assert session.state_at(START - timedelta(minutes=5)) == Session.State.UPCOMING
    assert Session.objects.running(START).get() == session

    patient.left_on, patient.left_because = START.date(), "death"
    patient.save()

    assert not Session.objects.unfinished(START).exists()
    assert session.state_at(START) == Session.State.NOT_CLOSED
