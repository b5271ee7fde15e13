"""Each current patient's true dry weight and overload, day by day."""

import numpy as np
import polars as pl

from clinic.demo.clock import DAY, Clock
from clinic.demo.cohort import Cohort
from clinic.demo.episodes import Episodes
from clinic.demo.treatment import DAILY_GAIN_SHARE, Treatment


def daily_truth(cohort: Cohort, episodes: Episodes, treatment: Treatment, clock: Clock) -> pl.DataFrame:
    """A row for each patient at noon, from their first session until today, in hospital and away too."""
    dry_weight = treatment.body.dry_weight_kg
    patient, column = np.indices(dry_weight.shape).reshape(2, -1)
    days = pl.DataFrame(
        {
            "patient_id": cohort.patient_id[patient],
            "date": clock.dates(episodes.days)[column],
            "noon": clock.minutes(episodes.days, DAY // 2)[column],
            "true_dry_weight_kg": dry_weight.ravel(),
            "in_hospital": episodes.in_hospital().ravel(),
        }
    ).filter(pl.col("date") <= clock.today)

    noon, start, end = pl.col("noon"), pl.col("start"), pl.col("end")
    pre_oh, post_oh = pl.col("true_pre_oh_l"), pl.col("true_post_oh_l")
    gain_until_next = (pl.col("true_gain_l").shift(-1) / (start.shift(-1) - end)).over("patient_id")
    usual_gain = DAILY_GAIN_SHARE * pl.col("true_dry_weight_kg") / DAY
    sessions = (
        treatment.truth.with_columns(start=treatment.schedule.start, end=treatment.schedule.end)
        .with_columns(gain_l_a_minute=gain_until_next.fill_null(usual_gain))
        .drop("true_dry_weight_kg")
    )

    with_latest_session = days.join_asof(
        sessions, left_on="noon", right_on="start", by="patient_id", check_sortedness=False
    ).drop_nulls("start")
    during = pre_oh + (post_oh - pre_oh) * (noon - start) / (end - start)
    after = post_oh + pl.col("gain_l_a_minute") * (noon - end)
    return with_latest_session.select(
        "patient_id",
        "date",
        "true_dry_weight_kg",
        "prescribed_dry_weight_kg",
        pl.when(noon < end).then(during).otherwise(after).alias("true_oh_l"),
        pre_oh,
        post_oh,
        "in_hospital",
    )
