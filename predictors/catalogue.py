"""The families, described without importing them, so that the web process stays light."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, cast

from predictors.reporting.readiness import Count

if TYPE_CHECKING:
    from predictors.family import Family

# What a personal model needs: this many BCM measurements, on this many days.
PERSONAL_MEASUREMENTS = 40
PERSONAL_DAYS = 8


def personal_counts(measurements: int, days: int) -> list[Count]:
    """How far a patient is from having enough for a personal model."""
    return [
        Count(measurements, PERSONAL_MEASUREMENTS, "BCM measurements"),
        Count(days, PERSONAL_DAYS, "days with a measurement"),
    ]


@dataclass(frozen=True)
class FamilySpec:
    name: str
    title: str
    question: str
    needs: str
    # The kinds of record that it is given, beside patients, sessions and outcomes.
    reads: tuple[str, ...]
    # Those without which it cannot be trained.
    requires: tuple[str, ...]
    # The methods that a user may ask for by name.
    methods: tuple[str, ...]
    # Whether it follows every machine reading as it arrives, or needs only those with a cuff pressure.
    machine_feed: bool = False
    # Whether a patient can have a model of their own.
    personal: bool = False
    # Whether it has something to say before any model is approved.
    works_untrained: bool = False
    # Whether only nephrologists may see it.
    prognosis: bool = False

    @property
    def kinds(self) -> tuple[str, ...]:
        """Every kind of record that it is given."""
        return ("patients", "sessions", "outcomes", *self.reads)

    def load(self) -> "Family":
        return cast("Family", import_module(f"predictors.families.{self.name.replace('-', '_')}"))


FAMILIES = {
    spec.name: spec
    for spec in (
        FamilySpec(
            "hydration",
            "Hydration",
            "How overhydrated is the patient now, and at the end of the session?",
            f"Repeated BCM measurements: for a personal model, {PERSONAL_MEASUREMENTS} on {PERSONAL_DAYS} days.",
            reads=("bcm",),
            requires=("bcm",),
            methods=("en-gbr", "en-svr", "baseline"),
            personal=True,
            works_untrained=True,
        ),
        FamilySpec(
            "dry-weight",
            "Dry weight",
            "What dry weight do similar patients have?",
            "Dry weights, and sessions with pre-dialysis weights.",
            reads=("bcm", "dry_weights", "readings"),
            requires=("sessions", "dry_weights"),
            methods=("slaprvfl", "ridge", "rvfl", "linear", "baseline"),
        ),
        FamilySpec(
            "mortality",
            "Mortality",
            "What is the patient's risk of death within 1, 2 and 5 years?",
            "Outcomes with at least 30 deaths. Lab results make it sharper.",
            reads=("labs",),
            requires=("outcomes",),
            methods=("woa", "stepwise", "full", "rsf", "baseline"),
            works_untrained=True,
            prognosis=True,
        ),
        FamilySpec(
            "idh-pre",
            "Hypotension before a session",
            "Who needs closer watch today?",
            "Sessions with a pre-dialysis pressure, and the cuff readings taken during them.",
            reads=("readings", "labs", "dry_weights"),
            requires=("sessions", "readings"),
            methods=("xgboost", "pso-recall", "gwo-recall", "pso-f1", "gwo-f1", "logistic", "baseline"),
        ),
        FamilySpec(
            "idh-live",
            "Hypotension during a session",
            "Will the next cuff reading be low?",
            "Sessions and their cuff readings. A machine feed makes it sharper.",
            reads=("readings",),
            requires=("sessions", "readings"),
            methods=("cnn", "xgboost", "baseline"),
            machine_feed=True,
        ),
    )
}
