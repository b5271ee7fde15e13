"""Runs each benchmark module in a process of its own, on one thread, and prints every target."""

import argparse
import json
import os
import pkgutil
import subprocess
import sys
import tempfile
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.markup import escape
from rich.table import Table

from benchmarks.measure import peak_memory_mb

FOLDER = Path(__file__).parent
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"], "1"
)


def benchmarks() -> list[str]:
    modules = (module.name for module in pkgutil.iter_modules([str(FOLDER)]) if not module.ispkg)
    return [name for name in modules if "\ndef run(" in (FOLDER / f"{name}.py").read_text(encoding="utf-8")]


def run_here(name: str, output: Path) -> None:
    results = import_module(f"benchmarks.{name}").run()
    shared = {"benchmark": name, "peak_memory_mb": round(peak_memory_mb())}
    rows = [asdict(result) | shared | {"met": bool(result.met)} for result in results]
    output.write_text(json.dumps(rows, default=lambda number: number.item()))


def run_apart(name: str) -> list[dict[str, Any]]:
    print(f"Running {name}…", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="euvolem-bench-") as scratch:
        output = Path(scratch, "results.json")
        # A scratch data folder, and never an installation's own services.
        private = {"EUVOLEM_HOME": f"{scratch}/home", "DATABASE_URL": "", "REDIS_URL": ""}
        command = [sys.executable, "-m", "benchmarks", name, "--output", str(output)]
        subprocess.run(command, env=os.environ | ONE_THREAD | private, stdout=sys.stderr, check=True)
        return json.loads(output.read_text())


def show(results: list[dict[str, Any]]) -> None:
    table = Table(
        "Target", "Ratio", "Needed", "Met", "Ours", "Reference", "Conditions", "Peak MB", show_lines=True
    )
    for row in results:
        conditions = "\n".join(f"{'✓' if held else '✗'} {text}" for text, held in row["conditions"].items())
        figures = f"{row['ratio']:.2f}", f"{row['target']:g}", "yes" if row["met"] else "NO"
        cells = row["name"], *figures, row["ours"], row["reference"], conditions, str(row["peak_memory_mb"])
        table.add_row(*map(escape, cells))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(benchmarks())}")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--output", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - set(benchmarks()):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    if options.output:
        run_here(options.names[0], options.output)
        return
    results = [row for name in options.names or benchmarks() for row in run_apart(name)]
    if options.json:
        print(json.dumps({"results": results}, indent=2))
    else:
        show(results)


if __name__ == "__main__":
    main()
