"""Undoes an upload: puts back what it overwrote, and removes what it added."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import polars as pl
from django.db import models
from django.db.models import Exists, OuterRef, QuerySet
from django.utils.formats import date_format

from clinic.accounts import access, audit
from clinic.accounts.actors import Actor
from clinic.frames import frame
from clinic.models import Correction, ModelVersion, Patient, Upload
from clinic.records.batches import Checked
from clinic.records.corrections import amend, finish_write, json_values, values_of
from clinic.records.kind import RecordKind
from clinic.records.locking import lock, one_of_many_transactions
from clinic.records.lookups import BLOCK_PATIENTS, KEYS_A_QUERY
from clinic.records.registry import file_kinds
from clinic.records.storing import CHUNK_CHANGES
from clinic.refusal import Refusal
from predictors.catalogue import FAMILIES

Action = Correction.Action


def uploads_repeated(checked: Checked) -> list[int]:
    """The uploads that added, or changed, the records that a batch only repeats."""
    if checked.repeated.is_empty():
        return []

    record_ids = checked.repeated["pk"]
    changes = frame(
        _changes_in_force(checked.kind).filter(record_id__range=(record_ids.min(), record_ids.max())),
        {"pk": ("record_id", pl.Int64()), "upload": ("upload", pl.Int64())},
    )
    both = pl.concat([checked.repeated, changes.join(checked.repeated, on="pk", how="semi")])
    return both["upload"].drop_nulls().unique().sort().to_list()


def check_undo(upload: Upload, actor: Actor) -> None:
    """Refuse if the actor may not undo the upload, or if undoing it would lose anything that came after it."""
    if upload.merges.exists():
        raise Refusal(
            "This upload cannot be undone, because a merge of two patients rests on it. Undo the merge first, "
            "from the patient's history."
        )

    for kind in file_kinds():
        added = kind.records.filter(upload=upload)
        if not (added.exists() or _changes_by(upload, kind).exists()):
            continue

        _check_access(upload, kind, actor)
        _check_unchanged_since(upload, kind)
        kind.check_undo(added)
        for dependants in _dependants(added, upload):
            if dependants.exists():
                raise Refusal(
                    f"This upload cannot be undone, because its {_label(kind)} have gained "
                    f"{dependants.model._meta.verbose_name_plural}. Undo or remove those first."
                )

    _check_not_repeated(upload)


def _check_access(upload: Upload, kind: RecordKind, actor: Actor) -> None:
    kind.authorise(actor, upload.unit)

    patients = access.patients(actor)
    added_elsewhere = kind.records.filter(upload=upload).exclude(**{f"{kind.patient_field}__in": patients})
    changed_elsewhere = _changes_by(upload, kind).exclude(patient__in=patients)
    if added_elsewhere.exists() or changed_elsewhere.exists():
        raise Refusal("This upload cannot be undone here, because some of its patients are in another unit.")


def _check_unchanged_since(upload: Upload, kind: RecordKind) -> None:
    record = kind.records.filter(pk=OuterRef("record_id"))
    by_others = _changes_in_force(kind).exclude(upload=upload)
    added_then_changed = by_others.filter(Exists(record.filter(upload=upload))).values("record_id").distinct()

    # Only a change made after the upload's own can depend on it.
    later = by_others.filter(record_id=OuterRef("record_id"), pk__gt=OuterRef("pk"))
    changed_again = _changes_by(upload, kind).filter(Exists(later), Exists(record))

    if count := added_then_changed.count() + changed_again.count():
        raise Refusal(
            f"This upload cannot be undone, because {count:,} of its {_label(kind)} changed afterwards. "
            "Undo the later upload first, or correct the records one by one."
        )


def _check_not_repeated(upload: Upload) -> None:
    stored = Upload.objects.filter(kind=upload.kind, state__in=[Upload.State.STORING, Upload.State.STORED])
    others = stored.filter(began_at__isnull=False).exclude(pk=upload.pk).order_by("-began_at")

    for uploaded_at, repeats in others.values_list("created_at", "report__repeats"):
        if upload.pk in (repeats or []):
            when = date_format(uploaded_at.astimezone(upload.unit.zone), "DATETIME_FORMAT")
            raise Refusal(
                f"This upload cannot be undone, because the file uploaded on {when} holds some of the same "
                "rows, and would lose them. Undo that one first."
            )


class _Step(NamedTuple):
    """A part of an undo: `apply` takes its `rows` out of the queryset, `size` at a time."""

    kind: RecordKind
    apply: Callable[[RecordKind, QuerySet, Actor], None]
    rows: QuerySet
    size: int


def undo(upload: Upload, actor: Actor, progress: Callable[[float], None] | None = None) -> None:
    """Undo the upload, in short transactions. After a crash, calling it again finishes it."""
    check_undo(upload, actor)

    steps = []
    # Patients go last, once their records have gone.
    for kind in reversed(file_kinds()):
        size = BLOCK_PATIENTS if kind.table is Patient else KEYS_A_QUERY
        steps.append(_Step(kind, _restore, _changes_by(upload, kind).order_by("-pk"), CHUNK_CHANGES))
        steps.append(_Step(kind, _delete, kind.records.filter(upload=upload), size))

    total, done = sum(step.rows.count() for step in steps), 0
    for step in steps:
        while count := _undo_some(step, upload, actor):
            done += count
            if progress:
                progress(done / total)


def _undo_some(step: _Step, upload: Upload, actor: Actor) -> int:
    """Undo the step's next rows in one transaction, and return how many they were."""
    deletes_patients = step.rows.model is Patient
    patient_of = dict(step.rows.values_list("pk", "pk" if deletes_patients else "patient")[: step.size])
    if not patient_of:
        return 0

    patients, how = set(patient_of.values()), f"upload {upload.pk} undone"
    with one_of_many_transactions():
        lock(patients)
        step.apply(step.kind, step.rows.filter(pk__in=patient_of), actor)
        if deletes_patients:
            audit.record(actor, audit.Action.CHANGE, f"{step.kind.label}: {how}", patients)
        else:
            _bar_personal_models(upload, step.kind.name, patients, actor)
            finish_write(step.kind, patients, actor, how)
    return len(patient_of)


def _bar_personal_models(upload: Upload, kind: str, patients: set[int], actor: Actor) -> None:
    """Bar the patients' own models trained since the upload, which may rest wholly on its records."""
    versions = ModelVersion.objects.filter(
        family__in=[name for name, entry in FAMILIES.items() if kind in entry.reads],
        patient__in=patients,
        barred_because="",
        trained_at__gte=upload.began_at or upload.created_at,
    )
    for version in versions:
        subject = f"Model {version.pk} ({version.family}) withdrawn: upload {upload.pk} undone"
        audit.record(actor, audit.Action.CHANGE, subject, [version.patient_id])

    versions.bar(f"it learned from upload {upload.pk}, which was undone")


def _label(kind: RecordKind) -> str:
    return kind.label.lower().replace("bcm", "BCM")


def _changes_in_force(kind: RecordKind) -> QuerySet[Correction]:
    changes = Correction.objects.filter(kind=kind.name, action__in=[Action.COMPLETED, Action.CORRECTED])
    return changes.filter(undone=False)


def _changes_by(upload: Upload, kind: RecordKind) -> QuerySet[Correction]:
    return _changes_in_force(kind).filter(upload=upload)


def _dependants(added: QuerySet, upload: Upload) -> Iterator[QuerySet]:
    """Rows from elsewhere that protect those added."""
    for relation in added.model._meta.get_fields(include_hidden=True):
        if getattr(relation, "on_delete", None) is models.PROTECT:
            rows = relation.related_model._default_manager.filter(**{f"{relation.field.name}__in": added})
            imported = any(kind.table is relation.related_model for kind in file_kinds())
            yield rows.exclude(upload=upload) if imported else rows


def _restore(kind: RecordKind, changes: QuerySet[Correction], actor: Actor) -> None:
    for change in changes:
        record = kind.records.filter(pk=change.record_id).first()
        if record is None:
            continue

        held = json_values(values_of(record))
        if any(held.get(name) != value for name, value in change.new.items()):
            raise Refusal("The undo stopped, because someone has just changed one of the upload's records.")
        amend(record, change.old, Action.RESTORED, actor, "The upload was undone", change.upload)

    changes.update(undone=True)


def _delete(kind: RecordKind, rows: QuerySet, actor: Actor) -> None:
    # Asked again, now that the patients are locked.
    kind.check_undo(rows)
    kind.before_undo(rows)
    try:
        rows.delete()
    except models.ProtectedError:
        raise Refusal("The undo stopped, because someone has just added to the upload's records.") from None
