"""Labels over their scan as colour images, for the many viewers that cannot show a SEG."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage

from mrigui.clinic.elements import decimals, extended
from mrigui.clinic.objects.derived import Making, new_instance, new_series
from mrigui.clinic.objects.planes import Planes, nearest_source
from mrigui.scans.content import modality_of
from mrigui.scans.freesurfer import Colour
from mrigui.scans.geometry.resampling import onto_grid
from mrigui.scans.intensity import filled, reading_range
from mrigui.scans.labels import label_colours, outlines
from mrigui.scans.measures.sides import split_side
from mrigui.scans.measures.structures import structures
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_FILL_OPACITY = 0.35
_RIM_OPACITY = 0.75
_LEAST_SIDE = 200
"""A smaller image is enlarged, so that its legend can be read."""
_MARGIN_SLICES = 2
_LEGEND_COLUMN_PIXELS = 120
_LEGEND_LINE_PIXELS = 11
_MOST_LEGEND_ENTRIES = 40
_CAPTION_COLOUR = (170, 170, 170)


def overlay_series(labels: Volume, scan: Volume, making: Making) -> Iterator[Dataset]:
    """Yield a secondary capture of each slice from the first with a label to the last, with a legend under it."""
    planes = Planes.of(labels)
    label_slices = planes.order.view(labels.voxels)
    grey_slices = planes.order.view(_greys_of(scan, labels))
    _, rows, columns = label_slices.shape
    scale = math.ceil(_LEAST_SIDE / max(rows, columns))
    present = {each.value: each.name for each in structures(labels) if each.voxels}
    colours = label_colours(labels, present)
    palette = np.zeros((max(present, default=0) + 1, 3), np.float32)
    for value, colour in colours.items():
        palette[value] = colour
    legend = _legend(_legend_entries(present, colours), columns * scale, making)
    series = _series_fields(labels, planes, scale, making)
    # The first pixel of an enlarged image has its centre nearer to the corner.
    across, down = np.array(planes.orientation, float).reshape(2, 3)
    row_spacing, column_spacing = map(float, planes.pixel_spacing)
    shift = (1 / scale - 1) / 2 * (across * column_spacing + down * row_spacing)
    for number, index in enumerate(_slices_to_show(label_slices), 1):
        picture = np.vstack([_blended(grey_slices[index], label_slices[index], palette, scale), legend])
        instance = new_instance(
            series,
            number,
            ImagePositionPatient=decimals(planes.positions[index] + shift),
            SourceImageSequence=[nearest_source(labels, planes, planes.positions[index])],
            Rows=picture.shape[0],
            Columns=picture.shape[1],
        )
        instance.add_new("PixelData", "OB", picture.tobytes() + bytes(picture.size % 2))
        yield instance


def _series_fields(labels: Volume, planes: Planes, scale: int, making: Making) -> Dataset:
    series = new_series(replace(labels, name=f"{labels.name} overlay"), making, SecondaryCaptureImageStorage)
    fields = {
        "Modality": modality_of(labels),
        "ImageType": ["DERIVED", "SECONDARY"],
        "ConversionType": "WSD",  # a workstation
        "PatientOrientation": planes.letters,
        "ImageOrientationPatient": planes.orientation,
        "PixelSpacing": decimals([float(spacing) / scale for spacing in planes.pixel_spacing]),
        "SliceThickness": planes.slice_spacing,
        "SamplesPerPixel": 3,
        "PhotometricInterpretation": "RGB",
        "PlanarConfiguration": 0,
        "BitsAllocated": 8,
        "BitsStored": 8,
        "HighBit": 7,
        "PixelRepresentation": 0,
    }
    return extended(series, fields)


def _greys_of(scan: Volume, labels: Volume) -> Array:
    """The scan on the labels' grid, from 0 to 255 in the window that it opens with."""
    low, high = reading_range(scan.frame(0), scan.spacing)
    levels = np.interp(filled(scan.frame(0)), (low, high), (0, 255)).astype(np.uint8)
    return onto_grid(levels, scan.affine, labels)


def _slices_to_show(label_slices: Array) -> range:
    """Those with labels, and a few on either side. With no label at all it is the middle ones."""
    count = len(label_slices)
    labelled = np.flatnonzero(label_slices.any(axis=(1, 2))).tolist() or [count // 2]
    return range(max(labelled[0] - _MARGIN_SLICES, 0), min(labelled[-1] + _MARGIN_SLICES + 1, count))


def _blended(greys: Array, labels: Array, palette: Array, scale: int) -> Array:
    """One slice as RGB, with each label tinted and its rim drawn more strongly."""
    picture = greys.astype(np.uint8).repeat(scale, 0).repeat(scale, 1)[..., None].repeat(3, 2)
    fine_labels = labels.repeat(scale, 0).repeat(scale, 1)
    inside = fine_labels > 0
    opacity = np.where(outlines(labels, scale)[inside], _RIM_OPACITY, _FILL_OPACITY)[:, None]
    picture[inside] = np.rint((1 - opacity) * picture[inside] + opacity * palette[fine_labels[inside]])
    return picture


def _legend_entries(names: dict[int, str], colours: dict[int, Colour]) -> list[tuple[str, Colour]]:
    """Each name with its colour. A left and a right structure of one colour share an entry."""
    groups: dict[tuple[str, Colour], list[str]] = {}
    for value, name in names.items():
        groups.setdefault((split_side(name).rest, colours[value]), []).append(name)
    return [(rest if len(group) > 1 else group[0], colour) for (rest, colour), group in groups.items()]


def _legend(entries: list[tuple[str, Colour]], width: int, making: Making) -> Array:
    """A strip of this width, which names the colours and says what the picture is."""
    shown = entries[:_MOST_LEGEND_ENTRIES]
    captions = [f"and {len(entries) - len(shown)} more labels"] if len(entries) > len(shown) else []
    captions += [] if entries else ["Nothing is labelled."]
    captions += ["WARNING: see the image comments."] if making.warnings else []
    captions.append(", ".join(filter(None, [making.hand_work or "computed", "research use only"])))
    columns = max(1, width // _LEGEND_COLUMN_PIXELS)
    lines = math.ceil(len(shown) / columns)
    strip = Image.new("RGB", (width, (lines + len(captions)) * _LEGEND_LINE_PIXELS + 4))
    pen = ImageDraw.Draw(strip)
    pen.font = ImageFont.load_default(_LEGEND_LINE_PIXELS - 2)
    for place, (name, colour) in enumerate(shown):
        column, line = divmod(place, lines)
        left = column * (width // columns)
        top = line * _LEGEND_LINE_PIXELS + 2
        pen.rectangle((left, top, width, top + _LEGEND_LINE_PIXELS), "black")  # ends a long name of the column before
        pen.rectangle((left + 2, top + 2, left + 8, top + 8), colour)
        pen.text((left + 12, top), " ".join(name.split()), "white")
    for line, caption in enumerate(captions, lines):
        pen.text((2, line * _LEGEND_LINE_PIXELS + 2), caption, _CAPTION_COLOUR)
    return np.asarray(strip)
