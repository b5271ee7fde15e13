"""A figure of the pack as its page words it."""

from dataclasses import dataclass, replace
from functools import cached_property

from django.urls import reverse

from clinic.care.quality import PERCENT_DECIMALS, Counts, Headline, Indicator, Pack
from clinic.web.quality.selection import SHIFT_NAMES, Selection
from clinic.web.templatetags.figures import fixed


@dataclass(frozen=True)
class Line:
    indicator: Indicator
    pack: Pack
    selection: Selection

    @cached_property
    def counts(self) -> Counts:
        return self.pack.counts(self.selection.shift)

    @property
    def is_share(self) -> bool:
        return self.indicator.headline is not Headline.COUNT

    @property
    def value(self) -> str:
        """Empty where nothing is on record."""
        return self._in_words(self.indicator.value(self.counts))

    @property
    def value_before(self) -> str:
        return self._in_words(self.indicator.value(self.pack.before(self.selection.shift)))

    @property
    def fraction(self) -> str:
        whole = self.indicator.out_of(self.counts)
        return f"{self.indicator.count(self.counts):,} of {whole:,}" if whole else ""

    @property
    def change(self) -> str:
        change = self.pack.change(self.indicator, self.selection.shift)
        if not change:
            return "" if change is None else "no change"
        return fixed(change, f"+{PERCENT_DECIMALS} points" if self.is_share else "+0")

    @property
    def unmeasured(self) -> int | None:
        return self.indicator.unmeasured(self.counts)

    @cached_property
    def url(self) -> str:
        """The patients behind it."""
        return f"{reverse('quality-patients', args=[self.indicator.name])}?{self.selection.query}"

    @property
    def by_shift(self) -> list["Line"]:
        return [
            replace(self, selection=Selection(self.pack.month, shift))
            for shift in shifts_beside(self.pack, self.selection)
        ]

    def _in_words(self, value: float | None) -> str:
        if value is None:
            return ""
        return fixed(value, f"{PERCENT_DECIMALS}%" if self.is_share else "0")


def shifts_beside(pack: Pack, selection: Selection) -> list[str]:
    """The shifts that get a column beside the whole unit's figure."""
    if selection.shift is not None or len(pack.by_shift) < 2:
        return []
    return [shift for shift in SHIFT_NAMES if shift is not None and shift in pack.by_shift]
