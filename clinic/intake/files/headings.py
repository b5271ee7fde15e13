"""What a heading names: a variable, and perhaps a unit."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from functools import cache

from predictors.schema.kinds import KINDS, SPECTRUM_COLUMN
from predictors.schema.variables import PRESSURE_PAIRS, REPORTED_TESTS, VARIABLES, ZERO_POINTS, Variable

# Any file may carry these, to find its patients or to check them.
IDENTITY = ("family_name", "given_name", "birth_date")
# A machine's log may carry these, for the sessions that are made from it.
SESSION_VALUES = ("pre_weight_kg", "post_weight_kg", "body_temp_c")

UNIT_SPELLINGS = {
    "ohm": "ω", "ohms": "ω", "bpm": "/min", "1/min": "/min", "beats/min": "/min", "kgs": "kg", "lbs": "lb",
    "litres": "l", "liters": "l", "cc": "ml", "minutes": "min", "mins": "min", "hours": "h", "hrs": "h", "hr": "h",
    "inches": "in", "degc": "c", "degf": "f", "deg": "°", "percent": "%", "g%": "g/dl",
    "gm/dl": "g/dl", "mg%": "mg/dl", "ratio": "", "none": "", "-": "", "1": "",
}  # fmt: skip


def folded(text: str) -> str:
    """Letters and digits alone, with no case or accent."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def folded_unit(unit: str) -> str:
    unit = re.sub(r"[\s^()\[\]]|[°º](?=[cf])", "", unicodedata.normalize("NFKC", unit).casefold())
    unit = re.sub(r"/(hr|hour)$", "/h", re.sub(r"^(μ|mc|micro)", "u", unit))
    return UNIT_SPELLINGS.get(unit, unit)


def stated_order(written: str) -> str:
    """The order of a pattern such as dd/mm/yyyy, which a heading may give in place of a unit."""
    pattern = re.search(r"(?i)\b(dd?\Wmm?|mm?\Wdd?)\Wyy", written)
    return {"d": "dmy", "m": "mdy"}[pattern[1][0].lower()] if pattern else ""


def units_of(variable: Variable) -> dict[str, float]:
    """Each unit that a file may use, with its size against the stored one."""
    return {variable.unit: 1, **variable.conversions}


def find_unit(variable: Variable, written: str) -> str | None:
    wanted = folded_unit(written)
    return next((unit for unit in units_of(variable) if folded_unit(unit) == wanted), None)


def scale(variable: Variable, unit: str) -> tuple[float, float]:
    """The factor and the zero point: a file's value is the stored one × factor + zero point."""
    return units_of(variable)[unit], ZERO_POINTS.get(unit, 0)


@cache
def is_unit(text: str) -> bool:
    numbers = [*VARIABLES.values(), *REPORTED_TESTS.values()]
    return folded_unit(text) in {
        "°",
        *(folded_unit(unit) for each in numbers for unit in units_of(each) if unit),
    }


@cache
def targets(kind: str) -> dict[str, Variable]:
    """Everything that a column of this kind of file may hold."""
    codes = [*KINDS[kind].columns, *(SESSION_VALUES if kind == "readings" else ()), *IDENTITY]
    found = {code: VARIABLES[code] for code in codes}
    found |= {code: pair for code, pair in PRESSURE_PAIRS.items() if code.replace("bp", "sbp") in found}
    return found | (lab_targets() if kind == "labs" else {})


@cache
def lab_targets() -> dict[str, Variable]:
    """Each test as a file may name it: “urea”, or with its timing, “urea:post”."""
    found = {}
    for name, test in REPORTED_TESTS.items():
        names = [name, *test.names[1:]]
        names += [f"serum {each}" for each in names]
        found[name] = replace(test, aliases=", ".join(names))
        for timing, label in VARIABLES["timing"].choices.items():
            both_ways = (
                f"{word} {each}, {each} {word}" for each in names for word in (timing, label, f"{timing}-hd")
            )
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
        # A test's own code would match each of its timings, and urea too.
        for name in {folded(name) for name in [target, *variable.names[1:]]}:
            found[name].append(target)
    return dict(found)


def split_unit(heading: str) -> tuple[str, str]:
    """“Weight [kg]”, “Weight (kg)”, “Weight, kg” and “weight_kg” all give the name and “kg”."""
    if bracketed := re.fullmatch(r"(.+?)\s*[(\[]\s*(?:in )?([^(\[]*)[)\]]", heading):
        return bracketed[1], bracketed[2].strip()
    for form in (r"(.+?)[\s_,]+(?:in )?([^\s_,]+)", r"(.+?)[\s_]([^\s_]+[\s_][^\s_]+)"):
        if (trailing := re.fullmatch(form, heading)) and is_unit(unit := re.sub(r"[\s_]", "/", trailing[2])):
            return trailing[1], unit
    return heading, ""


def recognise(kind: str, heading: str) -> tuple[list[str], str]:
    """The targets that the heading may name, and the unit written in it."""
    # A heading that appears again is numbered, as in “Unit #2”.
    heading = re.sub(r" #\d+$", "", heading)
    name, unit = split_unit(heading)
    if kind == "bcm" and (point := re.fullmatch(r"(z|phi)[\s_]*(\d+(?:[.,]\d+)?)[\s_]*k ?hz", name.lower())):
        return [f"{point[1]}_{float(point[2].replace(',', '.')):g}_khz"], unit
    # Ca++ is ionised calcium, which would lose its marks and pass for the total.
    if "++" in name:
        return [], unit
    known = targets(kind)
    named = _index(kind).get(folded(name), [])
    # “Rel. OH (%)” and “Fat (%)” are other quantities than OH and fat, while “Date (dd/mm/yyyy)” is a date.
    if fitting := [
        target
        for target in named
        if not unit or known[target].type != "number" or find_unit(known[target], unit) is not None
    ]:
        return fitting, unit
    whole = _index(kind).get(folded(heading), [])
    return (whole, "") if whole and folded(unit) else ([], unit)
