"""Scores for a yes-or-no outcome, their intervals, and paired comparisons of two models on the same rows."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit, ndtr

from predictors.numerics.arrays import Floats, dense_ranks, quantile_groups
from predictors.numerics.interval import Interval


class Ranking:
    """Rows grouped by distinct score, highest first."""

    def __init__(self, observed: ArrayLike, score: ArrayLike) -> None:
        self.event = np.asarray(observed, dtype=bool)
        negated, self.level = np.unique(-np.asarray(score, dtype=float), return_inverse=True)
        if np.isnan(negated).any():
            raise ValueError("A score is missing, so the rows cannot be ranked.")
        self.thresholds = -negated

    def counts(self) -> tuple[Floats, Floats]:
        """Events and non-events at each score."""
        cells = np.bincount(2 * self.level + self.event, minlength=2 * len(self.thresholds)).astype(float)
        return cells[1::2], cells[::2]

    def placements(self) -> tuple[Floats, Floats]:
        """The share of non-events below each event, and of events above each non-event."""
        events, others = self.counts()
        below = 1 - (others.cumsum() - others / 2) / others.sum()
        above = (events.cumsum() - events / 2) / events.sum()
        return below[self.level[self.event]], above[self.level[~self.event]]


def area_under_roc(events: Floats, others: Floats) -> float:
    """AUROC from the counts of events and non-events at each score, highest first."""
    pairs = events.sum() * others.sum()
    return float(others @ (events.cumsum() - events / 2) / pairs) if pairs else np.nan


def average_precision(events: Floats, others: Floats) -> float:
    """AUPRC from the counts at each score, highest first: the step-wise area, without interpolation."""
    caught = events.cumsum()
    precision = caught / np.maximum(caught + others.cumsum(), 1e-12)
    return float(events @ precision / caught[-1]) if events.any() else np.nan


def auroc(observed: ArrayLike, score: ArrayLike) -> float:
    """The chance that an event scores above a non-event, ties counting a half. NaN with only one class."""
    return area_under_roc(*Ranking(observed, score).counts())


def auroc_within(observed: ArrayLike, score: ArrayLike, groups: ArrayLike) -> float:
    """AUROC over only those pairs of an event and a non-event that share a group, such as a patient.

    A score that merely tells the groups apart gets 0.5. NaN where no group has both outcomes.
    """
    event, group = np.asarray(observed, dtype=bool), dense_ranks(groups)
    events, others = np.bincount(group, event), np.bincount(group, ~event)
    if not (pairs := events @ others):
        return np.nan

    # With each group ranked wholly above the one before, the pairs across groups can be counted out.
    level = Ranking(event, score).level
    stacked = auroc(event, group * (level.max() + 1.0) - level)
    across_groups = events @ (others.cumsum() - others)
    return float((stacked * events.sum() * others.sum() - across_groups) / pairs)


def auprc(observed: ArrayLike, score: ArrayLike) -> float:
    """The area under the precision-recall curve, as average precision. NaN with no events."""
    return average_precision(*Ranking(observed, score).counts())


def brier(observed: ArrayLike, probability: ArrayLike) -> float:
    """The mean squared error of the probabilities; lower is better."""
    return float(np.mean((np.asarray(probability) - np.asarray(observed, dtype=float)) ** 2))


def log_odds(probability: ArrayLike) -> Floats:
    """The logit, kept finite at 0 and 1."""
    return logit(np.clip(np.asarray(probability, dtype=float), 1e-6, 1 - 1e-6))


def logistic_line(observed: ArrayLike, margin: ArrayLike, slope_prior: float = 0.0) -> tuple[Floats, Floats]:
    """Intercept and slope of the logistic regression on `margin`, and their covariance.

    `slope_prior` is the precision of a normal prior that holds the slope near 1 when events are few.
    """
    outcome = np.asarray(observed, dtype=float)
    design = np.column_stack([np.ones(len(outcome)), np.asarray(margin, dtype=float)])
    prior = np.diag([1e-9, slope_prior + 1e-9])

    # From a flat line Newton's steps approach the optimum from inside, and do not overshoot.
    line = np.zeros(2)
    for _ in range(50):
        fitted = expit(design @ line)
        covariance = np.linalg.inv((design.T * (fitted * (1 - fitted))) @ design + prior)
        gradient = design.T @ (outcome - fitted) - prior @ (line - [0, 1])

        step = covariance @ gradient
        line += step
        if np.abs(step).max() < 1e-8:
            break

    return line, covariance


def calibration_slope(
    observed: ArrayLike, probability: ArrayLike, groups: ArrayLike | None = None
) -> Interval:
    """The slope of the outcome on the predicted log-odds, with a Wald interval.

    1 is ideal; under 1, the probabilities are too extreme. With `groups` (patients), the standard error is
    the cluster-robust one, since a group's rows are not independent.
    """
    margin = log_odds(probability)
    if len(np.unique(np.asarray(observed))) < 2 or np.ptp(margin) == 0:
        return Interval(np.nan, np.nan, np.nan)

    line, covariance = logistic_line(observed, margin)
    if groups is not None:
        group = dense_ranks(groups)
        residual = np.asarray(observed, dtype=float) - expit(line[0] + line[1] * margin)
        scores = np.stack([np.bincount(group, residual), np.bincount(group, residual * margin)])
        n_groups = scores.shape[1]
        small_sample = n_groups / (n_groups - 1) if n_groups > 1 else np.nan
        covariance = small_sample * covariance @ scores @ scores.T @ covariance

    return Interval.wald(line[1], np.sqrt(covariance[1, 1]))


def delong(observed: ArrayLike, score: ArrayLike, against: ArrayLike | None = None) -> Interval:
    """AUROC, or its paired gain over `against`, by DeLong, DeLong and Clarke-Pearson (1988).

    Treats rows as independent; `bootstrap.areas` with `groups` does not.
    """
    ranking = Ranking(observed, score)
    if min(ranking.event.sum(), (~ranking.event).sum()) < 2:
        value = auroc(observed, score) - (0 if against is None else auroc(observed, against))
        return Interval(value, np.nan, np.nan, None if against is None else np.nan)

    events, others = ranking.placements()
    if against is not None:
        their_events, their_others = Ranking(observed, against).placements()
        events, others = events - their_events, others - their_others

    value = float(events.mean())
    error = float(np.sqrt(events.var(ddof=1) / len(events) + others.var(ddof=1) / len(others)))
    figure = Interval.wald(value, error)
    if against is None:
        return figure.within(0.0, 1.0)

    p = 2 * ndtr(-abs(value) / error) if error else value == 0
    return replace(figure, p=float(p))


def roc_curve(observed: ArrayLike, score: ArrayLike) -> tuple[Floats, Floats]:
    """False and true positive rates, from (0, 0)."""
    events, others = Ranking(observed, score).counts()
    return np.r_[0, others.cumsum() / others.sum()], np.r_[0, events.cumsum() / events.sum()]


def precision_recall_curve(observed: ArrayLike, score: ArrayLike) -> tuple[Floats, Floats]:
    """Recall and precision, from the highest score down."""
    events, others = Ranking(observed, score).counts()
    return events.cumsum() / events.sum(), events.cumsum() / (events + others).cumsum()


def calibration_curve(observed: ArrayLike, probability: ArrayLike, bins: int = 10) -> tuple[Floats, Floats]:
    """Mean predicted and observed risk, in groups of about equal size."""
    predicted = np.asarray(probability, dtype=float)
    group = quantile_groups(predicted, bins)

    sizes = np.bincount(group)
    events = np.bincount(group, np.asarray(observed, dtype=float))
    return np.bincount(group, predicted) / sizes, events / sizes


def recall_f1_precision(observed: ArrayLike, flagged: ArrayLike) -> tuple[float, float, float]:
    """Recall, F1 and precision for the class marked true; 0 where there is nothing to divide by."""
    event = np.asarray(observed, dtype=bool)
    flag = np.asarray(flagged, dtype=bool)

    hits = int(np.count_nonzero(event & flag))
    events = int(np.count_nonzero(event))
    flags = int(np.count_nonzero(flag))

    return hits / max(events, 1), 2 * hits / max(events + flags, 1), hits / max(flags, 1)
