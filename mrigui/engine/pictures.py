"""Drawing rows of titled pictures as one PNG."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from mrigui.engine.events import Picture, PictureRow
from mrigui.scans.voxels import Array

# The layout of a sheet, in pixels.
_CELL = 256
_GAP = 4
_PITCH = _CELL + _GAP
_TITLE_HEIGHT = 22
_TITLE_TOP = 4
_TITLE_FONT_SIZE = 13
_TITLE_COLOUR = "#d8dee6"


def as_bytes(picture: Picture) -> Array:
    """A picture's grey levels or RGB values, from 0 to 255."""
    span = max(picture.high - picture.low, 1e-30)
    scaled = (np.nan_to_num(picture.pixels.astype(np.float32)) - picture.low) / span
    return np.ascontiguousarray(np.clip(255 * scaled + 0.5, 0, 255), np.uint8)


def grid_png(rows: Sequence[PictureRow]) -> bytes:
    """Draw the rows one under the other, below the first row's titles, and return the bytes of a PNG file."""
    columns = max(len(row) for row in rows)
    sheet = Image.new("RGB", (columns * _PITCH - _GAP, _TITLE_HEIGHT + len(rows) * _PITCH - _GAP))
    pen = ImageDraw.Draw(sheet)
    for column, title in enumerate(rows[0]):
        middle = column * _PITCH + _CELL / 2
        pen.text((middle, _TITLE_TOP), title, _TITLE_COLOUR, anchor="ma", font_size=_TITLE_FONT_SIZE)
    for line, row in enumerate(rows):
        for column, picture in enumerate(row.values()):
            image = _fitted_to_cell(picture)
            left = column * _PITCH + (_CELL - image.width) // 2
            top = _TITLE_HEIGHT + line * _PITCH + (_CELL - image.height) // 2
            sheet.paste(image, (left, top))
    content = io.BytesIO()
    sheet.save(content, "PNG", compress_level=3)
    return content.getvalue()


def _fitted_to_cell(picture: Picture) -> Image.Image:
    image = Image.fromarray(as_bytes(picture))
    longest = max(image.size)
    width = max(1, image.width * _CELL // longest)
    height = max(1, image.height * _CELL // longest)
    return image.resize((width, height), Image.Resampling.BILINEAR)
