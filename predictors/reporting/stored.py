"""The shapes that `as_json` gives to the parts of estimates and reports, as the application stores them."""

from typing import Literal, TypedDict

from predictors.reporting.report import Mark, Role

# A place on an axis: a number, an ISO date or time, a category's name, or None for a gap.
Coordinate = float | str | None


class StoredQuantity(TypedDict):
    """A `Quantity`, with its name in `Estimate.values`."""

    name: str
    label: str
    value: float
    unit: str
    low: float | None
    high: float | None


class StoredInput(TypedDict):
    code: str
    label: str
    value: float | None
    unit: str
    # An ISO date, or time.
    measured: str | None


class StoredAxis(TypedDict):
    title: str
    range: list[Coordinate] | None
    log: bool
    percent: bool


class StoredSeries(TypedDict):
    name: str
    x: list[Coordinate]
    y: list[Coordinate]
    mark: Mark
    role: Role
    low: list[float | None] | None
    high: list[float | None] | None
    group: str
    panel: int


class StoredRule(TypedDict):
    label: str
    x: Coordinate
    y: float | None
    panel: int


class StoredZone(TypedDict):
    label: str
    x: list[Coordinate] | None
    y: list[float] | None
    panel: int


class StoredChart(TypedDict):
    kind: Literal["chart"]
    key: str
    title: str
    x: StoredAxis
    y: StoredAxis | list[StoredAxis]
    series: list[StoredSeries]
    rules: list[StoredRule]
    zones: list[StoredZone]
    note: str


class StoredTable(TypedDict):
    kind: Literal["table"]
    key: str
    title: str
    columns: list[str]
    rows: list[list[str]]
    note: str


StoredBlock = str | StoredTable | StoredChart


class StoredSection(TypedDict):
    title: str
    blocks: list[StoredBlock]
