"""Rows of titled panels as one picture."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from mrigui.engine.events import Picture, PictureRow
from mrigui.scans.voxels import Array

_CELL, _GAP, _TITLE = 256, 4, 22


def as_bytes(panel: Picture) -> Array:
    """Grey levels or RGB, from 0 to 255."""
    scaled = (np.nan_to_num(panel.pixels.astype(np.float32)) - panel.low) / max(panel.high - panel.low, 1e-30)
    return np.ascontiguousarray(np.clip(255 * scaled + 0.5, 0, 255), np.uint8)


def grid_png(rows: Sequence[PictureRow]) -> bytes:
    columns = max(len(row) for row in rows)
    sheet = Image.new("RGB", (columns * (_CELL + _GAP) - _GAP, _TITLE + len(rows) * (_CELL + _GAP) - _GAP))
    for column, title in enumerate(rows[0]):
        ImageDraw.Draw(sheet).text(
            (column * (_CELL + _GAP) + _CELL / 2, 4), title, "#d8dee6", anchor="ma", font_size=13
        )
    for line, row in enumerate(rows):
        for column, panel in enumerate(row.values()):
            image = Image.fromarray(as_bytes(panel))
            width, height = (max(1, side * _CELL // max(image.size)) for side in image.size)
            left, top = column * (_CELL + _GAP), _TITLE + line * (_CELL + _GAP)
            resized = image.resize((width, height), Image.Resampling.BILINEAR)
            sheet.paste(resized, (left + (_CELL - width) // 2, top + (_CELL - height) // 2))
    content = io.BytesIO()
    sheet.save(content, "PNG", compress_level=3)
    return content.getvalue()
