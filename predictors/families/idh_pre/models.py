"""The fitted models and the baseline. Each predicts a column for every definition, NaN where it cannot say."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.special import bdtrc, expit, logit

from predictors.estimators.calibration import CalibratedClassifier
from predictors.estimators.preparation import Preparation, ranges
from predictors.estimators.signed_logistic import SignedLogistic
from predictors.hypotension.definitions import ACTED_ON, ADULT_NADIR_LIMIT, DEFINITIONS
from predictors.storage import storable

HEADLINE = "fall20"
# A definition gets a model only with this many sessions on each side of it.
MIN_EVENTS = 10
# From a typical pre-dialysis systolic down to the hypotension limit, in mmHg.
TYPICAL_HEADROOM = 50


@storable("idh_pre.experience")
@dataclass(frozen=True)
class Experience:
    """What the training sessions spanned, and how often each event happened in them."""

    ranges: dict[str, tuple[float, float]]
    event_rates: dict[str, float]
    # Whether the goals may be those left after staff had lowered them, and not those that sessions began with.
    has_edited_goals: bool = False

    @classmethod
    def of(cls, rows: pl.DataFrame) -> Self:
        labels = {name: rows[name].drop_nulls().to_numpy() for name in DEFINITIONS}
        return cls(
            ranges(rows, ["age", "pre_sbp", "uf_rate"]),
            {name: float(values.mean()) for name, values in labels.items() if len(values)},
            _goals_look_edited(rows),
        )

    def recent_rates(self, rows: pl.DataFrame) -> np.ndarray:
        """The patient's event rate over 12 sessions, or the unit's for a patient with none."""
        rates = rows.select(
            (pl.col(f"{name}_events") / pl.col(f"{name}_sessions")).fill_null(
                self.event_rates.get(name, np.nan)
            )
            for name in DEFINITIONS
        )
        return _where_defined(rows, rates.to_numpy(writable=True))


def _goals_look_edited(rows: pl.DataFrame) -> bool:
    """Whether a short goal was met exactly more often, beyond chance, in sessions with a low than in the rest.

    A low interrupts removal, so a goal that stands as it was set is then met less often.
    """
    known = rows.drop_nulls(["goal_looks_cut", ACTED_ON])
    with_low = known.filter(pl.col(ACTED_ON))["goal_looks_cut"].to_numpy()
    without = known.filter(~pl.col(ACTED_ON))["goal_looks_cut"].to_numpy()
    if not with_low.any():
        return False

    usual_share = (without.sum() + 1) / (len(without) + 2)
    chance_of_as_many = bdtrc(with_low.sum() - 1, len(with_low), usual_share)
    return bool(chance_of_as_many < 0.05)


@storable("idh_pre.recent_rate")
@dataclass(frozen=True)
class SimpleRule:
    """The baseline: a logistic regression on the patient's recent event rate and today's systolic."""

    # For each definition, an intercept and a slope for each of `_rule_inputs`.
    lines: dict[str, np.ndarray]
    experience: Experience

    @classmethod
    def fit(cls, rows: pl.DataFrame) -> Self:
        experience, lines = Experience.of(rows), {}
        for name, known in learnable(rows):
            inputs = _rule_inputs(known, name, experience)
            regression = SignedLogistic(penalty=1.0, monotone=[1, 1])
            lines[name] = regression.fit_uncalibrated(inputs, known[name].to_numpy()).coefficients_
        return cls(lines, experience)

    @property
    def inputs(self) -> set[str]:
        return {"pre_sbp"} if any(line[-1] for line in self.lines.values()) else set()

    def predict(self, rows: pl.DataFrame) -> np.ndarray:
        risks = {
            name: expit(line[0] + _rule_inputs(rows, name, self.experience) @ line[1:])
            for name, line in self.lines.items()
        }
        return _side_by_side(rows, risks)

    def baseline(self, rows: pl.DataFrame) -> np.ndarray:
        return self.predict(rows)


def _rule_inputs(rows: pl.DataFrame, definition: str, experience: Experience) -> np.ndarray:
    """The recent rate's log-odds, and the systolic in tens of mmHg, each signed so that more is riskier."""
    events, sessions = (rows[f"{definition}_{n}"].fill_null(0).to_numpy() for n in ("events", "sessions"))
    # With one more session at the unit's rate, none of the last 12 is not 0%, nor one of one 100%.
    odds = logit((events + experience.event_rates[definition]) / (sessions + 1))

    # A high start makes a fall likely, and a low start a low.
    if definition == "nadir90":
        systolic = TYPICAL_HEADROOM - rows["start_over_limit"]
    else:
        systolic = rows["pre_sbp"] - (ADULT_NADIR_LIMIT + TYPICAL_HEADROOM)
    return np.column_stack([odds, systolic.to_numpy() / 10])


@storable("idh_pre.part")
@dataclass(frozen=True)
class Part:
    """The model of one definition."""

    preparation: Preparation
    classifier: CalibratedClassifier

    def inputs(self, rows: pl.DataFrame) -> np.ndarray:
        return prepared(self.preparation, rows)

    def risk(self, rows: pl.DataFrame) -> np.ndarray:
        return self.classifier.predict_proba(self.inputs(rows))[:, 1]


@storable("idh_pre.risk_model")
@dataclass(frozen=True)
class RiskModel:
    parts: dict[str, Part]
    experience: Experience
    # None in a model from release 0.1.0, whose report sets it against the recent rate alone.
    simple_rule: SimpleRule | None

    @property
    def inputs(self) -> set[str]:
        return {name for part in self.parts.values() for name in part.preparation.columns}

    def predict(self, rows: pl.DataFrame) -> np.ndarray:
        return _side_by_side(rows, {name: part.risk(rows) for name, part in self.parts.items()})

    def baseline(self, rows: pl.DataFrame) -> np.ndarray:
        return self.simple_rule.predict(rows) if self.simple_rule else self.experience.recent_rates(rows)


def _side_by_side(rows: pl.DataFrame, risks: dict[str, np.ndarray]) -> np.ndarray:
    risks = {name: np.full(len(rows), np.nan) for name in DEFINITIONS} | risks
    # Every systolic fall is also a systolic-or-MAP fall.
    risks["fall20_map10"] = np.maximum(risks["fall20_map10"], risks["fall20"])
    return _where_defined(rows, np.column_stack(list(risks.values())))


def _where_defined(rows: pl.DataFrame, risks: np.ndarray) -> np.ndarray:
    risks[rows["pre_dbp"].is_null().to_numpy(), list(DEFINITIONS).index("fall20_map10")] = np.nan
    return risks


def prepared(preparation: Preparation, rows: pl.DataFrame) -> np.ndarray:
    """Standardised, and held within the training range so that a stray value cannot drive the risk."""
    values = np.clip(preparation.imputed(rows), preparation.lowest, preparation.highest)
    return (values - preparation.mean) / preparation.scale


def rarer_outcome(rows: pl.DataFrame, definition: str) -> int:
    """How many sessions lie on the less common side of the definition."""
    events = int(rows[definition].sum())
    return min(events, rows[definition].count() - events)


def learnable(rows: pl.DataFrame) -> list[tuple[str, pl.DataFrame]]:
    """The definitions with enough sessions on each side, and the sessions that each one labels."""
    return [(name, rows.drop_nulls(name)) for name in DEFINITIONS if rarer_outcome(rows, name) >= MIN_EVENTS]
