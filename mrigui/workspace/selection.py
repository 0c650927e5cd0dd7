"""The rules for what comes into view, and what leaves it, when an item is selected or the items change."""

from collections.abc import Iterable
from dataclasses import replace

from mrigui.scans.geometry.sections import value_at
from mrigui.scans.volume import Kind
from mrigui.workspace.display import Viewport
from mrigui.workspace.items import Item
from mrigui.workspace.patient import OpenPatient


def first_base(items: Iterable[Item]) -> Item:
    """The scan to put at the bottom: the first that is not labels, if there is one."""
    scans = [item for item in items if item.is_scan]
    return next((scan for scan in scans if not scan.is_labels), scans[0])


def selecting(patient: OpenPatient, item: Item) -> OpenPatient:
    """The patient with this item selected and on show.

    A viewport that shows it already becomes the active one, or else one that has its scan.
    """

    def unfitness(view: OpenPatient) -> tuple[bool, ...]:
        is_covered = item.is_scan and any(not each.is_scan and not each.is_labels for each in view.drawn)
        return _needs_another_base(view, item), item not in view.drawn and not item.is_labels, is_covered

    best = min([patient, *map(patient.in_viewport, range(len(patient.display.viewports)))], key=unfitness)
    return selecting_here(patient if _needs_another_base(best, item) else best, item)


def viewport_for(patient: OpenPatient, item: Item, plane: str) -> Viewport:
    """A viewport that shows just this item, over its scan if it has one."""
    bare = patient.seen_through(Viewport(_scan_under(patient, item).id))
    return selecting_here(bare, item).as_viewport(plane)


def selecting_here(patient: OpenPatient, item: Item) -> OpenPatient:
    """The patient with this item selected, and on show in the active viewport.

    A scan that was not on show replaces the one that was. Labels and ticked scans go on top of it.
    """
    if _needs_another_base(patient, item):
        patient = _with_base(patient, _scan_under(patient, item))
    visible = set(patient.display.visible)
    if item.volume.kind is Kind.STEPS and item.complete:
        visible = _with_image_of_each_step(patient, item, visible)
    elif not item.is_scan:
        visible -= {other.id for other in _over_same_scan(patient, item) if _would_hide(other, item)}
    visible |= {item.id, patient.display.base}
    if baseline := patient.baseline_of(item):
        visible.add(baseline.id)
    return showing(replace(patient, display=replace(patient.display, selected=item.id)), visible)


def with_viewport(patient: OpenPatient, viewport: Viewport) -> OpenPatient:
    """The patient with other content in the active viewport."""
    active = patient.display.active
    viewports = tuple(viewport if place == active else each for place, each in enumerate(patient.viewports))
    return with_crosshair_inside(with_fitting_display(patient.seen_through(viewport, viewports, active)))


def with_crosshair_inside(patient: OpenPatient) -> OpenPatient:
    """The patient with the crosshair in the middle of the scan at the bottom, if it missed that."""
    if value_at(patient.base.volume, patient.display.position) is None:
        patient = replace(patient, display=replace(patient.display, position=patient.base.volume.centre))
    return patient


def showing(patient: OpenPatient, visible: Iterable[str]) -> OpenPatient:
    """The patient with just these items on show, at a frame that they have."""
    patient = replace(patient, display=replace(patient.display, visible=frozenset(visible)))
    frame = min(patient.display.frame, patient.frames - 1)
    return replace(patient, display=replace(patient.display, frame=frame))


def with_fitting_display(patient: OpenPatient) -> OpenPatient:
    """The patient with a display that fits its items again, after some were removed or became labels."""
    display = patient.display
    base = patient.items.get(display.base)
    if base is None or base.is_labels:
        base = first_base([base, *patient.scans] if base else patient.scans)
    selected = patient.items.get(display.selected, base)
    visible = display.visible.intersection(patient.items)
    viewports = tuple(_fitting_viewport(patient, viewport, base) for viewport in display.viewports)
    fitting = replace(patient.display_on(base), selected=selected.id, visible=visible, viewports=viewports)
    patient = replace(patient, display=fitting)
    if base.id != display.base:
        patient = _with_base(patient, base)
    if base.id != display.base or selected.id != display.selected:
        return selecting_here(patient, selected)
    return showing(patient, visible)


def _fitting_viewport(patient: OpenPatient, viewport: Viewport, spare: Item) -> Viewport:
    base = patient.items.get(viewport.base)
    if base is None or base.is_labels:
        return Viewport(spare.id, plane=viewport.plane)
    return replace(viewport, layers=tuple(item_id for item_id in viewport.layers if item_id in patient.items))


def _scan_under(patient: OpenPatient, item: Item) -> Item:
    """The scan to show an item on. For a label file, that is the first image that it outlines, if there is one."""
    scan = patient.scan_of(item)
    images = (each for each in patient.scans if not each.is_labels and patient.outlines(scan, each))
    return next(images, scan) if scan.is_labels else scan


def _needs_another_base(patient: OpenPatient, item: Item) -> bool:
    if item.is_labels:
        return not patient.outlines(item, patient.base)
    if item.is_scan:
        return not (item is patient.base or patient.is_visible(item))
    return not _belongs_over(patient, item, patient.base)


def _belongs_over(patient: OpenPatient, result: Item, scan: Item) -> bool:
    """Whether a result was made from this scan, alone or as one of a model's channels of the same visit."""
    if not patient.visit_of(result).may_be(patient.visit_of(scan)):
        return patient.scan_of(result) is scan
    has_channels = result.computation is not None and bool(result.computation.channels)
    inputs = result.made_from if has_channels else result.made_from[:1]
    return any(patient.scan_of(patient.items[input_id]) is scan for input_id in inputs)


def _with_base(patient: OpenPatient, scan: Item) -> OpenPatient:
    """Put a scan at the bottom, and hide the one that was there with its results. Labels stay ticked."""
    results = [item for item in patient.drawn if not item.is_scan and not item.is_labels]
    foreign = {item.id for item in results if not _belongs_over(patient, item, scan)}
    replaced = set() if patient.base.is_labels else {patient.base.id}
    display = patient.display_on(scan)
    visible = (display.visible - foreign - replaced) | {scan.id}
    return with_crosshair_inside(replace(patient, display=replace(display, visible=visible)))


def _over_same_scan(patient: OpenPatient, item: Item) -> list[Item]:
    scan = patient.scan_of(item)
    return [other for other in patient.items.values() if not other.is_scan and patient.scan_of(other) is scan]


def _would_hide(other: Item, item: Item) -> bool:
    """Whether one result would cover another, or be mistaken for it."""
    if other.computation and other.computation.region:
        return False  # labels from a box, such as one side of the head, go well beside others
    covers_images = other.volume.kind is Kind.MAP and item.volume.kind is Kind.IMAGE
    return covers_images or other.volume.kind in (item.volume.kind, Kind.STEPS)


def _with_image_of_each_step(patient: OpenPatient, steps: Item, visible: set[str]) -> set[str]:
    """Each step's actions go over the image that they left, and over nothing else."""
    results = _over_same_scan(patient, steps)
    in_step = {
        result.id
        for result in results
        if result.computation is steps.computation and result.volume.steps == steps.volume.steps
    }
    return (visible - {result.id for result in results}) | in_step
