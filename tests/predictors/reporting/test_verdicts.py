from math import nan

import pytest

from predictors.numerics.interval import Interval
from predictors.reporting.verdicts import Verdict, approval

CLEAR, SLIGHT = Interval(0.3, 0.25, 0.35), Interval(0.1, 0.04, 0.16)
UNCLEAR, NEGATIVE = Interval(0.1, -0.05, 0.25), Interval(-0.1, -0.15, -0.05)
BORDERLINE = Interval(0.1, 0.01, 0.19)
UNDEFINED = Interval(0.3, nan, nan)


def judge(skill, gain, acted_on=True):
    return Verdict.judge("low", "A low", skill=skill, gain=gain, acted_on=acted_on)


@pytest.mark.parametrize(
    ("skill", "gain", "finding", "decision"),
    [
        (CLEAR, SLIGHT, "better", "allowed"),
        (SLIGHT, UNCLEAR, "no_gain", "allowed"),
        (CLEAR, None, "too_few", "allowed"),
        (CLEAR, NEGATIVE, "worse", "needs_reason"),
        # A baseline can be worse than guessing, so beating it proves nothing.
        (UNCLEAR, CLEAR, "no_skill", "refused"),
        (BORDERLINE, CLEAR, "no_skill", "refused"),
        (CLEAR, BORDERLINE, "better", "allowed"),
        (None, CLEAR, "too_few", "refused"),
        (UNDEFINED, UNDEFINED, "too_few", "refused"),
    ],
)
def test_one_outcome(skill, gain, finding, decision):
    verdict = judge(skill, gain)
    assert (verdict.finding, approval([verdict])) == (finding, decision)


@pytest.mark.parametrize(
    ("acted_on", "other_skill", "decision"),
    [
        ((CLEAR, NEGATIVE), CLEAR, "needs_reason"),
        ((UNCLEAR, UNCLEAR), CLEAR, "needs_reason"),
        ((None, None), CLEAR, "needs_reason"),
        ((UNCLEAR, UNCLEAR), SLIGHT, "refused"),
        ((CLEAR, SLIGHT), NEGATIVE, "allowed"),
    ],
)
def test_the_outcome_that_is_acted_on_decides(acted_on, other_skill, decision):
    assert approval([judge(other_skill, CLEAR, acted_on=False), judge(*acted_on)]) == decision
