"""What the models are given, and the groups that the ablation and the reasons speak of."""

from dataclasses import dataclass

from predictors.hypotension.definitions import DEFINITIONS
from predictors.hypotension.live_rules import EARLIER_SESSIONS
from predictors.schema.variables import VARIABLES

WINDOW_MINUTES = 30
OUTCOME = tuple(DEFINITIONS)

VITAL_SIGNS = "Vital signs"
PRESSURES = "Monitored pressure"
SETTINGS = "Setting measures"
TIME = "Time"
EARLIER = "Earlier sessions"

EARLIER_SPANS = (3, 12, EARLIER_SESSIONS)


@dataclass(frozen=True)
class Term:
    label: str
    unit: str
    group: str
    # The term whose value stands for this one in a reason; the reasons add up all that share it.
    topic: str
    # Whether the paper names it.
    published: bool = False


def _recorded(code: str, group: str, topic: str = "", published: bool = True) -> tuple[str, Term]:
    return code, Term(VARIABLES[code].label, VARIABLES[code].unit, group, topic or code, published)


# Each has a column with its latest value, and a column `CODE_window` with a value for each minute.
CHANNELS = dict(
    [
        _recorded("sbp", VITAL_SIGNS),
        _recorded("dbp", VITAL_SIGNS, "map"),
        _recorded("map", VITAL_SIGNS),
        _recorded("pulse", VITAL_SIGNS),
        ("sbp_fall", Term("Systolic fall", "mmHg", VITAL_SIGNS, "sbp")),
        ("map_fall", Term("MAP fall", "mmHg", VITAL_SIGNS, "map")),
        _recorded("arterial_pressure", PRESSURES),
        _recorded("venous_pressure", PRESSURES),
        _recorded("tmp", PRESSURES, published=False),
        _recorded("blood_flow", SETTINGS),
        _recorded("dialysate_flow", SETTINGS),
        _recorded("uf_rate", SETTINGS),
        _recorded("uf_volume", SETTINGS),
        _recorded("dialysate_temp", SETTINGS),
        _recorded("dialysate_sodium", SETTINGS),
    ]
)

# Pressures are held as falls from today's pre-dialysis systolic, the level that `fall20` is judged against.
CONSTANTS = dict(
    [
        ("minutes", Term("Time on dialysis", "min", TIME, "minutes", published=True)),
        ("since_cuff", Term("Time since the last cuff reading", "min", TIME, "", published=True)),
        _recorded("pre_sbp", VITAL_SIGNS, "sbp"),
        _recorded("pre_dbp", VITAL_SIGNS, "map"),
        _recorded("pre_pulse", VITAL_SIGNS, "pulse"),
        ("nadir_limit", Term("Lowest safe systolic", "mmHg", VITAL_SIGNS, "")),
        ("latest_fall", Term("Systolic fall, latest reading", "mmHg", VITAL_SIGNS, "sbp")),
        ("previous_fall", Term("Systolic fall, reading before", "mmHg", VITAL_SIGNS, "largest_fall")),
        ("mean_fall", Term("Mean systolic fall so far", "mmHg", VITAL_SIGNS, "largest_fall")),
        ("largest_fall", Term("Largest systolic fall so far", "mmHg", VITAL_SIGNS, "largest_fall")),
        ("largest_rise", Term("Largest systolic rise so far", "mmHg", VITAL_SIGNS, "largest_fall")),
        ("cuff_count", Term("Cuff readings so far", "", TIME, "")),
        *(
            (f"{stem}_{span}", Term(f"{label}, last {span} sessions", unit, EARLIER, topic))
            for span in EARLIER_SPANS
            for stem, label, unit, topic in [
                ("above_mean", "Pre-dialysis systolic above the mean on dialysis", "mmHg", "above_mean_12"),
                ("above_nadir", "Pre-dialysis systolic above the mean lowest", "mmHg", "above_mean_12"),
                ("above_pre", "Pre-dialysis systolic above its own mean", "mmHg", "above_mean_12"),
                ("swing", "Mean change between cuff readings", "mmHg", "swing_12"),
                ("fall20_share", "Cuff readings with a fall of 20", "%", "fall20_share_12"),
                ("nadir90_share", "Cuff readings under the limit", "%", "nadir90_share_12"),
            ]
        ),
        ("above_stage", Term("Pre-dialysis systolic above this hour's", "mmHg", EARLIER, "above_mean_12")),
    ]
)  # fmt: skip

TERMS = CHANNELS | CONSTANTS

# Every term that the latest cuff pressure moves: 1 where more of it can only raise the risk, −1 only lower it.
PRESSURE_SIGNS = {
    **dict.fromkeys(["sbp", "dbp", "map", "largest_rise"], -1),
    **dict.fromkeys(["sbp_fall", "map_fall", "latest_fall", "mean_fall", "largest_fall"], 1),
}


def window(channel: str) -> str:
    return f"{channel}_window"
