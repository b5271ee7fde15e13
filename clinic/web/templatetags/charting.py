from django import template

from clinic.web.templatetags.ward import NOT_RECORDED

register = template.Library()


@register.filter
def bare(value: float | None, decimals: int) -> str:
    """A number for a column whose heading gives the unit."""
    return NOT_RECORDED if value is None else f"{value:z,.{decimals}f}".replace("-", "−")
