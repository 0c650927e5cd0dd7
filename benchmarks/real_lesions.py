"""How much contrast the small, hand-drawn MS lesions of three people keep in `denoise` and `slices-interpolate`.

.venv/bin/python benchmarks/real_lesions.py [DENOISER] [INTERPOLATOR]
"""

import sys

from common import DATA

# isort: split
import numpy as np

import mrigui
from mrigui.physics.profiles import box_profile, cubic, thickened
from mrigui.scans.intensity import nonzero_box, peak_of
from mrigui.scans.measures.spots import real_contrast_kept
from mrigui.scans.volume import Volume
from mrigui.tasks.denoise.scoring import with_fixed_noise
from mrigui.tasks.denoise.settings import TEST_NOISE

PEOPLE = ("P14", "P18", "P39")
FACTOR = 4
MARGIN = 12


def read(person):
    """The part of a 1 mm FLAIR scan that holds its lesions, with a peak of 1, and their mask."""
    [scan] = mrigui.open_case(DATA / f"brain/lesions/images/{person}-visit1_FLAIR.nii.gz").volumes
    [mask] = mrigui.open_case(DATA / f"brain/lesions/labels/{person}-visit1.nii.gz").volumes
    box = nonzero_box(mask.voxels, MARGIN)
    slices = (box[2].stop - box[2].start) // FACTOR * FACTOR
    return np.float32(scan.voxels[box] / peak_of(scan.voxels))[..., :slices], mask.voxels[box][..., :slices]


def restorations(truth, denoiser="denoise", interpolator="slices-interpolate"):
    """Denoise a scan as it is and with noise added, and thin it after it was thickened."""
    noisy = with_fixed_noise(truth, TEST_NOISE)
    thick = thickened(truth.T, FACTOR, box_profile(FACTOR))
    stack = Volume(thick.T, np.diag([1, 1, FACTOR, 1]))
    return {
        "denoised as it is": mrigui.infer(denoiser, Volume(truth, np.eye(4)))["denoised"].voxels,
        "denoised with noise added": mrigui.infer(denoiser, Volume(noisy, np.eye(4)))["denoised"].voxels,
        "cubic interpolation": cubic(thick, FACTOR).T,
        "interpolated": mrigui.infer(interpolator, stack)["interpolated"].voxels,
    }


if __name__ == "__main__":
    shares = {}
    for truth, lesions in map(read, PEOPLE):
        for method, image in restorations(truth, *sys.argv[1:]).items():
            shares.setdefault(method, []).append(real_contrast_kept(image, truth, lesions, np.ones(3)))
    for method, kept in shares.items():
        print(f"{method}: {np.mean(kept):.0%} ({', '.join(f'{share:.0%}' for share in kept)})")
