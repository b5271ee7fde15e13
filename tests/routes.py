"""The URL map as a flat list, for tests that visit all of it."""

from collections.abc import Callable
from typing import NamedTuple

from django.urls import get_resolver


class Route(NamedTuple):
    # With its namespace, as `reverse` takes it.
    name: str
    view: Callable
    parameters: frozenset[str]


def routes(patterns=None, namespace="", parameters=frozenset()):
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        own = parameters | set(pattern.pattern.converters)
        if hasattr(pattern, "url_patterns"):
            inner = f"{pattern.namespace}:" if pattern.namespace else namespace
            yield from routes(pattern.url_patterns, inner, own)
        else:
            yield Route(f"{namespace}{pattern.name or pattern.pattern}", pattern.callback, own)


def page_routes():
    return [route for route in routes() if not route.name.startswith("api:")]
