"""A few values of each column and each lab test, as the file has them and as they will be stored."""

from collections.abc import Mapping
from datetime import date, datetime

import polars as pl

from clinic.intake.files import headings
from clinic.intake.files.checking import Verdict
from clinic.intake.files.doubts import Doubts
from clinic.intake.files.layout import UNIT_OF_PREVIOUS, Column, Layout
from clinic.intake.files.report import ColumnPreview, Example, TestPreview
from clinic.intake.files.sheets import Sheet
from clinic.models import Unit
from clinic.records.kind import Value
from predictors.schema.variables import LAB_TESTS, PRESSURE_PAIRS, Variable

EXAMPLES = 3
SEARCHED_ROWS = 2_000
MAX_TESTS = 100

Record = Mapping[str, Value]


class Preview:
    def __init__(self, sheet: Sheet, layout: Layout, doubts: Doubts, unit: Unit) -> None:
        """It keeps only the examples, so that the sheet can be let go."""
        self.layout, self.units, self.unit = layout, doubts.units, unit
        opening = sheet.cells.head(SEARCHED_ROWS)
        self.written: dict[str, list[tuple[int, str]]] = {
            heading: opening.select("row", name)
            .drop_nulls()
            .unique(name, keep="first", maintain_order=True)
            .head(EXAMPLES)
            .rows()
            for heading, name in sheet.headings.items()
        }

    def columns(self, verdict: Verdict | None) -> list[ColumnPreview]:
        """Without a verdict, the examples are only as written."""
        by_heading = {column.heading: column for column in self.layout.columns}
        outcomes = self._outcomes(verdict) if verdict else {}

        found = []
        for heading, target in self.layout.targets.items():
            column = by_heading.get(heading)
            examples = [self._example(text, outcomes.get(row), column) for row, text in self.written[heading]]
            found.append(
                ColumnPreview(
                    heading=heading,
                    target=target,
                    label=_label(column.variable, target) if column else _companion_label(target),
                    unit=self.units.get(heading),
                    stored_unit=_stored_unit(column.variable) if column else "",
                    examples=examples,
                )
            )
        return found

    def tests(self, verdict: Verdict) -> list[TestPreview]:
        """What becomes of each test in a file with a row for each result. A column's few examples would miss most."""
        if self.layout.kind != "labs" or self.layout.is_wide or "value" not in verdict.rows:
            return []

        accepted = verdict.rows.join(verdict.checked.problems, on="row", how="anti", maintain_order="left")
        firsts = (
            accepted.sort(pl.col("value").is_null(), maintain_order=True)
            .group_by("written_test", "written_unit", "timing", maintain_order=True)
            .agg(pl.all().first(), results=pl.len())
        )
        return [
            TestPreview(
                written=result["written_test"][:60],
                label=_test_label(result),
                results=result["results"],
                example=Example(written=_written_result(result)[:60], read=_result(result)),
            )
            for result in firsts.head(MAX_TESTS).iter_rows(named=True)
        ]

    def _outcomes(self, verdict: Verdict) -> dict[int, list[Record]]:
        """For the row of each example, the records that it stores or repeats. A rejected row has none."""
        outcomes: dict[int, list[Record]] = {
            row: [] for examples in self.written.values() for row, _ in examples
        }
        row = self.layout.source_row(pl.col("row")) if self.layout.is_wide else pl.col("row")
        is_example = row.is_in(list(outcomes))

        # The writer may have cleaned a value away, such as a pulse of 0.
        cleaned = {record["row"]: record for record in verdict.checked.pending.filter(is_example).to_dicts()}
        accepted = verdict.rows.filter(is_example).join(verdict.checked.problems, on="row", how="anti")
        for record in accepted.with_columns(sheet_row=row).to_dicts():
            outcomes[record["sheet_row"]].append(record | cleaned.get(record["row"], {}))
        return outcomes

    def _example(self, text: str, records: list[Record] | None, column: Column | None) -> Example:
        written = text.removeprefix("1899-12-31 ").removesuffix(" 00:00:00")[:60]
        if column is None or records is None:
            return Example(written=written, read="")
        if column.target in headings.lab_targets():
            records = [record for record in records if record["place"] == column.place]
        if not records:
            return Example(written=written, read="", is_rejected=True)
        return Example(written=written, read=self._stored(records[0], column)[:60])

    def _stored(self, record: Record, column: Column) -> str:
        code = column.target
        if self.layout.kind == "labs":
            if code == "value" or code in headings.lab_targets():
                return _result(record)
            if code in ("test", "unit"):
                return _test_label(record) if code == "test" else LAB_TESTS[str(record["test"])].unit

        if code in PRESSURE_PAIRS:
            systolic, diastolic = (record[code.replace("bp", side)] for side in ("sbp", "dbp"))
            if isinstance(systolic, float) and isinstance(diastolic, float):
                return f"{systolic:g}/{diastolic:g} mmHg"
            return ""
        if code in ("family_name", "given_name") and self.layout.kind == "patients":
            # One column may have given both names.
            names = [
                name
                for name in ("family_name", "given_name")
                if name == code or not self.layout.holding(name)
            ]
            return "; ".join(str(record[name]) for name in names if record.get(name))

        value = record.get(code)
        if isinstance(value, datetime):
            local = value.astimezone(self.unit.zone)
            return f"{local.day} {local:%b %Y, %H:%M}"
        return _shown(value, column.variable, str(record.get(f"{code}_precision") or "day"))


def _label(variable: Variable, target: str) -> str:
    """Urea is stored as its nitrogen, and its values must not stand under the name of urea."""
    name, _, timing = target.partition(":")
    if target not in headings.lab_targets() or name == variable.code:
        return variable.label
    stored = headings.lab_targets()[f"{variable.code}:{timing}" if timing else variable.code]
    return f"{stored.label} (from {name})"


def _stored_unit(variable: Variable) -> str:
    return "local" if variable.type == "time" else variable.unit


def _companion_label(target: str) -> str:
    if target in headings.COMPANIONS:
        return headings.COMPANIONS[target].label
    return "Unit of the column before" if target == UNIT_OF_PREVIOUS else ""


def _test_label(result: Record) -> str:
    target = f"{result['test']}:{result['timing']}" if result["timing"] else str(result["test"])
    return headings.lab_targets()[target].label


def _written_result(result: Record) -> str:
    text, unit = str(result["original_text"]), str(result["written_unit"] or "")
    return text if unit in text else f"{text} {unit}"


def _result(result: Record) -> str:
    if result["value"] is None:
        return "no value"
    return f"{result['qualifier'] or ''}{_shown(result['value'], LAB_TESTS[str(result['test'])])}"


def _shown(value: Value, variable: Variable, precision: str = "day") -> str:
    match value:
        case None:
            return ""
        case bool():
            return "Yes" if value else "No"
        case float():
            return f"{value:.10g} {variable.unit}".strip().replace("-", "−")
        case date() if precision == "day":
            return f"{value.day} {value:%b %Y}"
        case date():
            return f"{value:%b %Y}" if precision == "month" else f"{value:%Y}"
        case _:
            return variable.choices.get(str(value), str(value))
