"""Registering a patient's priors in the background, and the bar that says how that went."""

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from mrigui.engine.control import Control
from mrigui.gui.scene import Scene
from mrigui.gui.widgets.basics import button, label
from mrigui.gui.widgets.layouts import row
from mrigui.gui.widgets.workers import Emit, Worker
from mrigui.scans.geometry.priors import Registration, pair_to_register, register_visits
from mrigui.scans.visits import Visit
from mrigui.scans.volume import Volume
from mrigui.workspace.items import Item
from mrigui.workspace.patient import OpenPatient, Study
from mrigui.workspace.reading import priors
from mrigui.workspace.workspace import Workspace

_BY_HEADERS = "The crosshair goes by the scanner's coordinates, and may show other anatomy in each visit."


class Registrar(QObject):
    """Registers earlier visits to the latest, one at a time."""

    changed = Signal()

    def __init__(self, parent: QObject, workspace: Workspace) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self._wanted: list[tuple[str, Visit]] = []
        """Each with its patient's id. The first is being registered."""
        self._worker: Worker | None = None

    def is_registering(self, patient_id: str, visit: Visit) -> bool:
        return (patient_id, visit) in self._wanted

    def register_new(self, patient_id: str, scans: list[Item]) -> None:
        """Register the priors that these scans have brought, or have made of visits that were open."""
        patient = self._workspace.patients[patient_id]
        arrived = {patient.visit_of(scan) for scan in scans}
        for study in priors.prior_studies(patient):
            alignment = patient.alignment_of(study.visit)
            if arrived & {study.visit, patient.studies[0].visit} and not (alignment and alignment.rows):
                self.register(patient_id, study.visit)

    def register(self, patient_id: str, visit: Visit) -> None:
        if not self.is_registering(patient_id, visit):
            self._wanted.append((patient_id, visit))
            self._start_next()

    def _start_next(self) -> None:
        while self._wanted and not self._worker:
            patient_id, visit = self._wanted[0]
            patient = self._workspace.patients.get(patient_id)
            pair = _pair_for(patient, visit) if patient else None
            if pair:
                self._start(patient_id, *pair)
            else:
                del self._wanted[0]
        self.changed.emit()

    def _start(self, patient_id: str, earlier: Item, later: Item) -> None:
        def work(control: Control, _: Emit) -> Registration:
            return register_visits(earlier.volume, later.volume, control.check)

        def failed(warning: str) -> None:
            priors.align(self._workspace, patient_id, earlier, later, None, [warning])

        def done(registration: Registration) -> None:
            if registration.failed:
                failed(registration.warning)
            else:
                priors.align(self._workspace, patient_id, earlier, later, registration.to_later)

        self._worker = Worker(self, work, done, failed, ended=self._end)

    def _end(self) -> None:
        self._worker = None
        del self._wanted[0]
        self._start_next()


def _pair_for(patient: OpenPatient, visit: Visit) -> tuple[Item, Item] | None:
    """The scans by which to register a visit to the latest: its own, and the later one."""
    study = next((study for study in priors.prior_studies(patient) if study.visit == visit), None)
    if study is None or study.visit.may_be(patient.studies[0].visit):
        return None
    earlier, later = (_by_volume(each) for each in (study, patient.studies[0]))
    pair = pair_to_register(list(earlier), list(later))
    return (earlier[pair[0]], later[pair[1]]) if pair else None


def _by_volume(study: Study) -> dict[Volume, Item]:
    return {scan.volume: scan for scan in priors.images_of(study)}


class PriorBar(QWidget):
    """Says whether the prior in question is registered, and lets the user check that or take it back."""

    def __init__(self, scene: Scene, registrar: Registrar) -> None:
        super().__init__()
        self._scene = scene
        self._workspace = scene.workspace
        self._registrar = registrar
        self.text = label(role="muted", wrap=True)
        self.flicker = button("Flicker", self.toggle_flicker, "compare", role="flat")
        self.flicker.setCheckable(True)
        self.flicker.setToolTip("Alternate between the two visits, to see whether they line up (X)")
        self.undo = button("Undo registration", self._take_back, role="flat")
        self.again = button("Register", self._register, role="flat")
        layout = row(self.text, self.flicker, self.undo, self.again, margin=3)
        layout.setContentsMargins(8, 3, 3, 3)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        scene.rearranged.connect(self._refresh)
        registrar.changed.connect(self._refresh)
        self.hide()

    @property
    def _pair(self) -> tuple[Visit, Visit] | None:
        """The earlier and the later visit: those of the active scan and of the one to compare it with."""
        patient = self._workspace.patient
        other = priors.counterpart(patient, patient.base) if patient else None
        if not patient or not other:
            return None
        earlier, later = sorted(map(patient.visit_of, (patient.base, other)))
        return earlier, later

    def toggle_flicker(self) -> None:
        self._scene.flicker_visits(not self._scene.flickers_visits and self._pair is not None)

    def _take_back(self) -> None:
        if self._workspace.patient and self._pair:
            priors.take_back(self._workspace, self._workspace.patient, self._pair[0])

    def _register(self) -> None:
        if self._workspace.patient and self._pair:
            self._registrar.register(self._workspace.patient.id, self._pair[0])

    def _refresh(self) -> None:
        patient = self._workspace.patient
        pair = self._pair
        self.setVisible(pair is not None)
        if not patient or not pair:
            return
        earlier, later = pair
        is_busy = self._registrar.is_registering(patient.id, earlier)
        is_registered = priors.are_registered(patient, earlier, later)
        alignment = patient.alignment_of(earlier)
        warnings = alignment.warnings if alignment else ()
        if is_busy:
            state = f"Registering {earlier.title} to {later.title}…"
        elif is_registered:
            state = " ".join([f"{earlier.title} is registered to {later.title}.", *warnings])
        else:
            state = " ".join([*(warnings or [f"{earlier.title} is not registered."]), _BY_HEADERS])
        self.text.setText(state)
        self.text.setProperty("role", "muted" if is_busy or (is_registered and not warnings) else "warning")
        self.text.style().polish(self.text)
        self.flicker.setChecked(self._scene.flickers_visits)
        self.undo.setVisible(is_registered and not is_busy)
        self.again.setVisible(not is_registered and not is_busy)
