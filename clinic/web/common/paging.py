from collections.abc import Sequence

from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest

PAGE_ROWS = 50


def page_of(
    request: HttpRequest, rows: QuerySet | Sequence, size: int = PAGE_ROWS, name: str = "page"
) -> Page:
    """The page named by `?page=`, for `parts/pager.html`. A second list on one screen needs its own `name`."""
    return Paginator(rows, size).get_page(request.GET.get(name))
