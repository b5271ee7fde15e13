"""Tells clinicians, on the pages that they work from, of an upload that needs one of them."""

from django import template
from django.template import Context

from clinic.intake import upload_access

register = template.Library()


@register.inclusion_tag("uploads/stalled.html", takes_context=True)
def stalled_uploads(context: Context) -> dict[str, object]:
    return {"numbers": upload_access.stalled(context["request"].user).values_list("pk", flat=True)}
