"""Drawing rows of titled pictures as one PNG."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from mrigui.engine.events import Picture, PictureRow, is_error_map
from mrigui.scans.voxels import Array

# The layout of a sheet, in pixels.
_CELL = 256
_GAP = 4
_PITCH = _CELL + _GAP
_TITLE_HEIGHT = 22
_TITLE_TOP = 4
_TITLE_FONT_SIZE = 13
_TITLE_COLOUR = "#d8dee6"
_BAR_SIZE = (80, 8)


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
        for column, (title, picture) in enumerate(row.items()):
            image = _fitted_to_cell(picture)
            left = column * _PITCH + (_CELL - image.width) // 2
            top = _TITLE_HEIGHT + line * _PITCH + (_CELL - image.height) // 2
            sheet.paste(image, (left, top))
            if is_error_map(title, picture):
                _draw_scale(sheet, picture, column * _PITCH + _CELL // 2, _TITLE_HEIGHT + line * _PITCH + _CELL)
    content = io.BytesIO()
    sheet.save(content, "PNG", compress_level=3)
    return content.getvalue()


def _draw_scale(sheet: Image.Image, picture: Picture, middle: int, foot: int) -> None:
    """Draw a bar from black to white at the foot of a cell, between the values that those two stand for."""
    width, height = _BAR_SIZE
    left = middle - width // 2
    top = foot - 2 * height
    sheet.paste(Image.linear_gradient("L").transpose(Image.Transpose.TRANSPOSE).resize(_BAR_SIZE), (left, top))
    pen = ImageDraw.Draw(sheet)
    pen.rectangle((left, top, left + width, top + height), outline=_TITLE_COLOUR)
    for value, x, anchor in ((picture.low, left - _GAP, "rm"), (picture.high, left + width + _GAP, "lm")):
        pen.text((x, top + height / 2), f"{value:.3g}", _TITLE_COLOUR, anchor=anchor, font_size=_TITLE_FONT_SIZE)


def _fitted_to_cell(picture: Picture) -> Image.Image:
    image = Image.fromarray(as_bytes(picture))
    longest = max(image.size)
    width = max(1, image.width * _CELL // longest)
    height = max(1, image.height * _CELL // longest)
    return image.resize((width, height), Image.Resampling.BILINEAR)
