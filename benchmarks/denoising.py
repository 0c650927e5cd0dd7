"""Denoising: a block beside BM4D, a whole head beside a matrix product, and the wait for the first tile.

.venv/bin/pip install bm4d && .venv/bin/python benchmarks/denoising.py
"""

import statistics
import subprocess
import sys
from dataclasses import replace

import bm4d
import numpy as np
import torch
from common import DATA, SCRATCH, first_tile_and_whole, product_seconds, timed

import mrigui
from mrigui.physics.noise import add_rician
from mrigui.scans.intensity import peak_of
from mrigui.scans.measures.quality import psnr

NOISE, BLOCK, ROUNDS = 0.05, np.array([128, 128, 32]), 3


def noisy(voxels):
    return add_rician(torch.from_numpy(voxels), NOISE, torch.Generator().manual_seed(0)).numpy()


def scaled(path):
    [scan] = mrigui.open_case(DATA / "anatomy" / path).volumes
    return replace(scan, voxels=np.array(scan.voxels / peak_of(scan.voxels), np.float32), header=None)


def block_beside_bm4d():
    scan = scaled("validation/seg3d_T1w.nii.gz")
    start = (scan.shape - BLOCK) // 2
    clean = scan.voxels[tuple(map(slice, start, start + BLOCK))]
    measured = replace(scan, voxels=noisy(clean))
    runs = [timed(lambda: mrigui.infer("denoise", measured)["denoised"].voxels) for _ in range(1 + ROUNDS)][1:]
    own, (peer, theirs) = statistics.median(run[0] for run in runs), timed(lambda: bm4d.bm4d(measured.voxels, NOISE))
    print(f"block: {own:.2f} s and {psnr(runs[0][1], clean, 1):.2f} dB, with sigma estimated")
    print(f"BM4D: {peer:.1f} s and {psnr(theirs, clean, 1):.2f} dB, with sigma given; {peer / own:.0f} times as long")


def whole_head(shape):
    """With noise in its air too, so that nothing is cropped."""
    scan = scaled("train/colin27_T1w.nii.gz")
    room = np.subtract(shape, scan.shape)
    scan = replace(scan, voxels=(700 * noisy(np.pad(scan.voxels, [(r // 2, r - r // 2) for r in room]))).astype("i2"))
    mrigui.save(scan, path := SCRATCH / "head.nii.gz")
    ratios = []
    for number in range(ROUNDS):
        command = [sys.executable, "-m", "mrigui", "infer", "denoise", path, "-o", SCRATCH / f"{shape}-{number}"]
        seconds, _ = timed(lambda command=command: subprocess.run(command, check=True, capture_output=True))
        ratios.append((seconds / product_seconds(), seconds))
    ratio, seconds = statistics.median_low(ratios)
    first, whole = first_tile_and_whole("denoise", mrigui.open_case(path))
    print(f"{scan.describe()}: mrigui infer takes {seconds:.1f} s, or {ratio:.0f} matrix products")
    print(f"  first tile after {first:.2f} s of {whole:.1f} s: {first / whole:.1%}")


if __name__ == "__main__":
    whole_head((181, 217, 181))
    whole_head((192, 256, 256))
    block_beside_bm4d()
