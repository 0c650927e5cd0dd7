"""The makers' private fields that are safe to keep: numbers without which a scan would be read wrongly.

No private text is kept, whatever field it is in.
"""

import struct
import warnings
from collections.abc import Mapping, MutableSequence

from pydicom import DataElement, Dataset
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.tag import BaseTag

with warnings.catch_warnings(action="ignore"):  # nibabel warns of its DICOM readers, which are not used
    from nibabel.nicom import csareader

_SIEMENS_PACKED = (0x0029, "SIEMENS CSA HEADER", 0x10)
_SAFE: Mapping[tuple[int, str], Mapping[int, str]] = {
    (0x0019, "SIEMENS MR HEADER"): {
        0x0A: "US",  # slices in a mosaic
        0x0C: "IS",  # b-value
        0x0E: "FD",  # diffusion direction
        0x18: "IS",  # dwell time
        0x27: "FD",  # b-matrix
        0x28: "FD",  # bandwidth along the phase encoding
        0x29: "FD",  # slice timing
    },
    (0x0021, "SIEMENS MR SDI 02"): {
        0x04: "DS",  # time after the start
        0x1C: "IS",  # sign of the phase encoding
        0x42: "IS",  # dwell time
        0x53: "FD",  # bandwidth along the phase encoding
        0xFE: "SQ",  # a frame's fields
    },
    (0x0019, "GEMS_ACQU_01"): {0xBB: "DS", 0xBC: "DS", 0xBD: "DS"},  # diffusion direction
    (0x0043, "GEMS_PARM_01"): {
        0x2C: "SS",  # echo spacing
        0x2F: "SS",  # magnitude, phase, real or imaginary
        0x39: "IS",  # b-value
        0x83: "DS",  # acceleration
    },
    (0x2001, "PHILIPS IMAGING DD 001"): {
        0x03: "FL",  # b-value
        0x08: "IS",  # number of the heart phase
        0x0A: "IS",  # number of the slice
    },
    (0x2005, "PHILIPS MR IMAGING DD 001"): {
        0x0D: "FL",  # scale intercept
        0x0E: "FL",  # scale slope
        **dict.fromkeys((0xB0, 0xB1, 0xB2), "FL"),  # diffusion direction
    },
    (0x2005, "PHILIPS MR IMAGING DD 005"): {
        0x09: "DS",  # original rescale intercept
        0x0A: "DS",  # original rescale slope
        0x0F: "SQ",  # a frame's fields
        0x12: "IS",  # number of the b-value
        0x13: "IS",  # number of the diffusion direction
    },
    (0x0065, "IMAGE PRIVATE HEADER"): {  # United Imaging
        0x09: "FD",  # b-value
        0x37: "FD",  # diffusion direction
        0x50: "DS",  # slices in a mosaic
        0x51: "SQ",  # their positions
    },
}
"""By group and creator, the last byte of each field's tag, with its value representation."""
_SAFE_PACKED = (
    *("NumberOfImagesInMosaic", "SliceNormalVector", "ProtocolSliceNumber"),
    *("B_value", "B_matrix", "DiffusionGradientDirection"),
    *("MosaicRefAcqTimes", "PhaseEncodingDirectionPositive", "BandwidthPerPixelPhaseEncode", "RealDwellTime"),
)
_PACKED_MARK = 77
"""What Siemens writes after each count."""
_PACKED_ROW = 6
"""Siemens fills each field up with empty values to a multiple of this, and dcm2niix relies on that."""


def safe_private_fields(dataset: Dataset) -> list[DataElement]:
    """The safe private fields at the top of a data set, with their creators. Sequences are not yet cleaned."""
    kept = []
    for tag in list(dataset.keys()):
        if not tag.is_private or tag.element < 0x1000 or tag.private_creator not in dataset:
            continue
        creator = dataset[tag.private_creator]
        creator_name = str(creator.value).strip().upper()
        last_byte = tag.element & 0xFF
        if (tag.group, creator_name, last_byte) == _SIEMENS_PACKED:
            element = _repacked(dataset[tag])
        elif representation := _SAFE.get((tag.group, creator_name), {}).get(last_byte):
            element = _if_numbers(dataset, tag, representation)
        else:
            continue
        if element is not None:
            kept += [creator, element]
    return kept


def _if_numbers(dataset: Dataset, tag: BaseTag, representation: str) -> DataElement | None:
    """The field, if it holds what it is known to hold."""
    try:
        element = dataset[tag]
        if element.VR == "UN" and element.value:  # the file or an archive did not say what it is
            raw = RawDataElement(tag, representation, len(element.value), element.value, 0, True, True)
            element = convert_raw_data_element(raw)
        if element.VR == "SQ":
            return element if representation == "SQ" else None
    except Exception:  # pydicom has no error type of its own for a damaged value
        return None
    values = element.value if isinstance(element.value, MutableSequence) else [element.value]
    return element if all(isinstance(value, int | float) for value in values) else None


def _repacked(element: DataElement) -> DataElement | None:
    """Siemens' packed image header, written anew with a few of its numbers. A mosaic's slice order is nowhere else."""
    try:
        fields = csareader.read(element.value)["tags"]
    except (csareader.CSAError, AssertionError, TypeError, ValueError, struct.error):
        return None
    packed = []
    for name in _SAFE_PACKED:
        numbers = [value for value in fields.get(name, {}).get("items", ()) if isinstance(value, int | float)]
        if numbers:
            packed.append(_packed_field(name, fields[name]["vr"], numbers))
    if not packed:
        return None
    start = b"SV10\4\3\2\1" + struct.pack("<2I", len(packed), _PACKED_MARK)
    return DataElement(element.tag, "OB", start + b"".join(packed) + bytes(4))


def _packed_field(name: str, representation: str, numbers: list[float]) -> bytes:
    texts = [f"{number}\0".encode() for number in numbers]
    texts += [b""] * (_PACKED_ROW - len(texts) % _PACKED_ROW)
    sizes = (0, len(texts), _PACKED_MARK)
    content = struct.pack("<64si4s3i", name.encode(), len(numbers), representation.encode(), *sizes)
    for text in texts:
        padding = bytes(-len(text) % 4)
        content += struct.pack("<4i", len(text), len(text), _PACKED_MARK, len(text)) + text + padding
    return content
