"""The pixels of single slices, for when a volume must be checked against them or built from them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
from pydicom.uid import UID, ImplicitVRLittleEndian, JPEGLossless, JPEGLosslessSV1, JPEGLSTransferSyntaxes

from mrigui.errors import UserError, cause_of
from mrigui.files import scratch_folder, write_errors
from mrigui.scans.formats.dicom_stacks.converter import convert
from mrigui.scans.formats.dicom_stacks.files import read_dataset
from mrigui.scans.formats.dicom_stacks.slices import StoredSlice
from mrigui.scans.voxels import Array

_DECODED_BY_DCM2NIIX = (JPEGLossless, JPEGLosslessSV1, *JPEGLSTransferSyntaxes)
"""The kinds of compression that pydicom cannot decode with pillow alone."""
_PIXEL_FIELDS = (
    *("SOPClassUID", "SOPInstanceUID", "Rows", "Columns", "NumberOfFrames", "SamplesPerPixel"),
    *("PhotometricInterpretation", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation", "PixelData"),
)


def stored_pixels(slices: Sequence[StoredSlice], label: str) -> list[Array]:
    """Each slice's stored numbers, as (row, column), or as (row, column, colour)."""
    by_file: dict[Path, Array] = {}
    for image in slices:
        if image.path not in by_file:
            by_file[image.path] = _decoded(image, label)
    return [by_file[image.path][image.index] for image in slices]


def _decoded(image: StoredSlice, label: str) -> Array:
    """All the images in a slice's file, along the first axis."""
    syntax = UID(image.syntax or ImplicitVRLittleEndian)
    try:
        dataset = read_dataset(image.path, with_pixels=True)
        dataset.file_meta.TransferSyntaxUID = syntax
        pixels = _through_dcm2niix(dataset, image, label) if syntax in _DECODED_BY_DCM2NIIX else dataset.pixel_array
        colours = (3,) if dataset.get("SamplesPerPixel") == 3 else ()
        return pixels.reshape(int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns, *colours)
    except (UserError, MemoryError):
        raise
    except Exception as error:  # each decoder has errors of its own
        raise UserError(
            f"{label} could not be read: the pixels of {image.path.name}, stored as {syntax.name}, "
            f"cannot be decoded ({cause_of(error)})."
        ) from error


def _through_dcm2niix(dataset: pydicom.FileDataset, image: StoredSlice, label: str) -> Array:
    """Decode a file with dcm2niix, which keeps the order and the numbers of images that come with no other field."""
    bare = pydicom.Dataset()
    bare.file_meta = dataset.file_meta
    for keyword in _PIXEL_FIELDS:
        if keyword in dataset:
            bare.add(dataset[keyword])
    with scratch_folder() as scratch:
        path = scratch / "bare.dcm"
        with write_errors(path):
            bare.save_as(path, enforce_file_format=True)
        conversion = convert([replace(image, path=path)], label, reorient=False)
    if not conversion.volumes:
        raise ValueError(conversion.last_line)
    return np.moveaxis(conversion.volumes[0].voxels[:, ::-1], (0, 2), (2, 0))  # it puts the last row first
