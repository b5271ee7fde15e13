"""Numbers as people spell them. Each is read twice, with a decimal point and with a decimal comma."""

import polars as pl

# What people type for a value that they do not have.
BLANK = r"(?i)^(#?n[/.]?a\.?|n\.?d\.?|null|none|unknown|missing|not (recorded|done|known)|[-–—.?]+)$"

_PARTS = (
    r"^(?<qualifier>[<>]=?)?\s*(?<digits>[-+]?[.,]?\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?)\.?\s*"
    r"(?<suffix>[^\d\s.,:][^\d]*2?)?$"
)
_SIGNS = {"−": "-", "–": "-", "≤": "<=", "≥": ">=", "’": "'"}


def spellings(cells: pl.Series) -> pl.DataFrame:
    """For each distinct `text`: whether it is `blank`, its `qualifier` and `suffix`, and its value by `point`
    and by `comma`. A value is null where the text is no number with that decimal mark."""
    text = pl.col("text").str.normalize("NFKC").str.replace_many(_SIGNS).str.strip_prefix("'")
    return (
        cells.unique()
        .drop_nulls()
        .to_frame("text")
        .with_columns(text.str.extract_groups(_PARTS).struct.unnest(), blank=text.str.contains(BLANK))
        .with_columns(point=_value(".", ","), comma=_value(",", "."))
        .drop("digits")
    )


def _value(mark: str, grouping: str) -> pl.Expr:
    form = rf"^[-+]?(\d*|[1-9]\d{{0,2}}([{grouping} ']\d{{3}})+)([{mark}]\d+)?([eE][-+]?\d+)?$"
    digits = pl.col("digits")
    bare = digits.str.replace_all(f"[{grouping} ']", "").str.replace(mark, ".", literal=True)
    return pl.when(digits.str.contains(form)).then(bare.cast(pl.Float64, strict=False))
