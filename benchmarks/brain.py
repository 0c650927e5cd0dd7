"""Label a whole 1 mm head with `mrigui infer brain` and with SAMSEG, each as a command of its own, on all cores.

python benchmarks/brain.py [PATH_OF_run_samseg]

SAMSEG is PyPI's `samseg`, which is best installed in an environment of its own. The times include start-up and saving.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time

import nibabel as nib
import numpy as np
from common import DATA, SCRATCH, product_seconds, untuned_environment

HEAD = DATA / "anatomy/validation/seg3d_T1w.nii.gz"
COMPARED = (2, 3, 4, 7, 8, 10, 11, 12, 13, 16, 17, 18, 41, 42, 43, 46, 47, 49, 50, 51, 52, 53, 54)
KILOBYTES_PER_GIGABYTE = 1e6
ROUNDS = 3


def measured(name, command):
    """Run a command, print its time and its peak memory, and return the time."""
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, env=untuned_environment())
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{name} failed.")
    print(f"{name}: {seconds:.1f} s, {usage.ru_maxrss / KILOBYTES_PER_GIGABYTE:.2f} GB", flush=True)
    return seconds


def main():
    """Time both, and say how well their labels agree."""
    rounds = []
    for number in range(ROUNDS):
        seconds = measured(
            "mrigui", [sys.executable, "-m", "mrigui", "infer", "brain", HEAD, "-o", SCRATCH / f"{number}"]
        )
        rounds.append((seconds / product_seconds(), seconds))
    products, own_seconds = statistics.median_low(rounds)
    print(f"The median is {own_seconds:.1f} s, or {products:.0f} matrix products.")
    samseg = sys.argv[1] if sys.argv[1:] else shutil.which("run_samseg")
    if not samseg:
        print("SAMSEG is skipped: run_samseg was not found.")
        return
    peer_seconds = measured("SAMSEG", [samseg, "-i", HEAD, "-o", SCRATCH / "peer", "--threads", os.cpu_count()])
    own = np.asarray(nib.load(next((SCRATCH / "0").glob("*_labels.nii.gz"))).dataobj)
    peer = np.asarray(nib.load(SCRATCH / "peer/seg.mgz").dataobj)
    dices = [2 * np.sum((own == n) & (peer == n)) / (np.sum(own == n) + np.sum(peer == n)) for n in COMPARED]
    print(f"SAMSEG takes {peer_seconds / own_seconds:.0f} times as long.")
    print(f"The mean Dice between the two is {np.mean(dices):.2f}.")


if __name__ == "__main__":
    main()
