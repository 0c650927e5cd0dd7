"""Writing what is in the window to files, in the background, and never over an input."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydicom import Dataset
from PySide6.QtCore import QBuffer, QObject, Signal
from PySide6.QtGui import QImage

from mrigui.clinic.node import Node
from mrigui.errors import UserError
from mrigui.files import refuse_overwrite, unused, write_bytes, write_csv
from mrigui.gui.viewer.layers import Layer
from mrigui.gui.viewer.scene import Scene
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Worker
from mrigui.scans.contrasts import contrast_of
from mrigui.scans.datasets.collecting import add_to_training_set
from mrigui.scans.datasets.labelled_sets import SINGLE_CONTRAST
from mrigui.scans.formats.nifti import sidecar_of, write_nifti
from mrigui.scans.measures.structures import structures
from mrigui.scans.volume import Volume


class Saver(QObject):
    saved = Signal(str)
    activity = Signal(str)

    def __init__(self, parent: QObject, scene: Scene, messages: MessageBar) -> None:
        super().__init__(parent)
        self._scene, self._messages = scene, messages

    def save_nifti(self, layer: Layer, path: Path) -> None:
        volume, record = _snapshot(layer), layer.provenance or dict(layer.volume.acquisition)
        record = record | ({"EditedByHand": True} if layer.edits.done else {})
        self._write([path, sidecar_of(path)], lambda: write_nifti(volume, path, record), layer)

    def save_dicom(self, layer: Layer, parent: Path) -> None:
        """In a new folder, so that nothing is replaced."""
        make, folder = _dicom_maker(layer), parent / unused(layer.file_name, [path.name for path in parent.glob("*")])

        def write() -> str:
            from mrigui.clinic.export import write_series

            return f"Saved {len(write_series(make(), folder, ()))} DICOM files in {folder}"

        self._write([], write, layer)

    def send(self, layer: Layer, node: Node) -> None:
        make = _dicom_maker(layer)

        def write() -> str:
            from mrigui.clinic.pacs import send

            send(node, instances := make())
            return f"Sent {layer.volume.name} to {node}: all {len(instances)} arrived"

        self._write([], write, layer)

    def save_bytes(self, content: bytes, path: Path) -> None:
        self._write([path], lambda: write_bytes(path, content))

    def save_picture(self, picture: QImage, path: Path) -> None:
        content = QBuffer()
        picture.save(content, "PNG")  # type: ignore[call-overload]
        self.save_bytes(bytes(content.data().data()), path)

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
        self.activity.emit("Saving…")
        Worker(self, work, done, self._messages.show_error, ended=lambda: self.activity.emit(""))


def _dicom_maker(layer: Layer) -> Callable[[], list[Dataset]]:
    volume, model, edited = _snapshot(layer), str(layer.provenance.get("Model", "")), bool(layer.edits.done)

    def make() -> list[Dataset]:
        from mrigui.clinic.export import as_dicom

        return as_dicom(volume, model, edited)

    return make


def _snapshot(layer: Layer) -> Volume:
    """The user may paint on while it is written."""
    return replace(layer.volume, voxels=layer.volume.voxels.copy()) if layer.is_labels else layer.volume
