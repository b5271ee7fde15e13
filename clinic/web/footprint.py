"""Keeps the site's process small. Workers need speed more, so none of this reaches them."""

import ctypes
import os
import platform
import sys
from importlib import import_module

from django.conf import settings

# glibc's number for the option.
M_ARENA_MAX = -8
# Django and its REST framework import these wherever they are installed, for features that the site has no use for.
UNUSED = ("psycopg", "requests", "jinja2")


def share_heaps() -> None:
    """Each thread would keep a heap of its own, as large as its largest request. Call it before Polars loads."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
    os.environ["_RJEM_MALLOC_CONF"] = "narenas:1,tcache:false,dirty_decay_ms:0,muzzy_decay_ms:0"
    import_module("polars")
    del os.environ["_RJEM_MALLOC_CONF"]


def load_site() -> None:
    # On PostgreSQL, its driver is already loaded, and stays.
    hidden = [name for name in UNUSED if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    import_module(settings.ROOT_URLCONF)
    for name in hidden:
        del sys.modules[name]
    # Each thread's connection would cache 2 MB of a file that the system already caches for all of them.
    if "init_command" in (options := settings.DATABASES["default"]["OPTIONS"]):
        options["init_command"] += "; PRAGMA cache_size=-256"
