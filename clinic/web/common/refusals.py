from django.contrib import messages
from django.http import HttpRequest
from django.utils.html import format_html

from clinic.refusal import Refusal


def show_refusal(request: HttpRequest, refusal: Refusal) -> None:
    """Put the refusal at the top of the next page, with a link to whatever stands in the way."""
    if link := refusal.link:
        messages.error(request, format_html('{} <a href="{}">{}</a>', refusal, link.url, link.label))
    else:
        messages.error(request, str(refusal))
