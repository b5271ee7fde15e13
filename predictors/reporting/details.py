"""What is particular to each family, in `Estimate.details` and `Report.details`.

A family builds these and the application reads them back from stored JSON, so mypy holds both to the same
keys. The keys are released in the API and old rows keep them: add a new one as `NotRequired`, and rename none.
"""

from datetime import datetime
from typing import Literal, NotRequired, TypedDict

# A value for each ultrafiltration goal, then each duration. None lies beyond the rates seen in training.
PlanGrid = list[list[float | None]]


class NoDetails(TypedDict):
    """The details of most refusals, and of a family with nothing to add."""


class EndOfSession(TypedDict):
    """Overhydration at the end of the running or next session, for each ultrafiltration goal."""

    basis: Literal["predicted", "calculated"]
    running: bool
    start_weight_kg: float | None
    planned_goal_l: float | None
    goal_l: list[float]
    oh_l: list[float]
    half_width_l: float | None


class PreDialysisTrail(TypedDict):
    """Estimated overhydration at the start of each recent session, oldest first."""

    at: list[datetime]
    oh_l: list[float]


class HydrationDetails(TypedDict):
    # "personal", "pooled" or "baseline".
    tier: str
    end_of_session: EndOfSession
    pre_dialysis: PreDialysisTrail


class Driver(TypedDict):
    """A factor's hazard ratio against the cohort's typical value. It has none where it was not recorded."""

    code: str
    typical: float
    ratio: float | None


class PublishedCount(TypedDict):
    """The eight risk factors of Yang et al. (2022). A factor that was not recorded is None."""

    factors: dict[str, bool | None]
    count: int
    missing: int
    # None where the missing factors could tip it either way.
    high_risk: bool | None


class MortalityDetails(TypedDict):
    # The tests that were calculated from paired ureas.
    derived: list[str]
    # Only for an adult under care.
    published: NotRequired[PublishedCount]
    # For the same patients: a sentence for each extreme lab result, in stored units.
    cautions: NotRequired[list[str]]
    # Only where a model gave a risk; the group and drivers, only for an adult and from a model shown to rank
    # patients. `assumed` names the missing factors that were taken as typical.
    risk_group: NotRequired[str]
    drivers: NotRequired[list[Driver]]
    assumed: NotRequired[list[str]]


class WhatIf(TypedDict):
    """A session's risks under other plans, beside the plan that it had."""

    goals_ml: list[float]
    minutes: list[float]
    goal_ml: float
    planned_minutes: float
    weight_kg: float
    rate: PlanGrid
    # By definition of hypotension.
    risk: dict[str, PlanGrid]
    note: str


class IdhPreDetails(TypedDict):
    started_at: datetime
    # The number of recent `sessions`, and of those with an event by each definition.
    recent: dict[str, float | None]
    # The share of training sessions with an event, by definition.
    unit_rate: dict[str, float | None]
    what_if: WhatIf | None
    # Why there is no what-if, as a sentence for staff.
    no_what_if: NotRequired[str]


class ForecastBasis(TypedDict):
    """What a forecast of the next cuff reading was made from. It stands until that reading."""

    # The cuff reading that it follows or, until there is one, the session's start and pre-dialysis systolic.
    follows_at: datetime
    follows_sbp: float
    is_start: bool
    # The systolic that `next_low` is the risk of being under.
    low_limit: float
    # What the simple rule says of `next_low`.
    simple_rule_low: NotRequired[float]


class IdhLiveDetails(TypedDict):
    # The definitions that the latest reading already meets, `next_low` and `next_fall20` among them.
    already_low: list[str]
    # By definition.
    reasons: dict[str, list[str]]
    # Only beside the values `next_low`, `next_fall20` and `next_sbp`. A model from 0.1.0 makes no forecast.
    forecast: NotRequired[ForecastBasis]


EstimateDetails = NoDetails | HydrationDetails | MortalityDetails | IdhPreDetails | IdhLiveDetails


class AlertRate(TypedDict):
    """What one threshold would have meant in held-out sessions. A figure with nothing to count is None."""

    threshold: float
    sessions: int
    alerts: int
    alerts_per_session: float
    true_share: float | None
    lead_minutes: float | None
    onsets: int
    onsets_warned: float | None


class IdhLiveReportDetails(TypedDict):
    # For `next_low` and `next_fall20`, a row for each of the three presets, with the fewest alerts first.
    # For each ten-minute definition, a row for each threshold that raised any alert.
    alert_rates: dict[str, list[AlertRate]]


class MortalityReportDetails(TypedDict):
    in_sample_c: float


class AgreementReportDetails(TypedDict):
    rmse_difference_interval: tuple[float, float] | None
    limits_of_agreement: tuple[float, float]


ReportDetails = NoDetails | IdhLiveReportDetails | MortalityReportDetails | AgreementReportDetails
