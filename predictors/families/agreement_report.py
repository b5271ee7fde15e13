"""The parts of a report that the hydration and dry weight families share."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from predictors.estimators.correction import Correction
from predictors.family import BASELINE, Trial
from predictors.metrics import agreement
from predictors.numerics.arrays import Floats, thinned
from predictors.numerics.interval import Interval
from predictors.reporting.details import AgreementReportDetails
from predictors.reporting.report import Axis, Chart, FirstScreen, Report, Rule, Section, Series, Table
from predictors.reporting.verdicts import Verdict
from predictors.reporting.wording import number, span

# Two days that happen to agree give a narrow interval, and would pass for proof.
MIN_GROUPS_TO_COMPARE = 3
MIN_GROUPS_FOR_SKILL = 10


@dataclass(frozen=True)
class Scores:
    """A trial's held-out predictions of the column `target`. Rows of one group are not independent."""

    trial: Trial
    target: str
    name: str
    unit: str
    # How the target came to be known: "measured" or "prescribed".
    source: str
    groups: np.ndarray
    # What the groups are: "patients" or "days".
    grouped_by: str

    @property
    def observed(self) -> Floats:
        return self.trial.held_out[self.target].to_numpy()

    @property
    def errors(self) -> Floats:
        return self.trial.proposed - self.observed

    @property
    def methods(self) -> dict[str, Floats]:
        """Each scored method's predictions by its label, the proposed one first."""
        trial, labels = self.trial, self.trial.candidates
        settled = all(fold.method == trial.method for fold in trial.folds)
        proposed = f"{labels[trial.method].label} (proposed)" if settled else "Method chosen in each fold"
        others = {
            name: values for name, values in trial.predicted.items() if not (settled and name == trial.method)
        }
        return {proposed: trial.proposed, **{labels[name].label: values for name, values in others.items()}}

    def coverage(self) -> float:
        """The share of held-out rows that fell inside their 90% interval."""
        widths = []
        for fold in self.trial.folds:
            model = fold.chosen
            assert isinstance(model, Correction)
            widths.append(model.spread.half_width(self.trial.examples[fold.test]))
        return float(np.mean(np.abs(self.errors) <= np.concatenate(widths)))

    def against_baseline(self, predicted: Floats) -> tuple[float, float] | None:
        """A 95% interval for this RMSE minus the baseline's; None on too few groups."""
        if len(np.unique(self.groups)) < MIN_GROUPS_TO_COMPARE:
            return None
        baseline = self.trial.predicted[BASELINE] - self.observed
        return agreement.rmse_interval(predicted - self.observed, self.groups, minus=baseline)

    def gain_over(self, other: Floats, *, log: bool = False) -> Interval | None:
        """How much smaller the RMSE, or its `log`, is than that of other predictions; None on too few groups."""
        ends = agreement.rmse_interval(other - self.observed, self.groups, minus=self.errors, log=log)
        if ends is None or len(np.unique(self.groups)) < MIN_GROUPS_TO_COMPARE:
            return None
        return Interval(sum(ends) / 2, *ends)

    def verdict(self) -> Verdict:
        """Knowing nothing is giving everyone one value, the best that hindsight allows."""
        constant = np.full(len(self.observed), self.observed.mean())
        # A handful of days gives no useful interval. Rows do, and hindsight keeps the test a hard one.
        enough_groups = len(np.unique(self.groups)) >= MIN_GROUPS_FOR_SKILL
        for_skill = self if enough_groups else replace(self, groups=np.arange(len(constant)))
        return Verdict.judge(
            self.target,
            self.name[0].upper() + self.name[1:],
            skill=for_skill.gain_over(constant, log=True),
            gain=self.gain_over(self.trial.predicted[BASELINE]),
        )

    def per_hundred_within(self, predicted: Floats, tolerance: float) -> int:
        return round(100 * float(np.mean(np.abs(predicted - self.observed) <= tolerance)))

    def counts(self, tolerance: float) -> str:
        ours = self.per_hundred_within(self.trial.proposed, tolerance)
        theirs = self.per_hundred_within(self.trial.predicted[BASELINE], tolerance)

        sentence = (
            f"Of 100 estimates, {ours} are within {tolerance:g} {self.unit} of the {self.source} {self.name}"
        )
        if self.trial.method == BASELINE:
            return f"{sentence}."
        return f"{sentence}; with the simple rule, {theirs} are."

    def limits_sentence(self) -> str:
        reach = np.quantile(np.abs(self.errors), 0.95)
        return f"One in 20 is out by more than {number(reach, 1)} {self.unit}."

    def _comparison(self, rmse: float, baseline_rmse: float) -> str:
        """How the model stands to the baseline. It follows the verdict, so that the two cannot disagree."""
        finding = self.verdict().finding
        theirs = f"the baseline's {number(baseline_rmse)}"

        if finding == "no_skill":
            return "that is not shown to be better than giving one constant value"
        if self.trial.method == BASELINE:
            return "no fitted method did clearly better in validation, so the simple rule is proposed"
        if finding == "too_few":
            return f"so few {self.grouped_by} cannot show whether that is better than {theirs}"

        word = {"better": "better than", "worse": "worse than", "no_gain": "not clearly different from"}
        interval = span(self.against_baseline(self.trial.proposed))
        difference = f"difference {number(rmse - baseline_rmse)}, 95% interval {interval}"
        return f"that is {word[finding]} {theirs} ({difference})"

    def report(self, held_out_on: str, first_screen: FirstScreen, sections: list[Section]) -> Report:
        ours = agreement.error_summary(self.observed, self.trial.proposed)
        theirs = agreement.error_summary(self.observed, self.trial.predicted[BASELINE])

        verdict = self._comparison(ours["rmse"], theirs["rmse"])
        interval = self.against_baseline(self.trial.proposed)
        limits = agreement.bland_altman(self.errors, self.groups)
        return Report(
            summary=f"On {held_out_on} the RMSE was {number(ours['rmse'])} {self.unit}; {verdict}.",
            verdicts=[self.verdict()],
            first_screen=first_screen,
            held_out={**ours, "bias": limits.bias, "coverage": self.coverage()},
            baseline=theirs,
            sections=sections,
            details=AgreementReportDetails(
                rmse_difference_interval=interval, limits_of_agreement=limits.limits
            ),
        )

    def predictions(self, at: str = "at") -> pl.DataFrame:
        return self.trial.held_out.select("patient_id", at=at, observed=self.target).with_columns(
            predicted=self.trial.proposed, baseline=self.trial.predicted[BASELINE]
        )

    def coverage_sentence(self) -> str:
        return (
            f"The 90% intervals, calibrated inside the training part, held {self.coverage():.0%} of the "
            f"{len(self.errors):,} held-out values."
        )

    def scatter(self) -> Chart:
        ends = [self.observed.min(), self.observed.max()]
        return Chart(
            f"Predicted against {self.source} {self.name}",
            Axis(f"{self.source.capitalize()} {self.name} ({self.unit})"),
            Axis(f"Predicted {self.name} ({self.unit})"),
            [
                Series("Held out", thinned(self.observed), thinned(self.trial.proposed), role="predicted"),
                Series("Perfect agreement", ends, ends, "line", "baseline"),
            ],
            key="predicted-against-measured",
        )

    def bland_altman(self, label: str, predicted: Floats, *, percent: bool = False, key: str = "") -> Chart:
        known = ~np.isnan(predicted)
        observed, predicted = self.observed[known], predicted[known]
        errors = agreement.differences(observed, predicted, percent=percent)
        result = agreement.bland_altman(errors, self.groups[known])

        unit = "%" if percent else self.unit
        lower, upper = result.limits
        # Room for each limit's label, which a limit at the very edge would lose.
        reach = (min(lower, errors.min()) - result.sd / 2, max(upper, errors.max()) + result.sd / 2)
        return Chart(
            f"Bland-Altman plot: {label}",
            Axis(f"Mean of predicted and {self.source} {self.name} ({self.unit})"),
            Axis(f"Predicted − {self.source} ({unit})", reach),
            [Series("Held out", thinned((observed + predicted) / 2), thinned(errors), role="predicted")],
            rules=[
                Rule(f"{name} {number(value)} {unit}", y=value)
                for name, value in (("Upper limit", upper), ("Bias", result.bias), ("Lower limit", lower))
            ],
            note=f"Bias {number(result.bias)} {unit} (95% interval {span(result.bias_interval)}); limits of "
            f"agreement {span(result.limits)} {unit}, with {result.outside} of {result.count} outside.",
            key=key,
        )


def inputs_table(model: Correction, labels: Mapping[str, str]) -> Table:
    """What the model reads, and what it had to do without."""
    uses = dict.fromkeys(model.preparation.columns, "Used")
    uses |= {name: f"Left out: {why}" for name, why in model.preparation.left_out.items()}
    return Table("Inputs", ["Input", "Use"], [[labels.get(name, name), use] for name, use in uses.items()])


def setting_sentence(model: Correction, symbols: Mapping[str, str]) -> str:
    if not model.setting:
        return "This method has nothing to tune."
    chosen = ", ".join(f"{symbols.get(name, name)} = {value:.4g}" for name, value in model.setting.items())
    return f"Tuning chose {chosen}."
