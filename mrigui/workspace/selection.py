"""The rules for what comes into view, and what leaves it, when an item is selected or the items change."""

from collections.abc import Iterable
from dataclasses import replace

from mrigui.scans.geometry.sections import value_at
from mrigui.scans.volume import Kind
from mrigui.workspace.items import Item
from mrigui.workspace.patient import OpenPatient


def first_base(items: Iterable[Item]) -> Item:
    """The scan to put at the bottom: the first that is not labels, if there is one."""
    scans = [item for item in items if item.is_scan]
    return next((scan for scan in scans if not scan.is_labels), scans[0])


def selecting(patient: OpenPatient, item: Item) -> OpenPatient:
    """The patient with this item selected and on show.

    A scan that was not on show replaces the one that was. Labels and ticked scans go on top of it.
    """
    if _needs_another_base(patient, item):
        patient = _with_base(patient, patient.scan_of(item))
    visible = set(patient.display.visible)
    if item.volume.kind is Kind.STEPS and item.complete:
        visible = _with_image_of_each_step(patient, item, visible)
    elif not item.is_scan:
        visible -= {other.id for other in _over_same_scan(patient, item) if _would_hide(other, item)}
    visible |= {item.id, patient.display.base}
    if baseline := patient.baseline_of(item):
        visible.add(baseline.id)
    return showing(replace(patient, display=replace(patient.display, selected=item.id)), visible)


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
    patient = replace(patient, display=replace(display, base=base.id, selected=selected.id, visible=visible))
    if base.id != display.base:
        patient = _with_base(patient, base)
    if base.id != display.base or selected.id != display.selected:
        return selecting(patient, selected)
    return showing(patient, visible)


def _needs_another_base(patient: OpenPatient, item: Item) -> bool:
    if item.is_scan:
        return not (item is patient.base or item.is_labels or patient.is_visible(item))
    return not _belongs_over(patient, item, patient.base)


def _belongs_over(patient: OpenPatient, result: Item, scan: Item) -> bool:
    """Whether a result was made from this scan, alone or as one of a model's channels."""
    has_channels = result.computation is not None and bool(result.computation.channels)
    inputs = result.made_from if has_channels else result.made_from[:1]
    return any(patient.scan_of(patient.items[input_id]) is scan for input_id in inputs)


def _with_base(patient: OpenPatient, scan: Item) -> OpenPatient:
    """Put a scan at the bottom, and hide the one that was there with its results."""
    display = patient.display
    foreign = {item.id for item in patient.drawn if not item.is_scan and not _belongs_over(patient, item, scan)}
    visible = (display.visible - foreign - {display.base}) | {scan.id}
    is_inside = value_at(scan.volume, display.position) is not None
    position = display.position if is_inside else scan.volume.centre
    return replace(patient, display=replace(display, base=scan.id, visible=visible, position=position))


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
