"""The previews that a run keeps: a PNG to look at, and the same pictures as arrays."""

import zipfile
from pathlib import Path

import numpy as np

from mrigui.engine.events import Picture, Previewed, TrainingEvent
from mrigui.engine.pictures import grid_png
from mrigui.files import write_bytes, writing


def write_samples(folder: Path, event: TrainingEvent) -> None:
    """Store the pictures of a `Previewed` event, and pass over any other event."""
    if not isinstance(event, Previewed):
        return
    arrays = {}
    for number, row in enumerate(event.rows):
        for title, picture in row.items():
            arrays[f"{number}/{title}"] = picture.pixels
            arrays[f"{number}/{title}/range"] = np.array([picture.low, picture.high])
    write_bytes(folder / f"step-{event.step:09}.png", grid_png(event.rows))
    with writing(folder / f"step-{event.step:09}.npz") as file:
        np.savez(file, allow_pickle=False, **arrays)


def sample_files(folder: Path) -> list[Path]:
    """The stored previews, the oldest first."""
    return sorted(folder.glob("step-*.npz"))


def newest_samples(folder: Path) -> Previewed | None:
    """Read the newest preview that is whole, if there is any."""
    for path in reversed(sample_files(folder)):
        try:
            return _read_samples(path)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            continue  # a preview is a convenience, and an older one will do
    return None


def _read_samples(path: Path) -> Previewed:
    rows: dict[str, dict[str, Picture]] = {}
    with np.load(path) as arrays:
        for key in arrays:
            if key.endswith("/range"):
                continue
            number, _, title = key.partition("/")
            low, high = arrays[f"{key}/range"]
            rows.setdefault(number, {})[title] = Picture(arrays[key], low, high)
    step = int(path.stem.removeprefix("step-"))
    return Previewed(step, tuple(rows.values()))
