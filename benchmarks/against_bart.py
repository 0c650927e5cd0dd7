"""Quality and time of the reconstructions beside BART's `ecalib` and `pics`, on the same slices. Needs `bart`.

python benchmarks/against_bart.py ../shared/data
"""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from common import SCRATCH, timed

# isort: split
import numpy as np
import torch

import mrigui
from mrigui.engine.control import Control
from mrigui.engine.inference import result_of
from mrigui.physics.coils import simulated_maps
from mrigui.physics.masks import make_mask
from mrigui.scans.intensity import peak_of
from mrigui.scans.kspace import KSpace
from mrigui.scans.measures import quality
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.zero_filled import zero_filled_volume
from mrigui.tasks import find_model, task_of
from mrigui.tasks.kspace.simulation import measured, smooth_phase

PENALTIES = (0.0003, 0.001, 0.003, 0.01)
ACCELERATION = 4
SIMULATED_SIDE = 256
COILS_AND_NOISE = ((1, 0.01), (8, 0.01), (8, 0.002), (16, 0.003), (16, 0.001))


class Problem(NamedTuple):
    """One undersampled slice, as (coils, rows, columns), and the image that it should give."""

    title: str
    kspace: np.ndarray
    truth: np.ndarray


class Outcome(NamedTuple):
    """How good one reconstruction is, and how long it took."""

    psnr: float
    seconds: float


def middle_slice(path):
    """Take a head's middle slice, scaled to its peak and padded to a square."""
    [head] = mrigui.open_case(path).volumes
    stack = AxisOrder.slices_first(head).view(head.voxels)
    image = np.float32(stack[len(stack) // 2].clip(0) / peak_of(stack))
    rooms = [SIMULATED_SIDE - side for side in image.shape]
    return np.pad(image, [(room // 2, room - room // 2) for room in rooms])


def problems(data, head):
    """Yield one slice of real k-space, then a head's slice simulated with each number of coils and level of noise."""
    [real] = mrigui.open_case(data / "kspace/brain_flash_16ch.h5").volumes
    rng = np.random.default_rng(0)
    mask = make_mask("regular", (128, 128), ACCELERATION, 16, rng)
    yield Problem("real, 16 coils", real.raw.samples[0, 0] * mask, real.voxels[..., 0])
    truth = middle_slice(head)
    for coils, noise in COILS_AND_NOISE:
        maps = simulated_maps(truth.shape, coils, rng)
        phase = smooth_phase(truth.shape, rng)
        mask = make_mask("regular" if coils > 1 else "gaussian", truth.shape, ACCELERATION, 24, rng)
        kspace = measured(torch.from_numpy(truth), phase, maps, noise, rng).numpy()
        coil_count = f"{coils} coils" if coils > 1 else "1 coil"
        yield Problem(f"{coil_count}, {noise:.1%} noise", kspace * mask, truth)


def score(image, truth):
    """Compute an image's PSNR after fitting its scale to the truth's, which BART does not keep."""
    peak = peak_of(truth)
    inside = truth > quality.ANATOMY * peak
    fitted = image * (image[inside] @ truth[inside]) / (image[inside] @ image[inside])
    return quality.psnr(fitted, truth, peak)


def bart(*words):
    """Run a command of BART's, and return the seconds that it took."""
    return timed(subprocess.run, ["bart", *words], cwd=SCRATCH, check=True, capture_output=True).seconds


def by_bart(kspace, truth):
    """Reconstruct with BART: the best PSNR of four penalties, and the time of one, less that of starting it."""
    coils, rows, columns = kspace.shape
    (SCRATCH / "k.hdr").write_text(f"# Dimensions\n{rows} {columns} 1 {coils}\n")
    kspace.transpose(0, 2, 1).astype("c8").tofile(SCRATCH / "k.cfl")
    calibrating = min(bart("ecalib", "-m1", "k", "maps") for _ in range(2))
    tries = []
    for penalty in PENALTIES:
        seconds = bart("pics", "-S", "-l1", f"-r{penalty}", "-i100", "k", "maps", "image")
        image = np.fromfile(SCRATCH / "image.cfl", "c8").reshape(truth.shape[::-1]).T
        tries.append(Outcome(score(np.abs(image), truth), seconds))
    solving = min(outcome.seconds for outcome in tries)
    starting_twice = 2 * bart("version")
    return Outcome(max(outcome.psnr for outcome in tries), calibrating + solving - starting_twice)


def by_mrigui(name, scan, truth):
    """Reconstruct with one of mrigui's models, and take the shorter time of two."""
    model = find_model(name)
    task = task_of(model)
    predictor = task.predictor(model, task.inference_settings())

    def reconstruct():
        return result_of(predictor.predict(mrigui.Case("", (scan,)), Control()))

    first = timed(reconstruct)
    second = timed(reconstruct)
    image = first.outcome.outputs["reconstruction"].voxels[..., 0]
    return Outcome(score(image, truth), min(first.seconds, second.seconds))


def main(data, head="anatomy/validation/mscross_p26_FLAIR_stripped.nii.gz", model="reconstruct"):
    """Print a Markdown table of each method's gain over zero filling, and of its time."""
    print("| 4× | BART | `reconstruct` | `compressed-sensing` |\n|---|---|---|---|")
    for title, kspace, truth in problems(Path(data), Path(data, head)):
        scan = zero_filled_volume(KSpace(kspace[None, None]))
        zero_filled = score(scan.voxels[..., 0], truth)
        peer = by_bart(kspace, truth)
        cells = [title, f"{peer.psnr - zero_filled:.1f} dB, {peer.seconds:.2f} s"]
        for name in (model, "compressed-sensing"):
            own = by_mrigui(name, scan, truth)
            cells.append(f"{own.psnr - zero_filled:.1f} dB, {own.seconds / peer.seconds:.2f} of BART's time")
        if len(kspace) == 1:
            seconds = by_mrigui("reconstruct-diffusion", scan, truth).seconds
            print(f"(reconstruct-diffusion takes {seconds:.1f} s, {seconds / peer.seconds:.1f} of BART's time)")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
