"""The methods that compete. Each predicts a column for every definition, NaN where it cannot say."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import polars as pl
from scipy.special import expit, logit

from predictors.estimators.calibrated_booster import CalibratedBooster, CalibratedClassifier, platt
from predictors.estimators.preparation import Preparation
from predictors.estimators.signed_logistic import SignedLogistic
from predictors.families.idh_pre.inputs import FEATURES, PUBLISHED, RATE, RECORD, SLOW, TODAY
from predictors.family import BASELINE, Candidate, Options
from predictors.hypotension.definitions import DEFINITIONS
from predictors.selection.balanced_fitness import Objective, SubsetJudge
from predictors.storage import storable

HEADLINE = "fall20"
# A definition gets a model only with this many sessions on each side of it.
FEWEST_EVENTS = 10

SWARMS: dict[str, tuple[str, Objective]] = {
    "pso-recall": ("pso", "recall"),
    "gwo-recall": ("gwo", "recall"),
    "pso-f1": ("pso", "f1"),
    "gwo-f1": ("gwo", "f1"),
}


@storable("idh_pre.experience")
@dataclass(frozen=True)
class Experience:
    """What the training sessions spanned, and how often each event happened in them."""

    ranges: dict[str, tuple[float, float]]
    event_rates: dict[str, float]

    @classmethod
    def of(cls, rows: pl.DataFrame) -> Self:
        spans = {name: rows[name].drop_nulls().to_numpy() for name in ("age", "pre_sbp", "uf_rate")}
        labels = {name: rows[name].drop_nulls().to_numpy() for name in DEFINITIONS}
        return cls(
            {
                name: (float(values.min()), float(values.max()))
                for name, values in spans.items()
                if len(values)
            },
            {name: float(values.mean()) for name, values in labels.items() if len(values)},
        )

    def recent_rates(self, rows: pl.DataFrame) -> np.ndarray:
        """The baseline: the patient's event rate over 12 sessions, or the unit's for a patient with none."""
        rates = rows.select(
            (pl.col(f"{name}_events") / pl.col(f"{name}_sessions")).fill_null(
                self.event_rates.get(name, np.nan)
            )
            for name in DEFINITIONS
        )
        return _where_defined(rows, rates.to_numpy(writable=True))


@storable("idh_pre.recent_rate")
@dataclass(frozen=True)
class RecentRate:
    """The baseline as a probability: none of the last 12 does not mean 0%, nor one of one 100%."""

    # For each definition, an intercept and a slope on `_odds`.
    lines: dict[str, np.ndarray]
    experience: Experience

    @classmethod
    def fit(cls, rows: pl.DataFrame) -> Self:
        experience, lines = Experience.of(rows), {}
        for name, known in _learnable(rows):
            lines[name] = platt(known[name].to_numpy(), _odds(known, name, experience))
        return cls(lines, experience)

    @property
    def inputs(self) -> set[str]:
        return set()

    def predict(self, rows: pl.DataFrame) -> np.ndarray:
        risks = {
            name: expit(intercept + slope * _odds(rows, name, self.experience))
            for name, (intercept, slope) in self.lines.items()
        }
        return _side_by_side(rows, risks)


def _odds(rows: pl.DataFrame, definition: str, experience: Experience) -> np.ndarray:
    """Log-odds of the patient's recent rate, with one more session at the unit's rate."""
    events, sessions = (rows[f"{definition}_{n}"].fill_null(0).to_numpy() for n in ("events", "sessions"))
    return logit((events + experience.event_rates[definition]) / (sessions + 1))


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

    @property
    def inputs(self) -> set[str]:
        return {name for part in self.parts.values() for name in part.preparation.columns}

    def predict(self, rows: pl.DataFrame) -> np.ndarray:
        return _side_by_side(rows, {name: part.risk(rows) for name, part in self.parts.items()})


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


def _learnable(rows: pl.DataFrame) -> list[tuple[str, pl.DataFrame]]:
    """The definitions with enough sessions on each side, and the sessions that each one labels."""
    return [
        (name, rows.drop_nulls(name)) for name in DEFINITIONS if rarer_outcome(rows, name) >= FEWEST_EVENTS
    ]


def offered(definition: str, options: Options) -> list[str]:
    """The inputs that a definition's model may use."""
    return PUBLISHED if options.protocol == "published" else [*RECORD[definition], *RATE, *TODAY, *SLOW]


def prepare(rows: pl.DataFrame, columns: Sequence[str]) -> Preparation:
    # A unit that began charting something lately should still gain from it.
    return Preparation.fit(rows, columns, least_present=0.2)


def booster(columns: Sequence[str], options: Options) -> CalibratedBooster:
    signs = _signs(columns, options)
    return CalibratedBooster(
        trees=60, depth=3, learning_rate=0.1, balanced=True, monotone=signs, seed=options.seed
    )


def logistic(columns: Sequence[str], options: Options, rows: pl.DataFrame) -> SignedLogistic:
    sessions_each = len(rows) / rows["patient_id"].n_unique()
    penalty = [10.0 + 10.0 * sessions_each * (name in SLOW) for name in columns]
    return SignedLogistic(penalty, _signs(columns, options))


def _signs(columns: Sequence[str], options: Options) -> list[int] | None:
    return None if options.protocol == "published" else [FEATURES[name].sign for name in columns]


def judge(rows: pl.DataFrame, options: Options) -> tuple[Preparation, SubsetJudge]:
    """The headline definition's usable inputs, and a judge of their subsets."""
    preparation = prepare(rows, offered(HEADLINE, options))
    trees = booster(preparation.columns, options)
    return preparation, SubsetJudge(prepared(preparation, rows), rows[HEADLINE].to_numpy(), trees)


def fit(method: str, options: Options, rows: pl.DataFrame) -> RiskModel:
    dropped = _dropped_by_swarm(method, options, rows) if method in SWARMS else set()
    parts = {}
    for definition, known in _learnable(rows):
        # The search judged the headline's inputs. It says nothing of what another definition's record adds.
        spared = {} if definition == HEADLINE else RECORD[definition]
        wanted = [name for name in offered(definition, options) if name not in dropped or name in spared]
        preparation = prepare(known, wanted)
        columns = preparation.columns
        classifier = logistic(columns, options, known) if method == "logistic" else booster(columns, options)
        classifier.fit(prepared(preparation, known), known[definition].to_numpy())
        parts[definition] = Part(preparation, classifier)
    return RiskModel(parts, Experience.of(rows))


def _dropped_by_swarm(method: str, options: Options, rows: pl.DataFrame) -> set[str]:
    preparation, subsets = judge(rows, options)
    kept = subsets.select(*SWARMS[method], seed=options.seed).subset
    dropped = {name for name, keep in zip(preparation.columns, kept, strict=True) if not keep}
    # The rate is what the team can change today, so a model that serves always keeps it.
    return dropped if options.protocol == "published" else dropped - set(RATE)


def method_label(method: str) -> str:
    if method in SWARMS:
        swarm, objective = SWARMS[method]
        return f"XGBoost, {swarm.upper()} selection for {'F1' if objective == 'f1' else objective}"
    return {"logistic": "Logistic regression", "xgboost": "XGBoost, all inputs"}[method]


def candidates(options: Options) -> dict[str, Candidate]:
    published = options.protocol == "published"
    contenders = ["pso-recall"] if published else ["logistic", "xgboost", "pso-recall"]
    methods = {
        method: Candidate(
            method_label(method),
            partial(fit, method, options),
            "contender" if method in contenders else "alternative",
        )
        for method in ("logistic", "xgboost", *SWARMS)
    }
    baseline = Candidate(
        "The patient's rate over 12 sessions, calibrated",
        RecentRate.fit,
        "alternative" if published else "contender",
    )
    return {**methods, BASELINE: baseline}
