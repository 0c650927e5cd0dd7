"""An open patient: their studies and items, and how those are shown."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from nibabel.affines import apply_affine

from mrigui.files import file_safe
from mrigui.scans.case import Case
from mrigui.scans.measures.figures import Measured, measure, world_point
from mrigui.scans.visits import Visit
from mrigui.scans.volume import Kind, Patient, Volume
from mrigui.scans.voxels import Array
from mrigui.workspace.choices import Choices
from mrigui.workspace.display import Display, Look, Viewport, Window
from mrigui.workspace.items import Item, new_id
from mrigui.workspace.marks import Alignment, KeyImage, Mark, Measurement, ReportText

SomeMark = TypeVar("SomeMark", bound=Mark)
NAME_SEPARATOR = " · "
"""Stands between the name of a result's source and the rest of the result's name."""


@dataclass(frozen=True)
class Study:
    """One visit's scans, with all that was made from them."""

    visit: Visit
    items: tuple[Item, ...]


@dataclass(frozen=True, eq=False)
class OpenPatient:
    """All that is open of one patient, at one moment. `Workspace` replaces it with a new one at each change."""

    name: str = field(repr=False)
    """Of the file or folder that was opened."""
    items: Mapping[str, Item]
    """By id, the oldest first. An item always comes after those that it was made from."""
    display: Display
    choices: Choices = field(default_factory=Choices)
    id: str = field(default_factory=new_id)
    marks: Mapping[str, Mark | None] = field(default_factory=dict)
    """By id, with None for those that were removed. Read them through `marks_of`."""

    @property
    def identity(self) -> Patient:
        """Who the files say that this is."""
        return self.case.patient

    @property
    def scans(self) -> list[Item]:
        return [item for item in self.items.values() if item.is_scan]

    @property
    def case(self) -> Case:
        return Case(self.name, tuple(scan.volume for scan in self.scans))

    @cached_property
    def studies(self) -> list[Study]:
        """The latest first. Scans that do not say which visit they are of form a study of their own, the last."""
        by_visit: dict[Visit, list[Item]] = {}
        for item in self.items.values():
            by_visit.setdefault(self.visit_of(self.scan_of(item)), []).append(item)
        return [Study(visit, tuple(by_visit[visit])) for visit in sorted(by_visit, reverse=True)]

    def visit_of(self, item: Item) -> Visit:
        """An item's visit. A label file that names none is of the visit whose grid it has, if just one has it."""
        visit = item.visit
        if visit or not item.is_labels:
            return visit
        fitting = {scan.visit for scan in self.scans if scan.visit and scan.volume.same_grid(item.volume)}
        return fitting.pop() if len(fitting) == 1 else visit

    def is_prior(self, item: Item) -> bool:
        """Whether the patient has a visit that is known to be later than this item's."""
        visit = self.visit_of(item)
        return bool(visit) and any(visit < each.visit and not visit.may_be(each.visit) for each in self.scans)

    # Marks

    def marks_of(self, kind: type[SomeMark]) -> list[SomeMark]:
        """The marks of one kind whose items are here, the oldest first."""
        marks = [mark for mark in self.marks.values() if isinstance(mark, kind)]
        return [mark for mark in marks if all(item_id in self.items for item_id in mark.needs)]

    @property
    def work(self) -> list[Item | Mark]:
        """All that a saved workspace holds of the patient."""
        return [*self.items.values(), *self.marks_of(Mark)]

    @property
    def measurements(self) -> list[Measurement]:
        return self.marks_of(Measurement)

    @property
    def key_images(self) -> list[KeyImage]:
        return self.marks_of(KeyImage)

    @property
    def report_text(self) -> str:
        return "".join(mark.text for mark in self.marks_of(ReportText))

    def measured(self, measurement: Measurement) -> Measured:
        """A measurement's numbers. While its item lacks voxels, a region has only its area."""
        item = self.items[measurement.item]
        measured = measure(measurement.figure, item.volume, measurement.frame)
        return measured if item.has_all_voxels else replace(measured, values=None)

    # Registered visits. Each visit has a world of its own, which is that of its scans' headers.

    def alignment_of(self, visit: Visit) -> Alignment | None:
        """How a visit was registered to a later one, if that was tried."""
        return next((alignment for alignment in self.marks_of(Alignment) if alignment.visit == visit), None)

    def alignments_from(self, visit: Visit) -> list[Alignment]:
        """The registrations that lead from a visit to ever later ones."""
        alignment = self.alignment_of(visit)
        return [alignment, *self.alignments_from(alignment.onto)] if alignment and alignment.rows else []

    def matrix_between(self, source: Item, target: Item) -> Array:
        """The matrix from one item's world to another's. Visits that are not registered go by their headers."""
        return np.asarray(np.linalg.inv(self._to_latest(target)) @ self._to_latest(source))

    def _to_latest(self, item: Item) -> Array:
        matrix = np.eye(4)
        for alignment in self.alignments_from(self.visit_of(item)):
            matrix = alignment.matrix @ matrix
        return matrix

    def position_in(self, item: Item) -> Array:
        """The crosshair in an item's world."""
        return np.asarray(apply_affine(self.matrix_between(self.base, item), self.display.position))

    def placed(self, item: Item) -> Volume:
        """An item's volume, lying in the world of the scan at the bottom. Its voxels are not copied."""
        if self.visit_of(item) == self.visit_of(self.base) or (item.is_labels and self.outlines(item, self.base)):
            return item.volume
        return replace(item.volume, affine=self.matrix_between(item, self.base) @ item.volume.affine)

    # Lineage

    def parent_of(self, item: Item) -> Item | None:
        """The item that this one is listed under. A scan has none."""
        return None if item.is_scan else self.items[item.made_from[0]]

    def line_of(self, item: Item) -> list[Item]:
        """The item, its parent, and so on back to a scan."""
        line = [item]
        while parent := self.parent_of(line[-1]):
            line.append(parent)
        return line

    def scan_of(self, item: Item) -> Item:
        """The scan that an item lies over, or the item itself if it is a scan."""
        return self.line_of(item)[-1]

    def with_descendants(self, item_ids: Iterable[str]) -> list[Item]:
        """These items, and all that were made from any of them, directly or not."""
        family = set(item_ids)
        for item in self.items.values():
            if family.intersection(item.made_from):
                family.add(item.id)
        return [item for item in self.items.values() if item.id in family]

    def has_descendants(self, item: Item) -> bool:
        return any(item.id in other.made_from for other in self.items.values())

    def has_unchanged(self, items: Iterable[Item]) -> bool:
        """Whether all these items are still here, with the content that they had."""
        revisions = {item.revision for item in self.items.values()}
        return all(item.revision in revisions for item in items)

    def baseline_of(self, item: Item) -> Item | None:
        return self.items.get(item.baseline) if item.baseline else None

    def channels_of(self, item: Item) -> dict[str, Volume]:
        """The scans that a model was given for this result, by channel. Raises `UserError` if one is not found."""
        channels = {}
        for name, given in item.computation.channels.items() if item.computation else ():
            channels[name] = self.items[given].checked().volume if isinstance(given, str) else given
        return channels

    # Names

    def short_name(self, item: Item) -> str:
        """An item's name without that of its parent, for where the parent is in plain view."""
        parent = self.parent_of(item)
        return item.name.removeprefix(parent.name + NAME_SEPARATOR) if parent else item.name

    def dated_name(self, item: Item) -> str:
        """An item's name and, where the patient has several studies, the one that it is of."""
        visit = item.volume.visit
        says_enough = len(self.studies) == 1 or visit.title in item.name
        return item.name if says_enough else f"{item.name} ({visit.title})"

    def file_name(self, item: Item) -> str:
        """The name to offer for an item's file: `<scan>_<output>`, as on the command line."""
        return file_safe("_".join(part.volume.name for part in reversed(self.line_of(item))))

    def free_name(self, name: str) -> str:
        """`name`, or `name (2)` and so on if an item has it already."""
        taken = {item.name.casefold() for item in self.items.values()}
        candidate = name
        number = 1
        while candidate.casefold() in taken:
            number += 1
            candidate = f"{name} ({number})"
        return candidate

    # What is on show

    @property
    def base(self) -> Item:
        return self.items[self.display.base]

    @property
    def selected(self) -> Item:
        return self.items[self.display.selected]

    @property
    def viewports(self) -> tuple[Viewport, ...]:
        """What each viewport shows, row by row. There are none while the three planes are on show."""
        viewports = list(self.display.viewports)
        if viewports:
            viewports[self.display.active] = self.as_viewport(viewports[self.display.active].plane)
        return tuple(viewports)

    def as_viewport(self, plane: str) -> Viewport:
        """A viewport that shows what is on show now."""
        layers = (item.id for item in self.drawn if item is not self.base and not item.is_labels)
        return Viewport(self.display.base, tuple(layers), plane)

    def in_viewport(self, index: int) -> "OpenPatient":
        """The patient as they would be with another viewport active."""
        if index == self.display.active:
            return self
        viewports = self.viewports
        return self.seen_through(viewports[index], viewports=viewports, active=index)

    def seen_through(self, viewport: Viewport, viewports: tuple[Viewport, ...] = (), active: int = 0) -> "OpenPatient":
        """The patient with a viewport's items on show, and the crosshair on the same anatomy."""
        ticked_labels = {item.id for item in self.items.values() if item.is_labels and self.is_visible(item)}
        layers = [item_id for item_id in viewport.layers if item_id in self.items]
        visible = frozenset([viewport.base, *layers, *ticked_labels])
        display = self.display_on(self.items[viewport.base])
        patient = replace(self, display=replace(display, visible=visible, viewports=viewports, active=active))
        if self.selected in patient.drawn:
            return patient
        in_front = [item_id for item_id in layers if not self.items[item_id].is_scan]
        return replace(patient, display=replace(patient.display, selected=[viewport.base, *in_front][-1]))

    def display_on(self, scan: Item) -> Display:
        """The display with another scan at the bottom, and with the crosshair and the focus on the same anatomy."""
        display = replace(self.display, base=scan.id)
        if self.display.base not in self.items or not self.marks_of(Alignment):
            return display
        matrix = self.matrix_between(self.base, scan)
        focus = display.focus and replace(display.focus, centre=world_point(apply_affine(matrix, display.focus.centre)))
        return replace(display, position=apply_affine(matrix, display.position), focus=focus)

    def is_visible(self, item: Item) -> bool:
        """Whether it is ticked in the list."""
        return item.id in self.display.visible

    def outlines(self, labels: Item, scan: Item) -> bool:
        """Whether labels belong over a scan: they are of its visit, and it is known where they lie in it."""
        if self.scan_of(labels) is scan:
            return True
        # Labels of no known visit are taken to be of the latest.
        is_doubtful = not self.visit_of(labels) and self.is_prior(scan)
        is_oriented = labels.volume.oriented and scan.volume.oriented
        can_be_placed = (is_oriented and not is_doubtful) or labels.volume.same_grid(scan.volume)
        return can_be_placed and self.visit_of(labels).may_be(self.visit_of(scan))

    def look_of(self, item: Item) -> Look:
        return self.display.looks[item.id]

    def window_owner(self, item: Item) -> Item:
        """The item whose window this one is shown in: itself, or the source that it restores."""
        return next(each for each in self.line_of(item) if self.look_of(each).window)

    def window_of(self, item: Item) -> Window:
        window = self.look_of(item).window or self.look_of(self.window_owner(item)).window
        assert window is not None
        return window

    @cached_property
    def drawn(self) -> list[Item]:
        """What is in the views from the bottom up: the scan, its restorations, other images, then their labels."""
        base = self.base
        ticked = [item for item in self.items.values() if self.is_visible(item)]
        scans = [base, *(item for item in ticked if item.is_scan and not item.is_labels)]
        items = [item for item in ticked if not item.is_labels or any(self.outlines(item, scan) for scan in scans)]

        def height(item: Item) -> tuple[bool, ...]:
            return (
                item is not base,
                item.is_coded,
                self.scan_of(item) is not base,
                item.volume.kind is Kind.MAP,
                item.baseline is not None,
            )

        return sorted(items, key=height)

    @property
    def visits_on_show(self) -> list[Visit]:
        """The visits that have something in the views, from the bottom up."""
        visits = [self.visit_of(item) for item in self.drawn if self.visit_of(item) or not item.is_labels]
        return list(dict.fromkeys(visits)) or [self.base.volume.visit]

    def visits_text(self) -> str:
        """The date of what is in the active view, such as `2026-03-02, with 2024-11-20 on top`."""
        bottom, *above = dict.fromkeys(visit.title for visit in self.visits_on_show)
        return f"{bottom}, with {' and '.join(above)} on top" if above else bottom

    @property
    def frames(self) -> int:
        """The most frames that any visible item has."""
        return max((item.volume.frames for item in self.drawn), default=1)

    @property
    def compared(self) -> Item | None:
        """The restored image that a wipe, flicker or difference applies to."""
        base = self.base
        if base.missing:
            return None
        for item in reversed(self.drawn):
            if item is not base and item.complete and self.window_owner(item) is base:
                return item
        return None

    @property
    def editable(self) -> Item | None:
        """The labels that the brush paints on: the selected ones, else the topmost."""
        labels = [item for item in self.drawn if item.is_labels and item.complete and self.outlines(item, self.base)]
        if self.selected in labels:
            return self.selected
        return labels[-1] if labels else None

    @property
    def windowed(self) -> Item:
        """The item whose window a drag changes."""
        return self.window_owner(self.base if self.selected.is_coded else self.selected)

    @property
    def in_front(self) -> Item:
        """What Save and Export take: the selected item or, while a scan is selected, its topmost result on show."""
        selected = self.selected
        results = [item for item in self.drawn if not item.is_scan and self.scan_of(item) is selected]
        return results[-1] if results else selected
