"""Open many cut-off and altered copies of each format. Each must read, or be refused by name, in little memory.

.venv/bin/python benchmarks/soak_files.py [COPIES_OF_EACH_KIND]
"""

import faulthandler
import resource
import sys

from common import SCRATCH

from mrigui.scans.formats.raw import isolation
from tests.damage import WRITERS, check_format

HANG_SECONDS = 300


def main(count):
    """Open `count` cut-off and `count` altered copies of each format, and print how many were refused."""
    isolation.LEAST_SECONDS = 3
    copies = 2 * count
    all_refused = 0
    for name in WRITERS:
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        folder = SCRATCH / name.replace(".", "-")
        folder.mkdir()
        refused = check_format(name, folder, count, seed=2)
        all_refused += refused
        print(f"{name}: {refused} of {copies} refused", flush=True)
    print(f"{all_refused:,} of {copies * len(WRITERS):,} refused, and the others read")
    isolation.helper.stop()
    largest_bytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    print(f"the largest helper process took {largest_bytes / 2**20:.0f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 500)
