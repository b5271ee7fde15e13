"""Counts the quality pack's figures from CSV exports, by the manual's definitions and a unit's default limits.

It imports nothing of Euvolem's, so that it cannot share a mistake with it.
"""

import csv
import io
import math
from collections import Counter, defaultdict
from datetime import date, datetime, time, timedelta
from statistics import median

FILES = (
    "patients",
    "sessions",
    "readings",
    "labs",
    "bcm",
    "dry_weights",
    "outcomes",
    "missed_sessions",
    "alerts",
)
# By the first age of each range.
RANGES = {
    "hemoglobin": {2: (10, 12), 0: (9.5, 11.5)},
    "phosphate": {13: (3.5, 5.5), 1: (4, 6)},
    "potassium": {18: (3.5, 6)},
    "albumin": {18: (3.5, 5.2)},
}
MINUTE, HOUR = timedelta(minutes=1), timedelta(hours=1)


def recount(exports, now):
    """By (month, shift), each figure's `(name, "count")` and `(name, "of")`, and the "patients" and "sessions"."""
    tables = defaultdict(lambda: defaultdict(list))
    for name in FILES:
        for row in csv.DictReader(io.StringIO(exports[name])):
            tables[row["patient_id"]][name].append({key: _parsed(key, text) for key, text in row.items()})

    totals = defaultdict(Counter)
    for theirs in tables.values():
        for month, shift, counts in Person(theirs, now).months():
            totals[month, shift].update(counts)
    return totals


def _parsed(key, text):
    if not text:
        return None
    if key.endswith("_at") or key == "at":
        return datetime.fromisoformat(text)
    if key in ("date", "set_on", "birth_date"):
        return date.fromisoformat(text)
    try:
        return float(text)
    except ValueError:
        return text


class Person:
    def __init__(self, tables, now):
        self.tables, self.now = tables, now
        self.sessions = tables["sessions"]
        self.counts, self.shifts = defaultdict(Counter), defaultdict(list)

    def months(self):
        self.count_sessions()
        self.count_fluid()
        self.count_labs()
        self.count_doses()
        self.count_events()

        shift = ""
        for month in sorted(self.counts):
            if theirs := self.shifts[month]:
                shift = max(reversed(theirs), key=theirs.count)
            yield month, shift, self.counts[month] + Counter(patients=1)

    def tally(self, when, figure, is_counted):
        """None is for a record that puts the patient in the month, and cannot be judged."""
        counts = self.counts[f"{when:%Y-%m}"]
        if is_counted is not None:
            counts[figure, "of"] += 1
            counts[figure, "count"] += is_counted

    def age(self, when):
        born = self.tables["patients"][0]["birth_date"]
        return when.year - born.year - ((when.month, when.day) < (born.month, born.day))

    def dry_weight(self, when):
        weights = [row["dry_weight_kg"] for row in self.tables["dry_weights"] if row["set_on"] <= when.date()]
        return weights[-1] if weights else None

    def count_sessions(self):
        pressures = [(row["measured_at"], row["sbp"]) for row in self.tables["readings"] if row["sbp"]]
        for row in self.sessions:
            start, end, planned = row["started_at"], row["ended_at"], row["planned_minutes"]
            closed = end or start + 12 * HOUR
            if closed > self.now and row["post_weight_kg"] is None:
                continue

            self.counts[f"{start:%Y-%m}"]["sessions"] += 1
            shift = "m" if start.time() < time(10, 30) else "a" if start.time() < time(15, 30) else "e"
            self.shifts[f"{start:%Y-%m}"].append(shift)
            self.tally(start, "missed", False)

            age = self.age(start)
            limit = 70 + 2 * age if age <= 10 else 100 if (row["pre_sbp"] or 0) >= 160 else 90
            if during := [sbp for at, sbp in pressures if start <= at < closed.replace(second=0) + MINUTE]:
                self.tally(start, "hypotension", min(during) >= limit)

            minutes = (end - start) / MINUTE if end else planned
            if end and planned:
                self.tally(start, "shortened", planned - minutes >= 15)
            self.tally(start, "ultrafiltration", self.is_rate_safe(row, minutes))

    def is_rate_safe(self, row, minutes):
        removed, before, after = row["uf_removed_ml"], row["pre_weight_kg"], row["post_weight_kg"]
        if removed is None and before and after:
            removed = max(0, 1000 * (before - after))
        if removed is None or not minutes or minutes < 10:
            return None

        ml_per_kg = removed / (self.dry_weight(row["started_at"]) or after or before)
        rate = round(ml_per_kg / (minutes / 60), 8)
        return rate <= 13 if self.age(row["started_at"]) >= 18 else rate <= 15 and round(ml_per_kg, 8) <= 50

    def count_fluid(self):
        usable = [row for row in self.tables["bcm"] if row["review"] not in ("flagged", "rejected")]
        last = {f"{row['measured_at']:%Y-%m}": row for row in usable if self.is_pre_dialysis(row, usable)}
        for row in last.values():
            self.tally(row["measured_at"], "fluid", round(100 * row["oh_l"] / row["ecw_l"], 1) <= 15)

    def is_pre_dialysis(self, row, usable):
        at = row["measured_at"]
        for session in self.sessions:
            start = session["started_at"]
            end = session["ended_at"] or start + (session["planned_minutes"] or 240) * MINUTE
            if start + 20 * MINUTE <= at <= end + 3 * HOUR:
                return False

        first_that_day = next(each for each in usable if each["measured_at"].date() == at.date())
        return row is first_that_day or any(each["started_at"].date() == at.date() for each in self.sessions)

    def results(self, test, *, post=None):
        rows = [row for row in self.tables["labs"] if row["test"] == test and isinstance(row["value"], float)]
        chosen = [row for row in rows if post is None or (row["timing"] == "post") == post]
        return sorted((row["sampled_at"], row["value"]) for row in chosen)

    def count_labs(self):
        for test, ranges in RANGES.items():
            for at, value in _last_of_each_month(self.results(test, post=False)).values():
                limits = next((limits for first, limits in ranges.items() if self.age(at) >= first), None)
                self.tally(at, test, limits and limits[0] <= round(value, 1) <= limits[1])

    def count_doses(self):
        calculated = self.doses_from_ureas()
        last = {}
        for test in ("urr", "ktv"):
            reported = self.results(test)
            days = {at.date() for at, _ in reported}
            every = sorted(reported + [each for each in calculated[test] if each[0].date() not in days])
            last |= {month: (test, *result) for month, result in _last_of_each_month(every).items()}

        for test, at, value in last.values():
            is_enough = round(value, 2) >= 1.2 if test == "ktv" else round(value, 0) >= 65
            self.tally(at, "dose", is_enough if self.has_a_minimum(test, at.date()) else None)

    def doses_from_ureas(self):
        """Daugirdas's second formula, and the urea reduction ratio."""
        doses, before = defaultdict(list), self.results("bun", post=False)
        for at, after in self.results("bun", post=True):
            pair = [each for each in before if at - 12 * HOUR <= each[0] <= at]
            if not pair:
                continue

            ratio = after / pair[-1][1]
            doses["urr"].append((at, 100 * (1 - ratio)))
            for row in self.sessions:
                if row["started_at"].date() == at.date() and row["ended_at"] and row["post_weight_kg"]:
                    hours = (row["ended_at"] - row["started_at"]) / HOUR
                    removed = row["uf_removed_ml"] / 1000 / row["post_weight_kg"]
                    doses["ktv"].append((at, -math.log(ratio - 0.008 * hours) + (4 - 3.5 * ratio) * removed))
        return doses

    def has_a_minimum(self, test, day):
        weeks = defaultdict(dict)
        for row in self.sessions:
            days_before = (day - row["started_at"].date()).days
            if 0 <= days_before < 28:
                weeks[days_before // 7][days_before] = row["planned_minutes"]

        sizes = [len(week) for week in weeks.values()]
        if sum(size < 3 for size in sizes) >= 3 or sum(size > 3 for size in sizes) >= 3:
            return False
        return test == "ktv" or not weeks or median(median(week.values()) for week in weeks.values()) < 300

    def count_events(self):
        for row in self.tables["outcomes"]:
            if row["outcome"] == "death":
                self.tally(row["date"], "deaths", True)
        for row in self.tables["missed_sessions"]:
            self.tally(row["date"], "missed", True)

        for row in self.tables["alerts"]:
            if row["withdrawn_at"]:
                continue
            at, answered = row["at"], row["acknowledged_at"]
            self.tally(at, f"{row['cause']}-alerts", True)
            self.tally(at, "answered", bool(answered))
            self.tally(at, "answered-promptly", bool(answered) and answered - row["raised_at"] <= 5 * MINUTE)
            for action in (row["actions"] or "").split():
                self.tally(at, f"action-{action.replace('_', '-')}", True)


def _last_of_each_month(results):
    return {f"{at:%Y-%m}": (at, value) for at, value in results}
