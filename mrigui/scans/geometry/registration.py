"""Rigid alignment of two scans of one patient, of any contrasts."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from mrigui.errors import UserError, system_refusals
from mrigui.scans.intensity import filled
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

# The voxel sizes that the search works at, from coarse to fine.
_LEVELS_MM = (6.0, 3.0, 1.5)
_SAMPLES_PER_LEVEL = 40_000
_HISTOGRAM_BINS = 32


def _image(volume: Volume) -> sitk.Image:
    """Convert a volume's first frame for ITK.

    It is placed in RAS, not in ITK's usual LPS, so that the transform is found in RAS too.
    """
    image = sitk.GetImageFromArray(filled(volume.frame(0).T))
    image.SetSpacing(volume.spacing.tolist())
    image.SetOrigin(volume.affine[:3, 3].tolist())
    image.SetDirection((volume.affine[:3, :3] / volume.spacing).ravel().tolist())
    return image


def _method_for(fixed: Volume, levels_mm: Sequence[float]) -> sitk.ImageRegistrationMethod:
    """Set up a coarse-to-fine gradient descent on the mutual information of randomly sampled voxels."""
    voxel_size = float(np.median(fixed.spacing))
    shrink_factors = [max(1, round(size / voxel_size)) for size in levels_mm]
    sampled_shares = [min(1, _SAMPLES_PER_LEVEL * factor**3 / np.prod(fixed.shape)) for factor in shrink_factors]
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(_HISTOGRAM_BINS)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentagePerLevel(sampled_shares, seed=1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(
        learningRate=2.0, minStep=0.01, numberOfIterations=150, relaxationFactor=0.6, gradientMagnitudeTolerance=1e-8
    )
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel(shrink_factors)
    method.SetSmoothingSigmasPerLevel([size / 2 for size in levels_mm])
    method.SmoothingSigmasAreSpecifiedInPhysicalUnitsOn()
    return method


def aligned_affine(moving: Volume, fixed: Volume, levels_mm: Sequence[float] = _LEVELS_MM) -> Array:
    """Find the affine that puts `moving` where `fixed` is. The search starts from where their headers put them."""
    transform = sitk.Euler3DTransform(fixed.centre.tolist())
    method = _method_for(fixed, levels_mm)
    method.SetInitialTransform(transform, inPlace=True)
    try:
        with system_refusals(moving.name):
            method.Execute(_image(fixed), _image(moving))
    except RuntimeError as error:
        raise UserError(
            f"{moving.name} could not be aligned to {fixed.name}: they are too thin, or barely overlap."
        ) from error
    fixed_to_moving = np.eye(4)
    fixed_to_moving[:3, :3] = np.reshape(transform.GetMatrix(), (3, 3))
    fixed_to_moving[:3, 3] = transform.TransformPoint((0.0, 0.0, 0.0))
    return np.asarray(np.linalg.inv(fixed_to_moving) @ moving.affine)
