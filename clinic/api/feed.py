"""The machines' feed. Good rows are stored whatever else is in the batch, and sending one again does no harm."""

from collections import defaultdict
from dataclasses import asdict
from datetime import UTC, timedelta
from operator import itemgetter
from typing import Any

import polars as pl
from django.db.models import Exists, F, OuterRef, QuerySet
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from clinic import records
from clinic.accounts import access
from clinic.api.endpoint import Endpoint
from clinic.api.fields import Strict, field_for
from clinic.models import Patient, Reading, Unit
from clinic.records.kinds.readings import CUFF
from clinic.refusal import Refusal
from predictors.history import dtype
from predictors.hypotension.labels import LONGEST_OPEN_SESSION
from predictors.schema.kinds import KINDS
from predictors.schema.variables import VARIABLES

MAX_READINGS = 5000
MEASUREMENTS = [code for code in KINDS["readings"].columns if VARIABLES[code].type == "number"]
# A machine sends 0 for what it could not measure. A systolic of 0 is a failed cuff, which the writer knows.
ZERO_MEANS_MISSING = [
    code for code in MEASUREMENTS if code != "sbp" and (VARIABLES[code].possible or (0, 0))[0] > 0
]
# Rows this close together come from a machine that reports between cuff readings too.
STREAMING = timedelta(minutes=5)

Row = dict[str, Any]


class FeedReading(Strict):
    """Ranges are the writer's to judge, so that a cuff's 0/0 does not cost the row its machine values."""

    def get_fields(self) -> dict[str, serializers.Field]:
        kind = KINDS["readings"]
        return {
            variable.code: field_for(variable, required=variable.code in kind.required)
            for variable in kind.variables
        }


class FeedProblem(serializers.Serializer):
    row = serializers.IntegerField(help_text="Counted from 1.")
    column = serializers.CharField(allow_blank=True)
    message = serializers.CharField()


class FeedReceipt(serializers.Serializer):
    new = serializers.IntegerField()
    unchanged = serializers.IntegerField()
    conflicting = serializers.IntegerField(help_text="A stored value differs, and has been kept.")
    rejected = serializers.IntegerField()
    skipped = serializers.IntegerField(help_text="Rows with no measurement.")
    problems = FeedProblem(many=True)
    warnings = FeedProblem(many=True)


class Feed(Endpoint):
    roles = access.CLINICIANS
    device_actions = ("create",)

    @extend_schema(request=FeedReading(many=True), responses={200: FeedReceipt}, filters=False)
    def create(self, request: Request) -> Response:
        """Send a list of readings, or one. The answer is 400 if every row was rejected."""
        sent = request.data if isinstance(request.data, list) else [request.data]
        if len(sent) > MAX_READINGS:
            raise Refusal(f"Send at most {MAX_READINGS:,} readings at a time.")
        by_unit, problems = _parse(sent, self.patients())
        counts = dict.fromkeys(["new", "unchanged", "conflicting", "rejected", "skipped"], 0)
        counts["rejected"] = len({problem["row"] for problem in problems})
        warnings = []
        for unit, rows in by_unit.items():
            warnings += _drop_unmeasured(rows)
            _drop_repeated_cuffs(rows)
            checked = records.feed(_frame(rows), self.actor, unit)
            counts = {name: count + asdict(checked.counts)[name] for name, count in counts.items()}
            # The stored value is not repeated back, since a device token may not read.
            conflicts = checked.conflicts.select("row", "column", message=pl.lit("Another value is stored."))
            problems += checked.problems.to_dicts() + conflicts.to_dicts()
            warnings += checked.warnings.to_dicts()
        problems.sort(key=lambda problem: problem["row"])
        receipt = counts | {"problems": problems, "warnings": warnings}
        return Response(receipt, status=400 if sent and counts["rejected"] == len(sent) else 200)


def _parse(sent: list[Any], allowed: QuerySet[Patient]) -> tuple[dict[Unit, list[Row]], list[Row]]:
    """The rows that can be read, by their patients' units, and what is wrong with the others."""
    reader = FeedReading()

    def identifier(item: Any) -> str:
        try:
            return reader.fields["patient_id"].run_validation(item["patient_id"])
        except (serializers.ValidationError, KeyError, TypeError):
            return ""

    identifiers = [identifier(item) for item in sent]
    patients = {
        found.identifier: found
        for found in allowed.filter(identifier__in=set(identifiers)).select_related("unit")
    }
    by_unit, problems = defaultdict(list), []
    for number, (item, name) in enumerate(zip(sent, identifiers, strict=True), start=1):
        patient = patients.get(name)
        try:
            with timezone.override(patient.unit.zone if patient else "UTC"):
                row = reader.run_validation(item)
            if patient is None:
                raise serializers.ValidationError({"patient_id": ["This unit has no such patient."]})
        except serializers.ValidationError as error:
            problems += [
                {"row": number, "column": column.replace("non_field_errors", ""), "message": messages[0]}
                for column, messages in serializers.as_serializer_error(error).items()
            ]
        else:
            by_unit[patient.unit].append(
                row | {"row": number, "key": patient.pk, "measured_at": row["measured_at"].astimezone(UTC)}
            )
    return by_unit, problems


def _drop_unmeasured(rows: list[Row]) -> list[Row]:
    """A pulse too faint to count, or a dialysate in bypass, must not cost a row its low systolic."""
    warnings = []
    for row in rows:
        for code in ZERO_MEANS_MISSING:
            if row.get(code) == 0 and not (code in CUFF and row.get("sbp") == 0):
                row[code] = None
                message = "A value of 0 was not measured, and is left out."
                warnings.append({"row": row["row"], "column": code, "message": message})
    return warnings


def _drop_repeated_cuffs(rows: list[Row]) -> None:
    """A machine that repeats its last cuff values on every row has taken one reading, at the first of them.

    Without a pulse, two readings agree by chance too often. Then a row is a repeat only if the machine also
    reports between cuff readings.
    """
    cuffs = [row for row in rows if row.get("sbp")]
    if not cuffs:
        return
    times, keys = [row["measured_at"] for row in cuffs], {row["key"] for row in cuffs}
    nearby = Reading.objects.filter(measured_at__range=(min(times) - LONGEST_OPEN_SESSION, max(times)))
    stored = nearby.filter(patient__in=keys, sbp__isnull=False).values("measured_at", *CUFF, key=F("patient"))
    between_cuffs = nearby.filter(patient=OuterRef("pk"), sbp=None)
    streaming = set(Patient.objects.filter(Exists(between_cuffs), pk__in=keys).values_list("pk", flat=True))
    last: Row = {}
    for row in sorted([*stored, *cuffs], key=itemgetter("key", "measured_at")):
        same = all(row.get(name) == last.get(name) for name in ("key", *CUFF))
        from_machine = any(row.get(code) is not None for code in MEASUREMENTS if code not in CUFF)
        gap = row["measured_at"] - last["measured_at"] if same and from_machine else timedelta(0)
        if timedelta(0) < gap <= LONGEST_OPEN_SESSION and (
            row.get("pulse") or gap <= STREAMING or row["key"] in streaming
        ):
            row.update(dict.fromkeys(CUFF))
            streaming.add(row["key"])
        else:
            last = row


def _frame(rows: list[Row]) -> pl.DataFrame:
    schema = {variable.code: dtype(variable) for variable in KINDS["readings"].variables}
    return pl.from_dicts(rows, schema | {"row": pl.Int64()})
