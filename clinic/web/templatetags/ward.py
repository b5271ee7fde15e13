"""How values read on a page. Every template has these without loading them."""

from datetime import date, datetime

from django import template
from django.utils import timezone
from django.utils.html import format_html

from clinic.models import Patient
from clinic.web.common import navigation, plots
from predictors.reporting.json_values import as_json
from predictors.reporting.lab_wording import reword_block
from predictors.reporting.report import Chart, Table
from predictors.reporting.stored import StoredBlock
from predictors.schema.lab_units import LabDisplay
from predictors.schema.variables import VARIABLES

register = template.Library()

NOT_RECORDED = format_html('<span class="missing">{}</span>', "not recorded")


@register.filter
def measured(value: float | None, code: str) -> str:
    """`{{ session.pre_weight_kg|measured:"weight_kg" }}` gives "70.5 kg"."""
    return NOT_RECORDED if value in (None, "") else VARIABLES[code].show(value)


@register.filter
def choice(value: str, code: str) -> str:
    return VARIABLES[code].choices.get(value, NOT_RECORDED)


@register.filter
def percent(share: float | None) -> str:
    """A model is never certain, so a probability never rounds to 0% or 100%."""
    if share is None:
        return NOT_RECORDED
    if share < 0.005:
        return "<1%"
    return ">99%" if share > 0.995 else f"{share:.0%}"


@register.filter
def amount(value: float | None, unit: str) -> str:
    """A predicted value or an end of its interval, in the unit of its `Quantity`."""
    if value is None or unit == "%":
        return percent(value)
    is_count = not unit or unit.startswith("of ")
    return f"{value:z.{0 if is_count else 1}f} {unit}".strip().replace("-", "−")


@register.filter
def day(value: date | str | None, precision: str = "day") -> str:
    """A date, as precisely as it is known. Stored JSON gives dates as ISO text."""
    if not value:
        return NOT_RECORDED
    on: date = datetime.fromisoformat(value) if isinstance(value, str) else value
    if isinstance(on, datetime) and timezone.is_aware(on):
        on = timezone.localtime(on)
    return format(on, {"day": f"{on.day} %b %Y", "month": "%b %Y", "year": "%Y"}[precision])


@register.inclusion_tag("parts/block.html", takes_context=True)
def show(context: template.Context, block: StoredBlock | Table | Chart) -> dict[str, object]:
    """Draw a sentence, `Table` or `Chart`, fresh or as stored, in the lab units of the page's dialysis unit."""

    def lab(test: str) -> LabDisplay:
        patient = context.get("patient")
        return (patient.unit if patient else context["request"].unit).lab(test)

    stored: StoredBlock = as_json(block) if isinstance(block, Table | Chart) else block
    shown = reword_block(stored, lab)

    if isinstance(shown, str):
        return {"sentence": shown}
    if shown["kind"] == "chart":
        return {"chart": shown, "figure": plots.figure(shown)}
    return {"table": shown}


@register.simple_tag(takes_context=True)
def patient_tabs(context: template.Context, patient: Patient) -> list[navigation.Link]:
    return navigation.patient_tabs(context["request"], patient)
