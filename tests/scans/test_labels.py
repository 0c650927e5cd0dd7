import nibabel as nib
import numpy as np
import pytest
import scipy
import torch
from monai.metrics import compute_hausdorff_distance

from mrigui.scans.contrasts import contrast_of
from mrigui.scans.geometry.registration import aligned_affine
from mrigui.scans.labels import label_colour, outlines, without_small_components
from mrigui.scans.measures.overlap import dice, hausdorff95
from mrigui.scans.measures.structures import point_in, structures
from mrigui.scans.opening import open_case
from mrigui.scans.sample import head_labels, head_scan
from mrigui.scans.volume import Kind, Volume
from tests.helpers import blobs, oblique_affine, ramp, save_nifti


def test_dice_of_known_overlaps():
    first, second, empty = np.array([[1, 1, 1, 0], [0, 0, 1, 0], [0, 0, 0, 0]], bool)
    assert (dice(first, second), dice(first, empty)) == (0.5, 0)
    assert np.isnan(dice(empty, empty))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_hausdorff_distance_is_in_millimetres_and_agrees_with_monai():
    first, second, spacing = blobs(1)[1] > 0, blobs(2)[1] == 2, (1.0, 2.0, 3.5)
    pair = (torch.from_numpy(mask)[None, None] for mask in (first, second))
    expected = compute_hausdorff_distance(*pair, include_background=True, percentile=95, spacing=spacing).item()
    assert hausdorff95(first, second, spacing) == pytest.approx(expected, rel=1e-5)
    assert np.isnan(hausdorff95(first, first & False, spacing))


def test_volumes_and_a_point_inside_a_hollow_structure():
    voxels = np.zeros((12, 12, 12), np.uint16)
    voxels[1:11, 1:11, 1:11], voxels[3:9, 3:9, 3:9] = 7, 0
    volume = Volume(voxels, oblique_affine((1, 2, 2.5)), kind=Kind.LABELS, labels={2: "absent"})
    assert [(s.name, s.millilitres) for s in structures(volume)] == [
        ("absent", 0),
        ("label 7", pytest.approx(784 * 0.005)),
    ]
    assert voxels[tuple(volume.to_index(point_in(volume, 7)).round().astype(int))] == 7


def test_outlines_and_small_components():
    assert outlines(np.full((3, 3), 5)).tolist() == [[5, 5, 5], [5, 0, 5], [5, 5, 5]]
    mask = np.array([1] * 10 + [0, 1, 0, 1, 1, 1], bool).reshape(1, 1, -1)
    assert without_small_components(mask, 0.3).sum() == 13


def test_a_file_is_labels_only_if_its_voxels_say_so_whatever_its_name(tmp_path):
    labels = blobs(1)[1].astype(np.float32)
    files = {
        "a_seg.nii": labels,
        "labels/b.nii": labels,
        "c.nii": labels,
        "d_mask.nii": ramp(),
        "e_seg.nii": labels / 3,
    }
    kinds = [open_case(save_nifti(tmp_path / name, voxels)).volumes[0].kind for name, voxels in files.items()]
    assert kinds == [Kind.LABELS, Kind.LABELS, Kind.LABELS, Kind.IMAGE, Kind.IMAGE]


@pytest.mark.parametrize(
    ("name", "header", "contrast"),
    [
        ("BraTS2021_00000_t1ce", {}, "T1c"),
        ("BraTS-GLI-00001-000-t1n", {}, "T1"),
        ("BraTS-GLI-00001-000-t2f", {}, "FLAIR"),
        ("sub-01_ce-gad_T1w", {}, "T1c"),
        ("5_t2_tirm_tra_dark-fluid", {}, "FLAIR"),
        ("7_Ax_T1_FLAIR", {}, "T1"),
        ("9_t1_mprage_sag_post", {}, "T1c"),
        ("3_AX_T1_+C", {}, "T1c"),
        ("t2_tse_tra", {}, "T2"),
        ("t2_star", {}, None),
        ("patient12_test1", {}, None),
        ("scan", {"SeriesDescription": "MPRAGE", "ContrastBolusAgent": "Dotarem"}, "T1c"),
        ("scan", {"RepetitionTime": 9, "EchoTime": 0.1, "InversionTime": 2.5}, "FLAIR"),
        ("scan", {"RepetitionTime": 4, "EchoTime": 0.1}, "T2"),
    ],
)
def test_contrasts_by_name_and_header(name, header, contrast):
    assert contrast_of(Volume(ramp(), np.eye(4), name, acquisition=header)) == contrast


def test_alignment_undoes_a_known_movement_between_contrasts():
    labels = head_labels(spacing=2.5)
    fixed, other = head_scan(labels, "T1w", 0.02), head_scan(labels, "T2w", 0.02)
    movement = oblique_affine((1, 1, 1), (5, -3, 4))
    movement[:3, 3] = (6, -4, 3)
    found = aligned_affine(Volume(other.voxels, movement @ other.affine), fixed)
    tissue = np.argwhere(labels.voxels == 4)
    errors = nib.affines.apply_affine(found, tissue) - fixed.to_world(tissue)
    assert np.linalg.norm(errors, axis=1).max() < 1


def test_no_two_labels_look_alike():
    colours = np.array([label_colour(value) for value in range(1, 41)], float)
    assert scipy.spatial.distance.pdist(colours).min() > 45
