"""For each family: what is approved, how good it is, and what it lacks."""

from dataclasses import dataclass

from django.db.models import Max, OuterRef, QuerySet, Subquery
from django.http import HttpResponse
from django.shortcuts import render
from django_htmx.http import HttpResponseClientRefresh

from clinic.accounts import access, audit
from clinic.modelling import approval
from clinic.modelling.requests import TRAIN
from clinic.models import Job, ModelVersion, MonthlyScore, Patient
from clinic.models.clinical import TABLES
from clinic.web.common.guard import allow
from clinic.web.common.paging import PAGE_ROWS, page_of
from clinic.web.common.requests import SignedInRequest
from clinic.web.models.decisions import TrainingForm, visible_family
from predictors.catalogue import FAMILIES, FamilySpec
from predictors.schema.kinds import KINDS

Status = ModelVersion.Status


@dataclass(frozen=True)
class Standing:
    spec: FamilySpec
    approved: ModelVersion | None
    # The latest attempt to train it. A failed one says what is needed.
    job: Job | None
    lacks: list[str]
    unused: list[str]


@allow(access.CLINICIANS)
def overview(request: SignedInRequest) -> HttpResponse:
    latest = _latest_work(request)
    if request.htmx:
        return HttpResponse(status=204) if request.GET.get("seen") == latest else HttpResponseClientRefresh()
    visible = _with_monitoring(access.model_versions(request.user))
    approved = {version.family: version for version in visible.filter(status=Status.APPROVED, patient=None)}
    absent = [kind for kind, table in TABLES.items() if not table.objects.exists()]
    training = Job.objects.filter(kind=TRAIN, patient=None).order_by("-pk")
    standings = [
        Standing(
            spec,
            approved.get(spec.name),
            training.filter(arguments__family=spec.name).first(),
            lacks=[KINDS[kind].label for kind in absent if kind in spec.requires],
            unused=[KINDS[kind].label for kind in absent if kind in spec.reads and kind not in spec.requires],
        )
        for spec in map(FAMILIES.__getitem__, access.families(request.user))
    ]
    waiting = list(approval.waiting(visible).order_by("-beats_baseline", "pk")[:PAGE_ROWS])
    personal = visible.filter(status=Status.APPROVED, patient__isnull=False)
    behind = list(personal.filter(behind_baseline=True)[:PAGE_ROWS])
    _audit(request, [*waiting, *behind])
    context = {
        "latest": latest,
        "standings": standings,
        "waiting": waiting,
        "convincing": [version for version in waiting if version.beats_baseline],
        "behind": behind,
        "personal_count": personal.count(),
        "has_patients": "patients" not in absent,
        "can_train": any(not standing.lacks for standing in standings),
    }
    return render(
        request, "models/overview.html", context | {"in_use": bool(approved or context["personal_count"])}
    )


@allow(access.CLINICIANS)
def versions(request: SignedInRequest, family: str) -> HttpResponse:
    spec = visible_family(request, family)
    listed = _with_monitoring(access.model_versions(request.user)).filter(family=family).order_by("-pk")
    personal = spec.personal and "personal" in request.GET
    if personal:
        listed = listed.filter(patient__isnull=False)
    page = page_of(request, listed if personal else listed.filter(patient=None))
    _audit(request, list(page))
    context = {"spec": spec, "page": page, "personal": personal, "form": TrainingForm(spec)}
    return render(request, "models/versions.html", context)


def _latest_work(request: SignedInRequest) -> str:
    """Changes when training starts or a candidate arrives, which an upload or the schedule can cause."""
    started = Job.objects.filter(kind=TRAIN, patient=None), access.model_versions(request.user)
    return "-".join(str(rows.aggregate(last=Max("pk"))["last"]) for rows in started)


def _with_monitoring(versions: QuerySet[ModelVersion]) -> QuerySet[ModelVersion]:
    """Add `behind_baseline`, from the latest month that has enough predictions to judge by."""
    latest = MonthlyScore.objects.filter(version=OuterRef("pk"), behind_baseline__isnull=False).order_by(
        "-month"
    )
    return versions.select_related("patient", "decided_by").annotate(
        behind_baseline=Subquery(latest.values("behind_baseline")[:1])
    )


def _audit(request: SignedInRequest, shown: list[ModelVersion]) -> None:
    patients: list[Patient] = [version.patient for version in shown if version.patient]
    if patients:
        audit.record(request.user, audit.Action.VIEW, "List of personal models", patients)
