"""Two training workers against one, on the personal models of a simulated children's unit."""

from datetime import UTC, datetime, timedelta
from typing import Any

from benchmarks.installation import EUVOLEM, Installation, full_stack_if_offered, wait_until
from benchmarks.measure import Result

CHILDREN = 12


def run() -> list[Result]:
    with full_stack_if_offered() as installation:
        installation.open_here()
        admit_the_children()
        add_worker(installation, count=1)
        alone, scores_alone = train_everyone()
        add_worker(installation, count=2)
        together, scores_together = train_everyone()
    return [
        Result(
            f"{CHILDREN} personal models, two workers against one",
            ratio=alone / together,
            target=1.7,
            ours=f"{together:.1f} s",
            reference=f"{alone:.1f} s, one worker",
            conditions={
                "every child has a model": len(scores_together) == CHILDREN,
                "the same held-out scores": scores_together == scores_alone,
            },
        )
    ]


def admit_the_children() -> None:
    from clinic import records
    from clinic.accounts.actors import SYSTEM
    from clinic.demo.simulation import Size, simulate
    from clinic.models import Unit

    size = Size(CHILDREN + 1, children=CHILDREN, past_patients=0, minute_days=0, dense_children=CHILDREN)
    tables = simulate(size, seed=0, now=datetime.now(UTC) - timedelta(days=1)).tables
    for kind in ("patients", "sessions", "bcm"):
        records.store(records.check(kind, tables[kind], SYSTEM, Unit.first()))


def add_worker(installation: Installation, count: int) -> None:
    """Neither timing includes starting a worker, so each has trained a model beforehand."""
    from clinic.models import Worker

    installation.start(*EUVOLEM, "work", "training")
    wait_until(lambda: Worker.objects.count() == count, "the worker")
    train_everyone(first=2 * count)


def train_everyone(first: int = CHILDREN) -> tuple[float, dict[int, Any]]:
    """The seconds from the first job's start to the last one's end, and each child's held-out scores."""
    from django.db import transaction
    from django.db.models import Count

    from clinic.modelling.requests import TrainingRequest
    from clinic.models import Job, ModelVersion, Patient

    children = Patient.objects.annotate(measurements=Count("bcm")).order_by("-measurements", "pk")[:first]
    with transaction.atomic():
        jobs = Job.objects.filter(
            pk__in=[TrainingRequest("hydration", child).queue().pk for child in children]
        )
    wait_until(lambda: not jobs.filter(finished_at=None).exists(), "the models", seconds=600)
    starts, ends, versions = zip(
        *jobs.values_list("started_at", "finished_at", "result__version"), strict=True
    )
    scores = ModelVersion.objects.filter(pk__in=versions).values_list("patient", "held_out")
    return (max(ends) - min(starts)).total_seconds(), dict(scores)
