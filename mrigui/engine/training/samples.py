"""The previews that a run keeps: a PNG to look at, and the same panels as arrays."""

import zipfile
from pathlib import Path

import numpy as np

from mrigui.engine.events import Picture, Previewed, TrainingEvent
from mrigui.engine.pictures import grid_png
from mrigui.files import write_bytes, writing


def write_samples(folder: Path, event: TrainingEvent) -> None:
    if not isinstance(event, Previewed):
        return
    arrays = {}
    for number, row in enumerate(event.rows):
        for title, panel in row.items():
            arrays[f"{number}/{title}"] = panel.pixels
            arrays[f"{number}/{title}/range"] = np.array([panel.low, panel.high])
    write_bytes(folder / f"step-{event.step:09}.png", grid_png(event.rows))
    with writing(folder / f"step-{event.step:09}.npz") as file:
        np.savez(file, allow_pickle=False, **arrays)


def sample_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("step-*.npz"))


def newest_samples(folder: Path) -> Previewed | None:
    for path in reversed(sample_files(folder)):
        rows: dict[str, dict[str, Picture]] = {}
        try:
            with np.load(path) as arrays:
                for key in (key for key in arrays if not key.endswith("/range")):
                    number, _, title = key.partition("/")
                    rows.setdefault(number, {})[title] = Picture(arrays[key], *arrays[f"{key}/range"])
            return Previewed(int(path.stem.removeprefix("step-")), tuple(rows.values()))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            continue  # a preview is a convenience, and an older one will do
    return None
