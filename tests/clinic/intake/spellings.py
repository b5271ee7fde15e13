"""Writes known records as a file in one of many spellings, chosen by a seed."""

import csv
import io
import random
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from tests.clinic.intake.conftest import workbook

ZONE = ZoneInfo("Europe/London")
# A test's names, and its units with their sizes against the stored one.
TESTS = {
    "hemoglobin": (
        ["Hb", "HGB", "Haemoglobin"],
        {"g/dL": 1, "g/L": 10, "g/100 mL": 1, "gm/dl": 1},
        (80, 130),
    ),
    "albumin": (["Albumin", "ALB", "Serum albumin"], {"g/dl": 1, "G/L": 10, "gr/dL": 1}, (28, 45)),
    "creatinine": (["Creatinine", "Creat"], {"mg/dL": 1, "mg/l": 10, "mg%": 1}, (50, 120)),
    "potassium": (["K", "K+", "Potassium"], {"mmol/L": 1, "meq/l": 1}, (35, 62)),
}
# A heading, what its rows to be read say, and what the others do.
ROW_TESTS = [
    (
        ["Specimen", "Sample type", "MATERIAL"],
        ["Serum", "plasma", "EDTA blood"],
        ["Urine", "PD fluid", "24h urine"],
    ),
    (
        ["Status", "Result status"],
        ["Final", "F", "verified"],
        ["Canceled", "ENTERED IN ERROR", "X", "withdrawn"],
    ),
    (["Deleted", "is_deleted", "Voided"], ["0", "false", "N", ""], ["1", "TRUE", "Y", "x"]),
]
DATES = {
    "Date": ["%Y-%m-%d", "%d %b %Y", "%d-%b-%y", "%Y%m%d", "%Y/%m/%d"],
    "Date (dd/mm/yy)": ["%d/%m/%y"],
    "Date [MM-DD-YYYY]": ["%m-%d-%Y"],
    "Date (yy.mm.dd)": ["%y.%m.%d"],
    "Datum (TT.MM.JJJJ)": ["%d.%m.%Y"],
}


@dataclass
class Spelt:
    kind: str
    content: bytes
    # As `stored` gives them.
    expected: list[str]
    options: list[str] = field(default_factory=list)


def spelt(seed):
    chance = random.Random(seed)
    return [long_labs, wide_labs, dated_columns, readings, sessions][seed % 5](chance)


def long_labs(chance):
    heading, date_form = date_column(chance)
    test_headings, wanted, unwanted = chance.choice(ROW_TESTS)
    mark = chance.choice(".,")
    signs = chance.choice([("<", "="), ("<", ""), ("LT", "EQ")])
    rows, expected = [], []

    for day in days(chance):
        for test, name, unit, value, written in results(chance, mark):
            is_limit = chance.random() < 0.2
            flagged = (
                written
                if is_limit
                else chance.choice(["{}", "H {}", "{} L", "{}*", "{} (A)"]).format(written)
            )
            row = ["P1", day.strftime(date_form), name, signs[not is_limit]]
            rows.append([*row, flagged, unit, chance.choice(wanted)])
            expected.append(f"P1 {day:%F %R} {test} {'<' * is_limit}{value:g}")
            if chance.random() < 0.4:
                rows.append([*row, "55", unit, chance.choice(unwanted)])

    sign_heading = chance.choice(["Operator", "Cmp", "Prefix"])
    headings = ["MRN", heading, "Test", sign_heading, "Result", "Units", chance.choice(test_headings)]
    return Spelt("labs", saved(chance, [headings], rows), expected)


def wide_labs(chance):
    heading, date_form = date_column(chance)
    day, mark = days(chance)[0], chance.choice(".,")
    timings = chance.choice([("Pre", "Post"), ("Pre-dialysis", "Post-dialysis"), ("before", "after")])
    upper, lower, row, expected = ["", ""], ["Patient ID", heading], ["P1", day.strftime(date_form)], []

    for timing, word in zip(("pre", "post"), timings, strict=True):
        for place, (test, name, unit, value, written) in enumerate(results(chance, mark)):
            upper.append("" if place else word)
            lower.append(chance.choice(["{} ({})", "{} [{}]"]).format(name, unit))
            row.append(written)
            expected.append(f"P1 {day:%F %R} {test} {timing} {value:g}")
    return Spelt("labs", saved(chance, [upper, lower], [row]), expected)


def dated_columns(chance):
    dates, date_form = days(chance), chance.choice(["%Y-%m-%d", "%d %b %Y", "%d-%b-%y"])
    rows, expected = [], []
    for test, name, unit, value, written in results(chance, "."):
        done = chance.sample(dates, 2)
        rows.append([name, unit, *(written if day in done else "" for day in dates)])
        expected += [f"P1 {day:%F %R} {test} {value:g}" for day in done]

    banner = chance.choice([["MRN: P1"], ["Patient ID:", "P1", "DOB:", "14 Mar 1956"]])
    headings = ["Analyte", "Unit", *(day.strftime(date_form) for day in dates)]
    return Spelt("labs", saved(chance, [banner, [], headings], rows), expected)


def readings(chance):
    """A chart that runs past midnight in summer."""
    start = datetime(
        2022, 7, chance.randint(1, 28), chance.choice([22, 23]), chance.choice([0, 15]), tzinfo=ZONE
    )
    times = [start + timedelta(minutes=45 * step) for step in range(5)]
    heading, date_form = date_column(chance)
    east = chance.choice(["Europe/Berlin", "Asia/Tokyo"])

    def in_zone(zone, *more):
        return lambda at: [f"{at.astimezone(zone):%F %R}", *more]

    headings, cells = chance.choice(
        [
            ([heading, "Time"], lambda at: [at.strftime(date_form), f"{at.hour}.{at:%M}"]),
            ([heading, "Time"], lambda at: [start.strftime(date_form), f"{at:%H:%M}"]),
            (
                [heading, "Time", "am_pm"],
                lambda at: [at.strftime(date_form), f"{at:%I:%M}", f"{at:%p}".lower()],
            ),
            ([chance.choice(["Timestamp (UTC)", "datetime_utc", "Date time [GMT]"])], in_zone(UTC)),
            (["Date time (UTC+2)"], in_zone(ZoneInfo("Europe/Berlin"))),
            (["Date time", "Time zone"], in_zone(ZoneInfo(east), east)),
            (["Date time", "TZ"], in_zone(ZONE, chance.choice(["BST", "+01:00"]))),
        ]
    )
    pair = chance.choice(["{}/{}", "{} - {}", "{}/{} (90)", "{}/{} mmHg"])
    rows = [["P1", *cells(at), pair.format(150 - step, 80)] for step, at in enumerate(times)]
    expected = [f"P1 {at:%F %R} {150 - step} 80" for step, at in enumerate(times)]
    return Spelt("readings", saved(chance, [["ID", *headings, "BP"]], rows), expected)


def sessions(chance):
    form = chance.choice(["{}.{:02}", "{},{:02}", "{}:{:02}", "{}h{:02}", "{} hr {} min", "{}h {}m"])
    rows, expected = [], []
    for day, minutes in zip(days(chance), chance.sample([195, 210, 225, 240, 270], 3), strict=True):
        rows.append(["P1", f"{day:%F} 07:30", form.format(*divmod(minutes, 60)), "North", "completed"])
        rows.append(["P1", f"{day:%F} 14:30", "4", *chance.choice([("South", "done"), ("North", "No show")])])
        expected.append(f"P1 {day:%F} 07:30 {minutes}")

    rule = chance.choice([["--keep", "Site=north"], ["--drop", "Site=SOUTH"]])
    headings = ["ID", "Start", "Planned time", "Site", "Status"]
    return Spelt("sessions", saved(chance, [headings], rows), expected, rule)


def days(chance):
    return [datetime(2022, 1, 1) + timedelta(days=day) for day in sorted(chance.sample(range(360), 3))]


def date_column(chance):
    heading = chance.choice(list(DATES))
    return heading, chance.choice(DATES[heading])


def results(chance, mark):
    for test, (names, units, tenths) in chance.sample(list(TESTS.items()), 3):
        value, unit = chance.randint(*tenths) / 10, chance.choice(list(units))
        yield test, chance.choice(names), unit, value, f"{value * units[unit]:g}".replace(".", mark)


def saved(chance, heading_rows, rows):
    table = [*chance.choice([[], [["Renal unit export"], []]]), *heading_rows, *rows]
    if chance.random() < 0.3:
        # A lone = would be written as a formula.
        return workbook(Sheet=[["" if cell == "=" else cell for cell in row] for row in table])

    text = io.StringIO()
    csv.writer(text, delimiter=chance.choice(",;\t")).writerows(table)
    return text.getvalue().encode(chance.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
