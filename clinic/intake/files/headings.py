"""What a heading names: a variable, and perhaps a unit."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from functools import cache, lru_cache

from clinic.intake.files import zones
from predictors.schema.kinds import FILE_KINDS, SPECTRUM_COLUMN
from predictors.schema.variables import (
    CHOICE_ALIASES,
    PRESSURE_PAIRS,
    REPORTED_TESTS,
    VARIABLES,
    ZERO_POINTS,
    Variable,
)

# Any file may carry these, to find its patients or to check them.
IDENTITY = ("family_name", "given_name", "birth_date")
# A machine's log may carry these, for the sessions that are made from it.
SESSION_VALUES = ("pre_weight_kg", "post_weight_kg", "body_temp_c")

_WANTED = {"wanted": "Read its rows", "unwanted": "Leave its rows out"}
# Columns that say whether a row is to be read at all.
ROW_TESTS = {
    test.code: test
    for test in (
        Variable("specimen", "Specimen", type="choice", choices=_WANTED,
                 aliases="specimen type, specimen source, sample type, material, matrix, muestra, tipo de muestra"),
        Variable("status", "Status", type="choice", choices=_WANTED,
                 aliases="result status, record status, observation status, order status, session status, "
                         "estado, statut"),
        Variable("deleted", "Deleted", type="choice", choices=_WANTED,
                 aliases="is deleted, deleted flag, void, voided, cancelled, canceled, is cancelled, invalid, "
                         "entered in error, gelöscht, storniert, anulado, annulé"),
        Variable("valid", "Valid", type="choice", choices=_WANTED, aliases="is valid, gültig, válido"),
    )
}  # fmt: skip
# What such a column may say. A single letter is HL7's code for a result's status.
ROW_TEST_WORDS = {
    "specimen": {
        "wanted": "serum, plasma, blood, whole blood, venous blood, arterial blood, edta blood, serum/plasma, ser, "
                  "plas, ser/plas, bld, s, p, b, blut, vollblut, sangre, suero, sang, soro, sangue",
        "unwanted": "urine, 24h urine, 24 hour urine, urine 24h, random urine, spot urine, ur, u, urin, orina, "
                    "dialysate, effluent, pd fluid, peritoneal fluid, ascitic fluid, ascites, pleural fluid, "
                    "body fluid, fluid, csf, stool, faeces, saliva",
    },
    "status": {
        "wanted": "final, f, preliminary, prelim, p, corrected, amended, appended, pending, registered, verified, "
                  "validated, authorised, authorized, released, resulted, reported, signed, complete, completed, "
                  "finished, done, closed, running, in progress, active, valid, ok, normal, abnormal, high, low, "
                  "critical, h, l, n, endbefund, validado, validé",
        "unwanted": "cancelled, canceled, x, entered in error, error, in error, wrong patient, w, deleted, d, "
                    "withdrawn, retracted, superseded, rejected, void, voided, invalid, not done, not performed, "
                    "no show, missed, scheduled, planned, storniert, anulado, annulé",
    },
    "valid": {"wanted": f"yes, x, {CHOICE_ALIASES['yes']}", "unwanted": f"no, {CHOICE_ALIASES['no']}"},
    "deleted": {
        "wanted": f"no, {CHOICE_ALIASES['no']}",
        "unwanted": f"yes, x, deleted, void, voided, cancelled, canceled, {CHOICE_ALIASES['yes']}",
    },
}  # fmt: skip
# Columns that complete the value of another.
COMPANIONS = {
    "comparator": Variable("comparator", "Limit sign (< or >)", type="choice"),
    "half_day": Variable("half_day", "AM or PM", type="choice"),
    "zone": Variable("zone", "Time zone", type="choice"),
}
# A bracket may hold these and change nothing.
IDLE_WORDS = {
    "iso",
    "8601",
    "local",
    "time",
    "24",
    "24h",
    "12h",
    "h",
    "utf",
    "text",
    "required",
    "optional",
    "or",
}

UNIT_SPELLINGS = {
    "ohm": "ω", "ohms": "ω", "bpm": "/min", "1/min": "/min", "beats/min": "/min", "kgs": "kg", "lbs": "lb",
    "litres": "l", "liters": "l", "cc": "ml", "minutes": "min", "mins": "min", "hours": "h", "hrs": "h", "hr": "h",
    "inches": "in", "degc": "c", "degf": "f", "deg": "°", "percent": "%", "g%": "g/dl",
    "mg%": "mg/dl", "ratio": "", "{ratio}": "", "none": "", "-": "", "1": "",
}  # fmt: skip

# In English, German, Spanish and French.
DATE_PATTERNS = {
    "dmy": r"(dd?|tt|jj)\W?m{1,3}\W?(yy|jj|aa){1,2}",
    "mdy": r"m{1,3}\W?dd?\W?(yy){1,2}",
    "ymd": r"(yy|jj|aa){1,2}\W?mm?\W?(dd?|tt|jj)",
}


def folded(text: str) -> str:
    """Letters and digits alone, with no case or accent."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


@lru_cache(maxsize=10_000)
def folded_unit(unit: str) -> str:
    unit = re.sub(r"[\s^()\[\]]|[°º](?=[cf])", "", unicodedata.normalize("NFKC", unit).casefold())
    unit = re.sub(r"/(hr|hour)$", "/h", re.sub(r"^(μ|mc|micro)", "u", unit))
    unit = re.sub(r"/100(ml|cc)$", "/dl", re.sub(r"^(gm|gr|grams?)(?=[/%])", "g", unit))
    return UNIT_SPELLINGS.get(unit, unit)


def stated_order(written: str) -> str:
    """The order of a pattern such as dd/mm/yyyy, which a heading may give in place of a unit."""
    for order, pattern in DATE_PATTERNS.items():
        if re.search(rf"(?i)(?<![a-z]){pattern}(?![a-z])", written):
            return order
    return ""


def units_of(variable: Variable) -> dict[str, float]:
    """Each unit that a file may use, with its size against the stored one."""
    return {variable.unit: 1, **variable.conversions}


def find_unit(variable: Variable, written: str) -> str | None:
    wanted = folded_unit(written)
    return next((unit for unit in units_of(variable) if folded_unit(unit) == wanted), None)


def scale(variable: Variable, unit: str) -> tuple[float, float]:
    """The factor and the zero point: a file's value is the stored one × factor + zero point."""
    return units_of(variable)[unit], ZERO_POINTS.get(unit, 0)


def original_unit(name: str, unit: str) -> str:
    """A result's unit as it is kept beside it. A urea in mg/dL must not pass for a urea nitrogen in mg/dL."""
    test = REPORTED_TESTS[name]
    return f"{unit} {name}" if name != test.code and unit == test.unit else unit


@lru_cache(maxsize=10_000)
def is_unit(text: str) -> bool:
    numbers = [*VARIABLES.values(), *REPORTED_TESTS.values()]
    return folded_unit(text) in {
        "°",
        *(folded_unit(unit) for each in numbers for unit in units_of(each) if unit),
    }


@cache
def targets(kind: str) -> dict[str, Variable]:
    """Everything that a column of this kind of file may hold."""
    codes = [*FILE_KINDS[kind].columns, *(SESSION_VALUES if kind == "readings" else ()), *IDENTITY]
    found = {code: VARIABLES[code] for code in codes}
    found |= {code: pair for code, pair in PRESSURE_PAIRS.items() if code.replace("bp", "sbp") in found}
    if kind not in ("patients", "outcomes"):
        # Elsewhere a status is the patient's, and not the row's.
        found["status"] = ROW_TESTS["status"]
    found |= {code: ROW_TESTS[code] for code in ("deleted", "valid")}
    if any(variable.type == "time" for variable in found.values()):
        found |= {code: COMPANIONS[code] for code in ("half_day", "zone")}
    if kind == "labs":
        found |= {"specimen": ROW_TESTS["specimen"], "comparator": COMPANIONS["comparator"]} | lab_targets()
    return found


@cache
def lab_targets() -> dict[str, Variable]:
    """Each test as a file may name it: “urea”, or with its timing, “urea:post”."""
    found = {}
    for name, test in REPORTED_TESTS.items():
        names = [name, *test.names[1:]]
        names += [f"{specimen} {each}" for each in names for specimen in ("serum", "plasma")]
        found[name] = replace(test, aliases=", ".join(names))
        for timing, label in VARIABLES["timing"].choices.items():
            words = (timing, label, *CHOICE_ALIASES[timing].split(", "))
            both_ways = (f"{word} {each}, {each} {word}" for each in names for word in words)
            found[f"{name}:{timing}"] = replace(
                test, label=f"{test.label}, {label.lower()}", aliases=", ".join(both_ways)
            )
    return found


def variable_of(kind: str, target: str) -> Variable:
    if spectrum := re.fullmatch(r"(z|phi)_(.+)_khz", target):
        label, unit = ("Impedance", "Ω") if spectrum[1] == "z" else ("Phase", "°")
        return Variable(target, f"{label} at {spectrum[2]} kHz", unit, 1)
    return targets(kind)[target]


def is_target(kind: str, target: str) -> bool:
    return target in targets(kind) or (kind == "bcm" and bool(re.match(SPECTRUM_COLUMN, target)))


@cache
def _index(kind: str) -> dict[str, list[str]]:
    found = defaultdict(list)
    for target, variable in targets(kind).items():
        # A companion is known by its values, since an “Operator” may be a person.
        if target in COMPANIONS:
            continue
        # A test's own code would match each of its timings, and urea too.
        for name in {folded(name) for name in [target, *variable.names[1:]]}:
            found[name].append(target)
    return dict(found)


def split_unit(heading: str) -> tuple[str, str]:
    """The name, and what is noted after it: “Weight [kg]”, “Weight, kg” and “weight_kg” all note “kg”."""
    if bracketed := re.fullmatch(r"(.+?)\s*[(\[]\s*(?:in )?([^(\[]*)[)\]]", heading):
        return bracketed[1], bracketed[2].strip()
    if "%" in heading and not re.search(r"[\s_,]m?g ?%$", heading):
        return heading.replace("%", " ").strip(" _,"), "%"
    for form in (r"(.+?)[\s_,]+(?:in )?([^\s_,]+)", r"(.+?)[\s_]([^\s_]+[\s_][^\s_]+)"):
        if trailing := re.fullmatch(form, heading):
            note = re.sub(r"[\s_]", "/", trailing[2])
            if is_unit(note) or stated_order(note) or re.match(r"(?i)utc|gmt", note):
                return trailing[1], note
    return heading, ""


def recognise(kind: str, heading: str) -> tuple[list[str], str]:
    """The targets that the heading may name, and the unit or other note written in it."""
    # A heading that appears again is numbered, as in “Unit #2”.
    heading = re.sub(r" #\d+$", "", heading)
    name, note = split_unit(heading)
    if kind == "bcm" and (point := re.fullmatch(r"(z|phi)[\s_]*(\d+(?:[.,]\d+)?)[\s_]*k ?hz", name.lower())):
        return [f"{point[1]}_{float(point[2].replace(',', '.')):g}_khz"], note

    named = _named(kind, name)
    # “OH (%)” and “Fat (%)” are other quantities than OH and fat.
    fitting = [target for target in named if _takes_unit(targets(kind)[target], note)]
    # The note may be part of the name, as in “Weight (pre)”.
    whole = _named(kind, heading) if folded(note) else []
    return (fitting, note) if fitting or not whole else (whole, "")


def _named(kind: str, name: str) -> list[str]:
    # Signs and accents are all that tell ionised Ca++ from Ca, OH% from OH, and Día from Dia.
    is_accented_abbreviation = len(name) <= 3 and not name.isascii() and folded(name).isascii()
    if re.search(r"\+\+|%|[∆±]", name) or is_accented_abbreviation:
        return []
    return _index(kind).get(folded(name), [])


def _takes_unit(variable: Variable, note: str) -> bool:
    if not note or variable.type != "number":
        return True
    return is_unit(note) if variable.code == "value" else find_unit(variable, note) is not None


def is_understood(kind: str, target: str, note: str) -> bool:
    """Whether a heading's note is a format, a zone or another name. “Name (next of kin)” is not the patient's."""
    variable = variable_of(kind, target)
    if variable.type == "number" or target in _named(kind, note):
        return True

    explained = set(IDLE_WORDS)
    if variable.type in ("date", "time"):
        note = re.sub(r"(?i)(?<![a-z])([dmyhstja])\1+(?:([dmyhstja])\2+)*(?![a-z])", " ", note)
        note = note.replace(zones.named_in(note), " ") if zones.named_in(note) else note
        explained |= {"d", "m", "y", "t", "date", "year", "month", "years"}
    elif variable.type in ("choice", "flag"):
        # Such a note lists the column's words, and each word is asked about if it is not known.
        return bool(re.search(r"[/,=]", note)) or not note
    return set(re.findall(r"[^\W_]+", note.lower())) <= explained
