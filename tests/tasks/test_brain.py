"""The bundled `brain` model on real heads."""

import csv
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import mrigui
from mrigui.engine.control import Control
from mrigui.engine.events import OutputBegan, TileDone
from mrigui.scans.labels import PENDING
from mrigui.scans.measures.overlap import dice
from mrigui.tasks import find_model
from mrigui.tasks.brain.settings import BrainInference
from mrigui.workflow.running import run_model, run_to_end
from tests.helpers import SHARED, needs_real_data

pytestmark = needs_real_data
VALIDATION = SHARED / "brain/validation"
CLINICAL = SHARED / "brain/clinical"


def read(path):
    return mrigui.open_case(path).volumes[0]


def label(*scans, listener=lambda _: None):
    events = run_model(find_model("brain"), mrigui.Case("case", scans), BrainInference(mirror=False), Control())
    computed = run_to_end(events, listener)
    return computed.result.outputs["labels"].voxels, computed.provenance


@pytest.fixture(scope="module")
def t1():
    return read(VALIDATION / "oasis1003_T1w.nii.gz")


@pytest.fixture(scope="module")
def labelled(t1):
    return label(t1)


def test_each_side_of_a_deep_structure_is_where_experts_drew_it(labelled):
    found, provenance = labelled
    truth = read(VALIDATION / "oasis1003_labels.nii.gz").voxels
    for number in (2, 41, 3, 42, 10, 49, 11, 50, 12, 51, 17, 53):
        assert dice(found == number, truth == number) > 0.72, number
    assert provenance.warnings == ()
    assert provenance.found["millilitres"]["Left-Thalamus"] == pytest.approx((found == 10).sum() / 1000, abs=0.01)


def test_tilt_axis_order_scale_and_shading_change_little(t1, labelled):
    tilt = nib.affines.from_matvec(Rotation.from_euler("xyz", (-22, 8, 12), degrees=True).as_matrix(), (90, -40, 300))
    shading = np.exp(np.linspace(-0.25, 0.25, t1.shape[1]))[:, None]
    voxels = (37.0 * t1.voxels * shading).transpose(2, 0, 1)
    found, provenance = label(replace(t1, voxels=voxels, affine=tilt @ t1.affine[:, [2, 0, 1, 3]], header=None))
    assert provenance.warnings == ()
    for number in (2, 42, 10, 53):
        assert dice(found.transpose(1, 2, 0) == number, labelled[0] == number) > 0.95
    assert provenance.found["intracranial_ml"] == pytest.approx(labelled[1].found["intracranial_ml"], rel=0.02)


def test_rounding_as_on_another_processor_hardly_moves_the_labels(t1, labelled):
    rounding = 1 + 1e-5 * np.random.default_rng(0).standard_normal(t1.shape, np.float32)
    found, _ = label(replace(t1, voxels=t1.voxels * rounding))
    assert np.count_nonzero(found != labelled[0]) < 0.004 * np.count_nonzero(found)


def test_a_large_head_keeps_all_of_its_cortex(t1, labelled):
    found, _ = label(replace(t1, affine=t1.affine @ np.diag([1.08, 1.18, 1.1, 1]), header=None))
    assert dice(np.isin(found, (3, 42)), np.isin(labelled[0], (3, 42))) > 0.97


def test_what_the_scan_cuts_off_gets_no_volume(t1, labelled):
    top = np.flatnonzero(t1.voxels.any((0, 1)))[-1]
    _, provenance = label(replace(t1, voxels=t1.voxels[:, :, : top - 12], header=None))
    assert set(provenance.found["cut_off"]) > set(labelled[1].found["cut_off"])
    assert "Left-Cerebral-Cortex" in labelled[1].found["millilitres"]
    assert "Left-Cerebral-Cortex" not in provenance.found["millilitres"]
    whole = labelled[1].found["millilitres"]["Left-Hippocampus"]
    assert provenance.found["millilitres"]["Left-Hippocampus"] == pytest.approx(whole, rel=0.05)


@pytest.mark.parametrize("fault", ["back to front", "on its face", "wrong spacing", "noise"])
def test_input_unlike_a_head_is_doubted_or_refused(t1, fault):
    changes = {
        "back to front": {"voxels": t1.voxels[:, ::-1]},
        "on its face": {"voxels": t1.voxels.transpose(0, 2, 1)},
        "wrong spacing": {"affine": t1.affine @ np.diag([1, 1, 0.5, 1])},
        "noise": {"voxels": np.random.default_rng(0).rayleigh(20, t1.shape)},
    }
    try:
        complaints = label(replace(t1, header=None, **changes[fault]))[1].warnings
    except mrigui.UserError as error:
        complaints = (str(error),)
    assert any(t1.name in complaint for complaint in complaints)


def test_a_clinical_study_takes_lesions_from_its_flair_though_the_patient_moved():
    t1, flair, truth = (read(CLINICAL / f"tabriz105465_{name}.nii.gz") for name in ("T1w", "FLAIR", "lesions"))
    moved = nib.affines.from_matvec(Rotation.from_euler("z", 7, degrees=True).as_matrix(), (6, -9, 0))
    states = []

    def watch(event):
        if isinstance(event, OutputBegan):
            states.append(event.volume)
        if isinstance(event, TileDone):
            states.append(np.count_nonzero(states[0].voxels == PENDING))

    found, provenance = label(t1, replace(flair, affine=moved @ flair.affine, header=None), listener=watch)
    assert provenance.found["channels"] == {"anatomy": t1.name, "lesions": flair.name}
    assert provenance.warnings == ()
    assert dice(found == 77, truth.voxels > 0) > 0.35
    assert states[1] > states[len(states) // 2] > states[-1] == 0


def test_a_flair_of_another_person_is_doubted():
    _, provenance = label(read(CLINICAL / "tabriz105465_T1w.nii.gz"), read(CLINICAL / "tabriz104252_FLAIR.nii.gz"))
    assert any("not show the same anatomy" in warning for warning in provenance.warnings)


def test_the_command_writes_labels_and_volumes_of_a_whole_head(cli, tmp_path):
    status, *_ = cli("infer", "brain", SHARED / "anatomy/validation/seg3d_T1w.nii.gz", "-o", tmp_path)
    assert status == 0
    with (tmp_path / "seg3d_T1w_volumes.csv").open(encoding="utf-8-sig") as file:
        rows = {row["structure"]: row for row in csv.DictReader(file)}
    hippocampus = rows["Left-Hippocampus"]
    assert 2.5 < float(hippocampus["mL"]) < 6
    assert abs(float(hippocampus["asymmetry_percent"])) < 15
    assert 0.18 < float(hippocampus["intracranial_percent"]) < 0.4
