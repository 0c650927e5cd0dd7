"""Hanging: choosing what each viewport shows."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from mrigui.scans.geometry.sections import VIEWS
from mrigui.scans.visits import Visit
from mrigui.scans.volume import Content, Kind
from mrigui.workspace import selection
from mrigui.workspace.display import VIEWPORT_COUNTS, Viewport
from mrigui.workspace.items import Item
from mrigui.workspace.patient import OpenPatient, Study
from mrigui.workspace.reading.priors import closest_match, prior_studies
from mrigui.workspace.workspace import Workspace

_CONTRAST_ORDER = ("T1", "T1c", "T2", "FLAIR", "DWI", "ADC", "PD")
_ORDER_FOR_CHANGE = ("FLAIR", "T1c", "T2", "T1", "DWI", "ADC", "PD")
"""Those that show lesions best come first, since only three fit beside their priors."""
_MOST_LOCALISER_SLICES = 3
_MOST = VIEWPORT_COUNTS[-1]


def hang_items(workspace: Workspace, patient_id: str, items: Sequence[Item], plane: str | None = None) -> None:
    """Give each item a viewport, row by row. A result lies over its scan. No items at all give the three planes.

    All are cut in one plane, by default that of the thickest slices. Spare viewports show the first items in the
    other planes, and items beyond the largest layout are left out.
    """
    patient = workspace.patients[patient_id]
    if not items:
        workspace.hang((), patient_id)
        return
    plane = plane or max(items, key=lambda item: item.volume.spacing.max()).acquired_view
    viewports = [selection.viewport_for(patient, item, plane) for item in items[:_MOST]]
    count = next(count for count in VIEWPORT_COUNTS if count >= len(viewports))
    workspace.hang(_filled_up(viewports, count), patient_id)
    workspace.set_visible([item.id for item in items if item.is_labels], True, patient_id)


def hang_study(workspace: Workspace, patient_id: str, wanted: Collection[Visit] = ()) -> None:
    """Hang the latest visit beside its prior, or else its contrasts side by side. One scan keeps its three planes.

    The prior is the last of those that are `wanted`, or else the last of all.
    """
    scans = _proposal(workspace.patients[patient_id], _MOST, wanted)
    if len(scans) > 1:
        hang_items(workspace, patient_id, scans)


def set_count(workspace: Workspace, count: int) -> None:
    """Change to so many viewports, or with 0 to the three planes. What the user has put on show stays."""
    patient = workspace.patient
    if not patient:
        return
    if not count:
        workspace.hang(())
        return
    shown = list(patient.viewports) or [patient.as_viewport(patient.base.acquired_view)]
    active = shown[patient.display.active]
    if count <= len(shown):
        kept = shown[:count] if active in shown[:count] else [active, *shown[: count - 1]]
        workspace.hang(kept, active=kept.index(active))
        return
    # Viewports that only repeat a scan in another plane make way for further scans.
    viewports = [each for each in shown if each.plane == shown[0].plane or each is active]
    visits = {patient.items[each.base].visit for each in shown}
    proposed = [Viewport(scan.id, plane=shown[0].plane) for scan in _proposal(patient, count, visits)]
    if set(viewports) <= set(proposed):
        viewports = proposed
    for scan_id in [*(each.base for each in proposed), *(scan.id for scan in _images(patient.scans))]:
        if all(each.base != scan_id for each in viewports):
            viewports.append(Viewport(scan_id, plane=shown[0].plane))
    viewports = _filled_up(viewports, count)
    workspace.hang(viewports, active=viewports.index(active))


def show_in(workspace: Workspace, place: int | None, item: Item) -> None:
    """Put an item in one viewport in place of what is there or, for None, in the three planes."""
    if place is not None:
        workspace.activate(place)
    assert workspace.patient is not None
    plane = workspace.patient.viewports[place].plane if place is not None else VIEWS[0]
    workspace.set_viewport(selection.viewport_for(workspace.patient, item, plane))
    workspace.select(item)


def _filled_up(viewports: Sequence[Viewport], count: int) -> list[Viewport]:
    """So many viewports: these, then these again in each of the other planes."""
    other_planes = [plane for plane in VIEWS if plane != viewports[0].plane]
    again = [replace(viewport, plane=plane) for plane in other_planes for viewport in viewports]
    if count == _MOST and len(viewports) == len(other_planes):  # a row for each, with its three planes
        return [replace(each, plane=plane) for each in viewports for plane in (each.plane, *other_planes)]
    return ([*viewports, *again] * count)[:count]


def _proposal(patient: OpenPatient, most: int, wanted: Collection[Visit]) -> list[Item]:
    """The scans to show of a study, row by row."""
    latest = next((study for study in patient.studies if _images(study.items)), None)
    if latest is None:
        return []
    earlier = sorted(prior_studies(patient), key=lambda study: study.visit not in wanted)
    prior = next((study for study in earlier if study != latest and _images(study.items)), None)
    if prior is None:
        return _one_of_each_contrast(latest.items, _CONTRAST_ORDER)[:most]
    pairs = _pairs(latest, prior)[: most // 2]
    if 2 * len(pairs) == _MOST:  # three columns, so each prior goes below its scan
        return [scan for row in zip(*pairs, strict=True) for scan in row]
    return [scan for pair in pairs for scan in pair]


def _pairs(latest: Study, prior: Study) -> list[tuple[Item, Item]]:
    """Each contrast that both visits have. If there is none, one scan of each."""
    earlier = _images(prior.items)
    scans = _one_of_each_contrast(latest.items, _ORDER_FOR_CHANGE) or _images(latest.items)[:1]
    pairs = [(scan, closest_match(scan, earlier)) for scan in scans]
    return [pair for pair in pairs if pair[0].contrast == pair[1].contrast] or pairs[:1]


def _images(items: Iterable[Item]) -> list[Item]:
    """The scans that are not labels, with localisers, phase images and earlier results last."""
    scans = [item for item in items if item.is_scan and not item.is_labels]
    return sorted(scans, key=lambda scan: not _is_for_reading(scan))


def _is_for_reading(scan: Item) -> bool:
    volume = scan.volume
    is_picture = volume.kind is Kind.IMAGE and volume.content in (Content.MAGNITUDE, Content.MAP)
    is_localiser = min(volume.shape) <= _MOST_LOCALISER_SLICES
    return is_picture and volume.oriented and not (is_localiser or volume.is_dicom_result)


def _one_of_each_contrast(items: Iterable[Item], order: Sequence[str]) -> list[Item]:
    """Of several scans of one contrast, an axial one is preferred, and then the one with the thinnest slices."""
    scans = list(filter(_is_for_reading, _images(items)))
    scans.sort(key=lambda scan: (scan.acquired_view != "axial", scan.volume.spacing.max()))
    best = {scan.contrast: scan for scan in reversed(scans)}
    return [best[contrast] for contrast in order if contrast in best]
