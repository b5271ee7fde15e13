"""Every clinical variable, once. Tables, forms, the API, imports, features and plot axes all read this."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

Type = Literal["number", "text", "choice", "flag", "date", "time"]


@dataclass(frozen=True)
class Variable:
    code: str
    label: str
    unit: str = ""
    decimals: int = 0
    # Outside `possible` a value is refused. Outside `usual` it is only flagged.
    possible: tuple[float, float] | None = None
    usual: tuple[float, float] | None = None
    aliases: tuple[str, ...] = ()
    # A stored value times the factor gives the value in that other unit.
    conversions: Mapping[str, float] = field(default_factory=dict)
    si_unit: str = ""
    # How many days a model may go on using a value.
    shelf_life_days: int | None = None
    type: Type = "number"
    choices: Mapping[str, str] = field(default_factory=dict)
    max_length: int = 200

    @property
    def heading(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label

    def show(self, value: float | None) -> str:
        """The value as a clinician reads it, with its unit."""
        if value is None:
            return "not recorded"
        return f"{value:z,.{self.decimals}f} {self.unit}".strip().replace("-", "−")


def _by_code(*variables: Variable) -> dict[str, Variable]:
    return {variable.code: variable for variable in variables}


def _lab(
    code: str, label: str, unit: str, decimals: int, possible: tuple[float, float], **rest: Any
) -> Variable:
    return Variable(code, label, unit, decimals, possible, **{"shelf_life_days": 120, **rest})


LAB_TESTS = _by_code(
    _lab("hemoglobin", "Haemoglobin", "g/dL", 1, (2, 25), usual=(10, 12), aliases=("hb", "hgb"),
         conversions={"g/L": 10, "mmol/L": 0.6206}, si_unit="g/L"),
    _lab("albumin", "Albumin", "g/dL", 1, (0.5, 7), usual=(3.5, 5.2), aliases=("alb",),
         conversions={"g/L": 10}, si_unit="g/L"),
    _lab("creatinine", "Creatinine", "mg/dL", 1, (0.1, 40), aliases=("cr", "creat"),
         conversions={"µmol/L": 88.4}, si_unit="µmol/L"),
    _lab("bun", "Urea nitrogen", "mg/dL", 0, (1, 300), conversions={"mmol/L": 0.357}, si_unit="mmol/L"),
    _lab("potassium", "Potassium", "mmol/L", 1, (1, 10), usual=(3.5, 6), aliases=("k",),
         conversions={"mEq/L": 1}),
    _lab("sodium", "Sodium", "mmol/L", 0, (100, 180), usual=(135, 145), aliases=("na",),
         conversions={"mEq/L": 1}),
    _lab("bicarbonate", "Bicarbonate", "mmol/L", 0, (3, 50), usual=(18, 26), aliases=("hco3",),
         conversions={"mEq/L": 1}),
    _lab("calcium", "Calcium", "mg/dL", 1, (3, 20), usual=(8.4, 10.2), aliases=("ca",),
         conversions={"mmol/L": 0.2495}, si_unit="mmol/L"),
    _lab("phosphate", "Phosphate", "mg/dL", 1, (0.3, 20), usual=(3.5, 5.5), aliases=("po4", "phosphorus"),
         conversions={"mmol/L": 0.3229}, si_unit="mmol/L"),
    _lab("pth", "Parathyroid hormone", "pg/mL", 0, (0, 10_000), usual=(130, 600), aliases=("ipth",),
         conversions={"pmol/L": 0.106}, si_unit="pmol/L", shelf_life_days=240),
    _lab("ferritin", "Ferritin", "ng/mL", 0, (1, 100_000), usual=(200, 800),
         conversions={"µg/L": 1}, si_unit="µg/L", shelf_life_days=240),
    _lab("tsat", "Transferrin saturation", "%", 0, (0, 100), usual=(20, 50), shelf_life_days=240),
    _lab("crp", "C-reactive protein", "mg/L", 1, (0, 700), usual=(0, 10), conversions={"mg/dL": 0.1}),
    _lab("ktv", "Kt/V", "", 2, (0.05, 3.5), aliases=("spktv",)),
    _lab("urr", "Urea reduction ratio", "%", 0, (0, 100)),
    _lab("cardiothoracic_ratio", "Cardiothoracic ratio", "", 2, (0.2, 0.9), aliases=("ctr",),
         conversions={"%": 100}, shelf_life_days=450),
)  # fmt: skip

OUTCOMES = {
    "death": "Died",
    "transplant": "Transplanted",
    "transfer": "Transferred",
    "modality_change": "Changed modality",
    "recovery": "Recovered",
    "withdrawal": "Withdrew",
    "last_contact": "Last contact",
}

_WEIGHT = Variable("weight_kg", "Weight", "kg", 1, (2, 300), conversions={"lb": 2.2046226, "g": 1000})
_SYSTOLIC = Variable("sbp", "Systolic", "mmHg", 0, (20, 300), usual=(90, 180))
_DIASTOLIC = Variable("dbp", "Diastolic", "mmHg", 0, (20, 300), usual=(40, 110))
_PULSE = Variable("pulse", "Pulse", "/min", 0, (20, 250), usual=(50, 110))


def _pre_and_post(variable: Variable) -> list[Variable]:
    return [
        replace(
            variable,
            code=f"{when}_{variable.code}",
            label=f"{when.title()}-dialysis {variable.label.lower()}",
        )
        for when in ("pre", "post")
    ]


VARIABLES = _by_code(
    Variable("patient_id", "Patient ID", type="text", max_length=64),
    Variable("birth_date", "Date of birth", type="date"),
    Variable("family_name", "Family name", type="text"),
    Variable("given_name", "Given name", type="text"),
    Variable("sex", "Sex", type="choice", choices={"F": "Female", "M": "Male"}),
    Variable("diabetes", "Diabetes", type="flag"),
    Variable("first_dialysis_date", "First dialysis", type="date"),
    Variable("admitted_date", "Admitted", type="date"),
    Variable("height_cm", "Height", "cm", 0, (30, 250), conversions={"m": 0.01, "in": 1 / 2.54}),
    Variable("unit", "Unit", type="text", max_length=100),
    # Sessions
    Variable("started_at", "Started", type="time"),
    Variable("ended_at", "Ended", type="time"),
    Variable("planned_minutes", "Planned duration", "min", 0, (10, 1440), conversions={"h": 1 / 60}),
    *_pre_and_post(_WEIGHT),
    *_pre_and_post(_SYSTOLIC),
    *_pre_and_post(_DIASTOLIC),
    *_pre_and_post(_PULSE),
    Variable("body_temp_c", "Body temperature", "°C", 1, (30, 43), usual=(35.5, 37.5)),
    Variable("uf_goal_ml", "Ultrafiltration goal", "mL", 0, (0, 10_000), conversions={"L": 0.001}),
    Variable("uf_removed_ml", "Fluid removed", "mL", 0, (0, 10_000), conversions={"L": 0.001}),
    Variable("modality", "Modality", type="text"),
    Variable("dialyser", "Dialyser", type="text"),
    # Readings
    Variable("measured_at", "Measured", type="time"),
    _SYSTOLIC,
    _DIASTOLIC,
    Variable("map", "Mean arterial pressure", "mmHg", 0, (20, 300)),
    _PULSE,
    Variable("arterial_pressure", "Arterial line pressure", "mmHg", 0, (-500, 300)),
    Variable("venous_pressure", "Venous line pressure", "mmHg", 0, (-200, 600)),
    Variable("tmp", "Transmembrane pressure", "mmHg", 0, (-300, 700)),
    Variable("blood_flow", "Blood flow", "mL/min", 0, (0, 700)),
    Variable("dialysate_flow", "Dialysate flow", "mL/min", 0, (0, 1200)),
    Variable("uf_rate", "Ultrafiltration rate", "mL/h", 0, (0, 6000), conversions={"L/h": 0.001}),
    Variable("uf_volume", "Ultrafiltration volume", "mL", 0, (0, 10_000), conversions={"L": 0.001}),
    Variable("dialysate_temp", "Dialysate temperature", "°C", 1, (30, 42)),
    Variable("dialysate_sodium", "Dialysate sodium", "mmol/L", 0, (120, 160), conversions={"mEq/L": 1}),
    Variable("conductivity", "Conductivity", "mS/cm", 1, (10, 18)),
    # Labs
    Variable("sampled_at", "Sampled", type="time"),
    Variable("test", "Test", type="choice", choices={code: test.label for code, test in LAB_TESTS.items()}),
    Variable("value", "Value", decimals=2),
    Variable("timing", "Timing", type="choice", choices={"pre": "Pre-dialysis", "post": "Post-dialysis"}),
    # Body composition
    Variable("oh_l", "Overhydration", "L", 1, (-20, 20), shelf_life_days=120),
    _WEIGHT,
    Variable("tbw_l", "Total body water", "L", 1, (1, 150)),
    Variable("ecw_l", "Extracellular water", "L", 1, (0.3, 80)),
    Variable("icw_l", "Intracellular water", "L", 1, (0.3, 100)),
    Variable("lti", "Lean tissue index", "kg/m²", 1, (0, 80)),
    Variable("fti", "Fat tissue index", "kg/m²", 1, (-40, 90)),
    Variable("ltm_kg", "Lean tissue mass", "kg", 1, (0, 250)),
    Variable("atm_kg", "Adipose tissue mass", "kg", 1, (-100, 250)),
    Variable("fat_kg", "Fat mass", "kg", 1, (-100, 250)),
    Variable("cell_mass_kg", "Body cell mass", "kg", 1, (0, 150)),
    Variable("v_urea_l", "Urea distribution volume", "L", 1, (1, 150)),
    Variable("re_ohm", "Extracellular resistance", "Ω", 0, (50, 5000)),
    Variable("ri_ohm", "Intracellular resistance", "Ω", 0, (50, 50_000)),
    Variable("quality", "Data quality", "%", 0, (0, 100)),
    # Dry weights and outcomes
    Variable("set_on", "Set on", type="date"),
    replace(_WEIGHT, code="dry_weight_kg", label="Dry weight"),
    Variable("reason", "Reason", type="text", max_length=1000),
    Variable("date", "Date", type="date"),
    Variable("outcome", "Outcome", type="choice", choices=OUTCOMES),
    *LAB_TESTS.values(),
)
