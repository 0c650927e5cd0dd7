"""An open patient: their studies and items, and how those are shown."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from mrigui.files import file_safe
from mrigui.scans.case import Case
from mrigui.scans.visits import Visit
from mrigui.scans.volume import Kind, Patient, Volume
from mrigui.workspace.choices import Choices
from mrigui.workspace.display import Display, Look, Window
from mrigui.workspace.items import Item, new_id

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

    @property
    def studies(self) -> list[Study]:
        """The latest first. Scans that do not say which visit they are of form a study of their own, the last."""
        by_visit: dict[Visit, list[Item]] = {}
        for item in self.items.values():
            by_visit.setdefault(self.scan_of(item).volume.visit, []).append(item)
        return [Study(visit, tuple(by_visit[visit])) for visit in sorted(by_visit, reverse=True)]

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

    def is_visible(self, item: Item) -> bool:
        return item.id in self.display.visible

    def look_of(self, item: Item) -> Look:
        return self.display.looks[item.id]

    def window_owner(self, item: Item) -> Item:
        """The item whose window this one is shown in: itself, or the source that it restores."""
        return next(each for each in self.line_of(item) if self.look_of(each).window)

    def window_of(self, item: Item) -> Window:
        window = self.look_of(item).window or self.look_of(self.window_owner(item)).window
        assert window is not None
        return window

    @property
    def drawn(self) -> list[Item]:
        """The visible items from the bottom up: the scan, its restorations, other images, then labels."""
        base = self.base

        def height(item: Item) -> tuple[bool, ...]:
            return (
                item is not base,
                item.is_coded,
                self.scan_of(item) is not base,
                item.volume.kind is Kind.MAP,
                item.baseline is not None,
            )

        return sorted(filter(self.is_visible, self.items.values()), key=height)

    @property
    def visits_on_show(self) -> list[Visit]:
        """The visits that have something in the views, from the bottom up."""
        return list(dict.fromkeys(item.volume.visit for item in self.drawn)) or [self.base.volume.visit]

    def visits_text(self) -> str:
        """The date of what is in the views, such as `2026-03-02, with 2024-11-20 on top`."""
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
        labels = [item for item in self.drawn if item.is_labels and item.complete]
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
