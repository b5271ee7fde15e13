"""The training cohort as the explorer needs it: one row a patient, whatever their sessions and labs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from predictors.prognosis.factors import FACTORS

RISK_GROUP = "risk_group"
NOT_RECORDED = 9


@dataclass(frozen=True)
class Study:
    """Its fields are JSON values, so `Study(**stored)` restores it from a report."""

    patient_ids: list[str]
    entered: list[str]
    days: list[int]
    # One digit a patient. A level is 0 under a factor's cut and 1 from it up, or the out-of-fold risk group.
    died: str
    levels: dict[str, str]

    @classmethod
    def of(cls, rows: pl.DataFrame, risk_groups: np.ndarray) -> Self:
        def digits(values: pl.Series) -> str:
            return values.cast(pl.Int8).fill_null(NOT_RECORDED).cast(pl.String).str.join().item()

        levels = {RISK_GROUP: digits(pl.Series(risk_groups))} | {
            code: digits(rows[code] >= factor.cut) for code, factor in FACTORS.items() if rows[code].count()
        }
        entered = rows["at"].dt.date().cast(pl.String).to_list()
        return cls(
            rows["patient_id"].to_list(), entered, rows["days"].to_list(), digits(rows["died"]), levels
        )

    def columns(self, by: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each patient's day of entry, days of follow-up, whether they died, and their level of `by`."""
        died, level = (
            np.frombuffer(text.encode(), np.uint8) - ord("0") for text in (self.died, self.levels[by])
        )
        return np.array(self.entered, "datetime64[D]"), np.array(self.days, float), died == 1, level
