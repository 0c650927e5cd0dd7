"""The built-in sample: a generated head with tissue labels. It shows no real person."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy

from mrigui.scans.case import Case
from mrigui.scans.formats.nifti import write_nifti
from mrigui.scans.volume import Kind, Origin, Volume
from mrigui.scans.voxels import Array


class SpinEcho(NamedTuple):
    """The timing of a spin echo, in seconds."""

    repetition: float
    echo: float


_AIR, _SCALP, _SKULL, _FLUID, _GREY, _WHITE, _LESION = range(7)
TISSUES = {
    _SCALP: "scalp",
    _SKULL: "skull",
    _FLUID: "fluid",
    _GREY: "grey matter",
    _WHITE: "white matter",
    _LESION: "lesion",
}
# Proton density, T1 and T2 (seconds) at 3 T, for air and then each tissue.
TISSUE_VALUES = np.array(
    [
        (0.0, 1.0, 0.1),
        (0.75, 0.45, 0.07),
        (0.08, 0.9, 0.04),
        (1.0, 3.4, 0.4),
        (0.82, 1.4, 0.1),
        (0.72, 0.8, 0.07),
        (0.88, 1.7, 0.17),
    ]
)
PROTOCOLS = {"T1w": SpinEcho(0.5, 0.01), "T2w": SpinEcho(4.0, 0.1), "PDw": SpinEcho(3.5, 0.012)}
_FIELD_OF_VIEW_MM = np.array([176, 208, 168])
_HEAD_HALF_AXES_MM = np.array([76, 96, 77])
_FOLD_WAVELENGTH_MM = 22
_LESION_COUNT = 5
_GAIN = 2000
_BLUR_VOXELS = 0.6
_SAMPLE_NOISE = 0.05


class _Grid:
    """The voxels of a head, which is centred on the origin. `x`, `y` and `z` are their RAS millimetres."""

    def __init__(self, spacing: float) -> None:
        self.spacing = spacing
        self.shape = tuple(int(count) for count in _FIELD_OF_VIEW_MM / spacing)
        corner = -spacing * (np.array(self.shape) - 1) / 2
        self.affine = np.diag([spacing, spacing, spacing, 1.0])
        self.affine[:3, 3] = corner
        axes = [
            (np.arange(count) * spacing + start).astype(np.float32)
            for count, start in zip(self.shape, corner, strict=True)
        ]
        self.x, self.y, self.z = np.meshgrid(*axes, indexing="ij", sparse=True)

    def radius(self, centre: tuple[float, ...], half_axes: Array | tuple[float, ...], across: Array) -> Array:
        """Measure each voxel's distance from an ellipsoid's centre, such that its surface is at 1.

        `across` stands in for `x`. With `abs(x)` there is one ellipsoid in each hemisphere, and a term in `y` bends it.
        """
        axes = zip((across, self.y, self.z), centre, half_axes, strict=True)
        return np.asarray(np.sqrt(sum(((axis - middle) / float(half)) ** 2 for axis, middle, half in axes)))


def head_labels(seed: int = 0, spacing: float = 1.25) -> Volume:
    """Generate the tissue labels of a head, in cubic voxels of `spacing` millimetres. Each seed gives another head."""
    rng = np.random.default_rng(seed)
    grid = _Grid(spacing)
    labels = _layers(grid, rng)
    _paint_deep_structures(labels, grid, rng)
    _paint_lesions(labels, grid, rng)
    return Volume(labels, grid.affine, "synthetic_labels", Kind.LABELS, Origin.SYNTHETIC, labels=TISSUES)


def _layers(grid: _Grid, rng: np.random.Generator) -> Array:
    """Label the scalp, the skull and the folded brain, by millimetres below the skin and from the nearest sulcus."""
    half_axes = _HEAD_HALF_AXES_MM * rng.uniform(0.94, 1.03, 3)
    narrowing_to_forehead = grid.x * (1 + grid.y / 900)
    depth = 78 * (1 - grid.radius((0, 0, 0), half_axes, narrowing_to_forehead))
    from_sulcus = np.minimum(
        # Sulci are the sheets where a band-limited random field crosses zero, and they close with depth.
        3.2 * np.abs(_ripples(grid, rng)) + np.clip(depth - 22, 0, None) ** 2 / 45,
        # The fissure between the hemispheres ends at the corpus callosum.
        np.abs(grid.x) + 12 * (depth > 46),
    )
    outermost_first = {
        _AIR: depth < 0,
        _SCALP: depth < 5,
        _SKULL: depth < 10,
        _FLUID: (depth < 12) | (from_sulcus < 0.55),
        _GREY: (depth < 15) | (from_sulcus < 2.6),
    }
    return np.select(list(outermost_first.values()), list(outermost_first), _WHITE).astype(np.uint8)


def _ripples(grid: _Grid, rng: np.random.Generator) -> Array:
    """Draw a random field whose waves are about as long as the brain's folds, with a standard deviation of 1."""
    noise = rng.standard_normal(grid.shape, np.float32)
    width = _FOLD_WAVELENGTH_MM / grid.spacing / 5
    band = scipy.ndimage.gaussian_filter(noise, width) - scipy.ndimage.gaussian_filter(noise, 1.4 * width)
    return np.asarray(band / band.std())


def _paint_deep_structures(labels: Array, grid: _Grid, rng: np.random.Generator) -> None:
    from_midline = np.abs(grid.x)
    thalami = grid.radius((13, -10, -8), (9, 14, 9), from_midline) < 1
    labels[thalami] = _GREY
    putamina = grid.radius((27, 6, -4), (5, 16, 10), from_midline + grid.y / 5) < 1
    labels[putamina] = _GREY
    ventricle_half_axes = np.array([5, 33, 8]) * rng.uniform(0.9, 1.2)
    ventricles = grid.radius((7, -2, 12), ventricle_half_axes, from_midline - (grid.y - 6) ** 2 / 110) < 1
    labels[ventricles] = _FLUID


def _paint_lesions(labels: Array, grid: _Grid, rng: np.random.Generator) -> None:
    for _ in range(_LESION_COUNT):
        side = rng.choice([-1, 1])
        centre = (side * rng.uniform(18, 32), rng.uniform(-40, 40), rng.uniform(0, 24))
        half_axes = rng.uniform(2, 4.5, 3)
        inside = grid.radius(centre, half_axes, grid.x) < 1
        labels[inside & (labels == _WHITE)] = _LESION


def head_scan(labels: Volume, contrast: str = "T1w", noise: float = 0.0, seed: int = 0) -> Volume:
    """Simulate a spin-echo scan of a head, with Rician noise given as a share of its brightest tissue.

    Each tissue's signal is PD (1 - exp(-TR / T1)) exp(-TE / T2). A slight blur stands in for partial volumes.
    """
    repetition, echo = PROTOCOLS[contrast]
    density, t1, t2 = TISSUE_VALUES.T
    signal = (_GAIN * density * (1 - np.exp(-repetition / t1)) * np.exp(-echo / t2)).astype(np.float32)
    voxels = scipy.ndimage.gaussian_filter(signal[labels.voxels], _BLUR_VOXELS)
    if noise:
        rng = np.random.default_rng(seed)
        sigma = noise * signal.max()
        real, imaginary = sigma * rng.standard_normal((2, *voxels.shape), np.float32)
        voxels = np.hypot(voxels + real, imaginary)
    acquisition = {"RepetitionTime": repetition, "EchoTime": echo, "ScanningSequence": "SE"}
    return replace(
        labels, voxels=voxels, name=f"synthetic_{contrast}", kind=Kind.IMAGE, labels={}, acquisition=acquisition
    )


def sample_case() -> Case:
    """Generate the built-in sample: a noisy scan of one head in each contrast, and its labels."""
    labels = head_labels()
    scans = [head_scan(labels, contrast, _SAMPLE_NOISE, seed) for seed, contrast in enumerate(PROTOCOLS)]
    return Case("synthetic head", (*scans, labels))


def write_sample_set(folder: Path, heads: int = 5, spacing: float = 2.0) -> Path:
    """Write a training set of heads other than the sample's: clean scans in `images/`, tissues in `labels/`."""
    for number in range(1, heads + 1):
        labels = head_labels(number, spacing)
        scan = head_scan(labels)
        file_name = f"synthetic{number:02}.nii.gz"
        write_nifti(scan, folder / "images" / file_name, dict(scan.acquisition))
        write_nifti(labels, folder / "labels" / file_name, {})
    return folder
