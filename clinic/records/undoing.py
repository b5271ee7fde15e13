"""Undoes an upload: puts back what it overwrote, and removes what it added."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import polars as pl
from django.db import models
from django.db.models import Exists, OuterRef, QuerySet
from django.urls import reverse
from django.utils.formats import date_format

from clinic.accounts import access, audit
from clinic.accounts.actors import Actor
from clinic.frames import frame
from clinic.models import Correction, ModelVersion, Patient, Upload
from clinic.records import patient_lists
from clinic.records.batches import Checked
from clinic.records.corrections import amend, finish_write, json_values, values_of
from clinic.records.kind import RecordKind
from clinic.records.kinds import dry_weights
from clinic.records.locking import lock, one_of_many_transactions
from clinic.records.lookups import BLOCK_PATIENTS, KEYS_A_QUERY
from clinic.records.registry import all_kinds
from clinic.records.storing import CHUNK_CHANGES
from clinic.refusal import Link, Refusal
from predictors.catalogue import FAMILIES

Action = Correction.Action


def uploads_repeated(checked: Checked, rows: pl.DataFrame) -> list[int]:
    """The uploads that added, or changed, the records that the batch of these rows only repeats."""
    found = _uploads_behind(checked.kind, checked.repeated)

    if checked.kind.table is Patient and "dry_weight_kg" in rows:
        # A list's dry weight is a record of its own, which another upload than the patient's may have set.
        sound = rows.join(checked.problems, on="row", how="anti")
        found |= _uploads_behind(dry_weights.KIND, patient_lists.dry_weights_repeated(sound, checked.actor))
        # A row that changes only that leaves no change on the patient, whose other values it repeats.
        changing = checked.pending.select(pk="patient", upload=pl.lit(None, pl.Int64)).drop_nulls("pk")
        found |= _uploads_behind(checked.kind, changing)
    return sorted(found)


def _uploads_behind(kind: RecordKind, records: pl.DataFrame) -> set[int]:
    """The uploads that added or changed these records, each given as its `pk` and `upload`."""
    if records.is_empty():
        return set()

    changes = frame(
        _changes_in_force(kind).filter(record_id__range=(records["pk"].min(), records["pk"].max())),
        {"pk": ("record_id", pl.Int64()), "upload": ("upload", pl.Int64())},
    )
    uploads = pl.concat([records["upload"], changes.join(records, on="pk", how="semi")["upload"]])
    return set(uploads.drop_nulls().unique())


def check_undo(upload: Upload, actor: Actor) -> None:
    """Refuse if the actor may not undo the upload, or if undoing it would lose anything that came after it."""
    if merge := upload.merges.select_related("survivor").order_by("pk").last():
        raise Refusal(
            "This upload cannot be undone, because a merge of two patients rests on it. Undo the merge first, "
            "from the patient's history.",
            link=_link_to(None, merge.survivor),
        )

    for kind in all_kinds().values():
        added = kind.records.filter(upload=upload)
        if not (added.exists() or _changes_by(upload, kind).exists()):
            continue

        _check_access(upload, kind, actor)
        _check_unchanged_since(upload, kind)
        kind.check_undo(added)
        _check_no_dependants(upload, kind)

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
    of_added = by_others.filter(Exists(record.filter(upload=upload)))
    # Only a change made after the upload's own can depend on it.
    own_earlier = _changes_by(upload, kind).filter(record_id=OuterRef("record_id"), pk__lt=OuterRef("pk"))
    of_changed = by_others.filter(Exists(own_earlier), Exists(record))

    changes = of_added | of_changed
    if latest := changes.select_related("patient", "upload").order_by("pk").last():
        count = changes.values("record_id").distinct().count()
        raise Refusal(
            f"This upload cannot be undone, because {count:,} of its {_label(kind)} changed afterwards, "
            f"last for patient {latest.patient.identifier}. "
            "Undo the later upload first, or correct the records one by one.",
            link=_link_to(latest.upload, latest.patient),
        )


def _check_no_dependants(upload: Upload, kind: RecordKind) -> None:
    for dependants in _dependants(kind.records.filter(upload=upload), upload):
        if first := dependants.first():
            raise Refusal(
                f"This upload cannot be undone, because its {_label(kind)} have gained "
                f"{first._meta.verbose_name_plural}, such as those of patient {first.patient.identifier}. "
                "Undo or remove those first.",
                link=_link_to(getattr(first, "upload", None), first.patient),
            )


def _check_not_repeated(upload: Upload) -> None:
    """Uploads take turns, so each one's report lists every earlier upload whose rows it holds too."""
    in_force = Upload.objects.filter(began_at__isnull=False).exclude(state=Upload.State.UNDONE)
    others = in_force.exclude(pk=upload.pk).order_by("-began_at")

    for pk, uploaded_at, repeats in others.values_list("pk", "created_at", "report__repeats"):
        if upload.pk in (repeats or []):
            when = date_format(uploaded_at.astimezone(upload.unit.zone), "DATETIME_FORMAT")
            raise Refusal(
                f"This upload cannot be undone, because the file uploaded on {when} holds some of the same "
                "rows, and would lose them. Undo that one first.",
                link=Link(f"Open upload {pk}", reverse("upload", args=[pk])),
            )


def _link_to(upload: Upload | None, patient: Patient) -> Link:
    """Where a later record came from: another upload, or else the patient's history."""
    if upload:
        return Link(f"Open upload {upload.pk}", upload.get_absolute_url())
    return Link(f"Open the history of {patient.identifier}", reverse("patient-history", args=[patient.pk]))


class _Step(NamedTuple):
    """A part of an undo: `apply` takes its `rows` out of the queryset, `size` at a time."""

    kind: RecordKind
    apply: Callable[[RecordKind, QuerySet, Actor], None]
    rows: QuerySet
    size: int


def undo(upload: Upload, actor: Actor, progress: Callable[[float], None] | None = None) -> None:
    """Check that the upload can be undone, and `take_back` all that it wrote."""
    check_undo(upload, actor)
    take_back(upload, actor, progress)


def take_back(upload: Upload, actor: Actor, progress: Callable[[float], None] | None = None) -> None:
    """Undo an upload that has passed `check_undo`, in short transactions. After a crash, call it again.

    `progress` is called in each transaction, so a job that has lost its lease takes back nothing more.
    """
    steps = []
    # Patients go last, once their records have gone.
    for kind in reversed(all_kinds().values()):
        size = BLOCK_PATIENTS if kind.table is Patient else KEYS_A_QUERY
        steps.append(_Step(kind, _restore, _changes_by(upload, kind).order_by("-pk"), CHUNK_CHANGES))
        steps.append(_Step(kind, _delete, kind.records.filter(upload=upload), size))

    listed = [(step, _keys(step)) for step in steps]
    total, done = sum(keys.height for _, keys in listed), 0
    for step, keys in listed:
        for some in keys.iter_slices(step.size):
            with one_of_many_transactions():
                _undo_rows(step, some, upload, actor)
                done += some.height
                if progress:
                    progress(done / total)


def _keys(step: _Step) -> pl.DataFrame:
    """The `pk` and `patient` of each of the step's rows, last first."""
    patient = "pk" if step.rows.model is Patient else "patient"
    keys = frame(step.rows, {"pk": ("pk", pl.Int64()), "patient": (patient, pl.Int64())})
    return keys.sort("pk", descending=True)


def _undo_rows(step: _Step, keys: pl.DataFrame, upload: Upload, actor: Actor) -> None:
    patients, how = set(keys["patient"]), f"upload {upload.pk} undone"
    lock(patients)
    rows = step.rows.filter(pk__range=(keys["pk"].min(), keys["pk"].max()))

    if step.rows.model is Patient:
        # First, so that the entry is among those that keep the ID of a patient who is removed.
        audit.record(actor, audit.Action.CHANGE, f"{step.kind.label}: {how}", patients)
        step.apply(step.kind, rows, actor)
    else:
        step.apply(step.kind, rows, actor)
        _bar_personal_models(upload, step.kind.name, patients, actor)
        finish_write(step.kind, patients, actor, how)


def _bar_personal_models(upload: Upload, kind: str, patients: set[int], actor: Actor) -> None:
    """Bar the patients' own models trained since the upload, which may rest wholly on its records."""
    versions = ModelVersion.objects.filter(
        family__in=[name for name, entry in FAMILIES.items() if kind in entry.reads],
        patient__in=patients,
        barred_because="",
        trained_at__gte=upload.began_at or upload.created_at,
    )
    for version in versions:
        assert version.patient_id is not None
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
            imported = any(kind.table is relation.related_model for kind in all_kinds().values())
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
    if _changes_in_force(kind).filter(upload=None, record_id__in=rows.values("pk")).exists():
        raise Refusal("The undo stopped, because someone has just changed one of the upload's records.")
    kind.check_undo(rows)
    kind.before_undo(rows)
    try:
        # Django loads the rows that others may refer to, and only a patient's values are of any use.
        (rows if kind.table is Patient else rows.only("pk")).delete()
    except models.ProtectedError:
        raise Refusal("The undo stopped, because someone has just added to the upload's records.") from None
