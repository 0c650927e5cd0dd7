"""Inputs with known contents, for any test."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid
from scipy.spatial.transform import Rotation

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared" / "data"
needs_real_data = pytest.mark.skipif(not SHARED.is_dir(), reason="the real scans in ../shared/data are absent")
TINY_DENOISER = {"widths": [8, 8], "blocks": [1, 1], "patch": 16, "batch_size": 4, "device": "cpu"}


def ramp(shape=(6, 7, 8), dtype=np.float32):
    """Every voxel differs, so any flip or swap shows."""
    return (1 + np.arange(np.prod(shape))).reshape(shape).astype(dtype)


def oblique_affine(spacing=(1.0, 1.2, 3.0), degrees=(20, -10, 15)):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * spacing
    affine[:3, 3] = (-11, 7, 23)
    return affine


def save_nifti(path, voxels, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(voxels, np.eye(4) if affine is None else affine), path)
    return path


def picture_width(path):
    with Image.open(path) as picture:
        return picture.width


def stored_as(image, axis_codes):
    """The same image in the world, in another axis order."""
    change = nib.orientations.ornt_transform(
        nib.io_orientation(image.affine), nib.orientations.axcodes2ornt(axis_codes)
    )
    return image.as_reoriented(change)


def write_series(folder, slices=8, number=1, edit=lambda header, index: None, **tags):
    """Axial slices 2 mm apart, in which slice k is filled with 100 + k. Returns the files in order."""
    folder.mkdir(parents=True, exist_ok=True)
    study, series, paths = generate_uid(), generate_uid(), []
    for index in range(slices):
        header = pydicom.Dataset()
        header.file_meta = pydicom.dataset.FileMetaDataset()
        header.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        header.set_pixel_data(np.full((12, 10), 100 + index, np.uint16), "MONOCHROME2", 16)
        fields = {
            "SOPClassUID": MRImageStorage,
            "SpecificCharacterSet": "ISO_IR 192",
            "Modality": "MR",
            "PatientName": "Phantom^One",
            "PatientID": "P1",
            "StudyDate": "20240229",
            "StudyInstanceUID": study,
            "SeriesInstanceUID": series,
            "SeriesNumber": number,
            "SeriesDescription": "T1 axial",
            "InstanceNumber": index + 1,
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "ImagePositionPatient": [0, 0, 2 * index],
            "PixelSpacing": [0.5, 0.5],
            "SliceThickness": 2,
            "RepetitionTime": 500,
            "EchoTime": 10,
        }
        header.update(fields | tags)
        edit(header, index)
        paths.append(folder / f"s{number}_{index:03}.dcm")
        header.save_as(paths[-1], enforce_file_format=True)
    return paths


TINY_SEGMENTER = {
    "width": 8,
    "depth": 2,
    "patch": [16, 16, 16],
    "validate_every": 60,
    "learning_rate": 0.02,
    "device": "cpu",
}
SEGMENT_DOUBTS = "ignore:(The (edge|grey levels|volume|label|scan covers|model)|What was labelled|No .* was found)"
"""A warning filter for tests that give a segmentation model unfamiliar scans on purpose."""
BLOB_AFFINE = np.diag([2.0, 2.0, 2.0, 1.0])


def blobs(seed, shape=(24, 26, 20)):
    """Scans by contrast, and labels: a ball (1) that is bright in FLAIR, around a core (2) that is also dark in T1."""
    rng = np.random.default_rng(seed)
    distance = np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - rng.uniform(0.35, 0.65, 3) * shape, axis=-1)
    labels = (distance < 6.5).astype(np.uint8) + (distance < 3.8)
    scans = {"T1": 100 - 50 * (labels == 2), "FLAIR": 100 + 80 * (labels > 0)}
    return {name: (voxels + rng.normal(0, 4, shape)).astype(np.float32) for name, voxels in scans.items()}, labels


def write_blobs(folder, cases=6):
    for number in range(1, cases + 1):
        scans, labels = blobs(number)
        for contrast, voxels in scans.items():
            save_nifti(folder / "images" / f"case{number}_{contrast}.nii.gz", voxels, BLOB_AFFINE)
        save_nifti(folder / "labels" / f"case{number}.nii.gz", labels, BLOB_AFFINE)
    return folder


def write_blob_case(folder, seed=99):
    scans, labels = blobs(seed)
    for contrast, voxels in scans.items():
        save_nifti(folder / f"patient_{contrast}.nii.gz", voxels, BLOB_AFFINE)
    return labels
