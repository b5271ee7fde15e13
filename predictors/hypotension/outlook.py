"""Where a patient's pressure is likely to bottom out today, from where it starts and where it usually ends.

Averages are exponentially weighted, at three half-lives: a bad week shows at once, and a year still counts.
"""

from datetime import timedelta

import polars as pl

from predictors.hypotension.definitions import DEFINITIONS, MAP_FALL, SYSTOLIC_FALL
from predictors.hypotension.summaries import as_of

# In sessions.
HALF_LIVES = {"recent": 3, "usual": 10, "long_term": 40}
SHELF_LIFE = timedelta(days=180)

# A short record is pulled towards these: the share of a raised start that carries through to the nadir,
# the variance of starting pressures (mmHg²), and how far a nadir lands from the one expected (mmHg).
TYPICAL_CARRY = 0.4
TYPICAL_VARIANCE = 300
TYPICAL_MISS = 11
PRIOR_SESSIONS = 8


def with_outlook(labelled: pl.DataFrame, sessions: pl.DataFrame) -> pl.DataFrame:
    """`sessions`, in its order, with what the patient's closed sessions suggest for each.

    `labelled` comes from `label_sessions`; `sessions` needs `patient_id, started_at, pre_sbp, pre_map` and
    `nadir_limit`. For each half-life H and definition D, adds `H_pre_sbp`, `H_nadir_sbp`,
    `H_nadir_map` and `H_D` (a rate); also `expected_nadir_sbp`,
    `record_length` and `D_margin`: how far past the definition's line the expected nadir lies, in units of
    this patient's usual miss. All are null without a record inside the shelf life.
    """
    running = {"record_length": pl.col("nadir_sbp").cum_count(), "_last_closed": pl.col("closed_at")}
    for name, half_life in HALF_LIVES.items():
        for column in ("pre_sbp", "nadir_sbp", "nadir_map", *DEFINITIONS):
            running[f"{name}_{column}"] = _average(pl.col(column), half_life)
    for pressure in ("sbp", "map"):
        running |= _line_and_miss(pressure)
    known = as_of(labelled.drop_nulls(["pre_sbp", "nadir_sbp"]), running, sessions)
    fresh = pl.col("started_at") - pl.col("_last_closed") <= SHELF_LIFE

    def on_line(pressure: str) -> pl.Expr:
        return pl.col(f"_base_{pressure}") + pl.col(f"_carry_{pressure}") * pl.col(f"pre_{pressure}")

    def fall_margin(pressure: str, fall: float) -> pl.Expr:
        return (pl.col(f"pre_{pressure}") - fall - on_line(pressure)) / pl.col(f"_miss_{pressure}")

    # The line was learned around the usual start. From far below it, a recovery is not to be counted on.
    expected = on_line("sbp").clip(upper_bound=pl.col("pre_sbp"))
    systolic_fall = fall_margin("sbp", SYSTOLIC_FALL)
    return (
        known.with_columns(pl.when(fresh).then(pl.col(list(running))))
        .with_columns(
            expected_nadir_sbp=expected,
            fall20_margin=systolic_fall,
            nadir90_margin=(pl.col("nadir_limit") - expected) / pl.col("_miss_sbp"),
            fall20_map10_margin=pl.max_horizontal(systolic_fall, fall_margin("map", MAP_FALL)),
        )
        .drop(name for name in running if name.startswith("_"))
    )


def _average(values: pl.Expr, half_life: float) -> pl.Expr:
    return values.cast(pl.Float64).ewm_mean(half_life=half_life, ignore_nulls=True).forward_fill()


def _line_and_miss(pressure: str) -> dict[str, pl.Expr]:
    """The patient's running regression of nadir on starting pressure, and its mean miss one session ahead."""
    fall = pl.col(f"pre_{pressure}") - pl.col(f"nadir_{pressure}")
    start = pl.when(fall.is_not_null()).then(f"pre_{pressure}")
    nadir = start - fall
    seen = fall.cum_count().clip(upper_bound=60)

    def pulled(own: pl.Expr, typical: float) -> pl.Expr:
        return (seen * own + PRIOR_SESSIONS * typical) / (seen + PRIOR_SESSIONS)

    def covariance(other: pl.Expr) -> pl.Expr:
        slow = HALF_LIVES["long_term"]
        return _average(start * other, slow) - _average(start, slow) * _average(other, slow)

    carry = pulled(covariance(nadir), TYPICAL_CARRY * TYPICAL_VARIANCE) / pulled(
        covariance(start), TYPICAL_VARIANCE
    )
    carry = carry.clip(0, 1)
    base = pl.mean_horizontal(
        _average(nadir, life) - carry * _average(start, life) for life in HALF_LIVES.values()
    )
    miss = (nadir - base.shift(1) - carry.shift(1) * start).abs()
    return {
        f"_base_{pressure}": base,
        f"_carry_{pressure}": carry,
        f"_miss_{pressure}": pulled(_average(miss, 15).fill_null(TYPICAL_MISS), TYPICAL_MISS),
    }
