"""Dialysis adequacy from a pair of ureas, as Polars expressions. Both ureas must be in the same unit."""

import polars as pl

from predictors import clock
from predictors.schema.variables import LAB_TESTS


def urr(pre_urea: pl.Expr, post_urea: pl.Expr) -> pl.Expr:
    """Urea reduction ratio in per cent; null unless the urea fell."""
    return pl.when(post_urea < pre_urea).then(100 * (1 - post_urea / pre_urea))


def ktv(pre_urea: pl.Expr, post_urea: pl.Expr, hours: pl.Expr, litres: pl.Expr, post_kg: pl.Expr) -> pl.Expr:
    """Single-pool Kt/V (Daugirdas, second generation); null where the formula has no meaning."""
    ratio = post_urea / pre_urea
    remaining = ratio - 0.008 * hours
    return pl.when(ratio < 1, remaining > 0).then(-remaining.log() + (4 - 3.5 * ratio) * litres / post_kg)


def from_paired_ureas(labs: pl.DataFrame, sessions: pl.DataFrame, time_zone: str) -> pl.DataFrame:
    """Kt/V and URR as lab rows (`patient_id`, `sampled_at`, `test`, `value`), dated when they became known.

    A post-dialysis urea pairs with the latest other urea of the 12 hours up to it. Kt/V also needs the
    session that began on the day of the first sample. Impossible results are left out.
    """
    ureas = labs.filter(test="bun").select("patient_id", "sampled_at", "value", "timing").sort("sampled_at")
    after = pl.col("timing").eq_missing("post")
    pairs = (
        ureas.filter(after)
        .join_asof(
            ureas.filter(~after).select("patient_id", "sampled_at", pre="value", pre_at="sampled_at"),
            on="sampled_at",
            by="patient_id",
            tolerance="12h",
            check_sortedness=False,
        )
        .with_columns(day=clock.local_date(pl.col("pre_at"), time_zone))
    )
    treatments = sessions.select(
        "patient_id",
        "post_weight_kg",
        day=clock.local_date(pl.col("started_at"), time_zone),
        closed=pl.coalesce("ended_at", "started_at"),
        minutes=pl.coalesce(
            (pl.col("ended_at") - pl.col("started_at")).dt.total_minutes(), "planned_minutes"
        ),
        litres=pl.coalesce(
            pl.col("uf_removed_ml") / 1000, pl.col("pre_weight_kg") - pl.col("post_weight_kg")
        ),
    ).unique(["patient_id", "day"], keep="first")
    pre, post = pl.col("pre"), pl.col("value")
    results = {
        "urr": pairs.with_columns(value=urr(pre, post)),
        "ktv": pairs.join(treatments, on=["patient_id", "day"]).with_columns(
            sampled_at=pl.max_horizontal("sampled_at", "closed"),
            value=ktv(pre, post, pl.col("minutes") / 60, pl.col("litres"), pl.col("post_weight_kg")),
        ),
    }
    return pl.concat(
        rows.filter(pl.col("value").is_between(*LAB_TESTS[test].possible or (0, 0))).select(
            "patient_id", "sampled_at", test=pl.lit(test), value="value"
        )
        for test, rows in results.items()
    )
