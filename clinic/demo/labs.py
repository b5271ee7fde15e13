"""Blood tests: each patient's usual levels, and the panels that sample them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from clinic.demo.clock import DAY, Clock
from clinic.demo.cohort import Cohort
from clinic.demo.schedule import SESSIONS_A_MONTH
from clinic.demo.treatment import Treatment
from predictors.dialysis import adequacy
from predictors.schema.variables import LAB_TESTS


class Analyte(NamedTuple):
    """A log-normal level. Spreads are SDs of the logarithm; `frailty` is the correlation with that trait."""

    median: float
    between_patients: float
    between_panels: float
    frailty: float

    def value_at(self, score: np.ndarray) -> np.ndarray:
        """The usual value of a patient with this standard score."""
        return self.median * np.exp(self.between_patients * score)

    def score_of(self, value: float) -> float:
        return np.log(value / self.median) / self.between_patients


ANALYTES = {
    "hemoglobin": Analyte(10.64, 0.10, 0.05, -0.25),
    "albumin": Analyte(3.92, 0.075, 0.035, -0.55),
    "creatinine": Analyte(10.45, 0.20, 0.07, -0.55),
    "bun": Analyte(68.7, 0.19, 0.12, -0.25),
    "potassium": Analyte(4.95, 0.10, 0.065, -0.2),
    "sodium": Analyte(138, 0.015, 0.012, -0.15),
    "bicarbonate": Analyte(22.5, 0.08, 0.07, 0.1),
    "calcium": Analyte(9.15, 0.065, 0.035, -0.15),
    "phosphate": Analyte(4.8, 0.22, 0.15, -0.2),
    "crp": Analyte(4.0, 0.7, 0.55, 0.4),
    "pth": Analyte(205.6, 0.7, 0.25, -0.05),
    "ferritin": Analyte(412.7, 0.5, 0.22, 0.15),
    "tsat": Analyte(27, 0.2, 0.14, -0.15),
    "cardiothoracic_ratio": Analyte(0.5, 0.095, 0.025, 0.35),
    "ktv": Analyte(1.67, 0.135, 0.06, -0.05),
}
QUARTERLY = ["pth", "ferritin", "tsat", "cardiothoracic_ratio"]
ARCHIVE_INTERVAL_DAYS = 182
LOST_SHARE = 0.015
# A passing crisis, such as a bleed or a dietary lapse: the test, its share of panels, and the range reached.
CRISES = [
    ("potassium", 0.008, (6.6, 7.8)),
    ("potassium", 0.003, (2.6, 3.2)),
    ("hemoglobin", 0.006, (5.8, 7.4)),
    ("phosphate", 0.005, (9.0, 12.0)),
    ("phosphate", 0.003, (1.1, 1.9)),
    ("calcium", 0.002, (11.8, 13.2)),
]


def draw_levels(cohort: Cohort, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Each patient's usual level of each test, as a standard score."""
    return {
        test: rng.normal(analyte.frailty * cohort.frailty, np.sqrt(1 - analyte.frailty**2)).clip(-3, 3)
        for test, analyte in ANALYTES.items()
    }


def labs_table(
    cohort: Cohort,
    levels: dict[str, np.ndarray],
    treatment: Treatment,
    last_day: np.ndarray,
    clock: Clock,
    rng: np.random.Generator,
) -> pl.DataFrame:
    """Monthly panels at sessions, and two a year from admission to each patient's `last_day` before those."""
    panels = pl.concat([_archive_panels(cohort, last_day, clock), _session_panels(treatment, clock)])
    patient, start, minutes, uf_share, full = (column.to_numpy() for column in panels)
    values = _draw_results(cohort, levels, patient, rng)
    after = _clearance(values["bun"], values.pop("ktv"), minutes / 60, uf_share)

    def rows(test: str, value: np.ndarray | pl.Series, timing: str | None, at: np.ndarray) -> pl.DataFrame:
        return pl.DataFrame({"patient": patient, "sampled_at": clock.timestamps(at)}).with_columns(
            test=pl.lit(test),
            value=value,
            unit=pl.lit(LAB_TESTS[test].unit or None, pl.String),
            timing=pl.lit(timing, pl.String),
        )

    results = [
        rows(test.name, test, "post" if test.name == "bun" else None, start + minutes) for test in after
    ]
    for test, value in values.items():
        lost = (test != "bun") & (rng.random(len(full)) < LOST_SHARE)
        timing = None if test == "cardiothoracic_ratio" else "pre"
        results.append(rows(test, value, timing, start - 5).filter((full | (test not in QUARTERLY)) & ~lost))
    labs = pl.concat(results).sort("patient", "sampled_at", "test")
    return labs.select(cohort.patient_id[labs["patient"]].alias("patient_id"), pl.exclude("patient"))


def _draw_results(
    cohort: Cohort, levels: dict[str, np.ndarray], patient: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Every test's result in a panel for each of `patient`."""
    count = len(patient)
    values = {}
    for test, analyte in ANALYTES.items():
        noise = analyte.between_panels * rng.normal(size=count).clip(-3, 3)
        values[test] = analyte.value_at(levels[test][patient]) * np.exp(noise)
    values["creatinine"] *= np.where(cohort.child[patient], 0.65, 1)

    for test, share, (lowest, highest) in CRISES:
        in_crisis = rng.random(count) < share
        values[test][in_crisis] = rng.uniform(lowest, highest, in_crisis.sum())

    return {test: value.round(LAB_TESTS[test].decimals) for test, value in values.items()}


def _clearance(pre_bun: np.ndarray, aim: np.ndarray, hours: np.ndarray, uf_share: np.ndarray) -> pl.DataFrame:
    """The post-dialysis urea that gives a Kt/V near `aim`, with the Kt/V and URR that follow from it."""
    post_bun = pre_bun * (np.exp(3.1 * uf_share - aim) + 0.008 * hours)
    pre, post = pl.lit(pre_bun), pl.lit(post_bun.round())
    return pl.select(
        bun=post,
        ktv=adequacy.ktv(pre, post, pl.lit(hours), pl.lit(uf_share), post_kg=pl.lit(1)).round(2),
        urr=adequacy.urr(pre, post).round(),
    )


def _archive_panels(cohort: Cohort, last_day: np.ndarray, clock: Clock) -> pl.DataFrame:
    since_admission = np.arange(0, -cohort.admitted_day.min(), ARCHIVE_INTERVAL_DAYS)
    days = cohort.admitted_day[:, None] + since_admission
    patient, panel = np.nonzero(days < last_day[:, None])
    return pl.DataFrame(
        {"patient": patient, "start": clock.minutes(days[patient, panel], 8 * 60)}
    ).with_columns(minutes=pl.lit(240, pl.Int64), uf_share=0.038, full=True)


def _session_panels(treatment: Treatment, clock: Clock) -> pl.DataFrame:
    schedule, sessions = treatment.schedule, treatment.sessions
    panels = pl.DataFrame(
        {
            "patient": schedule.patient,
            "start": schedule.start,
            "minutes": schedule.minutes,
            "uf_share": sessions["uf_removed_ml"] / 1000 / sessions["post_weight_kg"],
        }
    )
    # The laboratory reports the next day.
    reported = panels.filter(~schedule.away & (schedule.end < clock.now - DAY))
    turn = pl.int_range(pl.len()).over("patient")
    return reported.filter(turn % SESSIONS_A_MONTH == 0).with_columns(full=turn % 3 == 0)
