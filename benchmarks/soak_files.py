"""Open many cut-off and altered copies of each format. Each must read, or be refused by name, in little memory.

.venv/bin/python benchmarks/soak_files.py [COPIES_OF_EACH_KIND]
"""

import faulthandler
import resource
import sys

from common import SCRATCH

from mrigui.scans.formats.raw import isolation
from tests.damage import WRITERS, check_format

COUNT, HANG_SECONDS = int(sys.argv[1]) if len(sys.argv) > 1 else 500, 300

if __name__ == "__main__":
    refused, isolation.LEAST_SECONDS = 0, 3
    for name in WRITERS:
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        (folder := SCRATCH / name.replace(".", "-")).mkdir()
        refused += (own := check_format(name, folder, COUNT, seed=2))
        print(f"{name}: {own} of {2 * COUNT} refused", flush=True)
    print(f"{refused:,} of {2 * COUNT * len(WRITERS):,} refused, and the others read")
    isolation.helper.stop()
    largest = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    print(f"the largest helper process took {largest / 2**20:.0f} MB")
