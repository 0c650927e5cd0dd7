"""A label map of blocks in FreeSurfer's numbers, whose findings are known, and a method that gives it."""

from dataclasses import replace

import numpy as np

from mrigui.engine.events import Doubt, Result
from mrigui.engine.models import Metadata, Model
from mrigui.engine.settings import InferenceSettings, setting
from mrigui.scans import freesurfer
from mrigui.scans.volume import Kind, Origin, Volume
from mrigui.tasks.denoise import Denoise
from tests.helpers import save_nifti

AFFINE = np.array([[1.0, 0, 0, -30], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
BLOCKS, OTHER_BLOCKS = (Model(name, Metadata(task="blocks")) for name in ("blocks", "other"))


def block_brain():
    """It has 1 mm voxels, a hippocampus of 1 mL on the left and 0.6 mL on the right, and a lesion in each place."""
    voxels = np.zeros((60, 60, 70), np.uint16)
    voxels[2:30, 2:58, 21:68] = 3
    voxels[30:58, 2:58, 21:68] = 42
    voxels[5:30, 5:55, 24:65] = 2
    voxels[30:55, 5:55, 24:65] = 41
    voxels[24:29, 20:40, 40:50] = 4
    voxels[8:18, 8:18, 28:38] = 17
    voxels[42:52, 8:14, 28:38] = 53
    voxels[20:40, 20:40, 2:21] = 16
    voxels[20:24, 25:30, 40:47] = 77  # 140 voxels
    voxels[51:54, 30:34, 49:56] = 77  # 84, with one voxel of white matter between it and the cortex
    voxels[38:41, 44:47, 42:49] = 77  # 63
    voxels[23:25, 28:30, 7:14] = 77  # 28
    return Volume(voxels, AFFINE, "labels", Kind.LABELS, Origin.COMPUTED, labels=freesurfer.NAMES)


def save_as_scan(path, labels):
    """Save labels with a little noise, so that they pass for a scan, and round to the labels again."""
    noise = np.random.default_rng(0).uniform(0, 0.4, labels.shape)
    return save_nifti(path, (labels + noise).astype(np.float32), AFFINE)


class BlockSettings(InferenceSettings):
    cut_off: str | None = setting(None, "A structure that is cut off.")


class BlockLabeller:
    def __init__(self, settings):
        self.settings = settings

    def predict(self, case, control):
        [scan] = case.volumes
        labels = scan.derive(np.rint(scan.voxels).astype(np.uint16), "labels", Kind.LABELS)
        found = {"intracranial_ml": 200.0, "intracranial_method": "counted"}
        if self.settings.cut_off:
            found["cut_off"] = [self.settings.cut_off]
        if not (labels.voxels == 4).any():
            yield Doubt("=There is no ventricle.")
        yield Result({"labels": replace(labels, labels=freesurfer.NAMES)}, found=found)


class Blocks(Denoise):
    """A task that takes a scan's values for FreeSurfer's numbers."""

    name = "blocks"
    inference_settings = BlockSettings
    methods = (BLOCKS, OTHER_BLOCKS)

    def predictor(self, model, settings):
        return BlockLabeller(settings)
