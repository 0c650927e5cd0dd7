"""Laying out the views as a routine says, and marking its key images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from nibabel.affines import apply_affine

from mrigui.scans.geometry.sections import acquired_view
from mrigui.scans.measures.figures import world_point
from mrigui.scans.measures.finding import Finding, FindingKind
from mrigui.scans.measures.findings import findings_of
from mrigui.scans.measures.findings_text import with_side
from mrigui.scans.measures.structures import point_in
from mrigui.scans.voxels import Array
from mrigui.workflow.routines.library import Question
from mrigui.workflow.routines.routine import LESIONS, SCANS, KeyImages
from mrigui.workspace import selection
from mrigui.workspace.display import Focus, Viewport
from mrigui.workspace.items import Item
from mrigui.workspace.mark_edits import MarkEdit
from mrigui.workspace.marks import KeyImage, Mark
from mrigui.workspace.patient import OpenPatient
from mrigui.workspace.reading.hanging import hang_items
from mrigui.workspace.workspace import Workspace


@dataclass(frozen=True)
class Made:
    """The outputs of one of a step's jobs, the main one first, and the scans that it ran on."""

    step: str
    scans: Sequence[Item]
    outputs: Sequence[Item]


class _Spot(NamedTuple):
    """A place to show, in the world of the item `within`."""

    title: str
    position: Array
    within: Item


def arrange(workspace: Workspace, patient_id: str, question: Question, made: Sequence[Made]) -> list[str]:
    """Show a routine's results, and return a note on each thing that it names and that is not there."""
    routine = question.routine
    labels = [item for item in _named(routine.views.labels, made) if item.is_labels]
    shown = _named(routine.views.show, made) or [made[0].outputs[0]]
    spots = [_spots(images, labels[0] if labels else None, shown[0]) for images in routine.key_image]
    first_spot = next((spot for of_images in spots for spot in of_images), None)
    if workspace.patient and workspace.patient.id == patient_id:  # never change the views of another patient
        _show(workspace, question, shown, labels, first_spot)

    patient = workspace.patients[patient_id]
    keys = [
        key
        for images, its_spots in zip(routine.key_image, spots, strict=True)
        for key in _key_images(patient, images, its_spots, _named(images.show, made), labels)
    ]
    # Asking again replaces the key images of the time before.
    prefix = f"{question.name}, key image "
    marks: dict[str, Mark | None] = {key.id: None for key in patient.key_images if key.id.startswith(prefix)}
    marks |= {f"{prefix}{number}": replace(key, id=f"{prefix}{number}") for number, key in enumerate(keys)}
    if marks:
        workspace.edit(MarkEdit("marking key images", patient_id, marks=marks))
    return list(_unknown_names(question, made, labels))


def _named(entries: Sequence[str], made: Sequence[Made]) -> list[Item]:
    """The items that entries such as `brain`, `change.earlier` and `tumour.scans` stand for."""
    items: list[Item] = []
    for entry in entries:
        step, _, output = entry.partition(".")
        jobs = [each for each in made if each.step == step]
        if output == SCANS:
            items += jobs[0].scans if jobs else ()
        elif output:
            items += [item for job in jobs for item in job.outputs if item.volume.name == output]
        else:
            items += [job.outputs[0] for job in jobs]
    return list(dict.fromkeys(items))


def _show(
    workspace: Workspace, question: Question, shown: Sequence[Item], labels: Sequence[Item], spot: _Spot | None
) -> None:
    assert workspace.patient is not None
    views = question.routine.views
    patient_id = workspace.patient.id
    hang_items(workspace, patient_id, shown if len(shown) > 1 else (), views.plane)
    workspace.select(shown[0])
    all_labels = [item.id for item in workspace.patient.items.values() if item.is_labels]
    workspace.set_visible(all_labels, False)
    workspace.set_visible([item.id for item in labels], True)
    for item in labels:
        look = workspace.patient.look_of(item)
        workspace.set_look(item, replace(look, outlined=True, opacity=1.0) if views.contours else look)
    if spot:
        workspace.move_to(spot.position, within=spot.within)


def _spots(images: KeyImages, labels: Item | None, first_shown: Item) -> list[_Spot]:
    """Where a routine's key images are taken. If there is nothing to show, that is the middle of the scan."""
    spots = []
    values = [value for value, name in labels.volume.labels.items() if name == images.at] if labels else []
    if labels and values and images.at not in labels.found.get("regions", ()):  # a plain label needs no measuring
        position = point_in(labels.volume, *values)
        if position is not None:
            spots.append(_Spot(images.at, position, labels))
    elif labels and images.at:
        findings = findings_of(labels.volume, labels.found)
        named = [each for each in findings.regions if each.name == images.at]
        for finding in findings.lesions[: images.most] if images.at == LESIONS else named[:1]:
            position = finding.diameters.longest.middle if finding.diameters else finding.position
            if position is not None:
                spots.append(_Spot(_title_of(finding), position, labels))
    return spots or [_Spot("", first_shown.volume.centre, first_shown)]


def _title_of(finding: Finding) -> str:
    """A caption with no number in it, since the user may correct the labels afterwards."""
    name = finding.name.rpartition(" ")[0] if finding.kind is FindingKind.LESION else finding.name
    return with_side(name, finding.side)


def _key_images(
    patient: OpenPatient, images: KeyImages, spots: Sequence[_Spot], items: Sequence[Item], labels: Sequence[Item]
) -> Iterator[KeyImage]:
    for spot in spots:
        for item in items:
            plane = images.plane or acquired_view(spot.within.volume)
            viewport = selection.viewport_for(patient, item, plane)
            base = patient.items[viewport.base]
            is_registered = patient.alignments_from(patient.visit_of(base))
            if not (is_registered or patient.visit_of(base).may_be(patient.visit_of(spot.within))):
                continue  # the place is not known in that visit
            outlines = [each.id for each in labels if patient.outlines(each, base)]
            position = apply_affine(patient.matrix_between(spot.within, base), spot.position)
            output = "" if item.is_scan or item.is_labels else f" ({item.volume.name})"
            yield KeyImage(
                name=(spot.title or "The middle of the scan") + output,
                viewport=Viewport(base.id, (*viewport.layers, *outlines), plane),
                position=world_point(position),
                looks={each: patient.display.looks[each] for each in outlines},
                focus=Focus(world_point(position), images.span) if images.span and spot.title else None,
            )


def _unknown_names(question: Question, made: Sequence[Made], labels: Sequence[Item]) -> Iterator[str]:
    """Say which outputs and structures are misspelt, which only their models' results show."""
    for step in dict.fromkeys(each.step for each in made):
        outputs = dict.fromkeys(item.volume.name for each in made if each.step == step for item in each.outputs)
        entries = [entry for entry in dict.fromkeys(question.routine.entries()) if entry.startswith(f"{step}.")]
        for entry in entries:
            if entry.partition(".")[2] not in (SCANS, *outputs):
                yield f"{entry} is not shown, since that step of {question.name} gave only {', '.join(outputs)}."
    if labels:
        known = {"", LESIONS, *labels[0].volume.labels.values(), *labels[0].found.get("regions", ())}
        for images in question.routine.key_image:
            if images.at not in known:
                yield f"{question.name} asks for a key image at {images.at}, and the labels have no such structure."
