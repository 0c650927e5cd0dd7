"""Generated label maps in FreeSurfer's numbers, to try training on. Their deep structures are plain ellipsoids."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mrigui.scans.formats.nifti import write_nifti
from mrigui.scans.sample import TISSUES, head_labels
from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.brain.classes import CLASS_OF_NUMBER, NUMBER_TABLE, TISSUE_OF_NUMBER, Class
from mrigui.tasks.brain.learning.contrasts import draw_contrast

_CLASS_OF_TISSUE = {"fluid": Class.FLUID, "grey matter": Class.CORTEX, "white matter": Class.WHITE_MATTER}
_NUMBER_OF_TISSUE = {"scalp": 211, "skull": 165, "lesion": 77}
_ELLIPSOIDS_MM = (
    (Class.CEREBELLAR_CORTEX, (22, -40, -42), (24, 20, 14)),
    (Class.CEREBELLAR_WHITE_MATTER, (18, -36, -40), (10, 9, 6)),
    (Class.BRAIN_STEM, (0, -11, -40), (12, 11, 22)),
    (Class.LATERAL_VENTRICLE, (9, -2, 12), (7, 33, 8)),
    (Class.THALAMUS, (11, -2, -4), (10, 15, 10)),
    (Class.CAUDATE, (13, 24, 0), (7, 12, 9)),
    (Class.PUTAMEN, (27, 14, -8), (7, 15, 10)),
    (Class.HIPPOCAMPUS, (25, -6, -23), (8, 16, 7)),
    (Class.AMYGDALA, (22, 15, -27), (8, 8, 8)),
)
"""Each structure with its centre on the right, and its half axes."""
_NOISE = 0.02


def sample_head(seed: int, spacing: float = 2.0) -> Volume:
    """Generate one label map. Each seed gives another head."""
    head = head_labels(seed, spacing)
    positions = head.to_world(np.moveaxis(np.indices(head.shape), 0, -1))
    sides = (positions[..., 0] > 0).astype(int)
    numbers = np.zeros(head.shape, np.uint8)
    for value, tissue in TISSUES.items():
        mask = head.voxels == value
        is_brain = tissue in _CLASS_OF_TISSUE
        numbers[mask] = NUMBER_TABLE[_CLASS_OF_TISSUE[tissue], sides[mask]] if is_brain else _NUMBER_OF_TISSUE[tissue]
    positions[..., 0] = np.abs(positions[..., 0])
    rng = np.random.default_rng(seed)
    is_inside = CLASS_OF_NUMBER[numbers] != Class.BACKGROUND
    for each, centre, half_axes in _ELLIPSOIDS_MM:
        radii = np.linalg.norm((positions - centre) / (half_axes * rng.uniform(0.92, 1.08, 3)), axis=-1)
        mask = (radii < 1) & is_inside
        numbers[mask] = NUMBER_TABLE[each, sides[mask]]
    return replace(head, voxels=numbers, labels={})


def drawn_scan(labels: Volume, seed: int) -> Volume:
    """Draw a plain scan of a label map, in a contrast that the seed picks."""
    rng = np.random.default_rng(seed)
    voxels: Array = draw_contrast(rng).levels[TISSUE_OF_NUMBER[labels.voxels]]
    noisy = np.abs(voxels + rng.normal(0, _NOISE, voxels.shape)).astype(np.float32)
    return replace(labels, voxels=noisy, name="synthetic", kind=Kind.IMAGE)


def write_label_maps(folder: Path, heads: int = 4, spacing: float = 2.0) -> Path:
    """Write label maps in `labelmaps/`, and one more head in `images/`, `labels/` and `lesion_shapes/`."""
    for number in range(1, heads + 1):
        write_nifti(sample_head(number, spacing), folder / "labelmaps" / f"synthetic{number:02}.nii.gz", {})
    labels = sample_head(heads + 1, spacing)
    file_name = f"synthetic{heads + 1:02}.nii.gz"
    write_nifti(labels, folder / "labels" / file_name, {})
    write_nifti(drawn_scan(labels, 0), folder / "images" / file_name, {})
    lesions = replace(labels, voxels=(labels.voxels == _NUMBER_OF_TISSUE["lesion"]).astype(np.uint8))
    write_nifti(lesions, folder / "lesion_shapes" / file_name, {})
    return folder
