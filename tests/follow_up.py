"""Two visits of a generated head, and a stand-in for the brain model that knows its tissues."""

from dataclasses import replace

import numpy as np
import scipy

from mrigui.scans import freesurfer
from mrigui.scans.geometry.resampling import onto_grid
from mrigui.scans.sample import head_labels
from mrigui.scans.volume import Kind, Volume
from mrigui.tasks.brain.finding import FoundBrain
from tests.helpers import oblique_affine, save_nifti, write_series

TISSUES = head_labels(spacing=2.5)
FLAIR = np.array([0, 70, 10, 15, 115, 100, 100], np.float32)
NEW_AT, GROWN_AT, GONE_AT = (-26, 30, 16), (28, -28, 20), (-28, -32, 18)
MOVEMENT = oblique_affine((1, 1, 1), (7, -3, 4))
MOVEMENT[:3, 3] = (5, -12, 40)
_WORLD = TISSUES.to_world(np.moveaxis(np.indices(TISSUES.shape), 0, -1))


def flair(session, balls=(), movement=None, seed=0, signal=FLAIR):
    """A scan with lesions of these centres and radii. With `movement`, the head is moved, and scanned otherwise."""
    voxels = signal[TISSUES.voxels]
    for centre, radius in balls:
        voxels[np.linalg.norm(_WORLD - centre, axis=-1) < radius] = 170
    scan = Volume(scipy.ndimage.gaussian_filter(voxels, 0.6), TISSUES.affine, f"{session}_FLAIR", session=session)
    if movement is not None:
        turned = movement.copy()
        turned[:3, 3] = 0
        shaded = 3 * scan.voxels * (1 + _WORLD[..., 1] / 500)
        affine = scan.affine.copy()
        affine[:3, 3] += movement[:3, 3]
        scan = replace(scan, voxels=onto_grid(shaded, turned @ scan.affine, scan), affine=affine)
    noise = np.random.default_rng(seed).normal(0, 0.03 * np.percentile(scan.voxels, 90), (2, *scan.shape))
    return replace(scan, voxels=np.hypot(scan.voxels + noise[0], noise[1]).astype(np.float32))


def two_visits():
    """The earlier scan and the later one, in which a lesion is new, one has grown and one is gone."""
    earlier = flair("ses-1", [(GROWN_AT, 4), (GONE_AT, 5)], MOVEMENT, seed=1)
    return earlier, flair("ses-2", [(GROWN_AT, 8), (NEW_AT, 5)])


def save_visits(folder, scans=None):
    for scan in scans or two_visits():
        save_nifti(folder / scan.session / "anat" / f"{folder.name}_{scan.name}.nii", scan.voxels, scan.affine)
    return folder


def save_as_dicom(folder, scan, date):
    def edit(header, index):
        header.set_pixel_data(scan.voxels[:, :, index].T.astype(np.uint16), "MONOCHROME2", 16)
        header.ImagePositionPatient = (scan.to_world(np.array([0, 0, index])) * (-1, -1, 1)).tolist()

    geometry = {"ImageOrientationPatient": [-1, 0, 0, 0, -1, 0], "PixelSpacing": [2.5, 2.5], "SliceThickness": 2.5}
    write_series(folder, scan.shape[2], edit=edit, SeriesDescription="FLAIR", StudyDate=date, **geometry)


def know_the_brain(monkeypatch):
    def find_brain(scan, *_):
        numbers = np.array([0, 0, 0, 24, 3, 2, 2], np.uint16)[TISSUES.voxels]
        numbers[(numbers == 24) & (np.linalg.norm(_WORLD, axis=-1) < 35)] = 4
        mapping = np.linalg.inv(TISSUES.affine) @ scan.affine
        numbers = scipy.ndimage.affine_transform(numbers, mapping[:3], output_shape=scan.shape, order=0)
        labels = replace(scan.derive(numbers, "labels", Kind.LABELS), labels=freesurfer.NAMES)
        return FoundBrain(labels, np.eye(4), (1, 0, 0, 0), (), ())

    monkeypatch.setattr("mrigui.tasks.change.predictor.find_brain", find_brain)
