"""Files that Euvolem hands back: a blank template, and the rows that it did not take."""

import csv
import io

import polars as pl

from clinic.intake.files.layout import REJECTION_HEADINGS
from clinic.intake.files.sheets import Sheet
from predictors.schema.kinds import FILE_KINDS

# What a spreadsheet would run as a formula. A negative number is safe.
FORMULA = r"^([=+\-@\t\r])"
NUMBER = r"^[-+]?[\d.,]+$"


def template(kind: str) -> bytes:
    return (",".join(FILE_KINDS[kind].columns) + "\r\n").encode()


def rejected_rows(sheet: Sheet, reasons: pl.DataFrame) -> bytes:
    """The rows as they were written, after their reasons. Once mended, the file imports like any other."""
    reason = (
        pl.when(pl.col("column") != "").then(pl.format("{}: {}", "column", "message")).otherwise("message")
    )
    kept = {heading: name for heading, name in sheet.headings.items() if heading not in REJECTION_HEADINGS}
    cells = sheet.cells.join(sheet.ragged, on="row", how="left").with_columns(sheet.source_row)

    rows = (
        reasons.group_by("row")
        .agg(why=reason.str.join(" "))
        .join(cells, on="row")
        .sort("row")
        # Cells that had slipped stay so, or the row would pass when it came back unmended.
        .with_columns(
            overflow=pl.coalesce(
                "overflow", pl.when(pl.col("why").str.contains("more cells")).then(pl.lit("?"))
            )
        )
        .select(
            "row", *(_inert(pl.col(name).cast(pl.String)) for name in ("why", *kept.values(), "overflow"))
        )
    )

    text = io.StringIO()
    writer = csv.writer(text, delimiter=sheet.grid.separator or ",")
    writer.writerow([*REJECTION_HEADINGS, *pl.select(_inert(pl.lit(pl.Series(list(kept))))).to_series()])
    writer.writerows(row if row[-1] else row[:-1] for row in rows.iter_rows())
    # The mark tells Excel that this is UTF-8.
    return text.getvalue().encode("utf-8-sig")


def _inert(text: pl.Expr) -> pl.Expr:
    return pl.when(text.str.contains(NUMBER)).then(text).otherwise(text.str.replace(FORMULA, "'$1"))
