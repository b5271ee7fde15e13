"""A forecast of the next cuff reading as staff are shown it: its values, its basis and its reasons."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import polars as pl

from predictors import clock
from predictors.families.idh_live.forecast import IS_START, Forecast
from predictors.families.idh_live.forecast_inputs import EARLIER, LATEST, TODAY, meets
from predictors.hypotension.definitions import FORECASTS, NEAR_LIMIT, NEXT_FALL, NEXT_LOW
from predictors.reporting.details import ForecastBasis, IdhLiveDetails
from predictors.reporting.estimate import Estimate, Quantity

NEXT_SBP = "next_sbp"
MAX_REASONS = 3
# In mmHg. A smaller change is within what one cuff reading differs from the next.
NOTABLE_CHANGE = 10
LARGE_SWING = 15


@dataclass(frozen=True)
class Forecasted:
    values: dict[str, Quantity]
    basis: ForecastBasis
    already_met: list[str]
    reasons: dict[str, list[str]]

    def added_to(self, estimate: Estimate) -> Estimate:
        """The estimate with this forecast after its ten-minute risks, where it has any."""
        before = cast("IdhLiveDetails", estimate.details or {"already_low": [], "reasons": {}})
        details = IdhLiveDetails(
            already_low=before["already_low"] + self.already_met,
            reasons=before["reasons"] | self.reasons,
            forecast=self.basis,
        )
        reasons = self.reasons[NEXT_LOW] if estimate.refusal else estimate.reasons
        return replace(estimate, values=estimate.values | self.values, reasons=reasons, details=details)


def forecasted(
    forecast: Forecast, simple_rule: Forecast, moments: pl.DataFrame, time_zone: str
) -> Iterator[Forecasted]:
    """The forecast made at each moment."""
    expected = forecast.predict(moments)
    risks, (low, high) = expected.risks(moments).tolist(), expected.interval()
    by_simple_rule = simple_rule.predict(moments).risks(moments)[:, 0].tolist()
    known = moments.select(
        "at",
        "pre_sbp",
        "low_limit",
        *(meets(name, LATEST).alias(name) for name in FORECASTS),
        latest=LATEST,
        previous=TODAY["previous"],
        usual_lowest=EARLIER["usual_nadir_12"],
        swing="swing_12",
        is_start=IS_START,
    )

    for number, row in enumerate(clock.local_rows(known, time_zone)):
        values = {
            name: Quantity(label, risk, "%")
            for (name, label), risk in zip(FORECASTS.items(), risks[number], strict=True)
        }
        pressures = (float(part[number]) for part in (expected.centre, low, high))
        values[NEXT_SBP] = Quantity("Next systolic", next(pressures), "mmHg", *pressures)

        basis = ForecastBasis(
            follows_at=row["at"],
            follows_sbp=row["latest"],
            is_start=row["is_start"],
            low_limit=row["low_limit"],
            simple_rule_low=by_simple_rule[number],
        )
        reasons = {NEXT_LOW: _reasons(row), NEXT_FALL: [_latest_in_words(row)]}
        yield Forecasted(values, basis, [name for name in FORECASTS if row[name]], reasons)


def _reasons(row: dict[str, Any]) -> list[str]:
    """The latest pressure, then whatever else points to a low. None of it reassures."""
    reasons = [_latest_in_words(row)]

    fall = row["previous"] - row["latest"]
    if fall >= NOTABLE_CHANGE and row["previous"] != row["pre_sbp"]:
        reasons.append(f"Down {fall:.0f} mmHg since the reading before")
    if row["usual_lowest"] is not None and row["usual_lowest"] < row["low_limit"] + NEAR_LIMIT:
        reasons.append(f"Lowest systolic in recent sessions averaged {row['usual_lowest']:.0f}")
    if row["swing"] is not None and row["swing"] >= LARGE_SWING:
        reasons.append(f"Systolic usually moves {row['swing']:.0f} mmHg between readings")
    return reasons[:MAX_REASONS]


def _latest_in_words(row: dict[str, Any]) -> str:
    if row["is_start"]:
        return f"Pre-dialysis systolic {row['latest']:.0f}"

    change = round(row["latest"] - row["pre_sbp"])
    side = f"{abs(change)} mmHg {'above' if change > 0 else 'below'}" if change else "level with"
    return f"Systolic {row['latest']:.0f}, {side} pre-dialysis"
