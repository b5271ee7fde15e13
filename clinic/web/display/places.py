"""Where each chair stands on the wall. Staff learn the places, so they must not move as sessions come and go."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from math import ceil, sqrt
from typing import NamedTuple

from django.db.models import Min

from clinic.care.bedsides import Bedside
from clinic.care.chairs import in_natural_order
from clinic.models import Schedule, Session, Unit
from predictors import clock

# A chair that is nobody's usual one keeps its place for this long after its last use.
REMEMBERED_FOR = timedelta(days=14)
# A few chairs would otherwise fill the wall with a few huge tiles.
MIN_COLUMNS = 4


class Place(NamedTuple):
    label: str
    # None while the chair is empty.
    bedside: Bedside | None


def places(bedsides: Sequence[Bedside], labels: Mapping[str, str]) -> list[Place]:
    """Every chair of the unit. After them comes anyone with no chair, or whose chair another has since taken.

    `bedsides` are in the order that their sessions started, and `labels` are from `chair_labels`.
    """
    seated = {bedside.chair.label.casefold(): bedside for bedside in bedsides}
    found = [Place(label, seated.get(key)) for key, label in labels.items()]

    placed = {place.bedside.chair.session.pk for place in found if place.bedside}
    others = [bedside for bedside in bedsides if bedside.chair.session.pk not in placed]
    return found + [Place(bedside.chair.label, bedside) for bedside in others]


def grid_for(chairs: int, tiles: int) -> tuple[int, int]:
    """The columns and rows that put so many tiles on one screen: 6 by 5 for 30 chairs.

    The unit's chairs set the columns, so that a few tiles more move nobody sideways.
    """
    columns = max(MIN_COLUMNS, ceil(sqrt(chairs)))
    while tiles > columns * (columns + 1):
        columns += 1
    return columns, max(columns - 1, ceil(tiles / columns))


def chair_labels(unit: Unit, now: datetime) -> dict[str, str]:
    """By their folded names: the usual chairs in order, and then any first used today, as they were taken."""
    midnight = clock.start_of_day(now.astimezone(unit.zone).date(), unit.time_zone)
    recent = Session.objects.filter(patient__unit=unit, started_at__gte=midnight - REMEMBERED_FOR)
    first_used = dict(recent.values_list("chair").annotate(Min("started_at")))
    as_taken = sorted(first_used, key=lambda label: (first_used[label], in_natural_order(label)))

    schedules = Schedule.objects.filter(patient__unit=unit, patient__left_on=None)
    usual = {*schedules.values_list("chair", flat=True).distinct()}
    usual |= {label for label, first in first_used.items() if first < midnight}

    labels: dict[str, str] = {}
    for label in filter(None, [*sorted(sorted(usual), key=in_natural_order), *as_taken]):
        labels.setdefault(label.casefold(), label)
    return labels
