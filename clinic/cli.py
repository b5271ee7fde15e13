"""The `euvolem` command. `./run` and `manage.py` lead here too."""

import os
import sys

from django.core.management import execute_from_command_line

from clinic import home
from clinic.web import footprint


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "clinic.settings"
    # Numerical threads that spin on every core would starve the site and the other worker.
    for threads in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(threads, str(max(1, (os.cpu_count() or 1) // 2)))
    if sys.argv[1:2] == ["demo"]:
        home.enter_demo()
    if sys.argv[1:2] == ["serve"]:
        footprint.share_heaps()
    execute_from_command_line(["euvolem", *sys.argv[1:]])


if __name__ == "__main__":
    main()
