"""Building DICOM data sets, and putting numbers and text in the forms that DICOM allows."""

import re
from collections.abc import Mapping

from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.valuerep import format_number_as_ds

from mrigui.scans.voxels import Array

LONG_STRING_LENGTH = 64
UTF_8 = "ISO_IR 192"
"""DICOM's name for that character set."""


def item(**fields: object) -> Dataset:
    """A data set with these fields, which are named by their DICOM keywords."""
    return extended(Dataset(), fields)


def extended(dataset: Dataset, fields: Mapping[str, object]) -> Dataset:
    """Add fields to a data set, and return it."""
    for keyword, value in fields.items():
        setattr(dataset, keyword, value)
    return dataset


def coded(code: Code) -> list[Dataset]:
    """A code sequence that holds one code."""
    return [item(CodeValue=code.value, CodingSchemeDesignator=code.scheme_designator, CodeMeaning=code.meaning)]


def decimal(value: float) -> str:
    """A number as a decimal string, which has at most 16 characters."""
    return format_number_as_ds(float(f"{value:.9g}"))


def decimals(values: Array | list[float]) -> list[str]:
    """Numbers as decimal strings."""
    return [decimal(value) for value in values]


def line_of(text: str, length: int = LONG_STRING_LENGTH) -> str:
    """Text as one line of at most `length` bytes. It has no backslash, which would start a second value."""
    line = re.sub(r"[\\\x00-\x1f\x7f-\x9f]", " ", text)
    return line.encode(errors="replace")[:length].decode(errors="ignore").strip()
