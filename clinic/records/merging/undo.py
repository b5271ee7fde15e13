"""Undoes a merge. Each record goes back as it is now, with any correction made to it since."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TypeAlias

from django.db import IntegrityError, transaction
from django.db.models import Min, Model, QuerySet

from clinic.accounts import access, audit
from clinic.accounts.actors import Actor
from clinic.jobs import upload_turns
from clinic.models import (
    Alert,
    AuditedPatient,
    Correction,
    ModelVersion,
    NamedPatient,
    Patient,
    PatientMerge,
    Prediction,
    Reading,
    Session,
    SessionEvent,
    Upload,
)
from clinic.records.corrections import amend, json_values, keep, values_of
from clinic.records.locking import lock
from clinic.records.merging.belongings import belongings, in_parts
from clinic.records.merging.journal import Journal
from clinic.records.merging.merge import catch_up
from clinic.records.merging.plan import authorise
from clinic.records.registry import all_kinds, kind_named
from clinic.records.single import StaleEdit
from clinic.refusal import Refusal
from predictors.dialysis.session_span import LONGEST_SESSION

REASON = "The merge was undone"

# Primary keys, by table.
Keys: TypeAlias = dict[type[Model], list[int]]


@dataclass(frozen=True)
class Separated:
    # The patient who was retired, and is back.
    patient: Patient
    # What a person should confirm first. A form asks, and rolls the undo back until they have.
    questions: list[str]


@transaction.atomic
def undo_merge(merge: PatientMerge, actor: Actor) -> Separated:
    """Bring the retired patient back, with all that they had, and all since charted in their sessions."""
    upload_turns.keep_uploads_off([merge.survivor_id])
    lock([merge.survivor_id])
    merge = _standing(merge, actor)
    survivor, journal = merge.survivor, Journal.of(merge)

    *records, details = journal.set_aside
    if not access.units(actor).filter(pk=str(details.rows[0]["unit_id"])).exists():
        raise Refusal(f"Patient {merge.retired_identifier} was in a unit that is not yours.")
    journal.put_back(details)
    retired = Patient.objects.get(pk=merge.retired_pk)

    later = {
        each.table: each.of(survivor).filter(pk__gt=journal.last_pks.get(each.name, 0))
        for each in belongings()
    }
    try:
        with transaction.atomic():
            for taken in reversed(records):
                journal.put_back(taken)
            journal.revert_edits()
            _move_back(retired, survivor, journal, later)
    except IntegrityError:
        raise Refusal(
            f"The merge cannot be undone, because a record of {retired.identifier} has since been given the date "
            "or time of another of theirs. Correct that record first."
        ) from None

    _revert_corrections(journal, actor)
    ModelVersion.objects.filter(pk__in=later[ModelVersion]).bar(
        "it learned from two patients whose merge was undone"
    )
    _share_audit_trail(merge)
    merge.delete()

    catch_up([retired.pk, survivor.pk], actor)
    audit.record(actor, audit.Action.CHANGE, "Patients: merge undone", [survivor, retired])
    retired.refresh_from_db()
    return Separated(retired, _what_stays(survivor, retired, later))


def _standing(merge: PatientMerge, actor: Actor) -> PatientMerge:
    """The merge as it is now, if it is the actor's to undo and no later one rests on it."""
    current = PatientMerge.objects.select_related("survivor").filter(pk=merge.pk).first()
    if current is None:
        raise StaleEdit("This merge has already been undone.")
    authorise([current.survivor_id], actor)

    if later := current.survivor.merges.filter(pk__gt=merge.pk).order_by("pk").last():
        raise Refusal(f"Patient {later.retired_identifier} was merged afterwards. Undo that merge first.")
    return current


def _move_back(
    retired: Patient, survivor: Patient, journal: Journal, later: dict[type[Model], QuerySet]
) -> None:
    returning: Keys = defaultdict(list)
    for each in belongings():
        returning[each.table] += journal.moved.get(each.name, [])
    for table, pks in _charted_since(returning[Session], later).items():
        returning[table] += pks

    # A record that was removed since has left its history, which goes back too.
    theirs = {(name, pk) for name, kind in all_kinds().items() for pk in returning[kind.table]}
    changes = later[Correction].values_list("pk", "kind", "record_id")
    returning[Correction] += [pk for pk, kind, record_id in changes if (kind, record_id) in theirs]

    for each in belongings():
        for part in in_parts(each.of(survivor), returning[each.table]):
            part.update(**{each.field: retired})


def _charted_since(session_pks: list[int], later: dict[type[Model], QuerySet]) -> Keys:
    """What these sessions have gained since the merge, as when one was running at the time."""
    found: Keys = defaultdict(list)
    for part in in_parts(later[SessionEvent], session_pks, "session"):
        found[SessionEvent] += part.values_list("pk", flat=True)

    for table, time in ((Reading, "measured_at"), (Alert, "at")):
        first = later[table].aggregate(first=Min(time))["first"]
        if first is None:
            continue

        recent = Session.objects.with_neighbours().filter(started_at__gte=first - LONGEST_SESSION)
        for part in in_parts(recent, session_pks):
            for session in part:
                covered = later[table].filter(**{f"{time}__range": session.span.covered})
                found[table] += covered.values_list("pk", flat=True)

    for part in in_parts(later[Alert], found[Alert]):
        found[Prediction] += part.exclude(prediction=None).values_list("prediction", flat=True)
    return found


def _revert_corrections(journal: Journal, actor: Actor) -> None:
    """Empty the cells that the merge filled, unless someone has since given them another value."""
    for part in in_parts(Correction.objects.order_by("pk"), journal.corrections):
        for change in part:
            record = kind_named(change.kind).records.filter(pk=change.record_id).first()
            if record is None:
                continue

            if change.action == Correction.Action.REMOVED:
                keep(record, Correction.Action.RESTORED, {}, change.old, actor, REASON)
                continue

            held = json_values(values_of(record))
            cells = kind_named(change.kind).cells(change.new)
            untouched = [
                column
                for cell in cells
                if all(held.get(name) == change.new[name] for name in cell.columns if name in change.new)
                for column in cell.columns
                if column in change.old
            ]
            amend(
                record,
                {name: change.old[name] for name in untouched},
                Correction.Action.RESTORED,
                actor,
                REASON,
            )
        part.update(undone=True)


def _share_audit_trail(merge: PatientMerge) -> None:
    """Whoever saw the survivor while the merge stood saw the other's records too."""
    theirs = AuditedPatient.objects.filter(patient=merge.retired_pk)
    theirs.filter(former_identifier=merge.retired_identifier).update(former_identifier=None)

    meanwhile = AuditedPatient.objects.filter(patient=merge.survivor, entry__at__gte=merge.at)
    entries = meanwhile.exclude(entry__in=theirs.values("entry")).values_list("entry", flat=True)
    AuditedPatient.objects.bulk_create(
        AuditedPatient(entry_id=entry, patient_id=merge.retired_pk) for entry in entries
    )


def _what_stays(survivor: Patient, retired: Patient, later: dict[type[Model], QuerySet]) -> list[str]:
    """Nothing says which of the two a record added since the merge is about."""
    counts = [
        f"{kind.label}: {count:,}"
        for kind in all_kinds().values()
        if kind.table in later and (count := later[kind.table].count())
    ]
    questions = []
    if counts:
        questions.append(
            f"Records added since the merge stay with {survivor.identifier} ({'; '.join(counts)}). Remove any "
            f"that are about {retired.identifier}, and enter them again for that patient."
        )

    # A row that only repeated a record of the other patient was not stored again.
    if files := later[NamedPatient].filter(upload__state=Upload.State.STORED).count():
        questions.append(
            f"Files imported since the merge took the two for one patient ({files:,}). Upload them again "
            "afterwards, so that each row reaches its own patient."
        )
    return questions
