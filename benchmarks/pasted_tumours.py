"""Score the `tumour` model on gliomas that are pasted into the skull of a real head, and scanned as a clinic would.

.venv/bin/python benchmarks/pasted_tumours.py

The head is stretched until its brain's box is the glioma's. It is a T1 scan, so every contrast gets that scalp.
"""

from common import DATA

# isort: split
import numpy as np
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

import mrigui
from mrigui.engine.control import Control
from mrigui.scans.geometry.resampling import onto_grid
from mrigui.tasks.brain.finding import find_brain
from tests.tasks.test_segment_heads import computed
from tests.tasks.test_tumour import dices

HEAD = DATA / "anatomy/train/brainchop_T1w.nii.gz"
GLIOMAS = ("tumour/BraTS2021_00000", "tumour/BraTS2021_00002", "glioma/train/Brats18_TCIA13_623_1")
SERIES = {"t1": ((1, 1, 5), 3), "t1ce": ((1.2, 1.2, 1.2), 0), "t2": ((1, 1, 4), -4), "flair": ((1, 4, 1), 4)}
"""Each contrast's spacing, and the degrees and millimetres by which the patient moved about and along each axis."""
FIELD_MM = np.array([200, 240, 210])
FLUID_LEVEL = 0.2


def box_of(mask, volume):
    """The middle and the size of a mask's box, in millimetres."""
    positions = volume.to_world(np.argwhere(mask))
    return (positions.min(0) + positions.max(0)) / 2, np.ptp(positions, axis=0)


def pasted(scan, head, in_brain, spacing, movement):
    """A stripped scan inside the head's skull, on a grid of its own."""
    middle, size = box_of(scan.voxels > 0, scan)
    head_middle, head_size = box_of(in_brain, head)
    stretch = size / head_size
    to_scan = from_matvec(np.diag(stretch), middle - stretch * head_middle)
    shape = (FIELD_MM / spacing).astype(int)
    grid = mrigui.Volume(np.zeros(shape, np.uint8), from_matvec(np.diag(spacing), middle - FIELD_MM / 2))
    shell = np.where(in_brain, FLUID_LEVEL, head.voxels / np.median(head.voxels[in_brain]))
    shell = onto_grid(shell.astype(np.float32), to_scan @ head.affine, grid)
    brain = onto_grid(scan.voxels, scan.affine, grid)
    voxels = np.where(brain > 0, brain, shell * np.median(brain[brain > 0]))
    turn = Rotation.from_euler("xz", [movement, -movement], degrees=True).as_matrix()
    return mrigui.Volume(voxels, from_matvec(turn, middle - turn @ middle + movement) @ grid.affine, scan.name)


def main():
    """Print each glioma's Dice as it was prepared, and in the head."""
    head = mrigui.open_case(HEAD).volumes[0]
    in_brain = find_brain(head, Control()).mask
    for folder in GLIOMAS:
        glioma = {volume.name.rsplit("_", 1)[1]: volume for volume in mrigui.open_case(DATA / folder).volumes}
        truth = glioma["seg"]
        prepared = computed("tumour", *(glioma[name] for name in SERIES), region="whole").result
        scanned = computed(
            "tumour", *(pasted(glioma[name], head, in_brain, *how) for name, how in SERIES.items())
        ).result
        masked = scanned.inputs["T1c"]
        is_tumour = onto_grid((truth.voxels > 0).astype(np.float32), truth.affine, masked) > 0.5
        print(folder, f"{np.count_nonzero(truth.voxels) * truth.spacing.prod() / 1000:.0f} mL")
        print("  as prepared:", np.round(dices(prepared.outputs["labels"], truth), 2))
        print("  in the head:", np.round(dices(scanned.outputs["labels"], truth), 2))
        print(f"  inside the mask: {np.mean(masked.voxels[is_tumour] != 0):.1%}")


if __name__ == "__main__":
    main()
