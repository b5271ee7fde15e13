"""Where each family's pooled model stands: what serves, what cannot, and whether one can be trained."""

from dataclasses import dataclass

from django.db.models import F, Max, Q, QuerySet

from clinic.modelling import readiness, starters
from clinic.modelling.requests import TRAIN
from clinic.models import Job, ModelVersion, TrainingReadiness
from clinic.records.registry import all_kinds
from predictors.catalogue import FAMILIES, FamilySpec
from predictors.schema.kinds import KINDS

Status = ModelVersion.Status


@dataclass(frozen=True)
class FamilyCard:
    spec: FamilySpec
    # Newest first: the latest, the one in use, and any that were taken out of use.
    versions: list[ModelVersion]
    # The latest attempt to train it.
    job: Job | None
    # None until a worker has counted the records.
    readiness: TrainingReadiness | None
    # The kinds of record that nobody has yet.
    empty_kinds: list[str]

    @property
    def approved(self) -> ModelVersion | None:
        return next((version for version in self.versions if version.status == Status.APPROVED), None)

    @property
    def stopped(self) -> ModelVersion | None:
        """The version whose barring left the family with none in use."""
        barred = (version for version in self.versions if version.barred_at)
        return None if self.approved else next(barred, None)

    @property
    def unusable_candidate(self) -> ModelVersion | None:
        """The latest version, where it is a candidate that can never be approved."""
        candidates = (version for version in self.versions[:1] if version.status == Status.CANDIDATE)
        return next((version for version in candidates if version.barred_because), None)

    @property
    def has_a_starter(self) -> bool:
        """Whether to point to the starter model, which is for a family with nothing in use."""
        return self.spec.name in starters.FAMILIES and not self.approved

    @property
    def behind_the_starter(self) -> ModelVersion | None:
        """The latest version, where nobody declined it: it is not offered because the starter did as well."""
        unoffered = (version for version in self.versions[:1] if version.status == Status.DECLINED)
        return next((version for version in unoffered if not version.decided_at), None)

    @property
    def missing_required(self) -> list[str]:
        return [KINDS[kind].label for kind in self.spec.requires if kind in self.empty_kinds]

    @property
    def missing_optional(self) -> list[str]:
        optional = set(self.spec.reads) - set(self.spec.requires)
        return [KINDS[kind].label for kind in self.empty_kinds if kind in optional]

    @property
    def shows_job_error(self) -> bool:
        """Where the records fall short, their count says the same, and is more recent."""
        return bool(self.job and self.job.error and (self.can_train or self.missing_required))

    @property
    def can_train(self) -> bool:
        return not self.missing_required and self.readiness is not None and not self.readiness.refusal


def family_cards(families: list[str], visible: QuerySet[ModelVersion]) -> list[FamilyCard]:
    """A card for each family. It also asks for any count of records that is missing or out of date."""
    empty_kinds = [kind.name for kind in all_kinds().values() if not kind.records.exists()]
    counted = readiness.known()

    pooled = ModelVersion.objects.filter(patient=None).exclude(status=Status.COMPARISON)
    newest = pooled.values("family").annotate(last=Max("pk")).values("last")
    notable = Q(pk__in=newest) | Q(status=Status.APPROVED) | Q(barred_at__isnull=False)
    with_counts = visible.annotate(first_screen=F("report__first_screen"))
    versions = list(with_counts.filter(notable, patient=None).order_by("-pk"))

    cards = [
        FamilyCard(
            FAMILIES[name],
            versions=[version for version in versions if version.family == name],
            job=Job.objects.filter(kind=TRAIN, patient=None, arguments__family=name).order_by("pk").last(),
            readiness=counted.get(name),
            empty_kinds=empty_kinds,
        )
        for name in families
    ]
    readiness.keep_current(card.spec.name for card in cards if not card.missing_required)
    return cards
