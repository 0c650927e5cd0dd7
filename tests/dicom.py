"""DICOM series whose right reading is known: each pixel's value is a linear function of where it lies."""

import re
import shutil
import subprocess

import numpy as np
import pydicom
import pytest
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, MRImageStorage, generate_uid

from mrigui.clinic.export import result_series
from mrigui.clinic.objects.derived import Making

ROWS = 12
COLUMNS = 10
AXIAL = (1, 0, 0, 0, 1, 0)
_GROUPS = {
    "PlanePositionSequence": {"ImagePositionPatient": "ImagePositionPatient"},
    "PlaneOrientationSequence": {"ImageOrientationPatient": "ImageOrientationPatient"},
    "PixelMeasuresSequence": {"PixelSpacing": "PixelSpacing", "SliceThickness": "SliceThickness"},
    "MREchoSequence": {"EchoTime": "EffectiveEchoTime"},
    "MRModifierSequence": {"InversionTime": "InversionTimes"},
    "MRTimingAndRelatedParametersSequence": {"RepetitionTime": "RepetitionTime", "FlipAngle": "FlipAngle"},
    "MRImageFrameTypeSequence": {"ImageType": "FrameType", "ComplexImageComponent": "ComplexImageComponent"},
    "PixelValueTransformationSequence": {"RescaleSlope": "RescaleSlope", "RescaleIntercept": "RescaleIntercept"},
    "FrameContentSequence": {
        "DimensionIndexValues": "DimensionIndexValues",
        "TemporalPositionIdentifier": "TemporalPositionIndex",
        "AcquisitionDateTime": "FrameAcquisitionDateTime",
    },
    "CardiacSynchronizationSequence": {"TriggerTime": "NominalCardiacTriggerDelayTime"},
    "MRDiffusionSequence": {
        "DiffusionBValue": "DiffusionBValue",
        "DiffusionGradientDirectionSequence": "DiffusionGradientDirectionSequence",
    },
}


def value_at(lps):
    return 3000 + np.asarray(lps) @ (7, 11, 40)


def item(**fields):
    dataset = pydicom.Dataset()
    dataset.update({key: value for key, value in fields.items() if value is not None})
    return dataset


def mr_slice(position, level=0, orientation=AXIAL, **fields):
    """A slice at this position, or at this height, with `level` added to its values. A field of None is left out."""
    position = (0, 0, position) if np.isscalar(position) else position
    across, down = np.reshape(orientation, (2, 3))
    rows, columns = np.indices((ROWS, COLUMNS))
    pixels = value_at(position + columns[..., None] * across + 1.5 * rows[..., None] * down) + level
    usual = {
        "SOPClassUID": MRImageStorage,
        "Modality": "MR",
        "Manufacturer": "SIEMENS",
        "PatientID": "P1",
        "StudyInstanceUID": "2.25.1",
        "SeriesInstanceUID": "2.25.2",
        "SeriesNumber": 1,
        "SeriesDescription": "T1",
        "ImageType": ["ORIGINAL", "PRIMARY", "M", "ND"],
        "ImagePositionPatient": [round(float(each), 4) for each in position],
        "ImageOrientationPatient": [round(float(each), 6) for each in orientation],
        "PixelSpacing": [1.5, 1],
        "SliceThickness": 2,
        "RepetitionTime": 500,
        "EchoTime": 10,
        "FlipAngle": 90,
    }
    dataset = item(**usual | fields)
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.set_pixel_data(np.rint(pixels).astype(np.uint16), "MONOCHROME2", 16)
    return dataset


def write_classic(folder, slices):
    """One file for each slice, numbered in this order unless it has a number."""
    folder.mkdir(exist_ok=True)
    for number, dataset in enumerate(slices, 1):
        dataset.setdefault("InstanceNumber", number)
        dataset.SOPInstanceUID = generate_uid()
        dataset.save_as(folder / f"{number:03}.dcm", enforce_file_format=True)


def as_enhanced(slices):
    """One enhanced data set with these slices as its frames."""
    pixels = np.stack([dataset.pixel_array for dataset in slices])
    frames = []
    for dataset in slices:
        frame = pydicom.Dataset()
        for group, names in _GROUPS.items():
            if fields := {name: dataset.pop(keyword).value for keyword, name in names.items() if keyword in dataset}:
                setattr(frame, group, [item(**fields)])
        frames.append(frame)
    whole = slices[0]
    whole.SOPClassUID = EnhancedMRImageStorage
    whole.ImageType = frames[0].MRImageFrameTypeSequence[0].FrameType
    whole.PerFrameFunctionalGroupsSequence = frames
    whole.set_pixel_data(pixels, "MONOCHROME2", 16)
    return whole


def write_enhanced(folder, slices):
    write_classic(folder, [as_enhanced(slices)])


def levels_of(volume):
    """What each voxel has beyond the value of its position: the `level` of its slice, if it lies in its place."""
    lps = volume.to_world(np.moveaxis(np.indices(volume.shape), 0, -1)) * (-1, -1, 1)
    return volume.voxels.reshape(*volume.shape, -1) - value_at(lps)[..., None]


def assert_in_place(volume, slices, levels=(0,)):
    assert volume.voxels.size == ROWS * COLUMNS * slices * len(levels)
    np.testing.assert_allclose(levels_of(volume) - levels, 0, atol=0.7)


def as_dicom(volume, model, edited=False, warnings=()):
    """A result's series, as plain `infer --format dicom` writes it."""
    return result_series(volume, Making(model, edited, warnings), milliseconds=False)


needs_dciodvfy = pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools is not installed")


def errors_in(path):
    """What dciodvfy calls an error in a file."""
    done = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace", check=False)
    return set(re.findall(r"^(?:Error|Abort).*", done.stderr, re.M))


def write_volume(folder, voxels, number=1, **fields):
    """A series of 1 mm voxels, from an array of (column, row, slice)."""
    usual = {"FrameOfReferenceUID": "2.25.3", "SeriesInstanceUID": f"2.25.2{number}", "SeriesNumber": number}
    usual |= dict.fromkeys(("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyTime"), "")
    usual |= {"PatientName": "Müller^Zoë", "SpecificCharacterSet": "ISO_IR 192", "StudyDate": "20240229"}
    slices = []
    for height in range(voxels.shape[2]):
        slices.append(mr_slice(height, **usual | {"PixelSpacing": [1, 1], "SliceThickness": 1} | fields))
        slices[-1].set_pixel_data(np.ascontiguousarray(voxels[:, :, height].T, np.uint16), "MONOCHROME2", 16)
    folder.parent.mkdir(parents=True, exist_ok=True)
    write_classic(folder, slices)
    return slices
