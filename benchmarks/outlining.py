"""The Dice that clicks of the Grow tool reach on whole gliomas in FLAIR, from nothing.

.venv/bin/python benchmarks/outlining.py [FOLDER]

Each click lands in the middle of the thickest part that is still missing, and nothing is dragged or erased. A blind
user keeps every click. A watchful one undoes a click that lowers Dice, which still counts, and then clicks elsewhere.
"""

import sys
from pathlib import Path

from common import DATA, timed

# isort: split
import numpy as np
import scipy

from mrigui.scans.measures.overlap import dice
from mrigui.scans.opening import open_case
from mrigui.scans.outlining.growing import Grower

CLICKS = 5


def deepest_voxel(mask, spacing):
    """The index of the voxel that lies deepest inside a mask."""
    [box] = scipy.ndimage.find_objects(mask.view(np.uint8))
    depths = scipy.ndimage.distance_transform_edt(np.pad(mask[box], 1), spacing)
    return np.array(np.unravel_index(depths.argmax(), depths.shape)) - 1 + [side.start for side in box]


def grown(scan, seed):
    """The voxels that one click adds."""
    grower = Grower(scan, scan, 0, seed)
    return grower.region(grower.sharpest_tolerance())


def outline(scan, truth, undoes):
    """The Dice after each click, and the seconds that the slowest click took."""
    drawn = np.zeros_like(truth)
    tried = np.zeros_like(truth)
    scores = [0.0]
    slowest = 0
    for _ in range(CLICKS):
        seconds, region = timed(grown, scan, deepest_voxel(truth & ~tried, scan.spacing))
        slowest = max(slowest, seconds)
        tried[tuple(region.T)] = True
        with_click = drawn.copy()
        with_click[tuple(region.T)] = True
        if not undoes or dice(with_click, truth) > scores[-1]:
            drawn = with_click
        scores.append(dice(drawn, truth))
        if not (truth & ~tried).any():
            break
    return scores[1:], slowest


def main(cases):
    """Print each case's Dice after each click, for both kinds of user."""
    for folder in sorted(path for path in cases.iterdir() if path.is_dir()):
        [scan] = open_case(next(folder.glob("*_flair.nii.gz"))).volumes
        [labels] = open_case(next(folder.glob("*_seg.nii.gz"))).volumes
        for user in ("blind", "watchful"):
            scores, slowest = outline(scan, labels.voxels > 0, undoes=user == "watchful")
            print(folder.name, user, *(f"{score:.2f}" for score in scores), f"{slowest:.1f} s a click at most")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else DATA / "tumour")
