"""What the held-out figures show for each outcome, and what follows for putting the model into use."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan
from typing import Literal, Self

from predictors.numerics.interval import Interval

Finding = Literal["no_skill", "too_few", "worse", "no_gain", "better"]
Approval = Literal["refused", "needs_reason", "allowed"]


@dataclass(frozen=True)
class Verdict:
    """How a model did at predicting one outcome, on rows that it never saw."""

    # The outcome's code and its name on the ward: "nadir90", "Systolic under 90 mmHg".
    outcome: str
    label: str
    finding: Finding
    # Whether it was shown to do better than knowing nothing, which a model trained on noise is not.
    shows_skill: bool
    # Whether staff act on this outcome. Exactly one of a report's verdicts says so.
    acted_on: bool = True

    @classmethod
    def judge(
        cls, outcome: str, label: str, *, skill: Interval | None, gain: Interval | None, acted_on: bool = True
    ) -> Self:
        """Judge two gains by their 95% intervals. In both, above zero means that the model did better.

        `skill` is the gain over knowing nothing: AUROC − 0.5, or a constant's error minus the model's.
        `gain` is the gain over the simple rule. Either is None where the patients or events are too few
        for an honest interval.
        """
        finding: Finding
        if skill is None or isnan(skill.low):
            return cls(outcome, label, "too_few", False, acted_on)

        if skill.low <= 0:
            finding = "no_skill"
        elif gain is None or isnan(gain.low):
            finding = "too_few"
        elif gain.low > 0:
            finding = "better"
        elif gain.high < 0:
            finding = "worse"
        else:
            finding = "no_gain"
        return cls(outcome, label, finding, finding != "no_skill", acted_on)


def deciding(verdicts: Sequence[Verdict]) -> Verdict:
    """The verdict for the outcome that is acted on."""
    [verdict] = [verdict for verdict in verdicts if verdict.acted_on]
    return verdict


def approval(verdicts: Sequence[Verdict]) -> Approval:
    """Whether a model may go into use. The outcome that is acted on decides.

    Where that outcome was too rare to judge, skill at another outcome shows that the model is not noise.
    """
    verdict = deciding(verdicts)
    if verdict.finding == "no_skill" or not any(other.shows_skill for other in verdicts):
        return "refused"
    if verdict.finding == "worse" or not verdict.shows_skill:
        return "needs_reason"
    return "allowed"
