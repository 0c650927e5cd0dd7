"""The bar above the views that says how a prior is lined up with the latest visit."""

from typing import NamedTuple

from PySide6.QtWidgets import QWidget

from mrigui.gui.scene import Scene
from mrigui.gui.shell.registrar import Registrar
from mrigui.gui.widgets.basics import button, label
from mrigui.gui.widgets.layouts import row
from mrigui.scans.voxels import Array
from mrigui.workspace.items import Item
from mrigui.workspace.patient import OpenPatient
from mrigui.workspace.reading import priors

_BY_HEADERS = "The crosshair goes by the scanner's coordinates, and may show other anatomy in each visit."


class _Pair(NamedTuple):
    """The active scan and the one to compare it with."""

    patient: OpenPatient
    earlier: Item
    later: Item

    @property
    def key(self) -> object:
        return self.patient.id, self.earlier.visit, self.later.visit

    @property
    def is_registered(self) -> bool:
        return priors.are_registered(self.patient, self.earlier.visit, self.later.visit)


class _Matching(NamedTuple):
    """How far the user has come in matching two visits by hand."""

    pair_key: object
    later_point: Array | None = None


class PriorBar(QWidget):
    """Lets the user check a registration, take it back, or stand in for one that failed."""

    def __init__(self, scene: Scene, registrar: Registrar) -> None:
        super().__init__()
        self._scene = scene
        self._workspace = scene.workspace
        self._registrar = registrar
        self._matching: _Matching | None = None
        self.text = label(role="muted", wrap=True)
        self.flicker = button("Flicker", self.toggle_flicker, "compare", role="flat")
        self.flicker.setCheckable(True)
        self.flicker.setToolTip("Alternate between the two visits, to see whether they line up (X)")
        self.undo = button("Undo registration", self._take_back, role="flat")
        self.again = button("Register", self._register, role="flat")
        self.by_hand = button("", self._go_on_matching, role="flat")
        self.give_up = button("Cancel", self._give_up, role="flat")
        layout = row(self.text, self.flicker, self.undo, self.again, self.by_hand, self.give_up)
        layout.setContentsMargins(8, 3, 3, 3)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        scene.rearranged.connect(self._refresh)
        registrar.changed.connect(self._refresh)
        self.hide()

    @property
    def _pair(self) -> _Pair | None:
        patient = self._workspace.patient
        other = priors.counterpart(patient, patient.base) if patient else None
        if not patient or not other or patient.base.is_labels:
            return None
        return _Pair(patient, *sorted((patient.base, other), key=lambda scan: scan.visit))

    def toggle_flicker(self) -> None:
        self._scene.flicker_visits(not self._scene.flickers_visits and self._pair is not None)

    def _take_back(self) -> None:
        if pair := self._pair:
            priors.take_back(self._workspace, pair.patient, pair.earlier.visit)

    def _register(self) -> None:
        if pair := self._pair:
            self._registrar.register(pair.patient.id, pair.earlier.visit)

    def _go_on_matching(self) -> None:
        pair = self._pair
        if not pair:
            return
        if not self._matching:
            self._matching = _Matching(pair.key)
        elif self._matching.later_point is None:
            self._matching = _Matching(pair.key, pair.patient.position_in(pair.later))
        else:
            point = pair.patient.position_in(pair.earlier)
            priors.match_points(
                self._workspace, pair.patient.id, pair.earlier, point, pair.later, self._matching.later_point
            )
            self._workspace.move_to(point, pair.earlier)
        self._refresh()

    def _give_up(self) -> None:
        self._matching = None
        self._refresh()

    def _refresh(self) -> None:
        pair = self._pair
        self.setVisible(pair is not None)
        if self._matching and (not pair or pair.is_registered or pair.key != self._matching.pair_key):
            self._matching = None
        if not pair:
            return
        is_busy = self._registrar.is_registering(pair.patient.id, pair.earlier.visit)
        is_free = not is_busy and not self._matching
        doubts = _doubts_about(pair) if is_free else []
        self.text.setText(" ".join(doubts) or self._state_of(pair, is_busy))
        self.text.setProperty("role", "warning" if doubts else "strong" if self._matching else "muted")
        self.text.style().polish(self.text)
        self.flicker.setChecked(self._scene.flickers_visits)
        self.flicker.setVisible(not self._matching)
        self.undo.setVisible(is_free and pair.is_registered)
        self.again.setVisible(is_free and not pair.is_registered)
        self.by_hand.setVisible(not is_busy and not pair.is_registered)
        self.by_hand.setText("This is the place" if self._matching else "Match by hand")
        self.give_up.setVisible(self._matching is not None)

    def _state_of(self, pair: _Pair, is_busy: bool) -> str:
        earlier = pair.earlier.visit.title
        later = pair.later.visit.title
        if not self._matching:
            return f"Registering {earlier} to {later}…" if is_busy else f"{earlier} is registered to {later}."
        if self._matching.later_point is None:
            return f"Put the crosshair on a landmark in the scan of {later}."
        return f"Now put it on the same landmark in the prior of {earlier}."


def _doubts_about(pair: _Pair) -> list[str]:
    """Why the two visits may be the wrong way round, or may not show the same anatomy, a sentence each."""
    doubts = _doubts_about_alignment(pair)
    if not pair.earlier.visit.is_surely_before(pair.later.visit):
        doubts.append(
            f"The files do not say which visit came first: {pair.earlier.visit.title} is taken for the prior."
        )
    return doubts


def _doubts_about_alignment(pair: _Pair) -> list[str]:
    visit = pair.earlier.visit
    if pair.is_registered:
        return [warning for alignment in pair.patient.alignments_from(visit) for warning in alignment.warnings]
    failed = pair.patient.alignment_of(visit)
    causes = failed.warnings if failed and not failed.rows else ()
    return [*(causes or [f"{visit.title} is not registered."]), _BY_HEADERS]
