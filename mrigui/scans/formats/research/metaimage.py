"""Reading MetaImage: `.mha`, or `.mhd` with its data files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mrigui.scans.formats.research.headers import read_text_header
from mrigui.scans.formats.research.itk import read_itk, unpacked_size, with_dicom_fields
from mrigui.scans.formats.research.volumes import LPS_TO_RAS, MILLIMETRES_BY_UNIT, placed_volume
from mrigui.scans.volume import Volume

_NAMES_OF_THE_MATRIX = {"transformmatrix", "rotation", "orientation"}


def read(files: Sequence[Path], source: object) -> list[Volume]:
    """Read a MetaImage. Its intensity scale and its unit of length, which ITK passes over, are applied."""
    header = read_text_header(files[0], source)
    fields = header.fields
    image = read_itk(header.path, "MetaImageIO", files, source)
    is_compressed = fields.get("compresseddata", "").startswith(("T", "t", "1"))
    if is_compressed and unpacked_size(header) < image.values.nbytes:
        raise EOFError("it ends before its last voxel")

    is_colour = fields.get("elementnumberofchannels") == "3" and image.values.dtype == np.uint8
    values = image.as_colours() if is_colour else image.values
    slope = float(fields.get("elementtointensityfunctionslope", 1))
    offset = float(fields.get("elementtointensityfunctionoffset", 0))
    if (slope, offset) != (1, 0) and not is_colour:
        values = (values * slope + offset).astype(np.float32)

    affine = LPS_TO_RAS @ image.affine
    affine[:3] *= MILLIMETRES_BY_UNIT.get(fields.get("distanceunits", ""), 1)
    # ITK's default matrix is what MetaImage calls RAI, after the sides that the axes start from.
    has_matrix = bool(_NAMES_OF_THE_MATRIX & set(fields)) or fields.get("anatomicalorientation") == "RAI"
    volume = placed_volume(
        values,
        affine,
        oriented=has_matrix and fields["ndims"] != "2",
        calibrated="elementspacing" in fields or "elementsize" in fields,
    )
    acquisition = {"Modality": "CT"} if fields.get("modality") == "MET_MOD_CT" else {}
    return [with_dicom_fields(replace(volume, acquisition=acquisition, frame_seconds=image.fourth_step), image.pairs)]
