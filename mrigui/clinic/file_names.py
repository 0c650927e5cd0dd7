"""The names of the DICOM files that mrigui writes, by which it knows them again."""

import re
from pathlib import Path

_EXPORTED_NAME = re.compile(r"mrigui\d{5,}\.dcm")


def exported_name(number: int) -> str:
    """The name of the file for a series' instance with this number."""
    return f"mrigui{number:05}.dcm"


def is_exported(path: Path) -> bool:
    """Whether a file has a name that `exported_name` gives."""
    return bool(_EXPORTED_NAME.fullmatch(path.name))
