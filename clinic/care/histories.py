"""From the tables to the frames of a `predictors.history.History`."""

import json
from collections.abc import Iterable, Mapping
from datetime import datetime

import polars as pl
from django.db.models import Q, QuerySet

from clinic.frames import frame
from clinic.models import Patient
from clinic.models.clinical import TABLES
from predictors.history import History, dtype
from predictors.schema.kinds import KINDS


def load(
    patients: QuerySet[Patient],
    kinds: Iterable[str],
    time_zone: str,
    *,
    machine_since: datetime | None = None,
    only: Mapping[str, QuerySet] | None = None,
) -> History:
    """Readings with no cuff pressure are most of a database, so they come only from `machine_since` on.

    `only` gives the exact rows to take for a kind.
    """
    identifiers = frame(patients, {"key": ("pk", pl.Int64()), "patient_id": ("identifier", pl.String())})
    wanted_readings = Q(sbp__isnull=False) | (Q(measured_at__gte=machine_since) if machine_since else Q())
    tables = {}
    for kind in {"patients", *kinds}:
        columns = {
            variable.code: (variable.code, dtype(variable))
            for variable in KINDS[kind].variables
            if variable.code not in ("patient_id", "unit")
        }
        if kind == "patients":
            rows = patients
            columns |= {"key": ("pk", pl.Int64()), "unit": ("unit__name", pl.String())}
        else:
            rows = TABLES[kind].objects.filter(patient__in=patients)
            columns["key"] = ("patient", pl.Int64())
        if kind == "readings":
            rows = rows.filter(wanted_readings)
            if not machine_since and kind not in (only or {}):
                # With no feed asked for, only the pressures are used; the rest would double the memory.
                columns = {name: columns[name] for name in ("key", "measured_at", "sbp", "dbp", "map")}
        elif kind == "labs":
            rows = rows.exclude(value=None)
        elif kind == "bcm":
            rows = rows.usable()
            columns["spectrum"] = ("spectrum", pl.String())
        tables[kind] = frame((only or {}).get(kind, rows), columns).join(identifiers, on="key")
    if "bcm" in tables:
        tables["bcm"] = _with_spectrum(tables["bcm"])
    return History.of(tables, time_zone)


def _with_spectrum(bcm: pl.DataFrame) -> pl.DataFrame:
    spectra = [json.loads(text or "null") or {} for text in bcm["spectrum"]]
    names = sorted(set().union(*spectra))
    if not names:
        return bcm
    return bcm.hstack(pl.DataFrame(spectra, schema=dict.fromkeys(names, pl.Float64), strict=False))
