"""Every page's server time in a unit of 1,500 patients, built and timed as in `pages`."""

from statistics import median

from benchmarks import pages
from benchmarks.installation import Installation
from benchmarks.measure import Result

TIMES = 15


def run() -> list[Result]:
    with Installation() as installation:
        installation.open_here()
        _, seconds = pages.measure(TIMES)

    slowest_first = sorted(seconds, key=seconds.__getitem__, reverse=True)
    for url in slowest_first:
        print(f"{url:60} {1000 * seconds[url]:5.0f} ms")

    slowest = slowest_first[0]
    return [
        Result(
            "Every page in under 100 ms at 1,500 patients",
            pages.AIM_SECONDS / seconds[slowest],
            1,
            f"slowest: {1000 * seconds[slowest]:.0f} ms ({slowest}); median {1000 * median(seconds.values()):.0f} ms",
            f"{1000 * pages.AIM_SECONDS:.0f} ms",
        )
    ]
