"""Recognises BCM measurements that failed, as happens when an electrode has poor contact.

A failed measurement overstates intracellular water by a third or more, and so understates overhydration.
Real intracellular water barely moves, even across a session.
"""

import polars as pl

REPEAT_MINUTES = 15
# Beside a repeat, the limit is a little under a third, since the repeat has noise of its own.
ICW_JUMP_ON_REPEAT = 1.25
ICW_JUMP = 4 / 3
# Without ICW, this much between repeats is more than ultrafiltration and noise can explain.
OH_FALL_L = 2.0
USUAL_DAYS, USUAL_MEASUREMENTS = 120, 3
# The device's own figure for how well the spectrum fits its model, in percent. The limit is Euvolem's choice:
# the papers that its models follow give none.
MIN_QUALITY = 80


def with_failed(bcm: pl.DataFrame) -> pl.DataFrame:
    """Add `failed` to measurements, and sort them by `patient_id` and `measured_at`.

    They also have `oh_l` and `icw_l`, and perhaps `quality`.
    """
    icw, oh = pl.col("icw_l"), pl.col("oh_l")

    def among_repeats(summary: pl.Expr) -> pl.Expr:
        window = {"period": f"{2 * REPEAT_MINUTES}m", "offset": f"-{REPEAT_MINUTES}m"}
        return summary.rolling("measured_at", closed="both", **window).over("patient_id")

    def usual(values: pl.Expr) -> pl.Expr:
        median = pl.when(values.count() >= USUAL_MEASUREMENTS).then(values.median())
        return median.rolling("measured_at", period=f"{USUAL_DAYS}d", closed="left").over("patient_id")

    oh_fall = among_repeats(oh.max()) - oh
    beside_repeat = (
        pl.when(icw.is_null())
        .then(oh_fall >= OH_FALL_L)
        .otherwise((icw >= ICW_JUMP_ON_REPEAT * among_repeats(icw.min())) & (oh_fall > 0))
    )
    beside_earlier = (icw >= ICW_JUMP * usual(icw)) & (oh < usual(oh))
    poor_fit = pl.col("quality") < MIN_QUALITY if "quality" in bcm else pl.lit(False)
    return bcm.sort("patient_id", "measured_at").with_columns(
        failed=(beside_repeat | beside_earlier | poor_fit).fill_null(False)
    )
