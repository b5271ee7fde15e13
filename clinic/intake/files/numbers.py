"""Numbers as people spell them. Each is read twice, with a decimal point and with a decimal comma."""

import polars as pl

# What people type for a value that they do not have.
BLANK = r"(?i)^(#?n[/.]?a\.?|n\.?d\.?|null|none|unknown|missing|not (recorded|done|known)|[-–—.?]+)$"

# A laboratory's mark for a high, low or abnormal result.
FLAG = r"(?:[(\[]?(?:HH?|LL?|AA?|N|[Hh]igh|[Ll]ow|HIGH|LOW)[)\]]?[*!]?|[*!↑↓]+)"
# What a column of limit signs may hold.
COMPARATORS = {
    "<": "<", ">": ">", "<=": "<=", ">=": ">=", "≤": "<=", "≥": ">=", "=": "",
    "lt": "<", "gt": ">", "le": "<=", "ge": ">=", "eq": "", "less than": "<", "greater than": ">",
}  # fmt: skip

_PARTS = (
    rf"^(?<flag>{FLAG}\s|[*!↑↓]+)?\s*(?<qualifier>[<>]=?)?\s*"
    r"(?<digits>[-+]?[.,]?\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?)\.?\s*"
    r"(?<suffix>[^\d\s.,:][^\d]*(?:2|100 ?[mM][lL])?)?$"
)
_SIGNS = {"−": "-", "–": "-", "≤": "<=", "≥": ">=", "’": "'"}
# A monitor adds the mean pressure, as in 141/77 (98).
_PAIR = r"^(\d+)\s*[-–/\\]\s*(\d+)\s*(?:\(\d+\))?\s*(\D*)$"
_DURATION = r"(?i)^(?:1899-12-3\d |1904-01-01 )?(\d\d?)(?::|\s*h(?:rs?|ours?)?\s*)([0-5]?\d)(?::00|\s*(?:m[a-z]*|h))?$"
_DOTTED = r"^(\d)[.,](\d\d?)(?:\s*h)?$"


def spellings(texts: pl.Series, meant: pl.Series | None = None) -> pl.DataFrame:
    """Read each of some distinct texts, or what it is `meant` to say.

    Gives its `text`, whether it is `blank`, its `flag`, `qualifier` and `suffix`, and its value by `point` and by
    `comma`. A value is null where the text is no number with that decimal mark.
    """
    tidy = (
        (texts if meant is None else meant)
        .str.normalize("NFKC")
        .str.replace_many(_SIGNS)
        .str.strip_prefix("'")
    )
    return (
        tidy.str.extract_groups(_PARTS)
        .struct.unnest()
        .with_columns(
            text=texts, blank=texts.str.contains(BLANK), point=_value(".", ","), comma=_value(",", ".")
        )
        .drop("digits")
    )


def side_of_pair(texts: pl.Series, *, systolic: bool) -> pl.Series:
    """One of the two pressures in “120/80”, or null."""
    return texts.str.extract(_PAIR, 1 if systolic else 2) + texts.str.extract(_PAIR, 3)


def in_minutes(texts: pl.Series, *, dotted: bool) -> pl.Series:
    """Each duration such as “3:30” or “3h 30m” as “210 min”, and other texts as they are."""
    meant = texts
    if dotted:
        parts = texts.str.extract_groups(_DOTTED).struct.unnest()
        meant = (parts["1"] + ":" + parts["2"].str.pad_end(2, "0")).fill_null(texts)

    parts = meant.str.extract_groups(_DURATION).struct.unnest().cast(pl.Int32)
    return ((parts["1"] * 60 + parts["2"]).cast(pl.String) + " min").fill_null(meant)


def are_hours_and_minutes(texts: pl.Series) -> bool:
    """Whether 3.30 is 3 h 30 min, and not 3.3 hours. A prescription is in round minutes, which tells them apart."""
    fractions = texts.str.extract(_DOTTED, 2).drop_nulls().str.pad_end(2, "0").cast(pl.Int32)

    def roundness(minutes: pl.Series) -> int:
        possible = minutes.filter(minutes < 60)
        return sum(int((possible % step == 0).sum()) for step in (5, 15))

    return roundness(fractions) > roundness((fractions * 0.6).round())


def _value(mark: str, grouping: str) -> pl.Expr:
    form = rf"^[-+]?(\d*|[1-9]\d{{0,2}}([{grouping} ']\d{{3}})+)([{mark}]\d+)?([eE][-+]?\d+)?$"
    digits = pl.col("digits")
    bare = digits.str.replace_all(f"[{grouping} ']", "").str.replace(mark, ".", literal=True)
    return pl.when(digits.str.contains(form)).then(bare.cast(pl.Float64, strict=False))
