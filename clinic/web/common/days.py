from datetime import date

from django.http import HttpRequest


def day_asked_for(request: HttpRequest) -> date | None:
    """The page's `?day=`. As with `?page=`, one that makes no sense gives the page as it first opens."""
    try:
        day = date.fromisoformat(request.GET.get("day", ""))
    except ValueError:
        return None
    return day if 1900 < day.year < 2200 else None
