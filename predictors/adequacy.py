"""Dialysis adequacy from a pair of ureas, as Polars expressions. Both ureas must be in the same unit."""

import polars as pl


def urr(pre_urea: pl.Expr, post_urea: pl.Expr) -> pl.Expr:
    """Urea reduction ratio in per cent; null unless the urea fell."""
    return pl.when(post_urea < pre_urea).then(100 * (1 - post_urea / pre_urea))


def ktv(pre_urea: pl.Expr, post_urea: pl.Expr, hours: pl.Expr, litres: pl.Expr, post_kg: pl.Expr) -> pl.Expr:
    """Single-pool Kt/V (Daugirdas, second generation); null where the formula has no meaning."""
    ratio = post_urea / pre_urea
    remaining = ratio - 0.008 * hours
    return pl.when(ratio < 1, remaining > 0).then(-remaining.log() + (4 - 3.5 * ratio) * litres / post_kg)
