"""The web process's resident memory, once each of its threads has served every page, the feed and the API."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from typing import Any

from benchmarks.installation import EUVOLEM, Installation, Visitor, free_port, wait_until
from benchmarks.measure import Result
from clinic.demo.simulation import Size

UNIT = Size(100, children=2, past_patients=150, session_days=180, minute_days=2, dense_children=1)
USERS = 8
LIMIT_MB = 150

# A method, a path, and the options of `requests`.
Call = tuple[str, str, dict[str, Any]]


def run() -> list[Result]:
    with Installation() as installation:
        installation.open_here()
        calls = ordinary_use()
        megabytes = resident_after(installation, calls)
    return [
        Result(
            f"The web process stays under {LIMIT_MB} MB",
            LIMIT_MB / megabytes,
            1,
            f"{megabytes:.0f} MB after {USERS * len(calls):,} requests from {USERS} users at once",
            f"{LIMIT_MB} MB",
        )
    ]


def ordinary_use() -> list[Call]:
    from clinic import tokens
    from clinic.api.urls import ENDPOINTS
    from tests import furnished

    with furnished.stopped_clock():
        patient = furnished.furnish(UNIT)
        pages = furnished.pages(patient)
    cookies = {
        user: {name: cookie.value for name, cookie in furnished.client_for(user).cookies.items()}
        for user in {page.user for page in pages}
    }
    doctor = next(cookies[page.user] for page in pages if page.name == "today")
    device = {"Authorization": f"Bearer {tokens.issue_for_device(None, patient.unit, 'Gateway')}"}
    moments = [(furnished.NOW + timedelta(minutes=minute)).isoformat() for minute in range(1, 11)]
    readings = [{"patient_id": patient.identifier, "measured_at": at, "uf_rate": 600} for at in moments]
    return [
        *(("GET", page.url, {"cookies": cookies[page.user]}) for page in pages),
        *(("GET", f"/api/v1/{name}/", {"cookies": doctor}) for name in ENDPOINTS),
        *(("POST", "/api/v1/readings/", {"json": reading, "headers": device}) for reading in readings),
    ]


def resident_after(installation: Installation, calls: list[Call]) -> float:
    # The site is measured with the threads that it would choose for itself.
    for name in [name for name in installation.environment if name.endswith("_THREADS")]:
        del installation.environment[name]
    port = free_port()
    site = installation.start(*EUVOLEM, "serve", "--site-only", "--port", str(port))
    visitor = partial(Visitor, f"http://127.0.0.1:{port}")
    wait_until(lambda: visitor().reaches("/health"), "the site to start")

    def call(method: str, path: str, options: dict[str, Any]) -> None:
        with visitor() as browser:
            if (status := browser.request(method, path, allow_redirects=False, **options).status_code) >= 300:
                raise RuntimeError(f"{path} answered {status}")

    with ThreadPoolExecutor(USERS) as users:
        list(users.map(lambda each: call(*each), calls * USERS))
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(site.pid)])) / 1024
