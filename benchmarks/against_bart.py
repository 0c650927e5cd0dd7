"""Quality and time of the reconstructions beside BART's `ecalib` and `pics`, on the same slices. Needs `bart`.

python benchmarks/against_bart.py ../shared/data
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
from common import SCRATCH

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


def cases(data, heads):
    [real] = mrigui.open_case(data / "kspace/brain_flash_16ch.h5").volumes
    rng = np.random.default_rng(0)
    yield "real, 16 coils", real.raw.samples[0, 0] * make_mask("regular", (128, 128), 4, 16, rng), real.voxels[..., 0]
    [head] = mrigui.open_case(heads).volumes
    stack = AxisOrder.slices_first(head).view(head.voxels)
    truth = np.float32(stack[len(stack) // 2].clip(0) / peak_of(stack))
    truth = np.pad(truth, [((256 - side) // 2, (257 - side) // 2) for side in truth.shape])
    for coils, noise in ((1, 0.01), (8, 0.01), (8, 0.002), (16, 0.003), (16, 0.001)):
        maps, phase = simulated_maps(truth.shape, coils, rng), smooth_phase(truth.shape, rng)
        mask = make_mask("regular" if coils > 1 else "gaussian", truth.shape, 4, 24, rng)
        yield (
            f"{coils} coil{'s' * (coils > 1)}, {noise:.1%} noise",
            measured(torch.from_numpy(truth), phase, maps, noise, rng).numpy() * mask,
            truth,
        )


def score(image, truth):
    """After fitting the scale, which BART does not keep."""
    inside = truth > quality.ANATOMY * (peak := peak_of(truth))
    return quality.psnr(image * (image[inside] @ truth[inside]) / (image[inside] @ image[inside]), truth, peak)


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def bart(*words):
    return seconds(lambda: subprocess.run(["bart", *map(str, words)], cwd=SCRATCH, check=True, capture_output=True))


def by_bart(kspace, truth):
    """The best of four penalties, and the time of one, less that of starting the program."""
    (SCRATCH / "k.hdr").write_text(f"# Dimensions\n{kspace.shape[1]} {kspace.shape[2]} 1 {len(kspace)}\n")
    kspace.transpose(0, 2, 1).astype("c8").tofile(SCRATCH / "k.cfl")
    calibrating, runs = min(bart("ecalib", "-m1", "k", "maps") for _ in range(2)), []
    for penalty in PENALTIES:
        solving = bart("pics", "-S", "-l1", f"-r{penalty}", "-i100", "k", "maps", "image")
        runs.append(
            (score(np.abs(np.fromfile(SCRATCH / "image.cfl", "c8")).reshape(truth.shape[::-1]).T, truth), solving)
        )
    return max(psnr for psnr, _ in runs), calibrating + min(spent for _, spent in runs) - 2 * bart("version")


def by_mrigui(name, scan, truth):
    model = find_model(name)
    predictor, results = task_of(model).predictor(model, task_of(model).inference_settings()), []

    def run():
        results.append(result_of(predictor.predict(mrigui.Case("", (scan,)), Control())))

    spent = min(seconds(run) for _ in range(2))
    return score(results[0].outputs["reconstruction"].voxels[..., 0], truth), spent


def main(data, head="anatomy/validation/mscross_p26_FLAIR_stripped.nii.gz", model="reconstruct"):
    print("| 4× | BART | `reconstruct` | `compressed-sensing` |\n|---|---|---|---|")
    for title, kspace, truth in cases(Path(data), Path(data, head)):
        scan = zero_filled_volume(KSpace(kspace[None, None]))
        plain, (psnr, spent) = score(scan.voxels[..., 0], truth), by_bart(kspace, truth)
        ours = (by_mrigui(name, scan, truth) for name in (model, "compressed-sensing"))
        cells = " | ".join(f"{found - plain:.1f} dB, {its / spent:.2f} of BART's time" for found, its in ours)
        if len(kspace) == 1:
            diffusion = by_mrigui("reconstruct-diffusion", scan, truth)[1]
            print(f"(reconstruct-diffusion takes {diffusion:.1f} s, {diffusion / spent:.1f} of BART's time)")
        print(f"| {title} | {psnr - plain:.1f} dB, {spent:.2f} s | {cells} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
