"""Prints every figure in docs/validation.md, from a folder of the public data sets and fresh simulations."""

import argparse
from importlib import import_module
from pathlib import Path

PARTS = ("fluid", "fluid_round", "mortality", "idh_pre", "idh_live")
DATA_SETS = ("rio", "nhanes", "hemobp")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run validate", description=__doc__)
    parser.add_argument("folder", type=Path, help=f"holds {', '.join(DATA_SETS)}")
    parser.add_argument("--only", choices=PARTS)
    options = parser.parse_args()
    if missing := [name for name in DATA_SETS if not (options.folder / name).is_dir()]:
        parser.error(f"{options.folder} lacks {', '.join(missing)}; docs/validation.md describes them.")
    print("| Family | Data | Measure | Ours | Baseline |\n|---|---|---|---|---|")
    for part in [options.only] if options.only else PARTS:
        for figure in import_module(f"validation.{part}").run(options.folder):
            print(f"| {' | '.join(figure)} |", flush=True)


if __name__ == "__main__":
    main()
