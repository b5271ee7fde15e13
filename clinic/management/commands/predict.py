from argparse import ArgumentParser
from datetime import datetime
from typing import Any

from django.utils import timezone

from clinic.accounts import audit
from clinic.accounts.actors import SYSTEM
from clinic.jobs import upload_turns
from clinic.management.base import EuvolemCommand, find_patient
from clinic.modelling import predicting
from clinic.modelling.families import HOOKS
from clinic.models import Patient, Prediction
from clinic.refusal import Refusal
from clinic.web.templatetags.ward import amount
from clinic.worker import runner
from predictors import clock
from predictors.catalogue import FAMILIES


class Command(EuvolemCommand):
    help = "Give the approved model's answer for one patient, or say why there is none."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("family", choices=list(FAMILIES))
        parser.add_argument("--patient", metavar="ID", required=True)
        parser.add_argument(
            "--at", metavar="TIME", help="such as '2026-04-22 08:30', in the unit's time; default now"
        )
        parser.add_argument("--json", action="store_true")

    def handle(self, family: str, **options: Any) -> None:
        patient, spec = find_patient(options["patient"]), FAMILIES[family]
        timezone.activate(patient.unit.zone)
        at = timezone.now() if options["at"] is None else _parse_time(options["at"])
        runner.finish_uploads()

        alone = Patient.objects.filter(pk=patient.pk)
        with upload_turns.whole_uploads(alone):
            history = HOOKS[family].history_for_predicting(alone, patient.unit.time_zone, at).until(at)
        unanswered = Prediction(at=at, refusal=f"No {family} model is approved.")
        answer = next(predicting.predict(spec, alone, history, history.everyone_at(at)), unanswered)
        audit.record(SYSTEM, audit.Action.VIEW, f"Prediction: {family}", [patient])

        if options["json"]:
            self.print_json({"family": family, "patient_id": patient.identifier} | _as_json(answer))
        else:
            self.stdout.write("\n".join(_as_lines(answer)))


def _parse_time(text: str) -> datetime:
    try:
        at = datetime.fromisoformat(text)
    except ValueError:
        raise Refusal(f"“{text}” is not a time. Write it as 2026-04-22 08:30.") from None
    if not 1900 <= at.year <= 2200:
        raise Refusal(f"“{text}” is not between the years 1900 and 2200.")
    if at.tzinfo:
        return at

    instants = clock.instants_at(at, timezone.get_current_timezone_name())
    if not instants:
        raise Refusal(f"The clocks went forward over “{text}”.")
    return instants[0]


def _as_json(answer: Prediction) -> dict[str, Any]:
    fields = ("value", "values", "baseline", "reasons", "inputs", "details")
    return {
        "at": timezone.localtime(answer.at).isoformat(timespec="seconds"),
        "version": answer.version_id,
        "refusal": answer.refusal or None,
        **{name: getattr(answer, name) for name in fields},
    }


def _as_lines(answer: Prediction) -> list[str]:
    if not answer.quantities:
        return [f"No prediction. {answer.shown_refusal}"]
    lines = [f"No ten-minute risk. {answer.shown_refusal}"] if answer.refusal else []
    for quantity in answer.quantities:
        value, low, high = (amount(quantity[part], quantity["unit"]) for part in ("value", "low", "high"))
        lines.append(
            f"{quantity['label']}: {value}" + ("" if quantity["low"] is None else f" ({low} to {high})")
        )
    source = f"by model {answer.version_id}" if answer.version_id else "with no approved model"
    return [*lines, *answer.shown_reasons, f"For {timezone.localtime(answer.at):%d %b %Y, %H:%M}, {source}."]
