"""The choices for a session that cannot safely reach dry weight. They are arithmetic, and need no model."""

from dataclasses import dataclass
from enum import StrEnum
from math import ceil

from clinic.care.goals import GOAL_STEP_ML, held_to_caps
from predictors.dialysis import ultrafiltration
from predictors.dialysis.ultrafiltration import ROUNDING, Caps

MINUTES_STEP = 5
# As long as a night's dialysis. No choice is longer, unless the patient's usual time is.
LONGEST_MINUTES = 480
# Two weeks of thrice-weekly dialysis. A longer catching up is no plan for today.
MAX_CATCH_UP_SESSIONS = 6
# Where the usual time would take longer than that, the sessions of one week are lengthened.
LONGER_CATCH_UP_SESSIONS = 3


class Way(StrEnum):
    USUAL_TIME = "usual time"
    TOLERATED = "tolerated"
    LONGER = "longer"
    CATCH_UP = "catch up"


@dataclass(frozen=True)
class Choice:
    way: Way
    goal_ml: float
    minutes: float
    # In mL/kg/h.
    rate: float
    # Over dry weight, at the end of today's session.
    left_kg: float
    # How many such sessions, counting today's, reach dry weight. Only for catching up.
    sessions: int | None = None


@dataclass(frozen=True)
class Situation:
    """What the choices are worked out from."""

    dry_weight_kg: float
    # The goal that would reach dry weight today, with the washback.
    needed_ml: float
    washback_ml: float
    usual_minutes: float
    # The lower of the unit's limits and the patient's caps.
    caps: Caps
    # Between sessions. None where it is not known.
    usual_gain_kg: float | None = None
    # In mL/kg/h, for a patient whose pressure often falls. None for anyone else.
    tolerated_rate: float | None = None

    @property
    def usual_goal_ml(self) -> float:
        """What the usual time removes within the limits."""
        return held_to_caps(self.needed_ml, self.caps, self.dry_weight_kg, self.usual_minutes)

    @property
    def is_over_limit(self) -> bool:
        return self.usual_goal_ml < self.needed_ml

    @property
    def fits_one_session(self) -> bool:
        """Whether time alone could remove it all."""
        return self._session_goal_ml == self.needed_ml

    @property
    def longest_minutes(self) -> float:
        return max(self.usual_minutes, LONGEST_MINUTES)

    @property
    def is_held_by_goal_cap(self) -> bool:
        """Whether the longest session stops at the cap on the goal, before its time runs out."""
        return self._session_goal_ml == self.caps.goal_ml

    @property
    def needed_rate(self) -> float:
        return ultrafiltration.rate(self.needed_ml, self.usual_minutes, self.dry_weight_kg)

    def choices(self) -> list[Choice]:
        found = [self._choice(Way.USUAL_TIME, self.usual_goal_ml, self.usual_minutes), self._as_tolerated()]
        if self.is_over_limit:
            found += [self._longer(), self._catching_up()]
        return [choice for choice in found if choice]

    def _as_tolerated(self) -> Choice | None:
        tolerated = Caps(rate=self.tolerated_rate)
        goal_ml = held_to_caps(self.usual_goal_ml, tolerated, self.dry_weight_kg, self.usual_minutes)
        if goal_ml == self.usual_goal_ml:
            return None
        return self._choice(Way.TOLERATED, goal_ml, self.usual_minutes)

    def _longer(self) -> Choice | None:
        """All of it, or as much as any one session may remove."""
        goal_ml = self._session_goal_ml
        if goal_ml == self.usual_goal_ml:
            return None
        return self._choice(Way.LONGER, goal_ml, self._minutes_for(goal_ml))

    def _catching_up(self) -> Choice | None:
        """Equal goals over the fewest sessions of the usual length, or else over a week of longer ones."""
        if self.usual_gain_kg is None:
            return None
        added_ml = 1000 * max(0, self.usual_gain_kg) + self.washback_ml

        def equal_goal(sessions: int) -> float:
            return _rounded_up((self.needed_ml + (sessions - 1) * added_ml) / sessions, GOAL_STEP_ML)

        for sessions in range(2, MAX_CATCH_UP_SESSIONS + 1):
            if (goal_ml := equal_goal(sessions)) <= self.usual_goal_ml:
                return self._choice(Way.CATCH_UP, goal_ml, self.usual_minutes, sessions)

        for sessions in range(LONGER_CATCH_UP_SESSIONS, MAX_CATCH_UP_SESSIONS + 1):
            # Where the gain is more than today's excess, spreading it out would only raise today's goal.
            if (goal_ml := equal_goal(sessions)) <= self._session_goal_ml and goal_ml < self.needed_ml:
                return self._choice(Way.CATCH_UP, goal_ml, self._minutes_for(goal_ml), sessions)
        return None

    @property
    def _session_goal_ml(self) -> float:
        return held_to_caps(self.needed_ml, self.caps, self.dry_weight_kg, self.longest_minutes)

    def _minutes_for(self, goal_ml: float) -> float:
        assert self.caps.rate, "A unit always limits the rate"
        return _rounded_up(60 * goal_ml / (self.caps.rate * self.dry_weight_kg), MINUTES_STEP)

    def _choice(self, way: Way, goal_ml: float, minutes: float, sessions: int | None = None) -> Choice:
        rate = ultrafiltration.rate(goal_ml, minutes, self.dry_weight_kg)
        return Choice(way, goal_ml, minutes, rate, (self.needed_ml - goal_ml) / 1000, sessions)


def _rounded_up(value: float, step: int) -> float:
    return float(step * ceil(value / step - ROUNDING))
