"""Registering a patient's priors in the background."""

from PySide6.QtCore import QObject, Signal

from mrigui.engine.control import Control
from mrigui.gui.widgets.workers import Emit, Worker
from mrigui.scans.geometry.priors import Registration, pair_to_register, register_visits
from mrigui.scans.visits import Visit
from mrigui.scans.volume import Volume
from mrigui.workspace.items import Item
from mrigui.workspace.patient import OpenPatient, Study
from mrigui.workspace.reading import priors
from mrigui.workspace.workspace import Workspace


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
