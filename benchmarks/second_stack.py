"""What a second stack adds to `slices-interpolate`, when it is tilted, has moved, and has its own noise and shading.

.venv/bin/python benchmarks/second_stack.py [SCAN...]
"""

import sys
import warnings

from common import DATA

# isort: split
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import mrigui
from mrigui.physics.profiles import box_profile, cubic, thickened
from mrigui.scans.case import Case
from mrigui.scans.intensity import nonzero_box, peak_of
from mrigui.scans.measures import quality
from mrigui.scans.measures.spots import invented_spots
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Volume

SCANS = ("mscross_p26_FLAIR_stripped.nii.gz", "seg3d_T1w.nii.gz")
SIDE = 128
FACTOR = 4
NOISE = 0.01
TILT_DEGREES = (12, 0, 5)
MOVEMENT_DEGREES = (2, -1.5, 1)
MOVEMENT_MM = (1.5, -2.3, 0.8)


def middle_of(path):
    """A cube from the middle of a 1 mm scan, with a peak of 1."""
    [scan] = mrigui.open_case(path).volumes
    voxels = AxisOrder.ras(scan).view(scan.voxels).astype(np.float32)
    starts = [max(0, (part.start + part.stop - SIDE) // 2) for part in nonzero_box(voxels)]
    return voxels[tuple(slice(start, start + SIDE) for start in starts)] / peak_of(voxels)


def rigid(degrees, shift=(0, 0, 0)):
    """The affine that turns the cube about its middle, and shifts it."""
    middle = np.full(3, SIDE / 2)
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    affine[:3, 3] = middle - affine[:3, :3] @ middle + shift
    return affine


def stack(thin, axis, affine, name):
    """Measure thick slices across an axis, with the same noise each time."""
    thick = np.moveaxis(thickened(np.moveaxis(thin, axis, 0), FACTOR, box_profile(FACTOR)), 0, axis)
    noise = np.random.default_rng(axis).normal(0, NOISE, thick.shape)
    step = np.eye(4)
    step[axis, axis] = FACTOR
    step[axis, 3] = (FACTOR - 1) / 2
    return Volume(np.abs(thick + noise).astype(np.float32), affine @ step, name)


def restorations(truth):
    """Thin the axial stack of a cube by cubic interpolation, by itself, and with a coronal stack."""
    tilt = rigid(TILT_DEGREES)
    moved = ndimage.affine_transform(truth, rigid(MOVEMENT_DEGREES, MOVEMENT_MM) @ tilt, order=5, mode="mirror")
    shading = np.linspace(1.2, 1.5, SIDE)
    axial = stack(truth, 2, np.eye(4), "axial")
    coronal = stack(shading * moved, 1, tilt, "coronal")
    return {
        "cubic": cubic(axial.voxels.T, FACTOR).T,
        "one stack": mrigui.infer("slices-interpolate", axial)["interpolated"].voxels,
        "two stacks": mrigui.infer("slices-interpolate", Case("both", (axial, coronal)))["interpolated"].voxels,
    }


def report(path):
    """Print each method's gain over cubic interpolation, the lesion contrast that it keeps, and its invented spots."""
    truth = middle_of(path)
    spacing = np.ones(3)
    lesions = quality.small_lesions(truth, spacing, 1)
    healthy = restorations(truth)
    diseased = restorations(truth + lesions)
    for method, image in healthy.items():
        gain = quality.psnr(image, truth, 1) - quality.psnr(healthy["cubic"], truth, 1)
        kept = quality.contrast_kept(diseased[method], image, lesions)
        spots = invented_spots(image, truth, spacing, 1)
        print(f"{method}: {gain:.2f} dB, {kept:.0%} of lesion contrast, {spots:.0f} invented spots per litre")


if __name__ == "__main__":
    warnings.simplefilter("once")
    for scan_path in sys.argv[1:] or [DATA / "anatomy/validation" / name for name in SCANS]:
        report(scan_path)
