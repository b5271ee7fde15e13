"""Carries out a merge, in one transaction."""

from collections.abc import Collection

import polars as pl
from django.db import transaction
from django.db.models import Max

from clinic.accounts import audit
from clinic.accounts.actors import Actor, author_of
from clinic.jobs import staleness, upload_turns
from clinic.models import Correction, ModelVersion, Patient, PatientMerge, PatientMonth, Upload
from clinic.records.cells import STORED
from clinic.records.corrections import amend, json_values, keep, values_of
from clinic.records.locking import lock
from clinic.records.merging.belongings import belongings, in_parts, pointing_at
from clinic.records.merging.collisions import Collisions
from clinic.records.merging.journal import Journal
from clinic.records.merging.plan import Plan, authorise, plan
from clinic.records.registry import all_kinds
from clinic.records.single import Saved, checked_reason
from clinic.refusal import Refusal

SERVING = (ModelVersion.Status.APPROVED, ModelVersion.Status.CANDIDATE)


@transaction.atomic
def merge(retired: Patient, survivor: Patient, actor: Actor, reason: str) -> Saved[PatientMerge]:
    """Give the survivor all that the other patient has, and retire the other's ID.

    As with any write, the answer's `questions` are for a person to confirm. A caller with nobody to ask reads
    them from `plan` first.
    """
    reason = checked_reason(reason, needed=True)
    upload_turns.keep_uploads_off([retired.pk, survivor.pk])
    lock([retired.pk, survivor.pk])
    authorise([retired.pk, survivor.pk], actor)
    retired, survivor = (Patient.objects.get(pk=each.pk) for each in (retired, survivor))
    planned, journal = plan(retired, survivor, actor), Journal()

    last_correction = Correction.objects.aggregate(last=Max("pk"))["last"] or 0
    uploads = _uploads_involved(planned)
    if Upload.objects.filter(pk__in=uploads, state=Upload.State.UNDOING).exists():
        raise Refusal(
            "An upload of these patients' records is being undone. Merge them when that has finished."
        )

    # A session is settled after the entries that name it.
    for found in sorted(planned.collisions.values(), key=lambda each: len(pointing_at(each.kind.table))):
        _settle(found, planned, journal, actor)
    noted = Correction.objects.filter(patient__in=[retired, survivor], pk__gt=last_correction)
    journal.corrections = list(noted.values_list("pk", flat=True))

    _move(retired, survivor, journal)
    journal.take_out(Patient.objects.filter(pk=retired.pk))
    made = PatientMerge.objects.create(
        survivor=survivor,
        retired_identifier=retired.identifier,
        retired_pk=retired.pk,
        author=author_of(actor),
        reason=reason,
    )
    made.uploads.set(uploads)
    journal.save(made)

    catch_up([survivor.pk], actor)
    audit.record(actor, audit.Action.CHANGE, "Patients: merged", [survivor.pk, retired.pk])
    return Saved(made, [], "new", planned.questions)


def catch_up(patient_pks: Collection[int], actor: Actor) -> None:
    """Bring up to date all that follows from these patients' records."""
    # With no months stored, the refresh adds up the unit's again.
    PatientMonth.objects.filter(patient__in=patient_pks).delete()
    for kind in all_kinds().values():
        kind.after_write(patient_pks, actor)
        staleness.records_changed(kind.name, patient_pks)


def _uploads_involved(planned: Plan) -> set[int]:
    """The uploads that added or changed a record that collides."""
    uploads: set[int | None] = set()
    changes = Correction.objects.filter(patient__in=[planned.retired, planned.survivor], undone=False)
    for name, found in planned.collisions.items():
        pks = [*found.pairs["pk"], *found.pairs[f"{STORED}pk"], *found.disproved]
        for part in [
            *in_parts(found.kind.records, pks),
            *in_parts(changes.filter(kind=name), pks, "record_id"),
        ]:
            uploads.update(part.values_list("upload", flat=True).distinct())
    return {pk for pk in uploads if pk}


def _settle(found: Collisions, planned: Plan, journal: Journal, actor: Actor) -> None:
    """Complete the survivor's records from their twins, and set the twins aside."""
    kind, reason = found.kind, f"Merged from {planned.retired.identifier}"

    cells = found.cells
    for pair in found.filling.iter_rows(named=True):
        values = {
            column: pair[column] for cell in cells if pair[f"fills {cell.name}"] for column in cell.columns
        }
        amend(kind.records.get(pk=pair[f"{STORED}pk"]), values, Correction.Action.COMPLETED, actor, reason)

    for part in in_parts(kind.records, [*found.differing["pk"], *found.disproved]):
        for record in part:
            held = {
                name: value for name, value in json_values(values_of(record)).items() if value is not None
            }
            keep(
                record,
                Correction.Action.REMOVED,
                held,
                {},
                actor,
                f"{reason}, and set aside for another record",
            )

    if kind.table is Patient:
        return

    twin_of = dict(found.pairs.select("pk", pl.col(f"{STORED}pk")).iter_rows())
    for dependants in pointing_at(kind.table):
        column = f"{dependants.field}_id"
        for part in in_parts(dependants.rows, list(twin_of), column):
            for pk in set(part.values_list(column, flat=True)):
                journal.edit(dependants.rows.filter(**{column: pk}), **{column: twin_of[pk]})

    for part in in_parts(kind.records, [*twin_of, *found.disproved]):
        journal.take_out(part)


def _move(retired: Patient, survivor: Patient, journal: Journal) -> None:
    # A model of half a record must not serve the whole of it.
    journal.edit(
        retired.model_versions.filter(status__in=SERVING), status=ModelVersion.Status.WITHDRAWN.value
    )
    retired.predictions.filter(is_current=True).update(is_current=False)

    for each in belongings():
        journal.take_out(each.unable_to_move(retired, survivor))
        journal.last_pks[each.name] = each.rows.aggregate(last=Max("pk"))["last"] or 0
        journal.moved[each.name] = list(each.of(retired).values_list("pk", flat=True))
        each.of(retired).update(**{each.field: survivor})
