"""What a model learns from, and how it is held out and judged."""

import numpy as np
import polars as pl
from sklearn.model_selection import StratifiedKFold

from predictors.families.idh_pre.hour_zero import current_session, session_features
from predictors.families.idh_pre.models import HEADLINE, MIN_EVENTS, rarer_outcome
from predictors.family import CannotTrain, Options, require
from predictors.history import History
from predictors.hypotension.definitions import ACTED_ON, DEFINITIONS
from predictors.hypotension.labels import SESSION_KEY, label_sessions
from predictors.numerics.arrays import Split
from predictors.numerics.splits import latest_share
from predictors.reporting.readiness import Count

OUTCOME = tuple(DEFINITIONS)
MIN_SESSIONS = 200
MIN_OF_EACH = 30
# The paper had 68,574. Older sessions still supply each patient's record.
MAX_SESSIONS = 100_000
# Inputs are wide, so they are worked out for this many patients at a time.
BLOCK_PATIENTS = 250
# A running session has had no event yet, which is not the same as having none.
_FINISHED = pl.col("ended_at").is_not_null() | (
    pl.col("started_at") < pl.col("started_at").max().over("patient_id")
)


def examples(history: History, options: Options) -> pl.DataFrame:
    """The latest sessions with their `day`, in order of time, which calibration relies on."""
    patients = history.sessions["patient_id"].unique(maintain_order=True).to_list()
    rows = _labelled(history.only(patients[:BLOCK_PATIENTS]))
    for start in range(BLOCK_PATIENTS, len(patients), BLOCK_PATIENTS):
        rows = _latest(pl.concat([rows, _labelled(history.only(patients[start : start + BLOCK_PATIENTS]))]))
    require(
        f"Training needs {MIN_SESSIONS} sessions with a pre-dialysis systolic and a cuff reading, "
        f"at least {MIN_OF_EACH} with a fall of 20 mmHg and {MIN_OF_EACH} without. "
        f"There are {len(rows):,}, of which {rows[HEADLINE].sum():,} had such a fall.",
        Count(len(rows), MIN_SESSIONS, "sessions with cuff readings"),
        Count(
            rarer_outcome(rows, HEADLINE), MIN_OF_EACH, "sessions with a fall of 20 mmHg, and as many without"
        ),
    )
    return rows.with_columns(day=history.local_date(pl.col("at")))


def _labelled(history: History) -> pl.DataFrame:
    finished = history.sessions.filter(_FINISHED).select(SESSION_KEY)
    return _latest(session_features(history).join(finished, on=SESSION_KEY, how="semi").drop_nulls(HEADLINE))


def _latest(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.sort("at", "patient_id").tail(MAX_SESSIONS)


def split(examples: pl.DataFrame, options: Options, *, inner: bool) -> list[Split]:
    if options.protocol == "published":
        outcomes = examples[HEADLINE].to_numpy()
        return list(StratifiedKFold(5, shuffle=True, random_state=options.seed).split(outcomes, outcomes))
    [(earlier, later)] = latest_share(examples["day"], 0.3 if inner else 0.2, of_rows=True)
    if not len(later) or rarer_outcome(examples[earlier], HEADLINE) < MIN_EVENTS:
        raise CannotTrain(
            "Training needs sessions spread over more days: the earlier ones, which it learns from, must "
            f"include {MIN_EVENTS} with a fall of 20 mmHg and {MIN_EVENTS} without."
        )
    return [(earlier, later)]


def loss(rows: pl.DataFrame, predicted: np.ndarray) -> float:
    """Log loss, so that ranking and calibration both count: of the headline, plus that of a low systolic."""
    total = 0.0
    for definition in (HEADLINE, ACTED_ON):
        risk = np.clip(predicted[:, OUTCOME.index(definition)], 0.005, 0.995)
        # With too few events, no method predicts the definition.
        if not np.isnan(risk).any():
            total -= np.log(np.where(rows[definition].to_numpy(), risk, 1 - risk)).mean()
    return float(total)


def observed(history: History, prediction_times: pl.DataFrame) -> pl.Series:
    """Known once the session has ended, or the patient's next one has begun."""
    labelled = label_sessions(history.sessions, history.readings, history.patients, history.time_zone)
    outcomes = labelled.select(*SESSION_KEY, pl.when(_FINISHED).then(HEADLINE).cast(pl.Float64))
    return current_session(prediction_times, outcomes)[HEADLINE]
