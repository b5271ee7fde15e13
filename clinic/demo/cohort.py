"""Who the patients are, and the hidden traits that set each apart."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from clinic.demo.clock import YEAR_DAYS, Clock
from clinic.demo.size import Size

TREES = (
    "Alder Ash Aspen Beech Birch Cedar Cherry Cypress Elder Elm Fir Hazel Holly Juniper Larch Laurel Linden "
    "Maple Myrtle Oak Olive Pine Poplar Rowan Spruce Sycamore Walnut Willow Yew"
)
BIRDS = "Avocet Crane Dove Finch Heron Ibis Kestrel Lark Linnet Merlin Oriole Plover Robin Swift Teal Wren"
# Of past patients, those whose admission was their first dialysis.
INCIDENT_SHARE = 0.4


@dataclass(frozen=True)
class Cohort:
    """One element a patient: current adults, then children, then past patients.

    Ages and years on dialysis are as at admission. Traits without a unit are standard normal.
    """

    patient_id: pl.Series
    current: np.ndarray
    child: np.ndarray
    has_feed: np.ndarray
    admitted_day: np.ndarray
    age: np.ndarray
    years_on_dialysis: np.ndarray
    female: np.ndarray
    diabetes: np.ndarray
    height_cm: np.ndarray
    weight_kg: np.ndarray
    frailty: np.ndarray

    def __len__(self) -> int:
        return len(self.patient_id)

    @property
    def age_today(self) -> np.ndarray:
        return self.age - self.admitted_day / YEAR_DAYS


def draw_cohort(size: Size, rng: np.random.Generator) -> Cohort:
    count = size.current_patients + size.past_patients
    number = np.arange(count)
    current = number < size.current_patients
    child = current & (number >= size.current_patients - size.children)
    # Spread evenly, so that even a small unit has its share of chairs with no feed.
    has_feed = np.floor((number + 1) * size.unfed_share) == np.floor(number * size.unfed_share)

    # Past patients were admitted together, as in the mortality paper. A few current adults are new.
    admitted_day = np.where(
        current, -size.session_days - rng.integers(1, 700, count), -rng.integers(2200, 2400, count)
    )
    newcomer = current & ~child & (number % 16 == 15)
    admitted_day[newcomer] = -rng.integers(5, size.session_days, newcomer.sum())

    age = np.where(child, rng.uniform(5, 13, count), rng.normal(60, 12.5, count).clip(22, 88))
    female = rng.random(count) < 0.55
    diabetes = ~child & (rng.random(count) < 0.26)
    years = np.where(child, rng.uniform(0, 1.5, count), np.minimum(rng.gamma(3, 2.1, count), age - 18))
    incident = ~current & (rng.random(count) < INCIDENT_SHARE)
    years[newcomer | incident] = 0

    child_height = 80 + 5.2 * np.minimum(age - admitted_day / YEAR_DAYS, 16)
    height = np.where(child, child_height, np.where(female, 158, 170)) + rng.normal(0, 6, count)
    bmi = np.where(child, 17 * rng.lognormal(0, 0.08, count), 22.8 * rng.lognormal(0, 0.125, count))
    frailty = 0.45 * (age - 60) / 12.5 * ~child + 0.5 * (diabetes - 0.26) + rng.normal(0, 0.87, count)

    return Cohort(
        patient_id=pl.Series([f"DEMO-{n + 1:03d}" for n in number]),
        current=current,
        child=child,
        has_feed=has_feed,
        admitted_day=admitted_day,
        age=age,
        years_on_dialysis=years,
        female=female,
        diabetes=diabetes,
        height_cm=height.round(),
        weight_kg=bmi * (height / 100) ** 2,
        frailty=frailty,
    )


def patients_table(cohort: Cohort, clock: Clock) -> pl.DataFrame:
    # The two lists' lengths share no factor, so a full name is slow to come round again.
    number = np.arange(len(cohort))
    return pl.DataFrame(
        {
            "patient_id": cohort.patient_id,
            "birth_date": clock.dates(cohort.admitted_day - cohort.age * YEAR_DAYS),
            "family_name": "Demo-" + pl.Series(np.take(TREES.split(), number * 12, mode="wrap")),
            "given_name": np.take(BIRDS.split(), number, mode="wrap"),
            "sex": np.where(cohort.female, "F", "M"),
            "diabetes": cohort.diabetes,
            "first_dialysis_date": clock.dates(cohort.admitted_day - cohort.years_on_dialysis * YEAR_DAYS),
            "admitted_date": clock.dates(cohort.admitted_day),
            "height_cm": cohort.height_cm,
        }
    ).with_columns(unit=pl.lit(None, pl.String))
