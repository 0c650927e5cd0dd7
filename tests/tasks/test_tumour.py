"""The bundled tumour model, on a real glioma that it has not seen, and on a healthy head."""

import numpy as np
import pytest
from nibabel.affines import from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

import mrigui
from mrigui.scans.geometry.resampling import onto_grid
from mrigui.scans.measures.overlap import dice
from mrigui.scans.volume import Volume
from tests.helpers import SHARED, needs_real_data
from tests.tasks.test_segment_heads import computed

pytestmark = needs_real_data
REGIONS = {"whole tumour": [1, 2, 4], "tumour core": [1, 4], "enhancing tumour": [4]}


@pytest.fixture(scope="module")
def glioma():
    folder = min(path for path in SHARED.glob("tumour/*") if path.is_dir())
    return {volume.name.rsplit("_", 1)[1]: volume for volume in mrigui.open_case(folder).volumes}


def dices(labels, truth):
    mapping = np.linalg.inv(truth.affine) @ labels.affine
    wanted = ndimage.affine_transform(truth.voxels, mapping, output_shape=labels.shape, order=0)
    return [dice(np.isin(labels.voxels, values), np.isin(wanted, values)) for values in REGIONS.values()]


def as_scanned(scan, spacing, degrees):
    """A stripped scan inside a dark skull and a bright scalp, on a grid of its own, after the patient moved."""
    middle = scan.to_world(np.argwhere(scan.voxels).mean(0))
    shape = (np.array([190, 230, 200]) / spacing).astype(int)
    grid = Volume(np.zeros(shape, np.uint8), from_matvec(np.diag(spacing), middle - [95, 115, 100]))
    brain = onto_grid(scan.voxels, scan.affine, grid)
    outside = ndimage.distance_transform_edt(brain == 0, spacing)
    levels = np.select([outside == 0, outside < 7, outside < 14], [0, 0.15, 1.6], 0.02)
    turn = Rotation.from_euler("xz", [degrees, -degrees], degrees=True).as_matrix()
    movement = from_matvec(turn, middle - turn @ middle + degrees)
    return Volume(brain + levels * np.median(brain[brain > 0]), movement @ grid.affine, scan.name)


def test_a_prepared_case_gets_its_three_regions(glioma):
    made = computed("tumour", *(glioma[name] for name in ("t1", "t1ce", "t2", "flair")), region="whole")
    assert min(dices(made.result.outputs["labels"], glioma["seg"])) > 0.75
    assert (made.provenance.found["regions"], made.provenance.warnings) == (REGIONS, ())


def test_flair_alone_gives_the_whole_tumour_and_no_more(glioma):
    made = computed("tumour", glioma["flair"], region="whole")
    labels = made.result.outputs["labels"]
    assert (labels.labels, np.unique(labels.voxels).tolist()) == ({2: "whole tumour"}, [0, 2])
    assert dices(labels, glioma["seg"])[0] > 0.7
    assert made.provenance.found["unavailable"]["enhancing tumour"] == "It needs a T1c scan."


def test_four_series_with_a_skull_on_grids_of_their_own_are_registered_and_masked(glioma):
    series = {
        "t1": ((1.5, 1.5, 5), 3),
        "t1ce": ((1.5, 1.5, 1.5), 0),
        "t2": ((1.5, 1.5, 4), -4),
        "flair": ((1.5, 4, 1.5), 4),
    }
    scans = {name: as_scanned(glioma[name], *how) for name, how in series.items()}
    made = computed("tumour", *scans.values())
    labels = made.result.outputs["labels"]
    assert labels.same_grid(scans["t1ce"])
    assert min(dices(labels, glioma["seg"])) > 0.7
    masked = made.result.inputs["T1c"]
    brain_volume = np.count_nonzero(glioma["t1"].voxels) * glioma["t1"].spacing.prod()
    assert np.count_nonzero(masked.voxels) * masked.spacing.prod() == pytest.approx(brain_volume, rel=0.15)
    middle = glioma["t1"].to_world(np.argwhere(glioma["t1"].voxels).mean(0))
    assert np.dot(made.provenance.found["midplane"], np.append(middle, 1)) == pytest.approx(0, abs=4)


def test_a_healthy_head_gets_no_tumour():
    made = computed("tumour", *mrigui.open_case(SHARED / "anatomy/train/colin27_T1w.nii.gz").volumes)
    assert made.provenance.found["millilitres"] == {"whole tumour": 0}
