import os
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from django.db import connection
from redis import Redis

from benchmarks.installation import Installation, scratch_database
from clinic.jobs import broker


@pytest.fixture
def postgresql():
    """The URL of a throwaway server."""
    return os.environ.get("TEST_DATABASE_URL") or pytest.skip("TEST_DATABASE_URL names no PostgreSQL server")


@pytest.fixture
def redis_url(worker_id):
    """An emptied Redis database. Each test process has its own."""
    server = os.environ.get("TEST_REDIS_URL") or pytest.skip("TEST_REDIS_URL names no Redis server")
    url = urlsplit(server)._replace(path=f"/{int(worker_id.removeprefix('gw').replace('master', '0')) + 1}")
    Redis.from_url(url.geturl()).flushdb()
    return url.geturl()


@pytest.fixture
def use_redis(settings):
    """`use_redis(url)` points this process at that server."""

    def point(url):
        settings.REDIS_URL = url
        for cached in (broker.celery, broker._redis, broker._outbox):
            cached.cache_clear()

    yield point
    point("")


@pytest.fixture
def here(transactional_db, settings):
    """The test's own database and data folder, for other processes to work on."""
    server, name = os.environ["DATABASE_URL"], connection.settings_dict["NAME"]
    url = urlsplit(server)._replace(path=f"/{name}").geturl() if server else f"sqlite:///{name}"
    with Installation(EUVOLEM_HOME=str(settings.HOME), DATABASE_URL=url) as installation:
        yield installation


@pytest.fixture
def empty_installation():
    """`empty_installation()` is on SQLite, and `empty_installation(postgresql)` on that server."""
    with ExitStack() as stack:

        def new(server=""):
            url = server and stack.enter_context(scratch_database(server))
            return stack.enter_context(Installation(DATABASE_URL=url))

        yield new
