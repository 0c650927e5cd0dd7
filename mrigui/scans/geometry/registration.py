"""Rigid alignment of two scans of one patient, of any contrasts."""

import numpy as np
import SimpleITK as sitk

from mrigui.errors import UserError
from mrigui.scans.intensity import filled
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_LEVELS_MM = (6.0, 3.0, 1.5)
_SAMPLES = 40_000


def _image(volume: Volume) -> sitk.Image:
    """Placed in RAS, not in ITK's usual LPS, so that the transform is found in RAS too."""
    image = sitk.GetImageFromArray(filled(volume.frame(0).T))
    image.SetSpacing(volume.spacing.tolist())
    image.SetOrigin(volume.affine[:3, 3].tolist())
    image.SetDirection((volume.affine[:3, :3] / volume.spacing).ravel().tolist())
    return image


def aligned_affine(moving: Volume, fixed: Volume) -> Array:
    """The affine that puts `moving` where `fixed` is, by mutual information, starting from their headers."""
    transform = sitk.Euler3DTransform(fixed.centre.tolist())
    shrink = [max(1, round(size / float(np.median(fixed.spacing)))) for size in _LEVELS_MM]
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentagePerLevel([min(1, _SAMPLES * s**3 / np.prod(fixed.shape)) for s in shrink], seed=1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(
        2.0, 0.01, 150, relaxationFactor=0.6, gradientMagnitudeTolerance=1e-8
    )
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel(shrink)
    method.SetSmoothingSigmasPerLevel([size / 2 for size in _LEVELS_MM])
    method.SmoothingSigmasAreSpecifiedInPhysicalUnitsOn()
    method.SetInitialTransform(transform, inPlace=True)
    try:
        method.Execute(_image(fixed), _image(moving))
    except RuntimeError as error:
        raise UserError(
            f"{moving.name} could not be aligned to {fixed.name}: they are too thin, or barely overlap."
        ) from error
    fixed_to_moving = np.eye(4)
    fixed_to_moving[:3, :3] = np.reshape(transform.GetMatrix(), (3, 3))
    fixed_to_moving[:3, 3] = transform.TransformPoint((0.0, 0.0, 0.0))
    return np.asarray(np.linalg.inv(fixed_to_moving) @ moving.affine)
