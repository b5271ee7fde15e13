from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest

PAGE_ROWS = 50


def page_of(request: HttpRequest, rows: QuerySet, size: int = PAGE_ROWS) -> Page:
    """The page named by `?page=`, for `parts/pager.html`."""
    return Paginator(rows, size).get_page(request.GET.get("page"))
