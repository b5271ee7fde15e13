"""Undoes an upload: puts back what it overwrote, and removes what it added."""

from collections.abc import Callable, Iterator

import polars as pl
from django.db import models
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone
from django.utils.formats import date_format

from clinic.accounts import access, audit
from clinic.accounts.actors import Actor, author_of
from clinic.frames import frame
from clinic.models import Correction, ModelVersion, Patient, Prediction, Upload
from clinic.records.batches import Checked
from clinic.records.corrections import amend, finish_write, json_values, values_of
from clinic.records.locking import lock, one_of_many_transactions
from clinic.records.lookups import BLOCK_PATIENTS, KEYS_A_QUERY
from clinic.records.registry import file_kinds, kind_named
from clinic.records.storing import CHUNK_CHANGES
from clinic.refusal import Refusal
from predictors.catalogue import FAMILIES

Action = Correction.Action


def uploads_repeated(checked: Checked) -> list[int]:
    """The uploads that added, or changed, the records that a batch only repeats."""
    if checked.repeated.is_empty():
        return []
    keys = checked.repeated["pk"]
    changes = frame(
        _standing(checked.kind.name).filter(record_id__range=(keys.min(), keys.max())),
        {"pk": ("record_id", pl.Int64()), "upload": ("upload", pl.Int64())},
    )
    both = pl.concat([checked.repeated, changes.join(checked.repeated, on="pk", how="semi")])
    return both["upload"].drop_nulls().unique().sort().to_list()


def check_undo(upload: Upload, actor: Actor) -> None:
    """Refuse if undoing the upload would lose anything that came after it."""
    mine = access.patients(actor)
    for kind in file_kinds():
        added, changes = kind.records.filter(upload=upload), _changes(upload, kind.name)
        if not (added.exists() or changes.exists()):
            continue
        kind.authorise(actor, upload.unit)
        whose = f"{kind.patient_field}__in"
        if added.exclude(**{whose: mine}).exists() or changes.exclude(patient__in=mine).exists():
            raise Refusal(
                "This upload cannot be undone here, because some of its patients are in another unit."
            )
        label = kind.label.lower().replace("bcm", "BCM")
        later = _standing(kind.name).exclude(upload=upload)
        # Only a change made after the upload's own can depend on it.
        after_change = later.filter(record_id=OuterRef("record_id"), pk__gt=OuterRef("pk"))
        edited = later.filter(Exists(added.filter(pk=OuterRef("record_id")))).values("record_id").distinct()
        kept = Exists(kind.records.filter(pk=OuterRef("record_id")))
        if count := edited.count() + changes.filter(Exists(after_change), kept).count():
            raise Refusal(
                f"This upload cannot be undone, because {count:,} of its {label} changed afterwards. "
                "Undo the later upload first, or correct the records one by one."
            )
        for dependants in _dependants(added, upload):
            if dependants.exists():
                raise Refusal(
                    f"This upload cannot be undone, because its {label} have gained "
                    f"{dependants.model._meta.verbose_name_plural}. Undo or remove those first."
                )
    others = Upload.objects.filter(kind=upload.kind, state__in=[Upload.State.STORING, Upload.State.STORED])
    others = others.filter(began_at__isnull=False).exclude(pk=upload.pk).order_by("-began_at")
    for uploaded_at, repeats in others.values_list("created_at", "report__repeats"):
        if upload.pk in (repeats or []):
            when = date_format(uploaded_at.astimezone(upload.unit.zone), "DATETIME_FORMAT")
            raise Refusal(
                f"This upload cannot be undone, because the file uploaded on {when} holds some of the same "
                "rows, and would lose them. Undo that one first."
            )


def undo(upload: Upload, actor: Actor, progress: Callable[[float], None] | None = None) -> None:
    """It works in short transactions. After a crash, calling it again finishes it."""
    check_undo(upload, actor)
    # Patients go last, once their records have gone.
    work = [
        (kind, step, rows, size)
        for kind in reversed(file_kinds())
        for step, rows, size in (
            (_restore, _changes(upload, kind.name).order_by("-pk"), CHUNK_CHANGES),
            (
                _delete,
                kind.records.filter(upload=upload),
                BLOCK_PATIENTS if kind.table is Patient else KEYS_A_QUERY,
            ),
        )
    ]
    total, done = sum(rows.count() for _, _, rows, _ in work), 0
    for kind, step, rows, size in work:
        while found := list(rows.values_list("pk", "pk" if rows.model is Patient else "patient")[:size]):
            patients = {patient for _, patient in found}
            with one_of_many_transactions():
                lock(patients)
                step(rows.filter(pk__in=[key for key, _ in found]), actor)
                if rows.model is not Patient:
                    _withdraw_personal_models(upload, kind.name, patients, actor)
                    finish_write(kind, patients, actor, f"upload {upload.pk} undone")
                else:
                    audit.record(
                        actor, audit.Action.CHANGE, f"{kind.label}: upload {upload.pk} undone", patients
                    )
            done += len(found)
            if progress:
                progress(done / total)


def _withdraw_personal_models(upload: Upload, kind: str, patients: set[int], actor: Actor) -> None:
    """A model of one patient rests on few records, and may rest wholly on someone else's."""
    versions = ModelVersion.objects.filter(
        family__in=[name for name, entry in FAMILIES.items() if kind in entry.reads],
        patient__in=patients,
        status__in=[ModelVersion.Status.APPROVED, ModelVersion.Status.CANDIDATE],
        trained_at__gte=upload.began_at or upload.created_at,
    )
    for version in versions:
        subject = f"Model {version.pk} ({version.family}) withdrawn: upload {upload.pk} undone"
        audit.record(actor, audit.Action.CHANGE, subject, [version.patient_id])
    Prediction.objects.filter(version__in=versions, is_current=True).update(is_current=False)
    versions.update(
        status=ModelVersion.Status.WITHDRAWN, decided_by=author_of(actor), decided_at=timezone.now()
    )


def _standing(kind: str) -> QuerySet[Correction]:
    return Correction.objects.filter(kind=kind, undone=False, action__in=[Action.COMPLETED, Action.CORRECTED])


def _changes(upload: Upload, kind: str) -> QuerySet[Correction]:
    return _standing(kind).filter(upload=upload)


def _dependants(added: QuerySet, upload: Upload) -> Iterator[QuerySet]:
    """Rows from elsewhere that protect those added."""
    for relation in added.model._meta.get_fields(include_hidden=True):
        if getattr(relation, "on_delete", None) is models.PROTECT:
            rows = relation.related_model._default_manager.filter(**{f"{relation.field.name}__in": added})
            imported = any(kind.table is relation.related_model for kind in file_kinds())
            yield rows.exclude(upload=upload) if imported else rows


def _restore(changes: QuerySet[Correction], actor: Actor) -> None:
    for change in changes:
        record = kind_named(change.kind).records.filter(pk=change.record_id).first()
        if record is not None:
            held = json_values(values_of(record))
            if any(held.get(name) != value for name, value in change.new.items()):
                raise Refusal(
                    "The undo stopped, because someone has just changed one of the upload's records."
                )
            amend(record, change.old, Action.RESTORED, actor, "The upload was undone", change.upload)
    changes.update(undone=True)


def _delete(rows: QuerySet, actor: Actor) -> None:
    try:
        rows.delete()
    except models.ProtectedError:
        raise Refusal("The undo stopped, because someone has just added to the upload's records.") from None
