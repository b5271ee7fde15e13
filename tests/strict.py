"""A plugin for CI (`-p tests.strict`): a skipped test fails the run, and what cannot run is left out by name."""

import pytest

SERVICES = {"db", "transactional_db", "live_server", "postgresql", "redis_url"}


def pytest_addoption(parser):
    parser.addoption(
        "--without", action="append", default=[], help="leave out the tests that use this fixture"
    )
    parser.addoption("--services-only", action="store_true", help="only tests that use the database or Redis")


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        fixtures = set(item.fixturenames)
        uses_services = fixtures & SERVICES or item.get_closest_marker("django_db")
        return fixtures.isdisjoint(config.option.without) and (
            uses_services or not config.option.services_only
        )

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nA skipped test fails this run.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
