"""Reading voxels, their place and their DICOM fields through SimpleITK."""

import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from mrigui.scans.formats.bids.sidecar import person_name
from mrigui.scans.formats.research.headers import TextHeader
from mrigui.scans.formats.research.volumes import check_size
from mrigui.scans.volume import Patient, Volume
from mrigui.scans.voxels import Array

_PIECE_BYTES = 2**16
_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32
_RGB = np.dtype([(band, "u1") for band in "RGB"])
_TEXTS_BY_TAG = {"0008|0060": "Modality", "0008|103e": "SeriesDescription", "0018|0010": "ContrastBolusAgent"}
_TIMES_BY_TAG = {"0018|0080": "RepetitionTime", "0018|0081": "EchoTime", "0018|0082": "InversionTime"}
_NUMBERS_BY_TAG = {"0018|1314": "FlipAngle", "0018|0091": "EchoTrainLength", "0018|0050": "SliceThickness"}


@dataclass(frozen=True)
class ItkImage:
    """An image as ITK reads it."""

    values: Array
    """Three axes of space, and then any others. The components of a voxel come last."""
    affine: Array
    """From voxel index to ITK's world, which is LPS+ in the file's unit of length."""
    fourth_step: float | None
    """The spacing of a fourth axis, if it has one other than ITK's default."""
    pairs: dict[str, str]
    """The header's free keys, with their values."""

    def as_colours(self) -> Array:
        """The values of an image whose components are red, green and blue, in the form that `as_voxels` takes."""
        return np.ascontiguousarray(self.values[..., :3]).view(_RGB)[..., 0]


def read_itk(path: Path, reader_name: str, files: Sequence[Path], source: object) -> ItkImage:
    """Read a file with the named reader of ITK, once its size has passed the checks. `files` hold its voxels."""
    reader = sitk.ImageFileReader()
    reader.SetImageIO(reader_name)
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        components = reader.GetNumberOfComponents()
        check_size([*reader.GetSize(), components] if components > 1 else reader.GetSize(), files, source)
        image = reader.Execute()
    except RuntimeError as error:
        raise ValueError(_cause_in(str(error))) from error
    axes = image.GetDimension()
    stored = sitk.GetArrayFromImage(image)
    values = stored.transpose(*reversed(range(axes)), *range(axes, stored.ndim))
    if axes == 2:
        values = values[:, :, None]
    in_space = min(axes, 3)
    steps = np.reshape(image.GetDirection(), (axes, axes)) * image.GetSpacing()
    affine = np.eye(4)
    affine[:in_space, :in_space] = steps[:in_space, :in_space]
    affine[:in_space, 3] = image.GetOrigin()[:in_space]
    fourth_step = image.GetSpacing()[3] if axes == 4 and image.GetSpacing()[3] != 1 else None
    pairs = {key: image.GetMetaData(key).strip() for key in image.GetMetaDataKeys()}
    return ItkImage(values, affine, fourth_step, pairs)


def _cause_in(message: str) -> str:
    """The cause in ITK's message of several lines, without the names of its functions."""
    last_line = message.strip().splitlines()[-1]
    if last_line.startswith("Reason:"):  # the system's last error, which has nothing to do with this one
        return "its header is not valid, or its voxels end too soon"
    return re.sub(r"^.*?(\w+\(0x\w+\): |\[nrrd\] )(\w+: )?", "", last_line)


def unpacked_size(header: TextHeader) -> int:
    """Count the bytes in an image's compressed data, and check them. ITK gives random voxels for a damaged stream."""
    size = 0
    for path in header.data_files or [header.path]:
        stream = zlib.decompressobj(_ZLIB_OR_GZIP)
        with path.open("rb") as file:
            file.seek(0 if header.data_files else len(header.text))
            while piece := file.read(_PIECE_BYTES):
                size += len(stream.decompress(piece))
                if stream.eof:
                    break
        if not stream.eof:
            raise EOFError("it ends before its last voxel")
    return size


def with_dicom_fields(volume: Volume, pairs: dict[str, str]) -> Volume:
    """The volume with the patient and the parameters that ITK keeps, by their tags, when it converts DICOM."""
    fields: dict[str, object] = {name: pairs[tag] for tag, name in _TEXTS_BY_TAG.items() if pairs.get(tag)}
    for tag, name in (_TIMES_BY_TAG | _NUMBERS_BY_TAG).items():
        with suppress(KeyError, ValueError):
            fields[name] = float(pairs[tag]) / (1000 if tag in _TIMES_BY_TAG else 1)
    if image_type := pairs.get("0008|0008"):
        fields["ImageType"] = image_type.split("\\")
    date = re.fullmatch(r"(\d{4})(\d\d)(\d\d)", pairs.get("0008|0020", ""))
    return replace(
        volume,
        acquisition={**volume.acquisition, **fields},
        patient=Patient(pairs.get("0010|0020", ""), person_name(pairs.get("0010|0010", ""))),
        study_date="-".join(date.groups()) if date else "",
    )
