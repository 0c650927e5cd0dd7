"""The parts of `brain` that need no trained network."""

import shutil
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from mrigui.engine.models import Blueprint
from mrigui.engine.task import DataSource
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.formats.nifti import write_nifti
from mrigui.scans.volume import Content, Kind, Volume
from mrigui.tasks import TASKS
from mrigui.tasks.brain.alignment import Evidence, refined
from mrigui.tasks.brain.atlas import Atlas
from mrigui.tasks.brain.choosing import jobs_in
from mrigui.tasks.brain.classes import CLASS_COUNT, CLASS_OF_NUMBER, NO_SIDE, Class
from mrigui.tasks.brain.labelling.coverage import reaching_the_edge
from mrigui.tasks.brain.labelling.doubts import remarks_on_masses
from mrigui.tasks.brain.labelling.shading import evened
from mrigui.tasks.brain.labelling.signal import Signal
from mrigui.tasks.brain.labelling.tidying import tidy
from mrigui.tasks.brain.learning.painting import normal_caps
from mrigui.tasks.brain.learning.patches import PatchCutter
from mrigui.tasks.brain.sample import drawn_scan, sample_head, write_label_maps
from mrigui.tasks.brain.scoring import label_scores

BRAIN = TASKS["brain"]


def load(folder):
    return BRAIN.load_data(DataSource(folder), BRAIN.training_settings(), lambda _: None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_label_maps(tmp_path_factory.mktemp("maps"), heads=2, spacing=3.0)


@pytest.fixture(scope="module")
def data(folder):
    return load(folder)


def evidence_of(numbers, affine):
    indices = np.random.default_rng(0).integers(numbers.shape, size=(20_000, 3))
    classes = CLASS_OF_NUMBER[numbers[tuple(indices.T)]].astype(int)
    positions = torch.from_numpy(nib.affines.apply_affine(affine, indices)).float()
    return Evidence(positions, torch.eye(CLASS_COUNT)[classes])


def head_scan(name, thickness=1.0, height=160, **fields):
    voxels = np.broadcast_to(np.float32(1), (200, 200, round(height / thickness)))
    return Volume(voxels, np.diag([1, 1, thickness, 1.0]), name, **fields)


@pytest.mark.parametrize(
    ("scans", "chosen"),
    [
        ([head_scan("FLAIR"), head_scan("T2w"), head_scan("T1w")], ["T1w", "FLAIR"]),
        ([head_scan("T1w", 6), head_scan("FLAIR")], ["FLAIR"]),
        ([head_scan("T1w", 6), head_scan("FLAIR", 6)], ["T1w", "FLAIR"]),
        ([head_scan("T1w_post"), head_scan("T1w"), head_scan("dwi", 2)], ["T1w"]),
        ([head_scan("T1w_slab", height=40), head_scan("T2w", 4)], ["T2w"]),
        ([head_scan("T1w", content=Content.PHASE), head_scan("T2w", 5)], ["T2w"]),
    ],
)
def test_the_best_scan_serves_for_anatomy_and_flair_for_lesions(scans, chosen):
    [job] = jobs_in(Case("case", tuple(scans)))
    assert [volume.name for volume in job.volumes] == chosen


def test_what_is_not_one_3d_scan_is_refused_by_name():
    with pytest.raises(UserError, match="bold is not one 3D scan"):
        jobs_in(Case("case", (Volume(np.ones((9, 9, 9, 3)), np.eye(4), "bold"),)))
    with pytest.raises(UserError, match="mask is not a grey-scale scan"):
        jobs_in(Case("case", (head_scan("mask", kind=Kind.LABELS),)))


def test_a_turned_and_shifted_head_is_put_back_in_the_atlas(data):
    head = data.training[0]
    moved = nib.affines.from_matvec(Rotation.from_euler("xz", (9, -5), degrees=True).as_matrix(), (5, -6, 4))
    evidence = evidence_of(head.numbers, moved @ head.affine)
    found = refined(evidence, data.atlas.smoothed(6), head.to_atlas)
    found = refined(evidence, data.atlas.probabilities, found)
    corners = np.array([(50, 60, 40), (-50, -60, 40), (50, -60, -40)])
    errors = nib.affines.apply_affine(found @ moved, corners) - nib.affines.apply_affine(head.to_atlas, corners)
    assert np.abs(errors).max() < 2


def test_the_atlas_is_stored_exactly_and_a_damaged_one_is_named(data):
    packed = data.atlas.packed()
    assert np.array_equal(Atlas.of(Blueprint(arrays={"atlas": packed})).steps, data.atlas.steps)
    with pytest.raises(UserError, match="atlas cannot be read"):
        Atlas.of(Blueprint(arrays={"atlas": packed[:400]}))


def test_a_patch_has_its_right_side_on_the_right_mirrored_or_not(data):
    cutter = PatchCutter(data.atlas, 32, [], 0)
    agreements = []
    for seed in range(20):
        patch = cutter.patch(data.training[0], np.random.default_rng(seed))
        across = patch["centre"][0] + 1.1 * (patch["points"][:, 0] - 15.5)
        is_clear = (patch["sides"] != NO_SIDE) & (across.abs() > 10)
        agreements += (patch["sides"] == (across > 0))[is_clear].tolist()
    assert len(agreements) > 1000
    assert np.mean(agreements) > 0.995


def test_shading_is_evened_out_and_the_tissue_level_is_one():
    labels = sample_head(0, 3.0)
    clean = drawn_scan(labels, 0)
    x, _, z = np.meshgrid(*[np.linspace(-1, 1, size) for size in clean.shape], indexing="ij")
    shaded = replace(clean, voxels=700 * clean.voxels * np.exp(0.3 * x - 0.25 * z**2))
    found = evened(Signal.of(shaded, torch.device("cpu")), evidence_of(labels.voxels, labels.affine)).voxels.numpy()
    is_white = CLASS_OF_NUMBER[labels.voxels] == Class.WHITE_MATTER
    assert np.abs(found[is_white] / clean.voxels[is_white] - 1).max() < 0.04


def test_drawn_caps_lie_ahead_of_the_frontal_horn_and_behind_the_atrium():
    tissues = torch.full((1, 128, 128, 128), Class.WHITE_MATTER)
    tissues[0, 60:68, 30:100, 60:68] = Class.LATERAL_VENTRICLE
    caps = normal_caps(tissues, torch.tensor([[0.0, -15, 0]]))[0, :, :, 64]
    assert caps[64, 100] > 0.3
    assert caps[64, 28] > 0.05
    assert caps[69, 64] == 0
    assert not caps[60:68, 30:100].any()


def test_tidying_drops_islands_and_specks_and_keeps_small_lesions():
    clean = np.zeros((40, 40, 40), np.uint16)
    clean[5:30, 5:30, 5:30] = 2
    clean[8:16, 8:16, 8:16] = 17
    clean[20:23, 20:22, 20:22] = 77
    messy = clean.copy()
    messy[35:38, 35:38, 35:38] = 3
    messy[22:25, 8:11, 8:11] = 17
    messy[25, 25, 10] = 77
    messy[11, 11, 11] = 3
    tidy(messy, np.ones(3), messy == 77)
    assert np.array_equal(messy, clean)


def test_fluid_that_hung_on_a_stray_piece_is_erased_with_it():
    numbers = np.zeros((20, 20, 40), np.uint16)
    numbers[2:18, 2:18, 2:20] = 2
    numbers[10, 10, 20:30] = 3
    numbers[9:12, 9:12, 30:33] = 24
    tidy(numbers, np.ones(3), numbers == 77)
    assert not numbers[:, :, 21:].any()


def test_a_lesion_is_kept_whole_if_one_voxel_is_sure_and_else_becomes_white_matter():
    numbers = np.full((20, 20, 20), 41, np.uint16)
    numbers[3:7, 3:7, 3:7] = 77
    expected = numbers.copy()
    numbers[10:16, 10:16, 10:16] = 77
    is_sure = np.zeros(numbers.shape, bool)
    is_sure[4, 4, 4] = True
    tidy(numbers, np.ones(3), is_sure)
    assert np.array_equal(numbers, expected)


def test_a_ball_of_lesion_is_doubted_and_a_larger_sheet_is_not():
    radii = np.linalg.norm(np.indices((80, 80, 40)) - np.reshape((40, 40, 20), (3, 1, 1, 1)), axis=0)
    [doubt] = remarks_on_masses(77 * (radii < 12), np.ones(3))
    assert "about 24 mm thick" in doubt.text
    sheet = np.zeros((80, 80, 40), int)
    sheet[:, :, 10:20] = 77
    assert not list(remarks_on_masses(sheet, np.ones(3)))


def test_only_a_structure_with_a_broad_face_on_the_edge_is_cut():
    numbers = np.zeros((40, 40, 40), np.uint16)
    numbers[5:15, 5:15, :8] = 16
    numbers[20:35, 20:35, 2:20] = 8
    numbers[25:27, 25:27, :2] = 8
    assert reaching_the_edge(numbers, Volume(np.ones(numbers.shape), np.eye(4)), is_stripped=False) == {16}


def test_scores_merge_parcels_and_skip_fluid_and_unknown_voxels():
    truth = np.array([1005, 1030, 2005, 17, 17, 255, 165, 24])
    scores = label_scores(np.array([3, 3, 42, 17, 0, 17, 0, 0]), truth)
    assert scores == pytest.approx(
        {"dice": 8 / 9, "dice/Left-Cerebral-Cortex": 1, "dice/Right-Cerebral-Cortex": 1, "dice/Left-Hippocampus": 2 / 3}
    )


def test_a_film_of_lesion_is_learnt_as_white_matter_and_a_lump_as_lesion(tmp_path):
    head = sample_head(1, 1.5)
    head.voxels[head.voxels == 77] = 2
    head.voxels[70:80, 60:70, 70] = 25
    head.voxels[30:35, 60:65, 70:75] = 25
    write_nifti(head, tmp_path / "head.nii", {})
    classes = CLASS_OF_NUMBER[load(tmp_path).training[0].numbers]
    assert (classes[70:80, 60:70, 70] == Class.WHITE_MATTER).all()
    assert np.count_nonzero(classes == Class.LESION) == 125


def test_files_that_cannot_be_learnt_from_are_named(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    head = sample_head(7, 3.0)
    write_nifti(replace(head, voxels=head.voxels * (head.voxels != 17)), copy / "labelmaps/partial.nii", {})
    write_nifti(drawn_scan(head, 0), copy / "labelmaps/scan.nii", {})
    write_nifti(drawn_scan(head, 0), copy / "images/alone.nii", {})
    problems = "\n".join(load(copy).report.problems)
    assert "partial.nii is not a whole brain in FreeSurfer's numbers: it lacks 17." in problems
    assert "scan.nii is not a label map" in problems
    assert "alone.nii has no label map" in problems


def test_a_scan_whose_unknown_part_hides_a_structure_is_still_placed(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    head = sample_head(7, 3.0)
    hidden = np.where(np.isin(head.voxels, (11, 12)), 255, head.voxels)
    for number, voxels in enumerate((head.voxels, hidden)):
        write_nifti(replace(head, voxels=voxels), copy / f"labels/real{number}.nii", {})
        write_nifti(drawn_scan(head, number), copy / f"images/real{number}.nii", {})
    data = load(copy)
    placements = {each.name: each.to_atlas for each in data.training + data.validation}
    whole, partial = placements["real0"], placements["real1"]
    assert np.allclose(partial[:3, :3], whole[:3, :3], atol=0.03)
    assert np.allclose(partial[:3, 3], whole[:3, 3], atol=2)


def test_scans_with_labels_are_enough_and_no_person_is_on_both_sides(tmp_path):
    for number in range(3):
        head = sample_head(number, 4.0)
        write_nifti(head, tmp_path / f"labels/head{number}.nii", {})
        write_nifti(drawn_scan(head, number), tmp_path / f"images/head{number}.nii", {})
    found = load(tmp_path)
    assert {head.scan is None for head in found.training} == {True, False}
    assert not {head.name for head in found.training} & {head.name for head in found.validation}


def test_the_intensities_around_a_position_are_those_of_a_ramp_and_zero_outside():
    affine = nib.affines.from_matvec(Rotation.from_euler("z", 90, degrees=True).as_matrix() * [2, 1, 1], [5, 0, 0])
    ramp = np.tensordot([1, 10, 100], np.indices((6, 7, 8)), 1).astype(np.float32)
    signal = Signal(torch.from_numpy(ramp), affine)
    positions = torch.tensor([[3.0, 4.0, 2.0], [2.0, 2.0, 6.5]])  # at the indices (2, 2, 2) and (1, 3, 6.5)
    offsets = torch.tensor([[0.0, 0.0, 0.0], [-1.0, 0.0, 0.0], [0.0, 1.0, 2.0]])
    expected = torch.tensor([[222.0, 232.0, 422.5], [681.0, 691.0, 0.0]])
    torch.testing.assert_close(signal.around(positions, offsets), expected)
    torch.testing.assert_close(signal.at(positions[:, None] + offsets), expected)
