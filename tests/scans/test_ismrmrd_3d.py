"""3D Cartesian ISMRMRD, which is reconstructed a readout position at a time."""

import numpy as np
import pytest

import mrigui
from mrigui.engine.control import Control
from mrigui.engine.events import TileDone
from mrigui.physics.masks import make_mask
from mrigui.tasks import find_model, task_of
from tests.kspace import scanned_slab
from tests.scans.test_ismrmrd import line
from tests.scans.test_ismrmrd_kinds import AXIAL, CALIBRATION, header, mode, save

TRUTH, KSPACE = scanned_slab(8)
EVERYTHING = np.ones((40, 32), bool)


def slab_header(partitions=32, **options):
    text = header((24, 40), (12, 40), (48, 80, 96), (24, 80, 72), **options)
    return text.replace("<z>1</z>", f"<z>{partitions}</z>", 1)


def lines_at(mask, kspace=KSPACE, counters=(), **fields):
    return [
        line(kspace[..., step, z], step, counters={"kspace_encode_step_2": z, **dict(counters)}, **fields)
        for step, z in np.argwhere(mask)
    ]


@pytest.fixture
def opened(tmp_path):
    return lambda lines, text=None: mrigui.open_case(save(tmp_path / "a.h5", lines, text or slab_header())).volumes[0]


def error_of(volume):
    return np.linalg.norm(volume.voxels - TRUTH[6:18, :, 4:28])


def test_a_slab_lies_around_its_position_without_its_oversampling_and_with_its_echoes(opened):
    where = {"position": (10, 20, 30), **AXIAL}
    volume = opened(lines_at(EVERYTHING, **where) + lines_at(EVERYTHING, KSPACE / 2, {"contrast": 1}, **where))
    np.testing.assert_allclose(volume.voxels, TRUTH[6:18, :, 4:28, None] * [1, 0.5], atol=1e-4)
    np.testing.assert_allclose(volume.to_world(np.array([7, 22, 15])), (-12, -24, 39), atol=1e-4)
    assert len(volume.notes) == 1


def test_partial_fourier_across_the_slab_keeps_the_centre(opened):
    volume = opened(lines_at(EVERYTHING[:, 8:], KSPACE[..., 8:]))
    assert "taken to be partition 8" in " ".join(volume.notes)
    assert volume.raw.samples[0, :, :, 8:].all()
    assert not volume.raw.samples[0, :, :, :8].any()


@pytest.mark.parametrize("model", ["reconstruct", "compressed-sensing"])
@pytest.mark.parametrize("separate", [False, True])
def test_a_scan_that_skips_along_both_axes_is_unfolded(opened, model, separate):
    lattice = make_mask("regular-2d", (40, 32), 4, 0 if separate else 14, np.random.default_rng(0))
    block = np.pad(np.ones((16, 16), bool), ((12, 12), (8, 8))) & separate
    volume = opened(lines_at(lattice) + lines_at(block, flag=CALIBRATION), slab_header(extra=mode("separate")))
    assert error_of(mrigui.infer(model, volume)["reconstruction"]) < error_of(volume) / 3


def test_readout_positions_arrive_one_by_one_from_the_crosshair(opened):
    volume = opened(lines_at(make_mask("regular-2d", (40, 32), 2, 14, np.random.default_rng(0))))
    control = Control()
    control.focus = volume.to_world(np.array([11, 0, 0]))
    model = find_model("compressed-sensing")
    predictor = task_of(model).predictor(model, task_of(model).inference_settings(iterations=1))
    events = predictor.predict(mrigui.Case("", (volume,)), control)
    regions = [event.region for event in events if isinstance(event, TileDone)]
    assert regions == [(slice(x, x + 1), slice(0, 40), slice(0, 24)) for x in reversed(range(12))]


def test_a_broken_line_counts_as_not_measured(opened):
    kspace = KSPACE.copy()
    kspace[0, 0, 0, 0] = np.nan
    volume = opened(lines_at(EVERYTHING, kspace))
    assert "1 of its 1,280 lines" in " ".join(volume.notes)
    assert np.isfinite(volume.voxels).all()


def test_several_slabs_are_refused_by_name(opened):
    with pytest.raises(mrigui.UserError, match="multi-slab"):
        opened(lines_at(EVERYTHING[:4]) + lines_at(EVERYTHING[:4], counters={"slice": 1}))
