"""A tile's pressure trace, as the coordinates of a small SVG. Two hundred Plotly plots would stall a tablet."""

from datetime import timedelta
from typing import NamedTuple

from clinic.care.chairs import Chair
from clinic.care.sessions import Cuff
from predictors.dialysis.ultrafiltration import USUAL_MINUTES

WIDTH, HEIGHT = 300, 76
# Room for the dots, and at the left for the limit's label.
LEFT, MARGIN = 24, 5
# Tiles share this scale unless a reading falls outside it, so that their slopes can be compared by eye.
SCALE = (70, 180)


class Dot(NamedTuple):
    x: int
    y: int
    is_low: bool


class Trace:
    """The systolics so far, on a time axis as long as the planned session."""

    width, height, left = WIDTH, HEIGHT, LEFT

    def __init__(self, chair: Chair, cuffs: list[Cuff]) -> None:
        session = chair.session
        points = [(0.0, session.pre_sbp, session.pre_sbp < chair.low_limit)] if session.pre_sbp else []
        points += [(cuff["minutes"], cuff["sbp"], bool(cuff["is_low"])) for cuff in cuffs]
        self.pressures = [sbp for _, sbp, _ in points]

        elapsed = (max(chair.now, chair.last_measured_at) - session.started_at) / timedelta(minutes=1)
        length = max(session.planned_minutes or USUAL_MINUTES, elapsed)
        low, high = min(*SCALE, *self.pressures), max(*SCALE, *self.pressures)

        def x(minutes: float) -> int:
            return round(LEFT + minutes / length * (WIDTH - LEFT - MARGIN))

        def y(sbp: float) -> int:
            return round(MARGIN + (high - sbp) / (high - low) * (HEIGHT - 2 * MARGIN))

        self.dots = [Dot(x(minutes), y(sbp), is_low) for minutes, sbp, is_low in points]
        self.now_x = x(elapsed)

        self.limit = chair.low_limit
        self.limit_y = y(self.limit)
