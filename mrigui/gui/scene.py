"""The workspace as Qt sees it."""

from typing import NamedTuple

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtGui import QPixmap, QTransform

from mrigui.gui.widgets.pacing import Paced
from mrigui.workspace.display import Compare
from mrigui.workspace.marks import Measurement
from mrigui.workspace.patient import OpenPatient
from mrigui.workspace.workspace import Change, Workspace

_FLICKER_MILLISECONDS = 600


class Picture(NamedTuple):
    """One slice of an item, ready for the screen."""

    state: object
    """Stands for all that it depends on."""
    pixmap: QPixmap
    to_plane: QTransform


LatestPictures = dict[tuple[str, bytes], Picture]
"""By an item's id and how it lies in a plane."""


class Scene(QObject):
    """Passes a workspace's changes on as signals, one for each `Change`, and keeps what is only shown in passing."""

    rearranged = Signal()
    redrawn = Signal()
    moved = Signal()
    moved_lately = Signal()
    """As `moved`, for what need not follow every notch of the wheel."""
    framed = Signal()
    chosen = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.workspace = Workspace()
        self.flickered_off = False
        """Whether the flicker is showing the source and not the result, or the other visit."""
        self._flickering_patient: str | None = None
        """The id of the patient whose visits alternate."""
        self._ruler: tuple[Measurement, str] | None = None
        """With the revision of the item that it was laid on."""
        self.pictures: LatestPictures = {}
        """Shared by the views, so that labels which lie over several series are drawn once."""
        self._seen: dict[int, OpenPatient] = {}
        self._seen_of: OpenPatient | None = None
        self._flicker = QTimer(self, interval=_FLICKER_MILLISECONDS)
        self._flicker.timeout.connect(self._flick)
        self._lately = Paced(self, self.moved_lately.emit)
        self.workspace.listen(self._pass_on)

    @property
    def patient(self) -> OpenPatient | None:
        """The patient on show, as they are now. Do not keep it: the next change replaces it."""
        return self.workspace.patient

    def in_viewport(self, place: int | None) -> OpenPatient:
        """The patient as one viewport shows them or, for None, as the three planes do."""
        patient = self.workspace.patient
        assert patient is not None
        if place is None:
            return patient
        if patient is not self._seen_of:
            self._seen_of = patient
            self._seen = {}
        if place not in self._seen:
            self._seen[place] = patient.in_viewport(place)
        return self._seen[place]

    @property
    def flickers_visits(self) -> bool:
        return self._flickering_patient is not None

    def flicker_visits(self, is_on: bool) -> None:
        """Start or stop alternating between the active scan and its counterpart in another visit."""
        self._flickering_patient = self.patient.id if is_on and self.patient else None
        self._pass_on(Change.REARRANGED)

    @property
    def ruler(self) -> Measurement | None:
        """A line that shows where a finding was measured. It goes once its labels change."""
        if not self._ruler or not self.patient:
            return None
        ruler, revision = self._ruler
        item = self.patient.items.get(ruler.item)
        return ruler if item and item.revision == revision else None

    def show_ruler(self, ruler: Measurement | None) -> None:
        self._ruler = (ruler, self.patient.items[ruler.item].revision) if ruler and self.patient else None
        self.redrawn.emit()

    def _pass_on(self, change: Change) -> None:
        match change:
            case Change.MOVED:
                self.moved.emit()
                self._lately.ask()
            case Change.REARRANGED:
                self._let_go_of_others()
                self._follow_comparison()
                self.rearranged.emit()
            case Change.REDRAWN:
                self._follow_comparison()
                self.redrawn.emit()
            case Change.FRAMED:
                self.framed.emit()
            case Change.CHOSEN:
                self.chosen.emit()

    def _let_go_of_others(self) -> None:
        """Keep nothing of a patient who is no longer on show."""
        self.pictures.clear()
        self._seen_of = None
        self._seen = {}
        if not self.patient or self.patient.id != self._flickering_patient or len(self.patient.studies) == 1:
            self._flickering_patient = None

    def _follow_comparison(self) -> None:
        if self.workspace.layout.compare is not Compare.FLICKER and not self.flickers_visits:
            self._flicker.stop()
            self.flickered_off = False
        elif not self._flicker.isActive():
            self._flicker.start()

    def _flick(self) -> None:
        self.flickered_off = not self.flickered_off
        self.redrawn.emit()
