"""What befalls patients between sessions: hospital stays, months of tissue change, and spells of overload."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from clinic.demo.clock import YEAR_DAYS, Clock
from clinic.demo.cohort import Cohort
from clinic.demo.size import Size

STAYS_A_YEAR = 1.85
MEDIAN_STAY_DAYS = 5
TISSUE_LOST_A_DAY = 0.0017
MAX_TISSUE_LOST = 0.08
REGAIN_HALF_LIFE_DAYS = 90
TISSUE_CHANGES_A_YEAR = 0.3
OVERLOAD_SPELLS_A_YEAR = 0.5
OVERLOAD_BUILD_DAYS, OVERLOAD_CLEAR_DAYS = 10, 7


@dataclass(frozen=True)
class Episodes:
    """Each frame has a row an episode: `patient`, `first_day`, `last_day` and a signed `weight_share`.

    The methods give a grid of current patients by `days`.
    """

    patient_count: int
    days: np.ndarray
    hospital_stays: pl.DataFrame
    tissue_changes: pl.DataFrame
    overload_spells: pl.DataFrame

    def in_hospital(self) -> np.ndarray:
        grid = self._blank().astype(bool)
        for patient, first_day, last_day, _ in self.hospital_stays.iter_rows():
            grid[patient] |= (self.days >= first_day) & (self.days <= last_day)
        return grid

    def tissue_lost_in_hospital(self) -> np.ndarray:
        """The share of dry weight that stays have taken, and that has not yet come back."""
        grid = self._blank()
        for patient, first_day, last_day, share in self.hospital_stays.iter_rows():
            still_lost = 0.5 ** (np.maximum(self.days - last_day, 0) / REGAIN_HALF_LIFE_DAYS)
            grid[patient] -= share * self._ramp(first_day - 1, last_day) * still_lost
        return grid

    def tissue_change(self) -> np.ndarray:
        """The share of dry weight gained or lost for good."""
        grid = self._blank()
        for patient, first_day, last_day, share in self.tissue_changes.iter_rows():
            grid[patient] += share * self._ramp(first_day, last_day)
        return grid

    def fluid_left_on(self) -> np.ndarray:
        """The share of dry weight by which sessions end above the prescription, in a spell of overload."""
        grid = self._blank()
        for patient, first_day, last_day, share in self.overload_spells.iter_rows():
            built = self._ramp(first_day, first_day + OVERLOAD_BUILD_DAYS)
            cleared = self._ramp(last_day - OVERLOAD_CLEAR_DAYS, last_day)
            grid[patient] = np.maximum(grid[patient], share * (built - cleared))
        return grid

    def table(self, cohort: Cohort, clock: Clock) -> pl.DataFrame:
        """The episodes that have begun, by patient and date."""
        episodes = pl.concat(
            [
                self.hospital_stays.with_columns(episode=pl.lit("hospital_stay")),
                self.tissue_changes.with_columns(episode=pl.lit("tissue_change")),
                self.overload_spells.with_columns(episode=pl.lit("overload_spell")),
            ]
        ).sort("patient", "first_day", "episode")
        return pl.DataFrame(
            {
                "patient_id": cohort.patient_id[episodes["patient"]],
                "episode": episodes["episode"],
                "first_date": clock.dates(episodes["first_day"].to_numpy()),
                "last_date": clock.dates(episodes["last_day"].to_numpy()),
                "weight_share": episodes["weight_share"],
            }
        )

    def _blank(self) -> np.ndarray:
        return np.zeros((self.patient_count, len(self.days)))

    def _ramp(self, from_day: int, to_day: int) -> np.ndarray:
        return np.interp(self.days, [from_day, to_day], [0, 1])


def draw_episodes(size: Size, cohort: Cohort, rng: np.random.Generator) -> Episodes:
    count = size.current_patients
    # Every record opens with a few ordinary days, so that an episode has something to depart from.
    earliest_day = np.maximum(cohort.admitted_day[:count], -size.session_days) + 4

    return Episodes(
        patient_count=count,
        days=np.arange(-size.session_days, 3),
        hospital_stays=_hospital_stays(earliest_day, cohort.frailty[:count], rng),
        tissue_changes=_tissue_changes(earliest_day, cohort.child[:count], rng),
        overload_spells=_overload_spells(earliest_day, rng),
    )


def _hospital_stays(earliest_day: np.ndarray, frailty: np.ndarray, rng: np.random.Generator) -> pl.DataFrame:
    """The frail are admitted more often, and a longer stay takes more tissue. All are home by yesterday."""
    stays_a_year = STAYS_A_YEAR * np.exp(0.3 * frailty)
    # The first patient has the holiday that the sample session sheet is made of.
    stays_a_year[0] = 0
    patient, first_day = _onsets(earliest_day, stays_a_year, rng)

    length = np.ceil(rng.lognormal(np.log(MEDIAN_STAY_DAYS), 0.85, len(patient))).clip(2, 45).astype(int)
    lost = np.minimum(TISSUE_LOST_A_DAY * length * rng.lognormal(-0.125, 0.5, len(patient)), MAX_TISSUE_LOST)
    stays = _frame(patient, first_day, length, -lost).sort("patient", "first_day", maintain_order=True)

    last_discharge = pl.col("last_day").cum_max().shift().over("patient")
    was_at_home = (pl.col("first_day") > last_discharge).fill_null(True)
    return stays.filter(was_at_home, pl.col("last_day") < -1)


def _tissue_changes(earliest_day: np.ndarray, child: np.ndarray, rng: np.random.Generator) -> pl.DataFrame:
    """Adults waste twice as often as they put on flesh."""
    patient, first_day = _onsets(earliest_day, TISSUE_CHANGES_A_YEAR * ~child, rng)
    count = len(patient)
    share = rng.uniform(0.03, 0.08, count) * rng.choice([-1, -1, 1], count)
    return _frame(patient, first_day, rng.integers(60, 181, count), share)


def _overload_spells(earliest_day: np.ndarray, rng: np.random.Generator) -> pl.DataFrame:
    patient, first_day = _onsets(earliest_day, OVERLOAD_SPELLS_A_YEAR, rng)
    count = len(patient)
    return _frame(patient, first_day, rng.integers(21, 57, count), rng.uniform(0.025, 0.075, count))


def _onsets(
    earliest_day: np.ndarray, rate_a_year: np.ndarray | float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Patients and days, drawn at random between each patient's `earliest_day` and today."""
    counts = rng.poisson(rate_a_year * -earliest_day / YEAR_DAYS)
    patient = np.repeat(np.arange(len(counts)), counts)
    return patient, rng.integers(earliest_day[patient], 0)


def _frame(patient: np.ndarray, first_day: np.ndarray, length: np.ndarray, share: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "patient": patient,
            "first_day": first_day,
            "last_day": first_day + length - 1,
            "weight_share": share,
        }
    )
