"""The methods that compete to forecast the next reading, and the choice among them."""

from dataclasses import dataclass

import polars as pl

from predictors.families.idh_live.forecast import Forecast
from predictors.families.idh_live.forecast_corrections import NetworkCorrection, TreeCorrection
from predictors.families.idh_live.forecast_inputs import TERMS, has_feed
from predictors.family import BASELINE, Options

LINEAR = "linear"
LABELS = {
    BASELINE: "Latest and usual systolic",
    LINEAR: "Ridge regression",
    "xgboost": "Ridge regression with shallow XGBoost",
    "cnn": "Ridge regression with a CNN on the machine feed",
}
SIMPLE_RULE_TERMS = ("latest", "usual_mean_12")
CORRECTIONS: dict[str, type[TreeCorrection | NetworkCorrection]] = {
    "xgboost": TreeCorrection,
    "cnn": NetworkCorrection,
}
# A correction competes where it has this many moments to learn from, and must cut the loss by the margin.
MIN_TO_CORRECT = 2_000
MARGIN = 0.003


@dataclass(frozen=True)
class Choice:
    method: str
    # Each contender's loss on the latest fifth of the training part.
    losses: dict[str, float]
    forecast: Forecast
    simple_rule: Forecast


def choose(training: pl.DataFrame, options: Options) -> Choice:
    """Fit the best contender. A method named in the options is the only correction tried."""
    rows = training.drop_nulls("next_sbp")
    earlier, latest = rows.head(len(rows) * 4 // 5), rows.slice(len(rows) * 4 // 5)

    tried = {BASELINE: Forecast.fit(earlier, SIMPLE_RULE_TERMS)}
    if options.method != BASELINE:
        tried[LINEAR] = Forecast.fit(earlier, list(TERMS))
    for name, moments in {"xgboost": len(earlier), "cnn": has_feed(earlier).sum()}.items():
        if options.method in (None, name) and moments >= MIN_TO_CORRECT:
            tried[name] = tried[LINEAR].corrected(CORRECTIONS[name], earlier, options.seed)

    observed = latest["next_sbp"].to_numpy()
    losses = {name: forecast.predict(latest).loss(observed) for name, forecast in tried.items()}
    method = min(losses, key=lambda name: losses[name] + MARGIN * (name in CORRECTIONS))

    simple_rule = Forecast.fit(rows, SIMPLE_RULE_TERMS)
    forecast = simple_rule if method == BASELINE else Forecast.fit(rows, list(TERMS))
    if method in CORRECTIONS:
        forecast = forecast.corrected(CORRECTIONS[method], rows, options.seed)
    return Choice(method, losses, forecast, simple_rule)
