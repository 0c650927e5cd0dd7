"""The bar above the views of a study from a PACS. It offers the priors, and sends the results back."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QMenu, QPushButton, QWidget

from mrigui.clinic.archive.studies import RemoteStudy
from mrigui.gui.archive.study_table import Chosen
from mrigui.gui.clinic.dicom_export import has_anything_to_export
from mrigui.gui.questions.question_runner import QuestionRunner
from mrigui.gui.scene import Scene
from mrigui.gui.shell.loader import Loader
from mrigui.gui.shell.pacs.retriever import Retrieval, Retriever, study_uids
from mrigui.gui.widgets.basics import button, label, tooltip
from mrigui.gui.widgets.layouts import STRETCH, column, row

_LONGEST_TITLE = 36


class ArchiveBar(QWidget):
    """The likeliest prior has a button, and the others are in a menu. None is opened unasked."""

    send_wanted = Signal()

    def __init__(self, scene: Scene, retriever: Retriever, loader: Loader, runner: QuestionRunner) -> None:
        super().__init__()
        self._workspace = scene.workspace
        self._retriever = retriever
        self._runner = runner
        self._offered: list[RemoteStudy] = []
        self._is_loading = False
        self.text = label(role="muted")
        self.caution = label(role="warning", wrap=True)
        self.prior_button = button("", partial(self._open, 0), "history")
        self.others = QMenu(self)
        self._others_button = QPushButton()
        self._others_button.setMenu(self.others)
        self.send_button = button("Send results…", self.send_wanted.emit, "send-outline")
        for each in (self.prior_button, self._others_button, self.send_button):
            each.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # a click must leave the keys to the views
        offers = row(self.text, self.prior_button, self._others_button, STRETCH, self.send_button)
        layout = column(offers, self.caution, spacing=2)
        layout.setContentsMargins(8, 3, 3, 3)
        self.setLayout(layout)
        self.setMinimumWidth(1)  # long descriptions must not widen the window
        for signal in (scene.rearranged, retriever.priors_found, runner.changed):
            signal.connect(self._refresh)
        loader.activity.connect(self._follow_loading)
        self.hide()

    def _follow_loading(self, activity: str) -> None:
        if self._is_loading != bool(activity):
            self._is_loading = bool(activity)
            self._refresh()

    def _refresh(self) -> None:
        patient = self._workspace.patient
        retrieval = self._retriever.retrieval_of(patient) if patient else None
        self.setVisible(retrieval is not None)
        if not (patient and retrieval):
            return
        priors = retrieval.priors.studies if retrieval.priors else []
        opened = study_uids(patient)
        closed = [study for study in priors if study.uid not in opened]
        # One of the same kind of examination comes before a later one of, say, the knee.
        self._offer(sorted(closed, key=lambda study: study.description != retrieval.study.description))
        self.text.setText(_state_of(retrieval, bool(self._offered)))
        self._show_cautions(retrieval, self._retriever.retrievals_of(patient))
        self.send_button.setEnabled(has_anything_to_export(patient) and not self._runner.stage)
        for control in (self.prior_button, self._others_button):
            control.setEnabled(not self._is_loading)

    def _show_cautions(self, latest: Retrieval, retrievals: list[Retrieval]) -> None:
        """Say what is missing for as long as the study is open. A message would go with the next question."""
        cautions = [f"Not all of {each.study.title} could be opened." for each in retrievals if each.problems]
        if latest.priors and latest.priors.caution:
            cautions.append(latest.priors.caution)
        self.caution.setText(" ".join(cautions))
        self.caution.setToolTip(tooltip("\n".join(problem for each in retrievals for problem in each.problems)))
        self.caution.setVisible(bool(cautions))

    def _offer(self, priors: list[RemoteStudy]) -> None:
        self.prior_button.setVisible(bool(priors))
        self._others_button.setVisible(len(priors) > 1)
        if priors and priors != self._offered:
            self.prior_button.setText(_caption(priors[0]))
            self.prior_button.setToolTip(tooltip(f"Open {priors[0].title} beside this study"))
            self._others_button.setText(f"{len(priors) - 1} more")
            self.others.clear()
            for index, prior in enumerate(priors[1:], 1):
                self.others.addAction(_caption(prior), partial(self._open, index))
        self._offered = priors

    def _open(self, index: int) -> None:
        patient = self._workspace.patient
        retrieval = self._retriever.retrieval_of(patient) if patient else None
        if retrieval:
            self._retriever.retrieve(retrieval.node, Chosen(self._offered[index]), into=patient)


def _state_of(retrieval: Retrieval, has_offers: bool) -> str:
    name = retrieval.node.name
    if not retrieval.priors:
        return f"Looking for priors on {name}…"
    if has_offers:
        return f"Priors on {name}:"
    if retrieval.priors.studies:
        return f"From {name}. Its priors are open."
    return f"From {name}." if retrieval.priors.caution else f"{name} has no earlier MR study with this patient ID."


def _caption(study: RemoteStudy) -> str:
    """A study's title for a button, on which an & would underline the next letter."""
    title = " ".join(study.title.split())
    short = title if len(title) <= _LONGEST_TITLE else f"{title[: _LONGEST_TITLE - 1]}…"
    return short.replace("&", "&&")
