"""Every clinical variable, once. Tables, forms, the API, imports, features and plot axes all read this."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, TypedDict, Unpack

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
    # Other headings for it, between commas. Case, spaces, punctuation and accents do not count.
    aliases: str = ""
    # A stored value times the factor gives the value in that other unit.
    conversions: Mapping[str, float] = field(default_factory=dict)
    si_unit: str = ""
    # How many days a model may go on using a value.
    shelf_life_days: int | None = None
    type: Type = "number"
    choices: Mapping[str, str] = field(default_factory=dict)
    max_length: int = 200
    # How far into the future a date may lie.
    max_days_ahead: int = 0

    @property
    def names(self) -> list[str]:
        return [self.code, self.label, *filter(None, self.aliases.split(", "))]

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


class _LabOptions(TypedDict, total=False):
    usual: tuple[float, float]
    aliases: str
    conversions: Mapping[str, float]
    si_unit: str


def _lab(
    code: str,
    label: str,
    unit: str,
    decimals: int,
    possible: tuple[float, float],
    shelf_life_days: int = 120,
    **options: Unpack[_LabOptions],
) -> Variable:
    return Variable(code, label, unit, decimals, possible, shelf_life_days=shelf_life_days, **options)


LAB_TESTS = _by_code(
    _lab("hemoglobin", "Haemoglobin", "g/dL", 1, (2, 25), usual=(10, 12),
         aliases="hb, hgb, hemoglobina, 血红蛋白, 血色素, ヘモグロビン, 혈색소",
         conversions={"g/L": 10, "mmol/L": 0.6206}, si_unit="g/L"),
    _lab("albumin", "Albumin", "g/dL", 1, (0.5, 7), usual=(3.5, 5.2),
         aliases="alb, albumina, albumine, 白蛋白, アルブミン, 알부민",
         conversions={"g/L": 10}, si_unit="g/L"),
    _lab("creatinine", "Creatinine", "mg/dL", 1, (0.1, 40),
         aliases="cr, crea, creat, creatinina, kreatinin, 肌酐, クレアチニン, 크레아티닌",
         conversions={"µmol/L": 88.4, "mg/L": 10}, si_unit="µmol/L"),
    _lab("bun", "Urea nitrogen", "mg/dL", 0, (1, 300), aliases="blood urea nitrogen",
         conversions={"mmol/L": 0.357}, si_unit="mmol/L"),
    _lab("potassium", "Potassium", "mmol/L", 1, (1, 10), usual=(3.5, 6), aliases="k, kalium",
         conversions={"mEq/L": 1}),
    _lab("sodium", "Sodium", "mmol/L", 0, (100, 180), usual=(135, 145), aliases="na, natrium",
         conversions={"mEq/L": 1}),
    _lab("bicarbonate", "Bicarbonate", "mmol/L", 0, (3, 50), usual=(18, 26), aliases="hco3, bicarb, total co2",
         conversions={"mEq/L": 1}),
    _lab("calcium", "Calcium", "mg/dL", 1, (3, 20), usual=(8.4, 10.2), aliases="ca, total calcium",
         conversions={"mmol/L": 0.2495, "mEq/L": 0.499, "mg/L": 10}, si_unit="mmol/L"),
    _lab("phosphate", "Phosphate", "mg/dL", 1, (0.3, 20), usual=(3.5, 5.5), aliases="po4, phos, phosphorus",
         conversions={"mmol/L": 0.3229, "mg/L": 10}, si_unit="mmol/L"),
    _lab("pth", "Parathyroid hormone", "pg/mL", 0, (0, 10_000), usual=(130, 600), aliases="ipth, intact pth",
         conversions={"pmol/L": 0.106, "ng/L": 1}, si_unit="pmol/L", shelf_life_days=240),
    _lab("ferritin", "Ferritin", "ng/mL", 0, (1, 100_000), usual=(200, 800),
         conversions={"µg/L": 1}, si_unit="µg/L", shelf_life_days=240),
    _lab("tsat", "Transferrin saturation", "%", 0, (0, 100), usual=(20, 50), aliases="iron saturation",
         shelf_life_days=240),
    _lab("crp", "C-reactive protein", "mg/L", 1, (0, 700), usual=(0, 10), aliases="hs-crp",
         conversions={"mg/dL": 0.1}),
    _lab("ktv", "Kt/V", "", 2, (0.05, 3.5), aliases="spktv"),
    _lab("urr", "Urea reduction ratio", "%", 0, (0, 100)),
    _lab("cardiothoracic_ratio", "Cardiothoracic ratio", "", 2, (0.2, 0.9), aliases="ctr",
         conversions={"%": 100}, shelf_life_days=450),
)  # fmt: skip

# What a laboratory may report, by name. Urea is stored as its nitrogen, which is 1/2.14 of it by mass.
REPORTED_TESTS = {
    **LAB_TESTS,
    "urea": replace(
        LAB_TESTS["bun"],
        label="Urea",
        aliases="blood urea, uree, ureia, harnstoff",
        conversions={"mg/dL": 2.14, "mmol/L": 0.357, "g/L": 0.0214, "mg/L": 21.4},
    ),
}

# Where a unit's scale does not start at the stored unit's zero, what it reads there.
ZERO_POINTS = {"°F": 32}

# What people write for a choice, beside its code and its label.
CHOICE_ALIASES = {
    "F": "woman, girl, w, weiblich, feminino, femenino, femme, frau, mujer, mulher",
    "M": "man, boy, männlich, masculino, homme, mann, hombre, varón, homem",
    "yes": "y, true, t, 1, 1.0, ja, oui, si, sim, wahr",
    "no": "n, false, f, 0, 0.0, nein, non, não, falsch",
    "morning": "am, a.m., m, 1, 1.0, 1st, first, early, früh, vormittag, matin, mañana, manhã",
    "afternoon": "pm, p.m., 2, 2.0, 2nd, second, midday, mittag, nachmittag, après-midi, tarde",
    "evening": "eve, 3, 3.0, 3rd, third, twilight, night, nocturnal, abend, nacht, soir, noche, noite",
    "pre": "before, pre-hd",
    "post": "after, post-hd",
    "death": "dead, died, deceased",
    "transplant": "transplantation, transplanted",
    "transfer": "transferred, transferred out",
    "withdrawal": "withdrawn",
    "hospital": "inpatient, hospitalised, hospitalized",
    "away": "holiday, vacation",
    "last_contact": "last seen, last follow-up, lost to follow-up",
}

OUTCOMES = {
    "death": "Died",
    "transplant": "Transplanted",
    "transfer": "Transferred",
    "modality_change": "Changed modality",
    "recovery": "Recovered",
    "withdrawal": "Withdrew",
    "last_contact": "Last contact",
}

WHEREABOUTS = {"hospital": "In hospital", "away": "Away"}

SYMPTOMS = {
    "cramps": "Cramps",
    "dizziness": "Dizziness",
    "nausea": "Nausea or vomiting",
    "headache": "Headache",
    "chest_pain": "Chest pain",
    "breathlessness": "Breathlessness",
    "unresponsive": "Fainting or loss of response",
}
ACTIONS = {
    "uf_reduced": "Ultrafiltration reduced",
    "uf_stopped": "Ultrafiltration stopped",
    "laid_flat": "Laid flat",
    "fluid_given": "Fluid given",
    "dialysate_cooled": "Dialysate cooled",
    "doctor_called": "Doctor called",
    "ended_early": "Ended early",
}
EVENTS = SYMPTOMS | ACTIONS | {"note": "Note"}

_WEIGHT = Variable("weight_kg", "Weight", "kg", 1, (2, 300), aliases="wt, body weight",
                   conversions={"lb": 2.2046226, "g": 1000})  # fmt: skip
_SYSTOLIC = Variable("sbp", "Systolic", "mmHg", 0, (20, 300), usual=(90, 180),
                     aliases="sys, bp sys, sys bp, systolic bp, bp systolic, systolic blood pressure, "
                             "tas, pas")  # fmt: skip
_DIASTOLIC = Variable("dbp", "Diastolic", "mmHg", 0, (20, 300), usual=(40, 110),
                      aliases="dia, bp dia, dia bp, diastolic bp, bp diastolic, diastolic blood pressure, "
                              "tad, pad")  # fmt: skip
_PULSE = Variable(
    "pulse", "Pulse", "/min", 0, (20, 250), usual=(50, 110), aliases="hr, heart rate, pulse rate, puls, fc"
)
# One cell that holds both pressures, as in 120/80. It is split on entry.
_PRESSURE = Variable("bp", "Blood pressure", "mmHg", aliases="nibp")
_LITRES = {"L": 0.001}
_FAHRENHEIT = {"°F": 1.8}
_WHEN = (
    "date, time, date and time, date time, timestamp, datum, uhrzeit, heure, fecha, hora, 日期, 日付, 날짜"
)


def _pre_and_post(variable: Variable) -> list[Variable]:
    return [
        replace(
            variable,
            code=f"{when}_{variable.code}",
            label=f"{when.title()}-dialysis {variable.label.lower()}",
            aliases=", ".join(
                f"{word} {name}, {name} {word}"
                for word in (when, f"{when}-dialysis", f"{when}-hd", *others)
                for name in variable.names
            ),
        )
        for when, *others in (("pre", "before", "start"), ("post", "after", "end"))
    ]


PRESSURE_PAIRS = _by_code(_PRESSURE, *_pre_and_post(_PRESSURE))

VARIABLES = _by_code(
    Variable("patient_id", "Patient ID", type="text", max_length=64,
             aliases="id, pid, pat id, mrn, identifier, patient no, patient number, hospital no, hospital number, "
                     "pat nr, nhc, 患者id, 病历号, 등록번호, 환자번호"),
    Variable("birth_date", "Date of birth", type="date",
             aliases="dob, born, birthday, birth year, year of birth, geburtsdatum, date de naissance, "
                     "fecha de nacimiento, data de nascimento"),
    Variable("family_name", "Family name", type="text",
             aliases="surname, last name, nachname, apellido, apellidos, sobrenome"),
    Variable("given_name", "Given name", type="text",
             aliases="name, first name, forename, patient name, vorname, prénom, nombre"),
    Variable("sex", "Sex", type="choice", choices={"F": "Female", "M": "Male"},
             aliases="gender, geschlecht, sexe, sexo"),
    Variable("diabetes", "Diabetes", type="flag", aliases="dm, diabetic, diabetes mellitus"),
    Variable("first_dialysis_date", "First dialysis", type="date",
             aliases="date of first dialysis, dialysis start date, rrt start"),
    Variable("admitted_date", "Admitted", type="date", aliases="admission date, date of admission"),
    Variable("height_cm", "Height", "cm", 0, (30, 250), conversions={"m": 0.01, "in": 1 / 2.54}),
    Variable("unit", "Unit", type="text", max_length=100, aliases="units, uom"),
    Variable("dialysis_days", "Dialysis days", type="text",
             aliases="days, schedule, hd days, treatment days, dialysis schedule, dialysetage, jours, días"),
    Variable("shift", "Shift", type="choice", aliases="dialysis shift, slot, schicht, turno",
             choices={"morning": "Morning", "afternoon": "Afternoon", "evening": "Evening"}),
    Variable("chair", "Chair", type="text", max_length=20, aliases="chair no, chair number, station, bed, platz"),
    # Sessions
    Variable("started_at", "Started", type="time",
             aliases=f"{_WHEN}, start, start date, start time, time on, session date, treatment date"),
    Variable("ended_at", "Ended", type="time", aliases="end, end date, end time, time off, stop time"),
    Variable("planned_minutes", "Planned duration", "min", 0, (10, 1440), conversions={"h": 1 / 60},
             aliases="planned time, prescribed time, prescribed duration"),
    *_pre_and_post(_WEIGHT),
    *_pre_and_post(_SYSTOLIC),
    *_pre_and_post(_DIASTOLIC),
    *_pre_and_post(_PULSE),
    Variable("body_temp_c", "Body temperature", "°C", 1, (30, 43), usual=(35.5, 37.5), conversions=_FAHRENHEIT,
             aliases="body temp, temperature, temp"),
    Variable("uf_goal_ml", "Ultrafiltration goal", "mL", 0, (0, 10_000), conversions=_LITRES,
             aliases="uf, uf goal, uf target, target uf"),
    Variable("uf_removed_ml", "Fluid removed", "mL", 0, (0, 10_000), conversions=_LITRES,
             aliases="uf, uf removed, uf achieved, actual uf, total uf, uf volume"),
    Variable("modality", "Modality", type="text"),
    Variable("dialyser", "Dialyser", type="text", aliases="dialyzer"),
    Variable("cap_reason", "Reason for going past the cap", type="text", max_length=1000),
    # Prescriptions and absences
    Variable("prescribed_at", "Prescribed", type="time", aliases="prescription date, date prescribed"),
    Variable("max_uf_goal_ml", "Cap on the goal", "mL", 0, (0, 10_000), conversions=_LITRES,
             aliases="max uf, maximum uf, max uf goal"),
    Variable("max_uf_rate", "Cap on the rate", "mL/kg/h", 1, (1, 30), aliases="max ufr, maximum uf rate"),
    Variable("pinned_note", "Pinned note", type="text", max_length=300),
    Variable("away_from", "First day away", type="date", aliases="absent from", max_days_ahead=366),
    Variable("whereabouts", "Where", type="choice", choices=WHEREABOUTS),
    Variable("back_on", "Back on", type="date", aliases="return date", max_days_ahead=366),
    # Readings
    Variable("measured_at", "Measured", type="time",
             aliases=f"{_WHEN}, data time, measurement date, measurement time"),
    _SYSTOLIC,
    _DIASTOLIC,
    Variable("map", "Mean arterial pressure", "mmHg", 0, (20, 300)),
    _PULSE,
    Variable("arterial_pressure", "Arterial line pressure", "mmHg", 0, (-500, 300), aliases="ap"),
    Variable("venous_pressure", "Venous line pressure", "mmHg", 0, (-200, 600), aliases="vp"),
    Variable("tmp", "Transmembrane pressure", "mmHg", 0, (-300, 700)),
    Variable("blood_flow", "Blood flow", "mL/min", 0, (0, 700), aliases="qb, bfr, blood flow rate"),
    Variable("dialysate_flow", "Dialysate flow", "mL/min", 0, (0, 1200), aliases="qd, dfr, dialysate flow rate"),
    Variable("uf_rate", "Ultrafiltration rate", "mL/h", 0, (0, 6000), conversions={"L/h": 0.001, "mL/min": 1 / 60},
             aliases="uf, ufr"),
    Variable("uf_volume", "Ultrafiltration volume", "mL", 0, (0, 10_000), conversions=_LITRES,
             aliases="uf, ufv, uf removed"),
    Variable("dialysate_temp", "Dialysate temperature", "°C", 1, (30, 42), conversions=_FAHRENHEIT,
             aliases="dia temp, dia temp value, temperature, temp"),
    Variable("dialysate_sodium", "Dialysate sodium", "mmol/L", 0, (120, 160), conversions={"mEq/L": 1},
             aliases="dialysate na"),
    Variable("conductivity", "Conductivity", "mS/cm", 1, (10, 18), aliases="cond"),
    Variable("new_cuff", "New cuff reading", type="flag"),
    # Labs
    Variable("sampled_at", "Sampled", type="time",
             aliases=f"{_WHEN}, sample date, sample time, collected, collection date, collection time, "
                     "检验日期, 検査日, 검사일"),
    Variable("test", "Test", type="choice", choices={code: test.label for code, test in LAB_TESTS.items()},
             aliases="test name, analyte, parameter"),
    Variable("value", "Value", decimals=2, aliases="result, result value"),
    Variable("timing", "Timing", type="choice", choices={"pre": "Pre-dialysis", "post": "Post-dialysis"},
             aliases="pre/post"),
    # Body composition
    Variable("oh_l", "Overhydration", "L", 1, (-20, 20), shelf_life_days=120, aliases="oh"),
    _WEIGHT,
    Variable("tbw_l", "Total body water", "L", 1, (1, 150), aliases="tbw"),
    Variable("ecw_l", "Extracellular water", "L", 1, (0.3, 80), aliases="ecw"),
    Variable("icw_l", "Intracellular water", "L", 1, (0.3, 100), aliases="icw"),
    Variable("lti", "Lean tissue index", "kg/m²", 1, (0, 80)),
    Variable("fti", "Fat tissue index", "kg/m²", 1, (-40, 90)),
    Variable("ltm_kg", "Lean tissue mass", "kg", 1, (0, 250), aliases="ltm"),
    Variable("atm_kg", "Adipose tissue mass", "kg", 1, (-100, 250), aliases="atm"),
    Variable("fat_kg", "Fat mass", "kg", 1, (-100, 250), aliases="fat"),
    Variable("cell_mass_kg", "Body cell mass", "kg", 1, (0, 150), aliases="bcm, cell mass"),
    Variable("v_urea_l", "Urea distribution volume", "L", 1, (1, 150), aliases="v, v urea"),
    Variable("re_ohm", "Extracellular resistance", "Ω", 0, (50, 5000), aliases="re"),
    Variable("ri_ohm", "Intracellular resistance", "Ω", 0, (50, 50_000), aliases="ri"),
    Variable("quality", "Data quality", "%", 0, (0, 100), aliases="q"),
    Variable("review", "Review", type="choice",
             choices={"sound": "Sound", "flagged": "Flagged", "accepted": "Accepted", "rejected": "Rejected"}),
    # Symptoms and actions
    Variable("at", "Charted at", type="time"),
    Variable("event", "Entry", type="choice", choices=EVENTS, aliases="symptom, action"),
    Variable("note", "Note", type="text", max_length=1000),
    # Dry weights and outcomes
    Variable("set_on", "Set on", type="date", aliases="date, date set, effective date", max_days_ahead=92),
    replace(_WEIGHT, code="dry_weight_kg", label="Dry weight", aliases="dw, edw, target weight"),
    Variable("reason", "Reason", type="text", max_length=1000, aliases="comment, note, notes"),
    Variable("date", "Date", type="date", aliases="outcome date, event date"),
    Variable("outcome", "Outcome", type="choice", choices=OUTCOMES, aliases="event"),
    *LAB_TESTS.values(),
)  # fmt: skip
