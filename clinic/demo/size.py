"""How large a unit to simulate."""

from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class Size:
    """The defaults suit the demo.

    `children` are among the `current_patients`, and `dense_children` among the `children`. Sessions of the
    last `minute_days` have a machine reading each minute; earlier ones, only with each cuff reading.
    `unfed_share` of the patients have a chair with no feed, and are charted hourly. `edited_plan_share` is
    the chance that staff rewrite the plan of a session with a low systolic.
    """

    current_patients: int = 48
    children: int = 6
    past_patients: int = 300
    session_days: int = 180
    minute_days: int = 42
    dense_children: int = 3
    unfed_share: float = 0.2
    edited_plan_share: float = 0.25

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value < 0:
                raise ValueError(f"{name} cannot be negative.")
            if name.endswith("_share") and value > 1:
                raise ValueError(f"{name} cannot be more than 1.")
        if not self.dense_children <= self.children < self.current_patients:
            raise ValueError("A unit needs dense_children <= children < current_patients.")
        if self.session_days < 7:
            raise ValueError("A unit needs at least 7 session_days.")


# For tests: about the least that trains all five families.
TINY = Size(
    current_patients=36, children=2, past_patients=140, session_days=70, minute_days=6, dense_children=1
)
