"""The workspace as Qt sees it."""

from PySide6.QtCore import QObject, QTimer, Signal

from mrigui.gui.widgets.pacing import Paced
from mrigui.workspace.display import Compare
from mrigui.workspace.patient import OpenPatient
from mrigui.workspace.workspace import Change, Workspace

_FLICKER_MILLISECONDS = 600


class Scene(QObject):
    """Passes a workspace's changes on as signals, one for each `Change`, and keeps the flicker's time."""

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
        """Whether the flicker is showing the source, and not the result."""
        self._flicker = QTimer(self, interval=_FLICKER_MILLISECONDS)
        self._flicker.timeout.connect(self._flick)
        self._lately = Paced(self, self.moved_lately.emit)
        self.workspace.listen(self._pass_on)

    @property
    def patient(self) -> OpenPatient | None:
        """The patient on show, as they are now. Do not keep it: the next change replaces it."""
        return self.workspace.patient

    def _pass_on(self, change: Change) -> None:
        match change:
            case Change.MOVED:
                self.moved.emit()
                self._lately.ask()
            case Change.REARRANGED:
                self._follow_comparison()
                self.rearranged.emit()
            case Change.REDRAWN:
                self._follow_comparison()
                self.redrawn.emit()
            case Change.FRAMED:
                self.framed.emit()
            case Change.CHOSEN:
                self.chosen.emit()

    def _follow_comparison(self) -> None:
        if self.workspace.layout.compare is not Compare.FLICKER:
            self._flicker.stop()
            self.flickered_off = False
        elif not self._flicker.isActive():
            self._flicker.start()

    def _flick(self) -> None:
        self.flickered_off = not self.flickered_off
        self.redrawn.emit()
