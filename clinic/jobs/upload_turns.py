"""Keeps everyone from relying on half a file.

An upload is stored, or undone, in many short transactions. From the first to the last it holds its patients,
whether its job is running, waiting or failed. Meanwhile no other upload writes their records, so uploads that
share rows have one order, and can be undone last first. Nor does anything learn from, predict from or export
those records. Charting and live scoring carry on.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from django.db.models import Exists, Max, OuterRef, Q, QuerySet

from clinic.jobs.queue import Postponed
from clinic.models import NamedPatient, Patient, Unit, Upload
from clinic.refusal import Link, Refusal


def latest_revision() -> int:
    """A number that rises whenever an upload has been stored or undone. Take it before reading records."""
    return Upload.objects.aggregate(latest=Max("revision"))["latest"] or 0


# For those who read records


@contextmanager
def whole_uploads(patients: QuerySet[Patient]) -> Iterator[None]:
    """Guard a block that reads the patients' records, by `require_whole` before it and after."""
    revision = latest_revision()
    require_whole(patients, revision)
    yield
    require_whole(patients, revision)


def require_whole(patients: QuerySet[Patient], since: int) -> None:
    """Refuse if an upload holds any of the patients, or has done so since that revision."""
    _give_way(_unsettled(since).filter(_writes_to(patients)))


def keep_uploads_off(patient_pks: Collection[int]) -> None:
    """Refuse if an upload holds any of the patients, and let none begin until the transaction ends."""
    _lock_turns()
    require_whole(Patient.objects.filter(pk__in=patient_pks), latest_revision())


def held_patients() -> QuerySet[Patient]:
    half_done = Upload.objects.filter(is_half_done=True)
    named = NamedPatient.objects.filter(upload__in=half_done, in_reach=True)
    return Patient.objects.filter(Q(pk__in=named.values("patient")) | Q(upload__in=half_done))


# For an upload's own job


def require_turn(upload: Upload, since: int) -> None:
    """Refuse if another upload holds any of this one's patients, or has done so since that revision."""
    patients = Patient.objects.filter(pk__in=upload.named_patients.filter(in_reach=True).values("patient"))
    overlaps = _writes_to(patients)
    if upload.kind == "patients":
        # Two lists may share patients who are not there yet.
        overlaps |= Q(kind="patients")
    _give_way(_unsettled(since).filter(overlaps).exclude(pk=upload.pk))


def take_turn(upload: Upload, since: int) -> None:
    """Hold the upload's patients, whose records were last read at that revision. Call it in a transaction."""
    _lock_turns()
    require_turn(upload, since)
    Upload.objects.filter(pk=upload.pk).update(is_half_done=True)


def end_turn(upload: Upload) -> None:
    """Let go of the upload's patients. Call it in the transaction that marks it as stored or undone."""
    _lock_turns()
    Upload.objects.filter(pk=upload.pk).update(is_half_done=False, revision=latest_revision() + 1)


def _lock_turns() -> None:
    # Any one row would do that is always there.
    Unit.objects.select_for_update(no_key=True).order_by("pk").first()


def _unsettled(since: int) -> QuerySet[Upload]:
    return Upload.objects.filter(Q(is_half_done=True) | Q(revision__gt=since))


def _writes_to(patients: QuerySet[Patient]) -> Q:
    named = NamedPatient.objects.filter(upload=OuterRef("pk"), in_reach=True, patient__in=patients)
    added = Patient.objects.filter(upload=OuterRef("pk"), pk__in=patients)
    return Q(Exists(named) | Exists(added))


def _give_way(uploads: QuerySet[Upload]) -> None:
    """Raise `Postponed` if waiting for the uploads will do, and a plain refusal if one needs a person."""
    in_the_way = list(uploads.select_related("job").defer("report").order_by("pk"))

    for upload in in_the_way:
        if upload.is_half_done and upload.has_stalled:
            raise Refusal(
                f"Upload {upload.pk} stopped partway, so some of these patients' records are incomplete. "
                "Finish it or undo it first.",
                link=Link(f"Open upload {upload.pk}", upload.get_absolute_url()),
            )
    if in_the_way:
        raise Postponed(
            f"Upload {in_the_way[0].pk} is changing some of these patients' records. Try again in a moment.",
            step=f"Waiting for upload {in_the_way[0].pk}",
        )
