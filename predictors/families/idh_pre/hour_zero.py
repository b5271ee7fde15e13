"""What was known as each session began."""

import polars as pl

from predictors import clock
from predictors.dialysis.session_span import LONGEST_OPEN_SESSION
from predictors.dialysis.ultrafiltration import rate
from predictors.families.idh_pre.inputs import FEATURES
from predictors.families.idh_pre.models import TYPICAL_HEADROOM
from predictors.families.idh_pre.weights import with_sound_weights
from predictors.history import History
from predictors.hypotension.definitions import DEFINITIONS
from predictors.hypotension.labels import label_sessions
from predictors.hypotension.outlook import HALF_LIVES, SHELF_LIFE, with_outlook
from predictors.hypotension.summaries import as_of
from predictors.schema.variables import LAB_TESTS
from predictors.timeline import in_force, latest, with_labs, with_patient

BASELINE_SESSIONS = 12
# A goal looks cut to fit where it is under this share of the excess weight, and this near to what was removed.
SHORT_GOAL_SHARE, GOAL_ROUNDING_ML = 0.9, 100

# Not inputs themselves, but needed for the baseline, the reasons and the what-if grid.
CONTEXT = [
    "nadir_limit",
    "uf_goal_ml",
    "planned_minutes",
    "reference_weight",
    "doubtful_weight_kg",
    "usual_uf_rate",
    "usual_pre_sbp",
    "expected_nadir_sbp",
    *(f"{definition}_{count}" for definition in DEFINITIONS for count in ("events", "sessions")),
    *(f"{test}_at" for test in LAB_TESTS),
]


def features(history: History, prediction_times: pl.DataFrame) -> pl.DataFrame:
    """A prediction time takes the inputs of its session, as they were at the start."""
    known = session_features(history.only(prediction_times["patient_id"].unique().to_list()))
    return current_session(prediction_times, known.drop("at", "goal_looks_cut", *DEFINITIONS))


def current_session(prediction_times: pl.DataFrame, sessions: pl.DataFrame) -> pl.DataFrame:
    """Each prediction time with the columns of the session that began in the 12 hours up to it, or nulls."""
    rows = latest(prediction_times.select("patient_id", "at"), sessions, "started_at")
    current = pl.col("at") - pl.col("started_at") <= LONGEST_OPEN_SESSION
    return rows.with_columns(pl.when(current).then(pl.exclude("patient_id", "at")))


def session_features(history: History) -> pl.DataFrame:
    """A row for every session: its inputs, their context, and its labels."""
    labelled = label_sessions(history.sessions, history.readings, history.patients, history.time_zone)
    rows = with_outlook(labelled, labelled).with_columns(at="started_at")
    rows = _with_recent_events(with_patient(history, rows))
    # Results and dry weights that bear the session's own date may have been settled after it began.
    earlier = with_labs(history.labs, _midnights(history, rows), before=True)
    day_before = earlier.with_columns(pl.col("at") - pl.duration(microseconds=1))
    earlier = in_force(day_before, history.dry_weights.drop("reason"), "set_on", history.time_zone)
    rows = _with_plan(with_sound_weights(rows.hstack(earlier.drop("patient_id", "at"))))
    rows = rows.with_columns(
        **_against_the_record(),
        haemodiafiltration=pl.col("modality").str.contains("(?i)hdf|diafiltra").cast(pl.Float64),
        goal_looks_cut=_goal_looks_cut(),
    )
    return rows.select("patient_id", "at", "started_at", *FEATURES, *CONTEXT, "goal_looks_cut", *DEFINITIONS)


def _goal_looks_cut() -> pl.Expr:
    """Known only afterwards, so it is no input: it shows whether training's goals were rewritten."""
    goal = pl.col("uf_goal_ml")
    was_met = (pl.col("uf_removed_ml") - goal).abs() < GOAL_ROUNDING_ML
    return was_met & (goal < SHORT_GOAL_SHARE * pl.col("excess_ml"))


def _midnights(history: History, rows: pl.DataFrame) -> pl.DataFrame:
    """Each row's patient, `at` the start of that local day."""
    days = rows.select("patient_id", day=history.local_date(pl.col("at")))
    starts = pl.DataFrame(
        [(day, clock.start_of_day(day, history.time_zone)) for day in days["day"].unique()],
        schema={"day": pl.Date, "at": clock.INSTANT},
        orient="row",
    )
    return days.join(starts, on="day", maintain_order="left").drop("day")


def with_rate(rows: pl.DataFrame) -> pl.DataFrame:
    """The inputs that follow from `uf_goal_ml` and `planned_minutes`."""
    return rows.with_columns(uf_rate=_rate(), uf_rate_over_usual=_rate() - pl.col("usual_uf_rate"))


def _rate() -> pl.Expr:
    return rate(pl.col("uf_goal_ml"), pl.col("planned_minutes"), pl.col("reference_weight"))


def _with_recent_events(rows: pl.DataFrame) -> pl.DataFrame:
    """For each definition, the events among the last 12 sessions that could be judged by it."""
    for definition in DEFINITIONS:
        event = pl.col(definition).cast(pl.Float64)
        counts = {
            f"{definition}_events": event.rolling_sum(BASELINE_SESSIONS, min_samples=1),
            f"{definition}_sessions": event.cum_count().clip(upper_bound=BASELINE_SESSIONS),
        }
        rows = as_of(rows.drop_nulls(definition), counts, rows)
    return rows


def _with_plan(rows: pl.DataFrame) -> pl.DataFrame:
    """The planned rate. A missing goal is the excess weight; a missing duration, the usual."""
    ended = pl.col("ended_at") <= pl.col("closed_at")
    minutes = (pl.col("ended_at") - pl.col("started_at")).dt.total_minutes()
    last = {
        "last_started": pl.col("started_at"),
        "usual_minutes": pl.when(ended & (minutes >= 10)).then(minutes).rolling_median(12, min_samples=1),
    }

    interval = pl.col("started_at") - pl.col("last_started")
    rows = as_of(rows, last, rows).with_columns(
        days_since_last=(interval.dt.total_hours() / 24).round().clip(upper_bound=4),
        uf_goal_ml=pl.coalesce("uf_goal_ml", "excess_ml"),
        planned_minutes=pl.coalesce("planned_minutes", pl.when(interval <= SHELF_LIFE).then("usual_minutes")),
    )

    usual = _rate().ewm_mean(half_life=HALF_LIVES["usual"], ignore_nulls=True).forward_fill()
    rows = as_of(rows, {"usual_uf_rate": usual}, rows)
    return with_rate(rows.with_columns(pl.when(interval <= SHELF_LIFE).then("usual_uf_rate")))


def _against_the_record() -> dict[str, pl.Expr]:
    start = pl.col("pre_sbp")
    # With no record the start must speak for itself; its say fades as sessions accumulate.
    unrecorded = 1 / (1 + pl.col("record_length").fill_null(0))
    headroom = start - pl.col("nadir_limit")

    columns = {
        "start_over_limit": headroom,
        "unrecorded_sbp": unrecorded * (headroom - TYPICAL_HEADROOM),
    }
    for span in HALF_LIVES:
        columns |= {
            f"above_{span}_nadir": start - pl.col(f"{span}_nadir_sbp"),
            f"above_{span}_start": start - pl.col(f"{span}_pre_sbp"),
            f"map_above_{span}_nadir": pl.col("pre_map") - pl.col(f"{span}_nadir_map"),
            f"{span}_nadir_over_limit": pl.col(f"{span}_nadir_sbp") - pl.col("nadir_limit"),
        }
    return columns
