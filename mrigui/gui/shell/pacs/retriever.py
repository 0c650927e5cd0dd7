"""Bringing studies from a node into the workspace, and looking for their priors."""

from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from mrigui.clinic.archive.node import Node
from mrigui.clinic.archive.retrieving import open_study
from mrigui.clinic.archive.searching import Matches, priors_of
from mrigui.clinic.archive.studies import RemoteStudy
from mrigui.engine.control import Control
from mrigui.gui.archive.study_table import Chosen
from mrigui.gui.shell.loader import Loader
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Emit, Worker, reporter
from mrigui.scans.opening import Opened, Progress
from mrigui.workspace.patient import OpenPatient
from mrigui.workspace.workspace import Workspace


@dataclass
class Retrieval:
    """A study that was asked of a node, and the priors that it has there."""

    node: Node
    study: RemoteStudy
    priors: Matches | None = None
    """None until the node has answered."""
    problems: Sequence[str] = ()
    """A sentence on each series that was not opened."""


class Retriever(QObject):
    """Remembers where each study came from for as long as the window is open."""

    priors_found = Signal()

    def __init__(self, parent: QObject, workspace: Workspace, loader: Loader, messages: MessageBar) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self._loader = loader
        self._messages = messages
        self._retrievals: dict[str, Retrieval] = {}
        """By the study's UID."""
        loader.scans_arrived.connect(self._look_for_priors)

    def retrievals_of(self, patient: OpenPatient) -> list[Retrieval]:
        """The patient's studies that came from a node."""
        uids = study_uids(patient)
        return [retrieval for uid, retrieval in self._retrievals.items() if uid in uids]

    def retrieval_of(self, patient: OpenPatient) -> Retrieval | None:
        """The latest of those."""
        return max(self.retrievals_of(patient), key=lambda retrieval: retrieval.study.when, default=None)

    def retrieve(self, node: Node, chosen: Chosen, into: OpenPatient | None = None) -> None:
        """Open what was chosen. It joins the patient `into`, or the one who has a part of the study open."""
        study = chosen.study
        holders = (patient for patient in self._workspace.patients.values() if study.uid in study_uids(patient))
        patient = into or next(holders, None)
        open_already = {scan.volume.series_uid for scan in patient.scans} if patient else set()
        if patient:
            self._workspace.show_patient(patient.id)
        if not into:  # notes on the first study still hold when its prior joins it
            self._messages.clear()
        if not (patient and study.uid in self._retrievals):
            self._retrievals[study.uid] = Retrieval(node, study)
        retrieval = self._retrievals[study.uid]

        def read(progress: Progress) -> Opened:
            opened = open_study(node, study, chosen.series, progress, open_already)
            retrieval.problems = [*retrieval.problems, *opened.problems] if chosen.series else opened.problems
            return opened

        self._loader.load(read, patient.id if patient else None)

    def _look_for_priors(self, patient_id: str) -> None:
        retrieval = self.retrieval_of(self._workspace.patients[patient_id])
        if not retrieval or retrieval.priors:
            return

        def work(control: Control, emit: Emit) -> Matches:
            return priors_of(retrieval.node, retrieval.study, reporter(control, emit))

        def done(priors: Matches) -> None:
            retrieval.priors = priors
            self.priors_found.emit()

        Worker(self, work, done, lambda cause: done(Matches([], f"Priors could not be looked for: {cause}")))


def study_uids(patient: OpenPatient) -> set[str]:
    """The UIDs of the studies of which a patient has scans open."""
    return {scan.visit.uid for scan in patient.scans}
