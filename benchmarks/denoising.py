"""Denoising: a block beside BM4D, a whole head beside a matrix product, and the wait for the first tile.

.venv/bin/pip install bm4d && .venv/bin/python benchmarks/denoising.py
"""

import statistics
import subprocess
import sys
from dataclasses import replace

from common import DATA, SCRATCH, first_tile_and_whole, product_seconds, timed

# isort: split
import bm4d
import numpy as np
import torch

import mrigui
from mrigui.physics.noise import add_rician
from mrigui.scans.intensity import peak_of
from mrigui.scans.measures.quality import psnr

NOISE = 0.05
BLOCK = np.array([128, 128, 32])
ROUNDS = 3
STORED_PEAK = 700


def noisy(voxels):
    """Add Rician noise, the same each time, to voxels whose peak is 1."""
    return add_rician(torch.from_numpy(voxels), NOISE, torch.Generator().manual_seed(0)).numpy()


def scaled(path):
    """Open one of the real scans, and scale its peak to 1."""
    [scan] = mrigui.open_case(DATA / "anatomy" / path).volumes
    return replace(scan, voxels=np.array(scan.voxels / peak_of(scan.voxels), np.float32), header=None)


def block_beside_bm4d():
    """Print the time and the PSNR of mrigui and of BM4D, on a block from the middle of a head."""
    scan = scaled("validation/seg3d_T1w.nii.gz")
    start = (scan.shape - BLOCK) // 2
    clean = scan.voxels[tuple(map(slice, start, start + BLOCK))]
    measured = replace(scan, voxels=noisy(clean))

    def denoise():
        return mrigui.infer("denoise", measured)["denoised"].voxels

    ours = denoise()  # the first call warms up, and is not timed
    own = statistics.median(timed(denoise).seconds for _ in range(ROUNDS))
    peer, theirs = timed(bm4d.bm4d, measured.voxels, NOISE)
    print(f"block: {own:.2f} s and {psnr(ours, clean, 1):.2f} dB, with sigma estimated")
    print(f"BM4D: {peer:.1f} s and {psnr(theirs, clean, 1):.2f} dB, with sigma given; {peer / own:.0f} times as long")


def noisy_head(shape):
    """Make a 16-bit scan of a head in a field of this shape. Its air is noisy too, so that nothing is cropped."""
    scan = scaled("train/colin27_T1w.nii.gz")
    rooms = np.subtract(shape, scan.shape)
    padded = np.pad(scan.voxels, [(room // 2, room - room // 2) for room in rooms])
    return replace(scan, voxels=(STORED_PEAK * noisy(padded)).astype(np.int16))


def whole_head(shape):
    """Print the time of `mrigui infer` on a whole head, and the wait for the first tile."""
    scan = noisy_head(shape)
    path = SCRATCH / "head.nii.gz"
    mrigui.save(scan, path)
    rounds = []
    for number in range(ROUNDS):
        command = [sys.executable, "-m", "mrigui", "infer", "denoise", path, "-o", SCRATCH / f"{shape}-{number}"]
        seconds = timed(subprocess.run, command, check=True, capture_output=True).seconds
        rounds.append((seconds / product_seconds(), seconds))
    products, seconds = statistics.median_low(rounds)
    first, whole = first_tile_and_whole("denoise", mrigui.open_case(path))
    print(f"{scan.describe()}: mrigui infer takes {seconds:.1f} s, or {products:.0f} matrix products")
    print(f"  first tile after {first:.2f} s of {whole:.1f} s: {first / whole:.1%}")


if __name__ == "__main__":
    whole_head((181, 217, 181))
    whole_head((192, 256, 256))
    block_beside_bm4d()
