"""Reads the numeric columns of a sheet into stored units."""

from dataclasses import replace

import polars as pl

from clinic.intake.files import headings, numbers
from clinic.intake.files.doubts import Doubts, by_row, evidence, settled
from clinic.intake.files.layout import Column, Layout
from clinic.intake.files.sheets import Sheet
from predictors.dialysis.ultrafiltration import MIN_MILLILITRES
from predictors.schema.variables import PRESSURE_PAIRS, Variable

MARKS = ("point", "comma")
NOT_A_NUMBER = "is not a number."
# A spreadsheet holds 25% as 0.25.
FRACTION = "is a fraction, and a percentage is needed. Format the column as plain numbers, such as 25."


class Quantities:
    def __init__(self, sheet: Sheet, layout: Layout, doubts: Doubts) -> None:
        self.sheet, self.doubts = sheet, doubts
        self.columns = [
            part for column in layout.columns if column.variable.type == "number" for part in _parts(column)
        ]
        self.tables = {column.target: numbers.spellings(self._text(column)) for column in self.columns}
        self.marks = set().union(*(evidence(table, MARKS) for table in self.tables.values()))
        if not sheet.separator:
            # A workbook's own numbers always show a point, which says nothing about those typed as text.
            self.marks -= {"point"}
        if mark := doubts.answers.decimal_mark or settled(set(), self.marks):
            doubts.conventions["decimal_mark"] = mark
        self._reject_ragged_rows()

    def _text(self, column: Column) -> pl.Series:
        text = self.sheet.column(column.heading)
        if column.target != column.variable.code and column.target.endswith(("sbp", "dbp")):
            side = 1 if column.target.endswith("sbp") else 2
            return text.str.extract(r"^(\d+)\s*/\s*(\d+.*)$", side).fill_null(text + " of a pair")
        if column.target == "planned_minutes":
            clock = (
                text.str.extract_groups(r"^(?:1899-12-3\d )?(\d\d?)[:h](\d\d)(?::00)?$")
                .struct.unnest()
                .cast(pl.Int32)
            )
            text = ((clock["1"] * 60 + clock["2"]).cast(pl.String) + " min").fill_null(text)
        if column.units_in:
            with_unit = text + " " + self.sheet.column(column.units_in)
            text = with_unit.zip_with(text.str.contains(r"\d$") & with_unit.is_not_null(), text)
        return text

    def written(self, column: Column) -> pl.DataFrame:
        """By row: `text`, `blank`, `qualifier`, `suffix`, and the `number` in the file's own unit."""
        return by_row(self.sheet.cells["row"], self._text(column), self._numbers(column))

    def _numbers(self, column: Column) -> pl.DataFrame:
        table = self.tables[column.target]
        doubtful = table.filter(pl.col("point") != pl.col("comma")).sort("text")
        mark = self._mark(column, doubtful) if doubtful.height else "point"
        return table.with_columns(number=pl.coalesce(mark, *MARKS)).drop(MARKS)

    def _mark(self, column: Column, doubtful: pl.DataFrame) -> str:
        doubts, own = self.doubts, evidence(self.tables[column.target], MARKS)
        if mark := settled(own, set()) or doubts.answers.decimal_mark:
            return mark
        if not doubtful["text"].str.contains(",").any():
            # Where the decimal mark is a comma, files are not separated by commas. Nor is a Kt/V ever 1,422.
            highest = (column.variable.possible or (0, float("inf")))[1] * max(
                headings.units_of(column.variable).values()
            )
            if "comma" not in own and (
                self.sheet.separator == "," or (doubtful["comma"].abs() > highest).all()
            ):
                return "point"
        if mark := settled(own, self.marks):
            return mark
        text, point, comma = doubtful.select("text", *MARKS).row(0)
        if mark := doubts.recalled.decimal_mark:
            doubts.assume(
                f"The decimal mark is a {mark}: “{text}” is {point if mark == 'point' else comma:g}."
            )
            return mark
        doubts.ask("decimal_mark", f"Is “{text}” in “{column.heading}” {point:g} or {comma:g}?")
        return "point"

    def stored(self, column: Column) -> pl.Series:
        """The column in its variable's stored unit."""
        variable, table = column.variable, self._numbers(column)
        unit = self.unit(column, table.filter(pl.col("suffix").is_null())["number"].drop_nulls())
        units = {
            suffix: headings.find_unit(variable, suffix) for suffix in table["suffix"].unique().drop_nulls()
        }
        table = table.with_columns(
            unit=pl.when(pl.col("suffix").is_null())
            .then(pl.lit(unit))
            .otherwise(pl.col("suffix").replace_strict(units, default=None, return_dtype=pl.String))
        )
        number = pl.col("number")
        faults = {
            NOT_A_NUMBER: ~pl.col("blank") & (number.is_null() | pl.col("qualifier").is_not_null()),
            f"is not a number in {listed_units(variable)}.": number.is_not_null() & pl.col("unit").is_null(),
            FRACTION: is_fraction(self.sheet),
        }
        text = self._text(column)
        for message, broken in faults.items():
            if len(texts := table.filter(broken)["text"]):
                cells = pl.DataFrame(
                    {"row": self.sheet.cells["row"], "key": text, "text": self.sheet.column(column.heading)}
                )
                self.doubts.reject(cells, pl.col("key").is_in(texts.implode()), column.heading, message)
        values = table.select("text", value=converted(variable))
        return by_row(self.sheet.cells["row"], text, values)["value"].alias(column.target)

    def unit(self, column: Column, bare_numbers: pl.Series) -> str:
        """The unit of the column's numbers that have none beside them."""
        variable, doubts, heading = column.variable, self.doubts, column.heading
        answer = doubts.answers.units.get(heading)
        if answer is not None:
            unit = headings.find_unit(variable, answer)
        elif column.target not in headings.lab_targets() and headings.folded(heading) == headings.folded(
            variable.code
        ):
            # Euvolem's own headings are in stored units.
            unit = variable.unit
        else:
            unit = headings.find_unit(variable, column.written_unit) if column.written_unit else None
            if unit is None and bare_numbers.len():
                unit = self._unwritten_unit(column, bare_numbers)
        if unit is None:
            if bare_numbers.len():
                doubts.ask("units", f"In which unit is “{heading}”: {listed_units(variable)}?", heading)
            return variable.unit
        if unit.startswith("mL") and not _fits(variable, unit, bare_numbers):
            doubts.notes.append(
                f"“{heading}” is read in {unit}, though its values are unlikely in that unit."
            )
        doubts.units[heading] = unit
        return unit

    def _unwritten_unit(self, column: Column, values: pl.Series) -> str | None:
        variable, doubts = column.variable, self.doubts
        sizes = {unit: headings.scale(variable, unit) for unit in headings.units_of(variable)}
        # A lab's scales overlap, so the size of its values never speaks for a unit.
        overlapping = column.target in headings.lab_targets() and variable.unit
        fitting = [unit for unit in sizes if overlapping or _fits(variable, unit, values)]
        recalled = doubts.recalled.units.get(column.heading)
        if recalled in fitting:
            if len(fitting) > 1 or column.written_unit:
                doubts.assume(f"“{column.heading}” is in {recalled or 'no unit'}.")
            return recalled
        # Where a remembered unit no longer fits, the source has changed.
        if (
            column.written_unit
            or (fitting and recalled is not None)
            or len({sizes[unit] for unit in fitting}) > 1
        ):
            return None
        if fitting and fitting[0] != variable.unit:
            doubts.notes.append(
                f"“{column.heading}” is read in {fitting[0]}, the only unit that its values fit."
            )
        return fitting[0] if fitting else variable.unit

    def _reject_ragged_rows(self) -> None:
        """An unquoted 10,5 in a comma-separated file moves every later cell along by one."""
        sheet, surplus = self.sheet, pl.col("surplus")
        shifted = pl.col("overflow").is_not_null()
        advice = ""
        if sheet.separator == ",":
            advice = " Put quotes around a value that holds a comma, or write 10,5 as 10.5."
            usual = sheet.ragged["surplus"].min() if sheet.ragged.height == sheet.cells.height else 0
            shifted |= (surplus > 0) & (
                (surplus > usual) | pl.col("row").is_in(self._split_decimals().implode())
            )
        rows = sheet.ragged.with_columns(text=pl.lit(None, pl.String))
        self.doubts.reject(rows, shifted, "", f"This row has more cells than there are headings.{advice}")
        if len(short := sheet.ragged.filter(surplus < 0)["row"]) and len(short) < sheet.cells.height:
            self.doubts.notes.append(
                f"Rows with fewer cells than there are headings: {len(short):,}, from row {short[0]}. "
                "Their last columns are read as empty."
            )

    def _split_decimals(self) -> pl.Series:
        """Rows in which a weight or the like is whole, and the next cell could be its decimals."""
        cells = self.sheet.cells
        places = [column.place for column in self.columns if column.variable.decimals]
        pairs = [
            pl.col(str(place)).cast(pl.String).str.contains(r"^-?\d+$")
            & pl.col(str(place + 1)).cast(pl.String).str.contains(r"^\d+$")
            for place in places
            if str(place + 1) in cells and "point" not in self.marks
        ]
        return (
            cells.filter(pl.any_horizontal(False, *pairs))["row"]
            if self.sheet.ragged.height
            else cells["row"].clear()
        )


def _parts(column: Column) -> list[Column]:
    if column.target not in PRESSURE_PAIRS:
        return [column]
    return [replace(column, target=column.target.replace("bp", side)) for side in ("sbp", "dbp")]


def _fits(variable: Variable, unit: str, values: pl.Series) -> bool:
    """Whether most of the values are possible in that unit."""
    factor, zero = headings.scale(variable, unit)
    stored = (values.filter(values != 0) - zero) / factor
    if stored.is_empty() or not variable.possible:
        return unit == variable.unit
    if variable.unit.startswith("mL") and not (stored.abs() >= MIN_MILLILITRES).any():
        return False
    return stored.is_between(*variable.possible).sum() >= len(stored) / 2


def listed_units(variable: Variable) -> str:
    *others, last = (unit or "no unit" for unit in headings.units_of(variable))
    return f"{', '.join(others)} or {last}" if others else last


def converted(variable: Variable) -> pl.Expr:
    """`number` in `unit`, as stored. A conversion keeps one more decimal than is shown."""
    number, value = pl.col("number"), pl.lit(None, pl.Float64)
    for unit in headings.units_of(variable):
        factor, zero = headings.scale(variable, unit)
        stored = number if factor == 1 else ((number - zero) / factor).round(variable.decimals + 1)
        value = pl.when(pl.col("unit") == unit).then(stored).otherwise(value)
    return value


def is_fraction(sheet: Sheet) -> pl.Expr:
    unmarked = (pl.col("unit") == "%") & pl.col("suffix").is_null() & pl.col("qualifier").is_null()
    return unmarked & (pl.col("number") > 0) & (pl.col("number") <= 1) & (not sheet.separator)
