"""What the held-out figures show for each outcome, and what follows for putting the model into use."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan
from statistics import NormalDist
from typing import Literal, Self

from predictors.numerics.interval import Z_95, Interval

Finding = Literal["no_skill", "too_few", "worse", "no_gain", "better"]
Approval = Literal["refused", "needs_reason", "allowed"]

# A model is trained again every month, so noise gets many tries. Skill must clear a 99% interval.
SKILL_MARGIN = NormalDist().inv_cdf(0.995) / Z_95
# Each further outcome is one more try, and must clear twice the 95% margin.
FURTHER_OUTCOME_MARGIN = 2

FINDINGS: dict[Finding, str] = {
    "no_skill": "Not shown to beat guessing",
    "too_few": "Too few records to say",
    "worse": "Worse than the simple rule",
    "no_gain": "No proven gain",
    "better": "Better than the simple rule",
}


@dataclass(frozen=True)
class Verdict:
    """How a model did at predicting one outcome, on rows that it never saw."""

    # The outcome's code and its name on the ward: "nadir90", "Systolic under 90 mmHg".
    outcome: str
    label: str
    finding: Finding
    # Whether this outcome rules out that the model was trained on noise.
    shows_skill: bool
    # Whether staff act on this outcome. Exactly one of a report's verdicts says so.
    acted_on: bool = True

    @property
    def in_words(self) -> str:
        return FINDINGS[self.finding]

    @classmethod
    def judge(
        cls, outcome: str, label: str, *, skill: Interval | None, gain: Interval | None, acted_on: bool = True
    ) -> Self:
        """Judge two gains, given with their 95% intervals. In both, above zero means that the model did better.

        `skill` is the gain over knowing nothing: AUROC − 0.5, or a constant's error minus the model's.
        `gain` is the gain over the simple rule. Either is None where the patients or events are too few
        for an honest interval.
        """
        if skill is None or isnan(skill.low):
            return cls(outcome, label, "too_few", False, acted_on)

        margin = skill.value - skill.low
        finding: Finding
        if skill.value <= SKILL_MARGIN * margin:
            finding = "no_skill"
        elif gain is None or isnan(gain.low):
            finding = "too_few"
        elif gain.low > 0:
            finding = "better"
        elif gain.high < 0:
            finding = "worse"
        else:
            finding = "no_gain"

        shows_skill = finding != "no_skill" and (acted_on or skill.value > FURTHER_OUTCOME_MARGIN * margin)
        return cls(outcome, label, finding, shows_skill, acted_on)


def deciding(verdicts: Sequence[Verdict]) -> Verdict:
    """The verdict for the outcome that is acted on."""
    [verdict] = [verdict for verdict in verdicts if verdict.acted_on]
    return verdict


def approval(verdicts: Sequence[Verdict]) -> Approval:
    """Whether a model may go into use. The outcome that is acted on decides.

    Where that outcome is too rare to show skill, clear skill at another shows that the model is not noise.
    """
    verdict = deciding(verdicts)
    if not any(other.shows_skill for other in verdicts):
        return "refused"
    if verdict.finding == "worse" or not verdict.shows_skill:
        return "needs_reason"
    return "allowed"


def recommendation(verdicts: Sequence[Verdict], *, rule_serves: bool) -> str:
    """What to do with the model, for a reader with no statistics."""
    verdict = deciding(verdicts)

    if approval(verdicts) == "refused":
        if verdict.finding == "too_few":
            return "Do not use it yet. There are too few records to tell it from guessing."
        return "Do not use it. It was not shown to do better than guessing."
    if not verdict.shows_skill:
        return "Use it only with a reason. It is unproven for the outcome that staff act on."
    if verdict.finding == "worse":
        return "Use it only with a reason. It did worse than the simple rule."
    if rule_serves:
        return "It can be used. What it gives is the simple rule itself."
    if verdict.finding == "too_few":
        return "It can be used, but there are too few records to say whether it beats the simple rule."
    if verdict.finding == "no_gain":
        return "It can be used. It is not shown to beat the simple rule."
    return "Use it. It did better than the simple rule."
