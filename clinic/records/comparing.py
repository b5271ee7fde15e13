"""How arriving rows stand beside the stored records of the same key.

An empty cell says nothing: it never erases a stored value, and never conflicts with one.
"""

from dataclasses import dataclass

import polars as pl

from clinic.models import Unit
from clinic.records.cells import STORED, Cell
from clinic.records.kind import RecordKind
from clinic.records.lookups import around

CONFLICTS = pl.Schema({"row": pl.Int64, "column": pl.String, "stored": pl.String, "incoming": pl.String})
REPEATED = pl.Schema({"pk": pl.Int64, "upload": pl.Int64})


@dataclass(frozen=True)
class Comparison:
    cells: list[Cell]
    new: pl.DataFrame
    # Rows that would change a stored record: with its `pk`, its values as `stored NAME`, and for each cell
    # `fills NAME` and `differs NAME`. `conflicting` is whether any differs.
    changing: pl.DataFrame
    # `pk` and `upload` of the stored records that rows only repeat.
    repeated: pl.DataFrame

    def merged(self) -> pl.DataFrame:
        """The changed records, as they would be stored."""
        return self.changing.with_columns(
            pl.when(pl.col(f"fills {cell.name}") | pl.col(f"differs {cell.name}"))
            .then(column)
            .otherwise(STORED + column)
            for cell in self.cells
            for column in cell.columns
        ).select(*self.new.columns, "conflicting")

    def conflicts(self, unit: Unit) -> pl.DataFrame:
        """Each cell that differs, with both values as the unit reads them."""
        found = [
            self.changing.filter(f"differs {cell.name}").select(
                "row", column=pl.lit(cell.name), stored=cell.shown(unit, STORED), incoming=cell.shown(unit)
            )
            for cell in self.cells
            if self.changing[f"differs {cell.name}"].any()
        ]
        return pl.concat([CONFLICTS.to_frame(), *found])


def compare(kind: RecordKind, block: pl.DataFrame) -> Comparison:
    """Compare one of `lookups.blocks`: rows with their `patient`, and no key twice."""
    if dated_by := kind.schema.dated_by:
        nearby = kind.records.filter(around(block, dated_by))
    else:
        nearby = kind.of_patients(block["patient"].drop_nulls().to_list())

    cells = kind.cells(block.columns)
    # Most blocks are wholly new, and this is far quicker than reading no records.
    if not nearby.exists():
        new = block.with_columns(pk=pl.lit(None, pl.Int64))
        return Comparison(cells, new, block.clear(), REPEATED.to_frame())

    stored = kind.stored(nearby, kind.extra_columns(block.columns))
    key = ["patient", *kind.key_fields]
    stored = stored.select("pk", *key, pl.exclude("pk", *key).name.prefix(STORED))
    both = block.join(stored, on=key, how="left", nulls_equal=True, maintain_order="left")
    new = both.filter(pl.col("pk").is_null()).select(*block.columns, "pk")
    known = both.filter(pl.col("pk").is_not_null())

    fills = {f"fills {cell.name}": cell.fills().fill_null(False) for cell in cells}
    differs = {f"differs {cell.name}": cell.differs().fill_null(False) for cell in cells}
    changing = (
        known.with_columns(**fills, **differs)
        .with_columns(conflicting=pl.any_horizontal(False, *differs))
        .filter(pl.any_horizontal("conflicting", *fills))
    )
    repeated = known.select("pk", upload=STORED + "upload").join(changing, on="pk", how="anti")
    return Comparison(cells, new, changing, repeated)
