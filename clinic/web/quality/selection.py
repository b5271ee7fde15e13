"""Which month and shift a page of the pack is about."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Self
from urllib.parse import urlencode

from django.db.models import QuerySet
from django.http import Http404

from clinic.accounts import access
from clinic.models import PatientMonth, Shift
from clinic.web.common.requests import SignedInRequest

NO_SHIFT = ""
SHIFT_NAMES: dict[str | None, str] = {None: "All shifts", **dict(Shift.choices), NO_SHIFT: "No shift"}
# Each shift as `?shift=` spells it.
SHIFT_KEYS: dict[str | None, str] = {shift: shift for shift in Shift.values} | {None: "", NO_SHIFT: "none"}


@dataclass(frozen=True)
class Selection:
    month: date
    # None for the whole unit.
    shift: str | None

    @classmethod
    def read(cls, request: SignedInRequest, on_record: list[date]) -> Self:
        """With no month named, it is the latest finished one on record, which a meeting would look at."""
        shifts = {key: shift for shift, key in SHIFT_KEYS.items()}
        month, shift = request.GET.get("month", ""), request.GET.get("shift", "")
        if shift not in shifts or not re.fullmatch(r"([12][0-9]{3}-(0[1-9]|1[0-2]))?", month):
            raise Http404
        if month:
            return cls(date.fromisoformat(f"{month}-01"), shifts[shift])

        this_month = request.unit.today().replace(day=1)
        return cls(next((each for each in on_record if each < this_month), this_month), shifts[shift])

    @property
    def shift_name(self) -> str:
        return SHIFT_NAMES[self.shift]

    @property
    def query(self) -> str:
        return urlencode({"month": f"{self.month:%Y-%m}", "shift": SHIFT_KEYS[self.shift]})

    def rows(self, request: SignedInRequest) -> QuerySet[PatientMonth]:
        """Its patients' months. Someone who has just moved unit is left out, though still in the totals."""
        rows = PatientMonth.objects.filter(
            unit=request.unit, month=self.month, patient__in=access.patients(request.user)
        )
        return rows if self.shift is None else rows.filter(shift=self.shift)
