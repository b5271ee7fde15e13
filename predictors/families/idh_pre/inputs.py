"""The model's inputs: their names on the ward, and the direction that each may push the risk."""

from dataclasses import dataclass, replace

from predictors.hypotension.definitions import DEFINITIONS
from predictors.hypotension.outlook import HALF_LIVES
from predictors.schema.variables import LAB_TESTS, VARIABLES


@dataclass(frozen=True)
class Feature:
    label: str
    unit: str = ""
    decimals: int = 0
    # Inputs with one theme share a sentence among the reasons; one with none has its own.
    theme: str = ""
    # 1 where more can only raise the risk, −1 where it can only lower it.
    sign: int = 0
    # For a flag, the words for 0 and for 1.
    answers: tuple[str, ...] = ()
    # Staff choose it, often because they expect hypotension, so its link with risk may run backwards.
    is_prescribed: bool = False


def _recorded(*codes: str) -> dict[str, Feature]:
    return {
        code: Feature(VARIABLES[code].label, VARIABLES[code].unit, VARIABLES[code].decimals) for code in codes
    }


def _prescribed(code: str, sign: int = 0) -> dict[str, Feature]:
    return {code: replace(_recorded(code)[code], sign=sign, is_prescribed=True)}


def _averaged(code: str, label: str, unit: str, theme: str, sign: int = 0) -> dict[str, Feature]:
    """A feature for each half-life; `code` and `label` have a gap for its name."""
    return {
        code.format(span): Feature(label.format(span.replace("_", "-")), unit, 0 if unit else 2, theme, sign)
        for span in HALF_LIVES
    }


# The goal and the duration enter only through these, so the risk is a rising function of the rate alone.
RATE = {
    "uf_rate": Feature("Planned ultrafiltration rate", "mL/kg/h", 1, "ultrafiltration", 1),
    "uf_rate_over_usual": Feature("Planned rate above the usual", "mL/kg/h", 1, "ultrafiltration", 1),
}

TODAY = {
    "pre_dbp": Feature(VARIABLES["pre_dbp"].label, "mmHg", theme="pressure"),
    **_recorded("pre_pulse", "body_temp_c"),
    # Cooler dialysate, and more sodium in it, are treatments for hypotension.
    **_prescribed("dialysate_temp", sign=1),
    **_prescribed("dialysate_sodium", sign=-1),
    "gain_share": Feature("Weight gain since the last session", "%", 1, sign=1),
    "over_dry_weight": Feature("Weight above dry weight", "%", 1, is_prescribed=True),
    "days_since_last": Feature("Time since the last session", "days"),
}

# These barely change from one session to the next, so the evidence for them is counted in patients.
SLOW = {
    "age": Feature("Age", "years"),
    "male": Feature("Male sex", answers=("Female sex", "Male sex")),
    "diabetes": Feature("Diabetes", answers=("No diabetes", "Diabetes")),
    "years_on_dialysis": Feature("Time on dialysis", "years", 1),
    "haemodiafiltration": Feature("Haemodiafiltration", is_prescribed=True),
    **_recorded("pre_weight_kg"),
    **_prescribed("blood_flow"),
    **_prescribed("dialysate_flow"),
    **_recorded(*LAB_TESTS),
}

_FALL = {
    "pre_sbp": Feature(VARIABLES["pre_sbp"].label, "mmHg", 0, "pressure", 1),
    **_averaged("above_{}_nadir", "Systolic above the {} lowest", "mmHg", "pressure", 1),
    **_averaged("above_{}_start", "Systolic above the {} start", "mmHg", "pressure"),
    "fall20_margin": Feature("Expected fall past 20 mmHg, in usual misses", "", 2, "pressure", 1),
    "unrecorded_sbp": Feature("Systolic, where there is little record to compare", "mmHg", 0, "pressure"),
}
_OWN = {
    "fall20": _FALL,
    "nadir90": {
        **_averaged("{}_nadir_over_limit", "The {} lowest systolic above the limit", "mmHg", "pressure", -1),
        "start_over_limit": Feature("Pre-dialysis systolic above the limit", "mmHg", 0, "pressure", -1),
        "nadir90_margin": Feature(
            "Expected lowest systolic past the limit, in usual misses", "", 2, "pressure", 1
        ),
        "unrecorded_sbp": _FALL["unrecorded_sbp"],
    },
    "fall20_map10": {
        **_FALL,
        **_averaged("map_above_{}_nadir", "MAP above the {} lowest", "mmHg", "pressure", 1),
        "fall20_map10_margin": Feature("Expected systolic or MAP fall past its line", "", 2, "pressure", 1),
    },
}

# What is particular to each definition: today's systolic, set against the patient's earlier sessions.
RECORD = {
    definition: _OWN[definition] | _averaged(f"{{}}_{definition}", "The {} event rate", "", "record", 1)
    for definition in DEFINITIONS
}

FEATURES = {code: feature for own in RECORD.values() for code, feature in own.items()} | RATE | TODAY | SLOW
# The paper's inputs: values at hour 0 and the latest earlier labs.
PUBLISHED = ["pre_sbp", "uf_rate", *TODAY, *SLOW]
