"""What holds for any tiling, any orientation and any size, in each task that is tiled."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mrigui
from mrigui.scans.intensity import filled, filled_part, nonzero_statistics
from mrigui.tasks.denoise.noise import noise_level
from mrigui.tasks.segment import preparation
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.preparation import prepare
from tests.damage import peak_memory
from tests.helpers import SEGMENT_DOUBTS, oblique_affine, stored_as
from tests.relaxometry import spin_echoes

pytestmark = pytest.mark.filterwarnings("ignore:It has", "ignore:The noise level", SEGMENT_DOUBTS)
MODELS = ["denoise", "hippocampus", "slices-interpolate", "slices-fuse", "relaxometry"]
shapes = st.tuples(st.integers(12, 45), st.integers(12, 45), st.integers(8, 11))
orientations = st.permutations(["RL", "AP", "SI"]).flatmap(lambda pairs: st.tuples(*map(st.sampled_from, pairs)))


def scans_for(model, shape):
    affine = oblique_affine((1, 1, 3 if model.startswith("slices") else 1))
    scans = spin_echoes(noise=8)[: 3 if model == "relaxometry" else 1]
    padded = (np.pad(scan.voxels[15:, 20:], (0, 3), "reflect") for scan in scans)
    return [
        replace(scan, voxels=voxels[: shape[0], : shape[1], : shape[2]], affine=affine)
        for scan, voxels in zip(scans, padded, strict=True)
    ]


def in_the_world(model, scans, **chosen):
    chosen |= {"confidence": "probability"} if model == "hippocampus" else {}
    outputs = mrigui.infer(model, mrigui.Case("case", tuple(scans)), **chosen)
    result = outputs.get("probability") or next(iter(outputs.values()))
    return nib.as_closest_canonical(nib.Nifti1Image(result.voxels, result.affine))


def assert_alike(found, expected):
    np.testing.assert_allclose(found.affine, expected.affine, atol=1e-4)
    np.testing.assert_allclose(found.dataobj, expected.dataobj, atol=1e-4 * np.ptp(expected.dataobj) + 1e-6)


# A segmenter's own border is less than its reach: tests/networks has it with the full one.
@pytest.mark.parametrize("model", [model for model in MODELS if model != "hippocampus"])
@settings(max_examples=10)
@given(shapes, st.integers(14, 30))
def test_any_shape_and_tile_size_give_the_untiled_result(model, shape, tile):
    scans = scans_for(model, shape)
    assert_alike(in_the_world(model, scans, tile=tile), in_the_world(model, scans))


# A fuse model pairs slices in the order in which they are stored, and may have learnt a lopsided profile.
@pytest.mark.parametrize("model", [model for model in MODELS if model != "slices-fuse"])
@settings(max_examples=6)
@given(shapes, orientations)
def test_any_orientation_gives_the_same_result_in_the_world(model, shape, codes):
    scans = scans_for(model, shape)
    images = [stored_as(nib.Nifti1Image(scan.voxels, scan.affine), codes) for scan in scans]
    turned = [replace(scan, voxels=i.dataobj, affine=i.affine) for scan, i in zip(scans, images, strict=True)]
    assert_alike(in_the_world(model, turned), in_the_world(model, scans))


@given(st.sampled_from([0.4, 1.0, 2.7]), st.tuples(*[st.tuples(st.floats(0, 0.9), st.integers(1, 9))] * 3))
def test_any_part_of_a_prepared_scan_is_that_part_of_the_whole(spacing, parts):
    voxels = np.random.default_rng(0).normal(50, 9, (21, 17, 19)).astype(np.float32)
    voxels[voxels < 35] = np.nan
    inputs = Inputs(contrasts=("T1",), labels={1: ""}, spacing=(spacing, 1, spacing))
    source, _ = prepare([voxels], mrigui.Volume(voxels, np.eye(4)), inputs)
    region = tuple(
        slice(first := int(share * size), min(first + length, size))
        for (share, length), size in zip(parts, source.shape, strict=True)
    )
    np.testing.assert_allclose(source.read(region), source.whole()[:, *region], atol=1e-5)
    inside = tuple(slice(int(share * 17), int(share * 17) + 2) for share, _ in parts)
    np.testing.assert_allclose(filled_part(voxels, inside), filled(voxels)[inside], rtol=1e-5)


def test_statistics_taken_in_slabs_are_those_of_the_whole():
    voxels = np.random.default_rng(0).normal(size=(100, 100, 150)) + np.arange(100)[:, None, None]
    voxels[:40], voxels[50, 50] = 0, np.inf
    counted = voxels[(voxels != 0) & np.isfinite(voxels)]
    assert nonzero_statistics(voxels) == pytest.approx((counted.mean(), counted.std()))


@pytest.mark.parametrize("task", ["denoise", "segment"])
def test_inference_holds_no_copy_of_the_scan(task, tiny_model, blob_model):
    voxels = np.random.default_rng(0).integers(1, 999, (200, 200, 200), np.int16)
    names, model = (["T1"], tiny_model) if task == "denoise" else (["T1", "FLAIR"], blob_model)
    case = mrigui.Case("large", tuple(mrigui.Volume(voxels, np.diag([2.0, 2, 2, 1]), name) for name in names))
    with peak_memory() as peak:
        [output] = mrigui.infer(
            model, case, memory=0.05, **({} if task == "denoise" else {"region": "whole", "border": 2})
        ).values()
        assert peak() - output.voxels.nbytes < 4 * voxels.size * 0.75


def test_mapping_holds_no_copy_of_the_scans():
    voxels = np.zeros((200, 200, 200), np.int16)
    voxels[:4, :4] = 900
    case = mrigui.Case("large", tuple(replace(scan, voxels=voxels) for scan in spin_echoes()))
    with peak_memory() as peak:
        with pytest.warns(UserWarning, match="T2 is at the end of the range"):
            outputs = mrigui.infer("relaxometry-fit", case)
        assert peak() - sum(output.voxels.nbytes for output in outputs.values()) < 4 * voxels.size * 0.75


def test_an_imported_models_input_is_scaled_by_all_of_a_scan_with_no_copy_of_it(monkeypatch):
    monkeypatch.setattr(preparation, "_MOST_RANKED", 500_000)
    voxels = np.random.default_rng(0).integers(0, 1000, (200, 200, 200), np.int16)
    voxels[150, 150, 151] = 4000
    steps = {"before_resampling": [{"method": "percentiles", "source": (0, 100)}], "window": {"size": (8, 8, 8)}}
    inputs = Inputs.model_validate({"contrasts": ["T1"], "labels": {1: ""}, **steps})
    with peak_memory() as peak:
        corner = prepare([voxels], mrigui.Volume(voxels, np.eye(4)), inputs)[0].read((slice(0, 8),) * 3)
        assert peak() < 4 * voxels.size * 0.5
    np.testing.assert_allclose(corner[0], voxels[:8, :8, :8] / 4000, rtol=1e-5)


@pytest.mark.parametrize("unit", [1e-28, 1e22])
def test_the_noise_estimate_follows_any_unit(head, unit):
    voxels = head[1].voxels.astype(np.float32)
    assert noise_level(voxels * np.float32(unit)) / unit == pytest.approx(noise_level(voxels), rel=1e-3)
