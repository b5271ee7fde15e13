"""For each family: what is approved, how good it is, and what it lacks."""

from dataclasses import dataclass
from typing import TypedDict

from django.db.models import Max, OuterRef, QuerySet, Subquery
from django.http import HttpResponse
from django.shortcuts import render
from django_htmx.http import HttpResponseClientRefresh
from django_stubs_ext import WithAnnotations

from clinic.accounts import access, audit
from clinic.modelling import approval
from clinic.modelling.requests import TRAIN
from clinic.models import Job, ModelVersion, MonthlyScore, Patient
from clinic.records.registry import file_kinds
from clinic.web.common.guard import allow
from clinic.web.common.paging import PAGE_ROWS, page_of
from clinic.web.common.requests import SignedInRequest
from clinic.web.models.decisions import TrainingForm, visible_family
from predictors.catalogue import FAMILIES, FamilySpec
from predictors.schema.kinds import KINDS

Status = ModelVersion.Status


class Monitored(TypedDict):
    behind_baseline: bool | None


@dataclass(frozen=True)
class FamilyCard:
    spec: FamilySpec
    approved: ModelVersion | None
    # The latest attempt to train it. A failed one says what is needed.
    job: Job | None
    # Kinds of record that nobody has yet: those that it cannot train without, and those that it can.
    missing_required: list[str]
    missing_optional: list[str]


@allow(access.CLINICIANS)
def overview(request: SignedInRequest) -> HttpResponse:
    latest = _latest_work(request)
    if request.htmx:
        return HttpResponse(status=204) if request.GET.get("seen") == latest else HttpResponseClientRefresh()

    visible = _with_monitoring(access.model_versions(request.user))
    pooled = {version.family: version for version in visible.filter(status=Status.APPROVED, patient=None)}
    empty_kinds = [kind.name for kind in file_kinds() if not kind.records.exists()]
    cards = [
        _card(FAMILIES[family], pooled.get(family), empty_kinds) for family in access.families(request.user)
    ]

    personal = visible.filter(status=Status.APPROVED, patient__isnull=False)
    personal_count = personal.count()
    worse_than_baseline = list(personal.filter(behind_baseline=True)[:PAGE_ROWS])
    waiting = list(approval.waiting(visible).order_by("-beats_baseline", "pk")[:PAGE_ROWS])
    _audit(request, [*waiting, *worse_than_baseline])

    context = {
        "latest": latest,
        "cards": cards,
        "waiting": waiting,
        "convincing": [version for version in waiting if version.beats_baseline],
        "worse_than_baseline": worse_than_baseline,
        "personal_count": personal_count,
        "has_patients": "patients" not in empty_kinds,
        "can_train": any(not card.missing_required for card in cards),
        "in_use": bool(pooled or personal_count),
    }
    return render(request, "models/overview.html", context)


def _card(spec: FamilySpec, approved: ModelVersion | None, empty_kinds: list[str]) -> FamilyCard:
    training = Job.objects.filter(kind=TRAIN, patient=None, arguments__family=spec.name)
    optional = set(spec.reads) - set(spec.requires)

    return FamilyCard(
        spec,
        approved,
        job=training.order_by("pk").last(),
        missing_required=[KINDS[kind].label for kind in empty_kinds if kind in spec.requires],
        missing_optional=[KINDS[kind].label for kind in empty_kinds if kind in optional],
    )


@allow(access.CLINICIANS)
def versions(request: SignedInRequest, family: str) -> HttpResponse:
    spec = visible_family(request, family)
    listed = _with_monitoring(access.model_versions(request.user)).filter(family=family).order_by("-pk")
    personal = spec.personal and "personal" in request.GET

    page = page_of(request, listed.filter(patient__isnull=not personal))
    _audit(request, list(page))

    context = {"spec": spec, "page": page, "personal": personal, "form": TrainingForm(spec)}
    return render(request, "models/versions.html", context)


def _latest_work(request: SignedInRequest) -> str:
    """Changes when training starts or a candidate arrives, which an upload or the schedule can cause."""
    started = Job.objects.filter(kind=TRAIN, patient=None), access.model_versions(request.user)
    return "-".join(str(rows.aggregate(last=Max("pk"))["last"]) for rows in started)


def _with_monitoring(versions: QuerySet[ModelVersion]) -> QuerySet[WithAnnotations[ModelVersion, Monitored]]:
    """Add `behind_baseline`, from the latest month that has enough predictions to judge by."""
    judged = MonthlyScore.objects.filter(version=OuterRef("pk"), behind_baseline__isnull=False)
    latest_verdict = judged.order_by("-month").values("behind_baseline")[:1]
    return versions.select_related("patient", "decided_by").annotate(behind_baseline=Subquery(latest_verdict))


def _audit(request: SignedInRequest, shown: list[ModelVersion]) -> None:
    patients: list[Patient] = [version.patient for version in shown if version.patient]
    if patients:
        audit.record(request.user, audit.Action.VIEW, "List of personal models", patients)
