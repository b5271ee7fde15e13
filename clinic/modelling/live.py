"""Scores running sessions as their readings arrive, reading no more of the record than the model can use."""

import operator
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, time, timedelta
from functools import reduce

from django.db.models import Exists, F, OuterRef, Q, QuerySet, Window
from django.db.models.functions import RowNumber
from django.utils import timezone

from clinic.care import histories
from clinic.modelling import alerts, predicting
from clinic.modelling.alerts import FAMILY
from clinic.models import Patient, Prediction, Reading, Session
from predictors.catalogue import FAMILIES
from predictors.history import History
from predictors.hypotension.live_rules import EARLIER_SESSIONS, HORIZON_MINUTES

# After this long, a session keeps one prediction in ten, and those that raised an alert.
KEEP_EVERY_MINUTE = timedelta(days=7)


def refresh(patients: QuerySet[Patient], time_zone: str) -> Callable[[], None]:
    """Predict for patients of one time zone, and return the function that stores predictions and alerts."""
    entry, now = FAMILIES[FAMILY], timezone.now()
    recent = Reading.objects.filter(
        patient=OuterRef("pk"), measured_at__range=(now - timedelta(minutes=HORIZON_MINUTES), now)
    )
    on_feed = Patient.objects.filter(
        pk__in=list(patients.filter(Exists(recent)).values_list("pk", flat=True))
    )
    history = recent_history(on_feed, time_zone, now)
    made = list(predicting.predict(entry, on_feed, history, entry.load().when_to_predict(history, now)))

    def write() -> None:
        predicting.store(FAMILY, patients, made)
        alerts.raise_due(prediction for prediction in made if prediction.pk)

    return write


def recent_history(patients: QuerySet[Patient], time_zone: str, until: datetime) -> History:
    """Each patient's latest session by then with all its readings, and the cuff readings of those before."""
    recency = Window(RowNumber(), partition_by="patient", order_by=F("started_at").desc())
    # One to spare, since the latest reading may be from before a session that has only just been opened.
    sessions = (
        Session.objects.filter(patient__in=patients, started_at__lte=until)
        .annotate(recency=recency)
        .filter(recency__lte=EARLIER_SESSIONS + 2)
        .order_by("-started_at")
        .values_list("patient", "started_at")
    )
    # Patients are grouped by the week that their record is read from, which keeps the queries short.
    from_week = defaultdict(list)
    for key, at in dict(sessions).items():
        from_week[datetime.combine(at - timedelta(days=at.weekday()), time.min, at.tzinfo)].append(key)
    nothing = Q(pk__in=[])

    def since_earliest(field: str) -> Q:
        each = (Q(patient__in=keys, **{f"{field}__gte": monday}) for monday, keys in from_week.items())
        return reduce(operator.or_, each, nothing)

    # Two subqueries, so that each can use its own index.
    cuff = Reading.objects.filter(since_earliest("measured_at"), sbp__isnull=False, measured_at__lte=until)
    machine = Reading.objects.filter(
        patient__in=patients, measured_at__range=(until - predicting.MACHINE_FEED_SPAN, until)
    )
    only = {
        "sessions": Session.objects.filter(since_earliest("started_at"), started_at__lte=until),
        "readings": Reading.objects.filter(pk__in=cuff.values("pk").union(machine.values("pk"))),
    }
    return histories.load(patients, FAMILIES[FAMILY].kinds, time_zone, only=only)


def thin_old_predictions() -> None:
    """A chair yields a prediction a minute, which would soon outweigh the rest of the database."""
    cutoff = timezone.now() - KEEP_EVERY_MINUTE
    # Looking back as far again covers any days on which this did not run.
    span = (cutoff - KEEP_EVERY_MINUTE, cutoff)
    old = Prediction.objects.filter(family=FAMILY, at__range=span, is_current=False, alert=None)
    # A patient at a time, so that the feed never waits long for the database.
    for key in set(Session.objects.filter(started_at__range=span).values_list("patient", flat=True)):
        old.filter(patient=key).exclude(at__minute__in=range(0, 60, 10)).delete()
