import numpy as np
import polars as pl
import pytest

from clinic.demo.cohort import draw_cohort
from clinic.demo.hazards import true_hazards
from clinic.demo.labs import ANALYTES
from clinic.demo.size import TINY
from tests.clinic.demo.units import with_truth


@pytest.fixture(scope="module")
def past(adults):
    return (
        with_truth(adults, "patients")
        .join(adults.tables["outcomes"], on="patient_id")
        .with_columns(
            years=(pl.col("date") - pl.col("admitted_date")).dt.total_days() / 365.25,
            incident=pl.col("first_dialysis_date") == pl.col("admitted_date"),
        )
    )


@pytest.mark.parametrize(
    ("start", "end", "rio"), [(0, 0.25, 0.42), (0.25, 0.5, 0.22), (0.5, 1, 0.16), (1, 2, 0.116)]
)
def test_new_patients_die_at_about_the_rates_of_the_rio_cohort(past, start, end, rio):
    incident = past.filter("incident")
    deaths = incident.filter(pl.col("years").is_between(start, end), outcome="death")
    years_at_risk = (incident["years"] - start).clip(0, end - start).sum()
    assert len(deaths) / years_at_risk == pytest.approx(rio, rel=0.25)


def test_the_true_risk_is_the_share_who_die_within_a_year(past):
    risk = pl.col("true_risk_1y_at_admission")
    died = (pl.col("outcome") == "death") & (pl.col("years") <= 1)
    groups = past.group_by("incident", high=risk > risk.median().over("incident")).agg(
        true=risk.mean(), observed=died.mean()
    )
    np.testing.assert_allclose(groups["observed"], groups["true"], atol=0.025)


def test_those_transplanted_were_the_least_likely_to_die(past):
    log_hazard = dict(past.group_by("outcome").agg(pl.col("true_log_hazard").mean()).rows())
    assert log_hazard["transplant"] < log_hazard["transfer"] - 0.3


@pytest.mark.parametrize(
    ("test", "low", "best", "high"),
    [("potassium", 3, 5, 7), ("hemoglobin", 7, 11.5, 15), ("phosphate", 2, 4.5, 9), ("calcium", 7, 9.5, 12)],
)
def test_both_ends_of_a_lab_carry_risk(test, low, best, high):
    cohort = draw_cohort(TINY, np.random.default_rng(0))

    def log_hazard(value):
        levels = {name: np.zeros(len(cohort)) for name in ANALYTES}
        levels[test] += ANALYTES[test].score_of(value)
        return true_hazards(cohort, levels).log_hazard.mean()

    assert min(log_hazard(low), log_hazard(high)) > log_hazard(best) + 0.2


def test_a_few_results_are_dangerous(adults):
    potassium = adults.tables["labs"].filter(test="potassium")["value"]
    hemoglobin = adults.tables["labs"].filter(test="hemoglobin")["value"]
    for dangerous in (potassium >= 7, potassium < 3, hemoglobin < 7):
        assert 0.001 < dangerous.mean() < 0.02
