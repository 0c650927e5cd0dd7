"""What `change` lists where the answer is known: `python benchmarks/follow_up.py FLAIR...`.

Each scan is compared with a moved, shaded and noisy copy of itself, first as it is, and then with lesions pasted in.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy

from mrigui.engine.control import Control
from mrigui.scans import freesurfer
from mrigui.scans.case import Case
from mrigui.scans.geometry.refinement import shift
from mrigui.scans.geometry.resampling import blurred
from mrigui.scans.opening import open_case
from mrigui.tasks import find_model, task_of
from mrigui.tasks.brain.finding import find_brain
from mrigui.tasks.change.listing import NEW
from mrigui.tasks.change.overlaying import resampled
from mrigui.workflow.running import run_model, run_to_end

DIAMETERS_MM = (4, 6, 10)
LESIONS_OF_EACH_SIZE = 8
CONTRAST = 0.5
NOISE = 0.05
APART_MM = 18
TOUCHING = np.ones((3, 3, 3))


def earlier_copy(scan, white_level, rng):
    """The scan with the head turned by 8° and moved, on another table, under another coil and with more noise."""
    turn = np.eye(4)
    turn[:3, :3] = scipy.spatial.transform.Rotation.from_euler("xyz", (6, 3, -4), degrees=True).as_matrix()
    moved = resampled(scan, shift(scan.centre + 1.5) @ turn @ shift(-scan.centre), scan)
    shaded = moved * np.linspace(0.85, 1.15, scan.shape[1])[:, None]
    real, imaginary = rng.normal(0, NOISE * white_level, (2, *scan.shape))
    voxels = (3 * np.hypot(shaded + real, imaginary)).astype(np.float32)
    return replace(scan, voxels=voxels, affine=shift(np.array([5, -20, 60])) @ scan.affine, session="ses-1")


def pasted_balls(scan, white, rng):
    """Balls in white matter, as the share of each voxel that they fill, and each one's diameter and centre."""
    deep = np.argwhere(scipy.ndimage.distance_transform_edt(white, scan.spacing) > 3)
    shares = np.zeros(scan.shape, np.float32)
    balls = []
    for centre in rng.permutation(deep):
        if all(np.linalg.norm((centre - other) * scan.spacing) > APART_MM for _, other in balls):
            balls.append((DIAMETERS_MM[len(balls) % len(DIAMETERS_MM)], centre))
        if len(balls) == LESIONS_OF_EACH_SIZE * len(DIAMETERS_MM):
            break
    for diameter, centre in balls:
        axes = [(np.arange(size) - at) * step for size, at, step in zip(scan.shape, centre, scan.spacing, strict=True)]
        shares[sum(axis**2 for axis in np.ix_(*axes)) <= (diameter / 2) ** 2] = 1
    return blurred(shares, scan.spacing / 3, scan), balls


def listed(later, earlier):
    """The label map of changes that `change` gives."""
    model = find_model("change")
    events = run_model(model, Case("pair", (later, earlier)), task_of(model).inference_settings(), Control())
    return run_to_end(events).result.outputs["lesions"].voxels


def main():
    """Print a row for each scan."""
    sizes = " | ".join(f"{diameter} mm: listed, as new" for diameter in DIAMETERS_MM)
    print(f"| scan | listed in the copy | {sizes} | false |\n" + "|---" * (len(DIAMETERS_MM) + 3) + "|")
    for path in map(Path, sys.argv[1:]):
        rng = np.random.default_rng(0)
        scan = replace(open_case(path).volumes[0], session="ses-2")
        white = np.isin(find_brain(scan, Control()).labels.voxels, freesurfer.CEREBRAL_WHITE_MATTER)
        level = float(np.median(scan.voxels[white]))
        earlier = earlier_copy(scan, level, rng)
        cells = [path.name, scipy.ndimage.label(listed(scan, earlier), TOUCHING)[1]]
        shares, balls = pasted_balls(scan, white & (scan.voxels < 1.15 * level), rng)
        changes = listed(replace(scan, voxels=scan.voxels + CONTRAST * level * shares), earlier)
        for wanted in DIAMETERS_MM:
            values = np.array([changes[tuple(centre)] for diameter, centre in balls if diameter == wanted])
            cells.append(f"{np.count_nonzero(values)}, {np.sum(values == NEW)} of {len(values)}")
        pieces, count = scipy.ndimage.label(changes, TOUCHING)
        cells.append(count - np.count_nonzero(np.unique(pieces[shares > 0.1])))
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
