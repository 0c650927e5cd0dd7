"""What every derived DICOM object shares: its source's patient and study, its own series, and its planes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import permutations

import numpy as np
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.sr.coding import Code
from pydicom.uid import UID, ExplicitVRLittleEndian, generate_uid
from pydicom.valuerep import format_number_as_ds

from mrigui import __version__
from mrigui.errors import UserError
from mrigui.scans.dicom_source import MANUFACTURER, DicomSource
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_TO_LPS = np.array([-1.0, -1.0, 1.0])
_DATE, _TIME = r"\d{8}", r"\d\d(\d\d(\d\d(\.\d{1,6})?)?)?"
# Always written, if only empty. Anonymisers leave things such as *** in dates, so some must fit a pattern.
_REQUIRED = {
    **dict.fromkeys(("PatientName", "PatientID", "ReferringPhysicianName", "StudyID", "AccessionNumber"), ".*"),
    **dict.fromkeys(("PatientPosition", "PositionReferenceIndicator"), ".*"),
    "PatientBirthDate": _DATE,
    "StudyDate": _DATE,
    "StudyTime": _TIME,
    "PatientSex": "[MFO]",
}
_OPTIONAL = ("IssuerOfPatientID", "StudyDescription", "BodyPartExamined", "Laterality")
_DESCRIPTION_LENGTH = 64
_COMMENTS_LENGTH = 10240
_DISCLAIMER = " - research use only"
_WARNING_MARK = "WARNING: "


def source_of(volume: Volume) -> DicomSource:
    if not volume.dicom or not volume.dicom.header.get("StudyInstanceUID"):
        raise UserError(
            f"{volume.name} does not come from DICOM, so it has no study to go back into: save it as NIfTI."
        )
    if not (volume.oriented and volume.calibrated):
        raise UserError(f"{volume.name} has no known place in the patient, which DICOM needs: save it as NIfTI.")
    return volume.dicom


def decimals(values: Array | list[float]) -> list[str]:
    return [format_number_as_ds(float(f"{value:.9g}")) for value in values]


def line_of(text: str, length: int = _DESCRIPTION_LENGTH) -> str:
    """Fit for a DICOM string, in which a backslash would start a second value."""
    return (
        re.sub(r"[\\\x00-\x1f\x7f-\x9f]", " ", text).encode(errors="replace")[:length].decode(errors="ignore").strip()
    )


def item(**fields: object) -> Dataset:
    return extended(Dataset(), fields)


def extended(dataset: Dataset, fields: Mapping[str, object]) -> Dataset:
    for keyword, value in fields.items():
        setattr(dataset, keyword, value)
    return dataset


def coded(code: Code) -> list[Dataset]:
    return [item(CodeValue=code.value, CodingSchemeDesignator=code.scheme_designator, CodeMeaning=code.meaning)]


@dataclass(frozen=True)
class Planes:
    """A volume as slices that lie, and face, as its source's did."""

    order: AxisOrder
    orientation: list[str]
    pixel_spacing: list[str]
    slice_spacing: str
    positions: Array
    normal: Array

    @classmethod
    def of(cls, volume: Volume) -> "Planes":
        across, down = np.reshape(source_of(volume).orientation or (1, 0, 0, 0, 1, 0), (2, 3))
        steps = _TO_LPS[:, None] * volume.affine[:3, :3]
        agreement = np.array([np.cross(across, down), down, across]) @ (steps / volume.spacing)
        axes = max(permutations(range(3)), key=lambda axes: np.abs(agreement[range(3), axes]).sum())
        flips = tuple(bool(each < 0) for each in agreement[range(3), axes])
        corner = np.zeros(3)
        corner[list(axes)] = np.where(flips, np.take(volume.shape, axes) - 1, 0)
        depth, down, across = steps.T[list(axes)] * np.where(flips, -1, 1)[:, None]
        lengths = np.linalg.norm([down, across], axis=1)
        normal = np.cross(across, down) / lengths.prod()
        return cls(
            AxisOrder(axes, flips, volume.shape),
            decimals([*across / lengths[1], *down / lengths[0]]),
            decimals(lengths),
            decimals([abs(depth @ normal)])[0],
            _TO_LPS * volume.to_world(corner) + np.outer(range(volume.shape[axes[0]]), depth),
            normal,
        )


def new_series(volume: Volume, model: str, storage: UID, warnings: Sequence[str]) -> Dataset:
    """The fields that each of its instances starts from."""
    source, now = source_of(volume).header, datetime.now().astimezone()
    texts = {key: str(source.get(key) or "") for key in (*_REQUIRED, *_OPTIONAL)}
    series = item(
        **{key: texts[key] if re.fullmatch(pattern, texts[key]) else "" for key, pattern in _REQUIRED.items()}
    )
    extended(series, {key: texts[key] for key in _OPTIONAL if texts[key]})
    if not texts["BodyPartExamined"] or "Laterality" in source:
        series.Laterality = texts["Laterality"]
    what = f"{volume.name} by {model}" if model else volume.name
    if warnings:
        # Every viewer lists the series' description, so it points the reader to the comments.
        what = _WARNING_MARK + what
        series.ImageComments = _comments_on(warnings)
    return extended(
        series,
        {
            "SpecificCharacterSet": "ISO_IR 192",
            "SOPClassUID": storage,
            "StudyInstanceUID": source.StudyInstanceUID,
            "FrameOfReferenceUID": source.get("FrameOfReferenceUID") or generate_uid(None),
            "SeriesInstanceUID": generate_uid(None),
            "SeriesNumber": 1000 + source_of(volume).series_number % 100_000,
            "SeriesDescription": line_of(what, _DESCRIPTION_LENGTH - len(_DISCLAIMER)) + _DISCLAIMER,
            "Manufacturer": MANUFACTURER,
            "ManufacturerModelName": line_of(model) or MANUFACTURER,
            "SoftwareVersions": __version__,
            "SamplesPerPixel": 1,
            "PhotometricInterpretation": "MONOCHROME2",
            "PixelRepresentation": 0,
            **dict.fromkeys(("SeriesDate", "ContentDate"), f"{now:%Y%m%d}"),
            **dict.fromkeys(("SeriesTime", "ContentTime"), f"{now:%H%M%S}"),
        },
    )


def _comments_on(warnings: Sequence[str]) -> str:
    """The warnings as Image Comments, a line each. If they do not all fit, each keeps its beginning."""
    line_break = "\r\n"
    lines = [_WARNING_MARK + warning for warning in warnings]
    comments = line_break.join(line_of(line, _COMMENTS_LENGTH) for line in lines)
    if len(comments.encode()) <= _COMMENTS_LENGTH:
        return comments
    share = max(_COMMENTS_LENGTH // len(lines) - len(line_break), 0)
    return line_break.join(line_of(line, share) for line in lines)[:_COMMENTS_LENGTH]


def new_instance(series: Dataset, number: int, **fields: object) -> Dataset:
    instance = item(SOPInstanceUID=generate_uid(None), InstanceNumber=number, **fields)
    instance.update(series)
    instance.file_meta = FileMetaDataset()
    instance.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return instance


def nearest_source(volume: Volume, planes: Planes, position: Array) -> Dataset:
    """A reference to the source image at this place."""
    source = source_of(volume)
    placed = [(uid, at) for uid, at in source.instances if at]
    uid = (
        min(placed, key=lambda each: abs((each[1] - position) @ planes.normal))[0] if placed else source.instances[0][0]
    )
    return item(ReferencedSOPClassUID=source.header.SOPClassUID, ReferencedSOPInstanceUID=uid)
