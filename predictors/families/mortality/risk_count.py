"""The paper's integrated score: a count of significant risk factors, cut where its ROC curve says."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from predictors.estimators.preparation import matrix
from predictors.families.mortality.models import Prognosis, outcomes, terms
from predictors.family import Trial
from predictors.metrics.classification import auroc, roc_curve
from predictors.metrics.concordance import Concordance
from predictors.prognosis.cohort import endings
from predictors.prognosis.curves import compare
from predictors.prognosis.factors import FACTORS, PUBLISHED_HIGH_RISK, PUBLISHED_RISKS
from predictors.reporting.report import Axis, Chart, Section, Series, Table
from predictors.reporting.wording import with_interval

GROUPS = ("Below the cut-off", "At or above the cut-off")


def count(rows: pl.DataFrame, risks: Mapping[str, bool]) -> np.ndarray:
    """`risks` says whether each factor's risk lies above its cut. A missing factor scores no point."""
    return (matrix(terms(rows, cut=True), list(risks)) == list(risks.values())).sum(axis=1)


@dataclass(frozen=True)
class RiskCount:
    risks: dict[str, bool]
    cut_off: int

    @classmethod
    def fit(cls, model: Prognosis, rows: pl.DataFrame) -> Self:
        """The cut-off has the highest Youden index (sensitivity + specificity − 1) for death."""
        risks = {code: bool(ratio[0] > 1) for code, ratio in model.hazard_ratios().items() if ratio[3] < 0.05}
        points, died = count(rows, risks), outcomes(rows)[1]
        youden = [np.subtract(*_rates(points >= cut, died)) for cut in range(1, len(risks) + 1)]
        return cls(risks, 1 + int(np.argmax(youden)) if risks else 1)

    def high(self, rows: pl.DataFrame) -> np.ndarray:
        return count(rows, self.risks) >= self.cut_off


def _rates(flagged: np.ndarray, died: np.ndarray) -> tuple[float, float]:
    """The shares flagged among the dead, and among the rest."""
    return flagged[died].mean(), flagged[~died].sum() / max(1, (~died).sum())


def section(trial: Trial, model: Prognosis, fold_models: Sequence[Prognosis]) -> Section:
    rows, title = trial.examples, "Integrated risk count"
    score = RiskCount.fit(model, rows)
    died = outcomes(rows)[1]
    if not score.risks or died.all():
        why_not = "No count can be made: it needs a factor with p < 0.05, and some patients who did not die."
        return Section(title, [why_not, _published(rows)])

    points = count(rows, score.risks)
    named = "; ".join(FACTORS[code].level(above) for code, above in score.risks.items())

    cut_offs = []
    for cut in range(1, len(score.risks) + 1):
        sensitivity, false_positives = _rates(points >= cut, died)
        name = f"{cut} or more" + (" (chosen)" if cut == score.cut_off else "")
        cut_offs.append(
            [name, f"{(points >= cut).sum():,}", f"{sensitivity:.0%}", f"{1 - false_positives:.0%}"]
        )

    sensitivity, false_positives = _rates(score.high(rows), died)
    roc = Chart(
        "ROC curve of the count",
        Axis("1 − specificity", (0, 1), percent=True),
        Axis("Sensitivity", (0, 1), percent=True),
        [
            Series("Count", *roc_curve(died, points), "line+points"),
            Series("Chance", [0, 1], [0, 1], "line", "baseline"),
            Series(f"Cut-off: {score.cut_off} or more", [false_positives], [sensitivity]),
        ],
        note=f"In-sample area under the curve {auroc(died, points):.3f}, for death at any time in follow-up.",
        key="count_roc",
    )

    if trial.options.protocol == "published":
        groups = compare(*endings(rows), score.high(rows), GROUPS).chart(
            "Survival by count, in-sample", "count"
        )
    else:
        high = [
            RiskCount.fit(fold_model, rows[fold.train]).high(rows[fold.test])
            for fold, fold_model in zip(trial.folds, fold_models, strict=True)
        ]
        held_out = compare(*endings(trial.held_out), np.concatenate(high), GROUPS, out_of_fold=True)
        groups = held_out.chart("Survival by count, out of fold", "count")

    return Section(
        title,
        [
            f"One point for each factor with p < 0.05: {named}. The ROC cut-off is {score.cut_off} or more "
            f"of {len(score.risks)}. A missing factor scores no point.",
            Table("Cut-offs, in-sample", ["Count", "Patients", "Sensitivity", "Specificity"], cut_offs),
            roc,
            groups,
            _published(rows),
        ],
    )


def _published(rows: pl.DataFrame) -> str:
    complete = rows.drop_nulls(list(PUBLISHED_RISKS))
    if complete["died"].sum() < 10:
        return (
            "Too few patients had all eight of the paper's risk factors recorded to check its own count here."
        )
    points = count(complete, PUBLISHED_RISKS)
    c_index = Concordance(*outcomes(complete)).interval(points)
    return (
        f"The paper's own count of eight has a C of {with_interval(c_index)} in the {len(complete):,} "
        f"patients with all eight recorded; {(points >= PUBLISHED_HIGH_RISK).sum():,} of them had "
        f"{PUBLISHED_HIGH_RISK} or more."
    )
