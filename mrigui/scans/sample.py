"""The built-in sample: a generated head with tissue labels. It shows no real person."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy

from mrigui.scans.case import Case
from mrigui.scans.formats.nifti import write_nifti
from mrigui.scans.volume import Kind, Origin, Volume
from mrigui.scans.voxels import Array

TISSUES = {1: "scalp", 2: "skull", 3: "fluid", 4: "grey matter", 5: "white matter", 6: "lesion"}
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
# Repetition and echo time (seconds) of a spin echo.
PROTOCOLS = {"T1w": (0.5, 0.01), "T2w": (4.0, 0.1), "PDw": (3.5, 0.012)}
_FIELD_OF_VIEW_MM = np.array([176, 208, 168])
_GAIN = 2000


def head_labels(seed: int = 0, spacing: float = 1.25) -> Volume:
    """Each seed gives another head."""
    rng = np.random.default_rng(seed)
    shape = tuple(int(count) for count in _FIELD_OF_VIEW_MM / spacing)
    affine = np.diag([spacing, spacing, spacing, 1.0])
    affine[:3, 3] = -spacing * (np.array(shape) - 1) / 2
    axes = [
        (np.arange(count) * spacing + start).astype("f4") for count, start in zip(shape, affine[:3, 3], strict=True)
    ]
    x, y, z = np.meshgrid(*axes, indexing="ij", sparse=True)

    def radius(centre: tuple[float, ...], half_axes: Array | tuple[float, ...], across: Array = x) -> Array:
        parts = zip((across, y, z), centre, half_axes, strict=True)
        return np.asarray(np.sqrt(sum(((axis - middle) / float(half)) ** 2 for axis, middle, half in parts)))

    def ripples(wavelength_mm: float) -> Array:
        noise, width = rng.standard_normal(shape, np.float32), wavelength_mm / spacing / 5
        band = scipy.ndimage.gaussian_filter(noise, width) - scipy.ndimage.gaussian_filter(noise, 1.4 * width)
        return np.asarray(band / band.std())

    # The head narrows towards the forehead.
    depth = 78 * (1 - radius((0, 0, 0), np.array([76, 96, 77]) * rng.uniform(0.94, 1.03, 3), x * (1 + y / 900)))
    # Sulci are the sheets where a band-limited random field crosses zero, and they close with depth.
    sulcus = np.minimum(
        3.2 * np.abs(ripples(22)) + np.clip(depth - 22, 0, None) ** 2 / 45, np.abs(x) + 12 * (depth > 46)
    )
    labels = np.select(
        [depth < 0, depth < 5, depth < 10, (depth < 12) | (sulcus < 0.55), (depth < 15) | (sulcus < 2.6)],
        [0, 1, 2, 3, 4],
        5,
    ).astype(np.uint8)
    labels[radius((13, -10, -8), (9, 14, 9), np.abs(x)) < 1] = 4
    labels[radius((27, 6, -4), (5, 16, 10), np.abs(x) + y / 5) < 1] = 4
    labels[radius((7, -2, 12), np.array([5, 33, 8]) * rng.uniform(0.9, 1.2), np.abs(x) - (y - 6) ** 2 / 110) < 1] = 3
    for _ in range(5):
        centre = (rng.choice([-1, 1]) * rng.uniform(18, 32), rng.uniform(-40, 40), rng.uniform(0, 24))
        labels[(radius(centre, rng.uniform(2, 4.5, 3)) < 1) & (labels == 5)] = 6
    return Volume(labels, affine, "synthetic_labels", Kind.LABELS, Origin.SYNTHETIC, labels=TISSUES)


def head_scan(labels: Volume, contrast: str = "T1w", noise: float = 0.0, seed: int = 0) -> Volume:
    """A spin-echo scan of the head, with Rician noise as a share of its brightest tissue."""
    repetition, echo = PROTOCOLS[contrast]
    density, t1, t2 = TISSUE_VALUES.T
    signal = (_GAIN * density * (1 - np.exp(-repetition / t1)) * np.exp(-echo / t2)).astype(np.float32)
    voxels = scipy.ndimage.gaussian_filter(signal[labels.voxels], 0.6)
    if noise:
        real, imaginary = noise * signal.max() * np.random.default_rng(seed).standard_normal((2, *voxels.shape), "f4")
        voxels = np.hypot(voxels + real, imaginary)
    acquisition = {"RepetitionTime": repetition, "EchoTime": echo, "ScanningSequence": "SE"}
    return replace(
        labels, voxels=voxels, name=f"synthetic_{contrast}", kind=Kind.IMAGE, labels={}, acquisition=acquisition
    )


def sample_case() -> Case:
    labels = head_labels()
    scans = (head_scan(labels, contrast, 0.05, seed) for seed, contrast in enumerate(PROTOCOLS))
    return Case("synthetic head", (*scans, labels))


def write_sample_set(folder: Path, heads: int = 5, spacing: float = 2.0) -> Path:
    """A training set of other generated heads: clean scans in `images/`, tissues in `labels/`."""
    for number in range(1, heads + 1):
        labels = head_labels(number, spacing)
        scan = head_scan(labels)
        write_nifti(scan, folder / "images" / f"synthetic{number:02}.nii.gz", dict(scan.acquisition))
        write_nifti(labels, folder / "labels" / f"synthetic{number:02}.nii.gz", {})
    return folder
