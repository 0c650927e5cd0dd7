"""Writing what is in the window to files, in the background, and never over an input."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PySide6.QtCore import QBuffer, QObject, Signal
from PySide6.QtGui import QImage

from mrigui.errors import UserError
from mrigui.files import refuse_overwrite, write_bytes, write_csv
from mrigui.gui.viewer.layers import Layer
from mrigui.gui.viewer.scene import Scene
from mrigui.gui.widgets import MessageBar
from mrigui.gui.workers import Job
from mrigui.scans.collecting import add_to_training_set
from mrigui.scans.contrasts import contrast_of
from mrigui.scans.labelled_sets import SINGLE_CONTRAST
from mrigui.scans.labels import structures
from mrigui.scans.nifti import sidecar_of, write_nifti
from mrigui.scans.volume import Volume


class Saver(QObject):
    saved = Signal(str)

    def __init__(self, parent: QObject, scene: Scene, messages: MessageBar) -> None:
        super().__init__(parent)
        self._scene, self._messages = scene, messages

    def save_nifti(self, layer: Layer, path: Path) -> None:
        volume, record = _snapshot(layer), layer.provenance or dict(layer.volume.acquisition)
        record = record | ({"EditedByHand": True} if layer.edits.done else {})
        self._write([path, sidecar_of(path)], lambda: write_nifti(volume, path, record), layer)

    def save_picture(self, picture: QImage, path: Path) -> None:
        content = QBuffer()
        picture.save(content, "PNG")  # type: ignore[call-overload]
        png = bytes(content.data().data())
        self._write([path], lambda: write_bytes(path, png))

    def save_volumes(self, layer: Layer, path: Path) -> None:
        rows = [
            (each.name, each.value, each.voxels, round(each.millilitres, 4) if np.isfinite(each.millilitres) else "")
            for each in structures(layer.volume)
        ]
        self.save_table([("structure", "label", "voxels", "mL"), *rows], path)

    def save_table(self, rows: Sequence[Sequence[object]], path: Path) -> None:
        self._write([path], lambda: write_csv(path, rows))

    def report(self, error: str) -> None:
        self._messages.show_error(error)

    def add_to_training_set(self, layer: Layer, shown: Layer, folder: Path) -> None:
        """With the scans that the model was given or, for other labels, with the scan on show."""
        labels, scans = _snapshot(layer), layer.inputs or {contrast_of(shown.volume) or SINGLE_CONTRAST: shown.volume}

        def add() -> str:
            if not layer.inputs and (shown.is_labels or shown.volume.frames > 1 or not shown.volume.same_grid(labels)):
                raise UserError(
                    f"{labels.name} can only be added together with a 3D scan on the same grid: show that scan."
                )
            return f"Added to {folder} as {add_to_training_set(folder, scans, labels, layer.region)}"

        self._write([], add, layer)

    def _write(self, targets: list[Path], write: Callable[[], str | None], layer: Layer | None = None) -> None:
        inputs = [path for study in self._scene.studies for path in study.case.sources]
        stroke = layer.edits.latest if layer else None

        def work(*_: object) -> str:
            for target in targets:
                refuse_overwrite(target, inputs)
            return write() or f"Saved {targets[0]}"

        def done(text: str) -> None:
            if layer:
                layer.edits.saved_at = stroke
                self._scene.rearranged.emit()
            self.saved.emit(text)

        self._messages.clear_errors()
        Job(self, work, done, self._messages.show_error)


def _snapshot(layer: Layer) -> Volume:
    """The user may paint on while it is written."""
    return replace(layer.volume, voxels=layer.volume.voxels.copy()) if layer.is_labels else layer.volume
