"""The workspace: the open patients, and the only place where any of them is changed."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path
from typing import Any

from nibabel.affines import apply_affine

from mrigui.scans.measures.figures import world_point
from mrigui.scans.voxels import Array
from mrigui.workspace import edits, selection
from mrigui.workspace.choices import Choices, TypedSettings
from mrigui.workspace.display import VIEWPORT_COUNTS, Brush, Focus, Framing, Layout, Look, Options, Viewport, Window
from mrigui.workspace.edits import Edit, Painting
from mrigui.workspace.items import Item
from mrigui.workspace.mark_edits import MarkEdit
from mrigui.workspace.marks import REPORT_TEXT_ID, Alignment, Mark, ReportText
from mrigui.workspace.patient import OpenPatient
from mrigui.workspace.undo import UndoStack

Work = Item | Mark
"""What can be saved, or lost."""


class Change(Enum):
    """What a listener is told, so that a view can do no more work than is needed."""

    REARRANGED = auto()
    """Another patient, other items, or another selection, option or layout. Anything may have changed."""
    REDRAWN = auto()
    """The same items are on show, with other voxels, windows or opacities, or at another frame."""
    MOVED = auto()
    """The crosshair."""
    FRAMED = auto()
    """Zoom or pan."""
    CHOSEN = auto()
    """A model's settings or inputs, the brush, or the report's text."""


class Workspace:
    """What is open, and what was done to it. Use it from one thread only.

    A change to items goes on its patient's undo stack. A change to how they are shown does not. Methods that name no
    patient act on the one on show.
    """

    def __init__(self) -> None:
        self._patients: dict[str, OpenPatient] = {}
        self._shown_id: str | None = None
        self._layout = Layout()
        self._options = Options()
        self._brush = Brush()
        self._machine_settings: TypedSettings = {}
        self._undo_stacks: defaultdict[str, UndoStack] = defaultdict(UndoStack)
        self._open_stroke: Edit | None = None
        self._revisions_in_file: dict[Path, set[str]] = {}
        self._revisions_sent: set[str] = set()
        self._listeners: list[Callable[[Change], object]] = []
        self._untold: deque[Change] = deque()

    def listen(self, listener: Callable[[Change], object]) -> None:
        """Call `listener` after each change."""
        self._listeners.append(listener)

    def _tell(self, change: Change) -> None:
        """Tell the listeners. A change that a listener makes waits until all have heard of the one before."""
        self._untold.append(change)
        if len(self._untold) > 1:
            return
        try:
            while self._untold:
                for listener in self._listeners:
                    listener(self._untold[0])
                self._untold.popleft()
        finally:
            self._untold.clear()

    def _keep(self, patient: OpenPatient, change: Change = Change.REARRANGED) -> None:
        self._patients[patient.id] = patient
        self._tell(change)

    # Patients

    @property
    def patients(self) -> Mapping[str, OpenPatient]:
        """By id, in the order in which they were opened."""
        return self._patients

    @property
    def patient(self) -> OpenPatient | None:
        """The patient on show."""
        return self._patients[self._shown_id] if self._shown_id else None

    @property
    def items(self) -> list[Item]:
        """The items of all patients."""
        return [item for patient in self._patients.values() for item in patient.items.values()]

    @property
    def _shown(self) -> OpenPatient:
        assert self._shown_id is not None
        return self._patients[self._shown_id]

    def open(self, patients: Sequence[OpenPatient], shown: int = 0) -> None:
        """Add patients, and show one of them."""
        self._patients |= {patient.id: patient for patient in patients}
        self.show_patient(patients[shown].id)

    def show_patient(self, patient_id: str) -> None:
        self._turn_to(patient_id)

    def close(self, patient_ids: Iterable[str]) -> None:
        """Close patients. This cannot be undone, so ask about their `unsaved` items first."""
        for patient_id in list(patient_ids):
            self._patients.pop(patient_id, None)
            self._undo_stacks.pop(patient_id, None)
        self._open_stroke = None
        self._turn_to(self._shown_id if self._shown_id in self._patients else next(reversed(self._patients), None))

    def _turn_to(self, patient_id: str | None) -> None:
        is_another = patient_id != self._shown_id
        self._shown_id = patient_id
        self._tell(Change.REARRANGED)
        if is_another:  # a range of intensities means nothing in another patient's scans
            self.set_brush(replace(self._brush, intensities=None))

    # Items

    def edit(self, edit: Edit, select: str | None = None) -> None:
        """Add, replace or remove items, as one step that can be undone."""
        inverse = self._apply(edit, select)
        self._undo_stacks[edit.patient_id].push(inverse, self._patients[edit.patient_id])
        self._tell(Change.REARRANGED)

    def edit_without_undo(self, edit: Edit, select: str | None = None) -> None:
        """As `edit`, with no step to undo. It is for what the app does by itself, such as starting a result."""
        self._apply(edit, select)
        self._tell(Change.REARRANGED)

    def redraw(self, patient_id: str, item: Item) -> None:
        """Put in a new revision of an item that is still being computed."""
        patient = self._patients[patient_id]
        self._keep(replace(patient, items={**patient.items, item.id: item}), Change.REDRAWN)

    def remove(self, item: Item, patient_id: str | None = None) -> None:
        """Remove an item with all that was made from it. At least one scan must remain."""
        self.edit(Edit("removal", patient_id or self._shown.id, take=[item.id]))

    def paint(self, labels: Item, indices: Array, value: int) -> None:
        """Give these voxels a label. All that is painted until `end_stroke` is one step to undo."""
        voxels = labels.volume.voxels
        changing = indices[voxels[tuple(indices.T)] != value]
        if not len(changing):
            return
        painting = Painting(voxels, tuple(changing.T), value)
        inverse = self._apply(Edit("stroke", self._shown.id, [labels.revised(edited=True)], paintings=[painting]))
        stack = self._undo_stacks[self._shown.id]
        if self._open_stroke and stack.next_undo is self._open_stroke:
            self._open_stroke = stack.extend_last(inverse)
        else:
            stack.push(inverse, self._shown)
            self._open_stroke = inverse
        self._tell(Change.REDRAWN)

    def end_stroke(self) -> None:
        self._open_stroke = None
        self._tell(Change.REARRANGED)

    def _apply(self, edit: Edit, select: str | None = None) -> Edit:
        """Apply an edit without telling anyone yet, and return its inverse."""
        patient = self._patients[edit.patient_id]
        patient, inverse = edit.applied_to(patient) if isinstance(edit, MarkEdit) else edits.apply(edit, patient)
        patient = selection.with_fitting_display(patient)
        if select:
            patient = selection.selecting(patient, patient.items[select])
        self._patients[patient.id] = patient
        return inverse

    # Marks

    def put_marks(self, title: str, marks: Iterable[Mark], patient_id: str | None = None) -> None:
        """Add marks, or replace those with their ids, as one step that can be undone. `title` follows the word Undo."""
        self.edit(MarkEdit(title, patient_id or self._shown.id, marks={mark.id: mark for mark in marks}))

    def remove_mark(self, mark: Mark) -> None:
        self.edit(MarkEdit(f"removing {mark.name}", self._shown.id, marks={mark.id: None}))

    def set_report_text(self, text: str, patient_id: str | None = None) -> None:
        """Keep what the user has written for the report. It is no step to undo, since a text box has its own."""
        patient = self._patients[patient_id] if patient_id else self._shown
        if text != patient.report_text:
            marks = {**patient.marks, REPORT_TEXT_ID: ReportText(text=text) if text else None}
            self._keep(replace(patient, marks=marks), Change.CHOSEN)

    # Undo and Redo, which never reach beyond the patient on show

    @property
    def next_undo(self) -> Edit | None:
        """The edit that `undo` would apply."""
        return self._undo_stacks[self._shown.id].next_undo if self.patient else None

    @property
    def next_redo(self) -> Edit | None:
        return self._undo_stacks[self._shown.id].next_redo(self._shown) if self.patient else None

    @property
    def undo_title(self) -> str:
        """What `undo` would undo, or nothing."""
        return self.next_undo.title if self.next_undo else ""

    @property
    def redo_title(self) -> str:
        return self.next_redo.title if self.next_redo else ""

    def undo(self) -> None:
        if edit := self.next_undo:
            stack = self._undo_stacks[edit.patient_id]
            self._step(edit, stack.to_undo, stack.to_redo)

    def redo(self) -> None:
        if edit := self.next_redo:
            stack = self._undo_stacks[edit.patient_id]
            self._step(edit, stack.to_redo, stack.to_undo)

    def _step(self, edit: Edit, source: list[Edit], target: list[Edit]) -> None:
        """Apply an edit of a stack, and bring what it changes into view, so that it never goes unseen."""
        source.remove(edit)
        hidden = [item.id for item in edit.put[:1] if not self._shown.is_visible(item)]
        target.append(self._apply(edit, select=hidden[0] if hidden else None))
        self._open_stroke = None
        self._tell(Change.REARRANGED)

    def with_undone_results(self, patient_id: str) -> OpenPatient:
        """A patient as if their undone results were back. Ask it what depends on an item before changing that."""
        patient = self._patients[patient_id]
        undone = {item.id: item for item in self._undo_stacks[patient_id].undone_results}
        return replace(patient, items={**patient.items, **undone})

    # What is saved

    def unsaved(self, items: Iterable[Item] | None = None) -> list[Item]:
        """Those of these items, or of all, that hold work which is in no file."""
        items = self.items if items is None else items
        saved = self._saved_revisions
        return [item for item in items if item.is_work and item.revision not in saved]

    def unsaved_work(self, patient_id: str | None = None) -> list[Work]:
        """The items and the marks of one patient, or of all, that hold work which is in no file."""
        patients = [patient for patient in self._patients.values() if patient_id in (None, patient.id)]
        saved = self._saved_revisions
        return [work for patient in patients for work in patient.work if work.is_work and work.revision not in saved]

    @property
    def is_worth_an_autosave(self) -> bool:
        """Whether there is unsaved work, or a registration that is in no file. Nobody is asked about losing that."""
        alignments = [each for patient in self._patients.values() for each in patient.marks_of(Alignment) if each.rows]
        return bool(self.unsaved_work() or {each.revision for each in alignments} - self._saved_revisions)

    @property
    def _saved_revisions(self) -> set[str]:
        return self._revisions_sent.union(*self._revisions_in_file.values())

    def mark_saved(self, items: Iterable[Work], file: Path | None = None) -> None:
        """Note that `file` now holds these revisions of items, and no longer what it held before.

        Give no file for a place where nothing is ever replaced, such as a PACS or a new folder.
        """
        revisions = {item.revision for item in items}
        if file:
            self._revisions_in_file[file.resolve()] = revisions
        else:
            self._revisions_sent |= revisions
        self._tell(Change.REARRANGED)

    # How the patient is shown

    def _display(self, change: Change, **fields: Any) -> None:
        self._keep(replace(self._shown, display=replace(self._shown.display, **fields)), change)

    def select(self, item: Item) -> None:
        self._keep(selection.selecting(self._shown, self._shown.items[item.id]))

    def hang(self, viewports: Sequence[Viewport], patient_id: str | None = None, active: int = 0) -> None:
        """Lay out 1, 2, 4 or 6 viewports, row by row. None at all give the three planes of what is on show."""
        assert len(viewports) in (0, *VIEWPORT_COUNTS)
        patient = self._patients[patient_id] if patient_id else self._shown
        in_front = viewports[active] if viewports else patient.as_viewport("axial")
        if viewports or patient.viewports:
            self._layout = replace(self._layout, maximised=None)
        patient = selection.with_fitting_display(patient.seen_through(in_front, tuple(viewports), active))
        self._keep(selection.with_crosshair_inside(patient))

    def set_viewport(self, viewport: Viewport) -> None:
        """Change what the active viewport shows or, in all but the plane, what the three planes show."""
        self._keep(selection.with_viewport(self._shown, viewport))

    def set_plane(self, plane: str, only_active: bool = False) -> None:
        """Cut all viewports, or the active one, in another plane."""
        viewports = list(self._shown.viewports)
        for place, viewport in enumerate(viewports):
            if place == self._shown.display.active or not only_active:
                viewports[place] = replace(viewport, plane=plane)
        self._display(Change.REARRANGED, viewports=tuple(viewports))

    def activate(self, viewport: int) -> None:
        """Make the list, the panels and the models act on the viewport in this place."""
        if viewport != self._shown.display.active:
            self._keep(selection.with_fitting_display(self._shown.in_viewport(viewport)))

    def set_visible(self, item_ids: Iterable[str], visible: bool, patient_id: str | None = None) -> None:
        patient = self._patients[patient_id] if patient_id else self._shown
        before = patient.display.visible
        self._keep(selection.showing(patient, before.union(item_ids) if visible else before.difference(item_ids)))

    def set_look(self, item: Item, look: Look) -> None:
        self._display(Change.REDRAWN, looks={**self._shown.display.looks, item.id: look})

    def set_window(self, item: Item, window: Window) -> None:
        """Change the window that an item is shown in, which a restored image shares with its source."""
        owner = self._shown.window_owner(item)
        self.set_look(owner, replace(self._shown.look_of(owner), window=window))

    def move_to(self, position: Array, within: Item | None = None) -> None:
        """Move the crosshair to a position in an item's world, by default in that of the scan at the bottom."""
        if within and within.id != self._shown.display.base:
            position = apply_affine(self._shown.matrix_between(within, self._shown.base), position)
        self._display(Change.MOVED, position=position)

    def show_frame(self, frame: int) -> None:
        self._display(Change.REDRAWN, frame=frame)

    def set_framing(self, view: str, framing: Framing) -> None:
        self._display(Change.FRAMED, framings={**self._shown.display.framings, view: framing})

    def set_focus(self, focus: Focus | None, within: Item | None = None) -> None:
        """Zoom and pan all views, or with None fit them. The centre is in an item's world, as for `move_to`."""
        if focus and within:
            centre = apply_affine(self._shown.matrix_between(within, self._shown.base), focus.centre)
            focus = replace(focus, centre=world_point(centre))
        self._display(Change.FRAMED, focus=focus, framings={})

    def set_choices(self, choices: Choices) -> None:
        self._keep(replace(self._shown, choices=choices), Change.CHOSEN)

    # What holds for every patient

    @property
    def layout(self) -> Layout:
        return self._layout

    def set_layout(self, layout: Layout) -> None:
        rearranges = layout.maximised != self._layout.maximised
        self._layout = layout
        self._tell(Change.REARRANGED if rearranges else Change.REDRAWN)

    @property
    def options(self) -> Options:
        return self._options

    def set_options(self, options: Options) -> None:
        self._options = options
        self._tell(Change.REARRANGED)

    @property
    def brush(self) -> Brush:
        return self._brush

    def set_brush(self, brush: Brush) -> None:
        if brush != self._brush:
            self._brush = brush
            self._tell(Change.CHOSEN)

    @property
    def machine_settings(self) -> TypedSettings:
        """The model settings that describe this computer, such as its device."""
        return self._machine_settings

    def set_machine_settings(self, typed: TypedSettings) -> None:
        if typed != self._machine_settings:
            self._machine_settings = typed
            self._tell(Change.CHOSEN)
