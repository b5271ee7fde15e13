from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import polars as pl
from django.db import transaction
from rich.console import Console
from rich.progress import Progress

from clinic.accounts import audit
from clinic.accounts.actors import SYSTEM
from clinic.jobs import staleness
from clinic.management.base import EuvolemCommand, find_patient
from clinic.modelling import approval, starters, training
from clinic.modelling.requests import TrainingRequest
from clinic.models import ModelVersion, Patient
from clinic.refusal import Refusal
from clinic.worker import runner
from predictors import clock
from predictors.catalogue import FAMILIES
from predictors.evaluation import Trained

JSON_FIELDS = (
    "family",
    "method",
    "seconds",
    "held_out",
    "baseline",
    "beats_baseline",
    "summary",
    "status",
    "verdicts",
    "rule_serves",
    "recommendation",
)


class Command(EuvolemCommand):
    help = "Train a model, score it on held-out data beside its baseline, and keep it as a candidate."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("family", choices=list(FAMILIES))
        parser.add_argument("--patient", metavar="ID", help="train this patient's own hydration model")
        parser.add_argument(
            "--method", type=str.lower, help="use this method, not the best on inner validation"
        )
        parser.add_argument("--compare", action="store_true", help="score every comparator in the paper too")
        parser.add_argument("--protocol", choices=["default", "published"], default="default")
        parser.add_argument("--starter", action="store_true", help="add the starter model, and train nothing")
        parser.add_argument("--approve", action="store_true", help="put the model into use")
        parser.add_argument("--reason", default="", help="why to approve a model whose verdict asks for one")
        parser.add_argument("--predictions", type=Path, metavar="FILE", help="write the held-out predictions")
        parser.add_argument("--json", action="store_true")

    def handle(self, family: str, approve: bool, predictions: Path | None, **options: Any) -> None:
        if approve and options["protocol"] == "published":
            raise Refusal("The published protocol is for comparison, and its model cannot be approved.")
        if options["reason"] and not approve:
            raise Refusal("--reason goes with --approve.")
        if predictions and (predictions.is_dir() or not predictions.parent.is_dir()):
            raise Refusal(f"{predictions} cannot be written: name a file in a folder that exists.")

        patient = None if options["patient"] is None else find_patient(options["patient"])
        request = TrainingRequest(family, patient, options["method"], options["compare"], options["protocol"])
        if options["starter"] and (predictions or request != TrainingRequest(family)):
            raise Refusal("--starter trains nothing, so it goes only with --approve and --json.")

        version = starters.offer(family, SYSTEM) if options["starter"] else _train(request, predictions)

        # The figures are printed even where approval is refused, since they show why.
        refusal = _approve(version, options["reason"]) if approve else None
        if options["json"]:
            fields = {name: getattr(version, name) for name in JSON_FIELDS}
            self.print_json({"version": version.pk} | fields | ({"refusal": refusal} if refusal else {}))
        else:
            self.print_report(version)
        if refusal:
            raise Refusal(refusal)

    def print_report(self, version: ModelVersion) -> None:
        self.stdout.write(
            f"Model {version.pk}, {version.method_label}: {version.get_status_display().lower()}."
        )
        self.stdout.write(version.recommendation)
        for verdict in version.outcome_verdicts:
            self.stdout.write(f"  {verdict.label}: {verdict.in_words.lower()}.")

        self.stdout.write(f"{version.summary}\n\n{'':32}{'Held out':>10}{'Baseline':>10}")
        for name, value in version.held_out.items():
            cells = (
                "" if figure is None else f"{figure:.3f}" for figure in (value, version.baseline.get(name))
            )
            self.stdout.write(f"{name:32}" + "".join(f"{cell:>10}" for cell in cells))


def _train(request: TrainingRequest, predictions: Path | None) -> ModelVersion:
    runner.finish_uploads()
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=1)
        trained = training.train(
            request, lambda done, step: bar.update(task, completed=done, description=step)
        )

    data = training.model_file(request, trained)
    with transaction.atomic():
        version = training.save(request, trained, data)

    if predictions:
        _write_predictions(trained, predictions, request.time_zone)
    return version


def _approve(version: ModelVersion, reason: str) -> str | None:
    """Put the version into use and store its predictions, or else return why not."""
    try:
        approval.approve(version, SYSTEM, reason)
    except Refusal as refusal:
        lacks_reason = not (version.barred_because or reason.strip())
        return f"{refusal} Give one with --reason, or on its page." if lacks_reason else str(refusal)

    runner.drain(kind=staleness.REFRESH, arguments__topic=version.family)
    return None


def _write_predictions(trained: Trained, path: Path, time_zone: str) -> None:
    to_the_second = pl.col(clock.INSTANT).dt.truncate("1s")
    trained.predictions.with_columns(clock.csv_text(to_the_second, time_zone).name.keep()).write_csv(path)

    written = set(trained.predictions["patient_id"])
    patient_pks = [
        pk for identifier, pk in Patient.objects.values_list("identifier", "pk") if identifier in written
    ]
    audit.record(SYSTEM, audit.Action.EXPORT, "Held-out predictions", patient_pks)
