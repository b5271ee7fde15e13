"""From starting the demo, in an empty data folder, to an approved model in each of the five families."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from benchmarks.installation import EUVOLEM, Installation, Visitor, free_port, wait_until
from benchmarks.measure import Result
from predictors.catalogue import FAMILIES

AIM_SECONDS = 60


def run() -> list[Result]:
    with Installation() as demo:
        port, started = free_port(), time.perf_counter()
        demo.start(*EUVOLEM, "demo", "--port", str(port))
        wait_until(lambda: Visitor(f"http://127.0.0.1:{port}").reaches("/health"), "the site")
        opened = time.perf_counter() - started
        wait_until(lambda: approved_families(demo.home / "demo") == len(FAMILIES), "the models", seconds=600)
        seconds = time.perf_counter() - started
    ours = f"{seconds:.0f} s; the site opens after {opened:.1f} s"
    return [Result("The demo approves all five families", AIM_SECONDS / seconds, 1, ours, f"{AIM_SECONDS} s")]


def approved_families(home: Path) -> int:
    query = "SELECT COUNT(*) FROM clinic_modelversion WHERE status = 'approved' AND patient_id IS NULL"
    with closing(sqlite3.connect(home / "euvolem.sqlite3")) as database:
        return database.execute(query).fetchone()[0]
