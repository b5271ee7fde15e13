import pytest

from clinic.demo.simulation import Size, simulate
from tests.clinic.demo.units import NOW


@pytest.fixture(scope="package")
def demo():
    return simulate(seed=1, now=NOW)


@pytest.fixture(scope="package")
def adults():
    """Enough of them for rates to settle."""
    return simulate(Size(600, 0, 8000, 90, 1, 0), seed=1, now=NOW)
