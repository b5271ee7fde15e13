"""A model's report as plain data: sentences, tables and charts that a page or a notebook can draw."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from predictors.reporting.details import NoDetails, ReportDetails
from predictors.reporting.verdicts import Verdict, deciding

Mark = Literal["points", "line", "line+points", "steps", "bars", "ticks"]
# Where a value comes from decides how it is drawn. A series with no role takes the next group's style.
Role = Literal["measured", "calculated", "predicted", "prescribed", "baseline", "alert", ""]


@dataclass(frozen=True)
class Axis:
    title: str
    range: tuple[Any, Any] | None = None
    log: bool = False
    percent: bool = False


@dataclass(frozen=True)
class Series:
    """Values are numbers, dates, times or category names, in a list or an array; None or NaN is a gap."""

    name: str
    x: Any
    y: Any
    mark: Mark = "points"
    role: Role = ""
    # An interval: a band around a line, or whiskers on points. It runs along x where y holds names.
    low: Any = None
    high: Any = None
    # Series of one group share a colour and one legend entry, such as a curve and its censor marks.
    group: str = ""
    # Which of the chart's stacked panels, counted from the top.
    panel: int = 0


@dataclass(frozen=True)
class Rule:
    """A labelled reference line at one x or one y."""

    label: str
    x: Any = None
    y: float | None = None
    panel: int = 0


@dataclass(frozen=True)
class Zone:
    """A shaded reference range. An end left as None runs to the edge."""

    label: str
    x: tuple[Any, Any] | None = None
    y: tuple[float, float] | None = None
    panel: int = 0


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    # Several axes give stacked panels over the one x axis.
    y: Axis | Sequence[Axis]
    series: Sequence[Series]
    rules: Sequence[Rule] = ()
    zones: Sequence[Zone] = ()
    note: str = ""
    # A name that other pages can find the chart by.
    key: str = ""
    kind: Literal["chart"] = "chart"


@dataclass(frozen=True)
class Table:
    """Cells are already formatted, and the first names the row."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    key: str = ""
    kind: Literal["table"] = "table"


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[str | Table | Chart]


@dataclass(frozen=True)
class FirstScreen:
    """What a nephrologist with no statistics needs, under the recommendation that the verdicts give."""

    # The simple rule that the model is set against, as a noun phrase: "the patient's recent rate".
    simple_rule: str
    # What happened in the held-out rows, as counts: "Of 100 sessions it flags 14 and catches 6 of the 8 lows."
    counts: Sequence[str]
    # Who it should not be trusted for, one group to a line: "Children: it learned from adults alone."
    not_for: Sequence[str]
    # The `key` of the one chart that matters. The chart itself is in a section.
    chart_key: str


@dataclass(frozen=True)
class Report:
    """How a trained model did on rows that it never saw. It names no patient."""

    # How good the model is beside its baseline, in one sentence with the figures.
    summary: str
    # One for each outcome that the model predicts, and always one for the outcome that is acted on.
    verdicts: Sequence[Verdict]
    first_screen: FirstScreen
    held_out: dict[str, float]
    baseline: dict[str, float]
    # In TRIPOD+AI's order: data, method, performance, limits.
    sections: Sequence[Section]
    # Figures that pages compute from, such as alert rates by threshold.
    details: ReportDetails = field(default_factory=NoDetails)
    # Whether what serves is the simple rule itself, as when no fitted method did better.
    rule_serves: bool = False

    @property
    def beats_baseline(self) -> bool:
        """True only where the held-out interval shows it, for the outcome that is acted on."""
        return not self.rule_serves and deciding(self.verdicts).finding == "better"
