"""Sets aside a weight that the patient's other weights contradict, as after a slip or in a wheelchair."""

from datetime import timedelta

import polars as pl

from predictors.dialysis.ultrafiltration import LONGEST_INTERVAL
from predictors.hypotension.summaries import as_of

USUAL_SESSIONS = 5
USUAL_SHELF_LIFE = timedelta(days=30)
# In per cent of body weight. A weight this far from the usual is believed only if an ordinary gain explains it.
MAX_FROM_USUAL = 7
ORDINARY_GAIN = (-1, 8)
# Beyond these, it is the last post-dialysis weight or the dry weight that is wrong.
POSSIBLE_GAIN = (-3, 12)
POSSIBLE_OVER_DRY = (-10, 20)


def with_sound_weights(sessions: pl.DataFrame) -> pl.DataFrame:
    """The sessions with `gain_share`, `over_dry_weight`, `excess_ml` and `reference_weight`, from sound weights.

    A pre-dialysis weight that is set aside moves to `doubtful_weight_kg`, and the usual one takes its place.
    """
    ended = (pl.col("ended_at") <= pl.col("closed_at")).fill_null(True)
    earlier = {
        "_last_started": pl.col("started_at"),
        "_last_weight": pl.when(ended).then("post_weight_kg"),
        "_usual_weight": pl.col("pre_weight_kg").rolling_median(USUAL_SESSIONS, min_samples=1),
    }
    interval = pl.col("started_at") - pl.col("_last_started")
    rows = as_of(sessions, earlier, sessions).with_columns(
        pl.when(interval <= LONGEST_INTERVAL).then("_last_weight"),
        pl.when(interval <= USUAL_SHELF_LIFE).then("_usual_weight"),
    )

    weight, last, dry = pl.col("pre_weight_kg"), pl.col("_last_weight"), pl.col("dry_weight_kg")
    gain, over_dry = 100 * (weight - last) / weight, 100 * (weight - dry) / weight
    is_unusual = 100 * (weight / pl.col("_usual_weight") - 1).abs() > MAX_FROM_USUAL
    is_doubtful = is_unusual & ~gain.is_between(*ORDINARY_GAIN).fill_null(False)
    rows = rows.with_columns(
        doubtful_weight_kg=pl.when(is_doubtful).then(weight),
        pre_weight_kg=pl.when(is_doubtful).then("_usual_weight").otherwise(weight),
    )

    # With no weight today there is nothing to contradict the other two.
    rows = rows.with_columns(
        pl.when(gain.is_between(*POSSIBLE_GAIN).fill_null(True)).then(last),
        pl.when(over_dry.is_between(*POSSIBLE_OVER_DRY).fill_null(True)).then(dry),
    )

    was_weighed = pl.col("doubtful_weight_kg").is_null()
    excess_ml = (1000 * (weight - pl.coalesce(dry, last))).clip(lower_bound=0).round()
    return rows.with_columns(
        gain_share=pl.when(was_weighed).then(gain),
        over_dry_weight=over_dry,
        excess_ml=pl.when(was_weighed).then(excess_ml),
        reference_weight=pl.coalesce(dry, last, weight),
    ).drop(*earlier)
