"""Writing items, pictures and tables to files, in the background, and never over an input."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QBuffer, QObject, Signal
from PySide6.QtGui import QImage

from mrigui.engine.control import Control
from mrigui.errors import UserError
from mrigui.files import refuse_overwrite, unused, write_bytes, write_csv
from mrigui.gui.scene import Scene
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Worker
from mrigui.scans.contrasts import contrast_of
from mrigui.scans.datasets.collecting import add_to_training_set
from mrigui.scans.datasets.labelled_sets import SINGLE_CONTRAST
from mrigui.scans.formats.nifti import sidecar_of, write_nifti
from mrigui.scans.volume import Volume
from mrigui.workflow.tables import write_table
from mrigui.workspace.answers.outlines import hand_work
from mrigui.workspace.items import Item
from mrigui.workspace.patient import OpenPatient

if TYPE_CHECKING:
    from mrigui.clinic.export import Exported

DicomWriter = Callable[[Path, Control], "Exported"]
"""Writes each series into a folder of its own, inside the folder that it is given."""
_NO_KSPACE = ". It holds the image only: to keep the k-space, save the workspace."


class Saver(QObject):
    """Writes files for every part of the window. An item that it has written counts as saved."""

    saved = Signal(str)
    """A sentence on what was written."""
    activity = Signal(str)
    """What is going on, or nothing once it is done."""

    def __init__(self, parent: QObject, scene: Scene, messages: MessageBar) -> None:
        super().__init__(parent)
        self._workspace = scene.workspace
        self._messages = messages

    def save_nifti(self, item: Item, path: Path) -> None:
        volume = item.still_volume()

        def write() -> str:
            write_nifti(volume, path, item.sidecar())
            return f"Saved {path}" + (_NO_KSPACE if volume.raw and item.is_work else "")

        self._write(write, [path, sidecar_of(path)], _held_as_image(item))

    def save_dicom(self, writer: DicomWriter, held: Sequence[Item], name: str, parent: Path) -> None:
        """Write series into a new folder inside `parent`, so that nothing is replaced. `held` are their items."""
        folder = parent / unused(name, [path.name for path in parent.glob("*")])

        def write() -> str:
            files, notes = writer(folder, Control())
            count = len({file.parent for file in files})
            return " ".join([f"Saved {count} DICOM series in {folder}" + ("." if notes else ""), *notes])

        self._write(write, held=[item for each in held for item in _held_as_image(each)])

    def save_bytes(self, content: bytes, path: Path) -> None:
        self._write(lambda: write_bytes(path, content), [path])

    def save_picture(self, picture: QImage, path: Path) -> None:
        content = QBuffer()
        picture.save(content, "PNG")  # type: ignore[call-overload]
        self.save_bytes(bytes(content.data().data()), path)

    def save_volumes(self, labels: Item, path: Path) -> None:
        """Write a label map's findings as CSV."""
        volume = labels.still_volume()
        self._write(lambda: write_table(volume, labels.provenance, path, hand_work(labels)), [path])

    def save_table(self, rows: Sequence[Sequence[object]], path: Path) -> None:
        self._write(lambda: write_csv(path, rows), [path])

    def add_to_training_set(self, patient: OpenPatient, labels: Item, folder: Path) -> None:
        """Add labels with the scans that their model was given or, for other labels, with the scan on show."""
        volume = labels.still_volume()
        region = labels.computation.region if labels.computation else None

        def add() -> str:
            scans = patient.channels_of(labels) or _scan_on_show(patient, labels)
            return f"Added to {folder} as {add_to_training_set(folder, scans, volume, region)}"

        self._write(add, held=[labels])

    def report(self, error: str) -> None:
        """Show an error where those of saving are shown."""
        self._messages.show_error(error)

    def _write(self, write: Callable[[], str | None], targets: Sequence[Path] = (), held: Sequence[Item] = ()) -> None:
        """Call `write` on a worker. It returns a sentence on what it did, or leaves that to the first target's name.

        `held` are the items of which nothing is left out. They count as saved until the first target is replaced.
        """
        inputs = [path for patient in self._workspace.patients.values() for path in patient.case.sources]

        def work(*_: object) -> str:
            for target in targets:
                refuse_overwrite(target, inputs)
            return write() or f"Saved {targets[0]}"

        def done(text: str) -> None:
            self._workspace.mark_saved(held, targets[0] if targets else None)
            self.saved.emit(text)

        self._messages.clear_errors()
        self.activity.emit("Saving…")
        Worker(self, work, done, self._messages.show_error, ended=lambda: self.activity.emit(""))


def _held_as_image(item: Item) -> list[Item]:
    """The item, unless it has k-space, which a file of images leaves out."""
    return [] if item.volume.raw else [item]


def _scan_on_show(patient: OpenPatient, labels: Item) -> dict[str, Volume]:
    scan = patient.base.checked()
    if scan.is_labels or scan.volume.frames > 1 or not scan.volume.same_grid(labels.volume):
        raise UserError(f"{labels.name} can only be added together with a 3D scan on the same grid: show that scan.")
    return {contrast_of(scan.volume) or SINGLE_CONTRAST: scan.volume}
