"""Making and correcting label maps by hand."""

from dataclasses import replace

import numpy as np

from mrigui.errors import UserError
from mrigui.files import unused
from mrigui.scans.geometry.sections import Plane
from mrigui.scans.labels import MAX_LABEL, as_label_map
from mrigui.scans.measures.structures import structures
from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import Array
from mrigui.workspace.display import Look
from mrigui.workspace.edits import Edit
from mrigui.workspace.items import Item, Role
from mrigui.workspace.patient import NAME_SEPARATOR, OpenPatient
from mrigui.workspace.workspace import Workspace


def start_labels(workspace: Workspace, patient: OpenPatient, scan: Item, as_regions: bool = False) -> Item:
    """Add empty labels on a scan's grid. Regions for measuring are outlined, and leave the selection as it is."""
    volume = scan.volume.derive(np.zeros(scan.volume.shape, np.uint16), "labels", Kind.LABELS)
    name = patient.free_name(f"{scan.name}{NAME_SEPARATOR}drawn labels")
    labels = Item(name, replace(volume, labels={1: "label 1"}), Role.DRAWING, made_from=(scan.id,))
    looks = {labels.id: replace(Look.first(labels), outlined=as_regions)}
    workspace.edit(Edit("new labels", patient.id, [labels], looks=looks), select=None if as_regions else labels.id)
    if as_regions:
        workspace.set_visible([labels.id], True)
    return labels


def treat_as_labels(workspace: Workspace, patient: OpenPatient, scan: Item) -> None:
    """Take a scan's values for labels. Raises `UserError` if they cannot be."""
    volume = as_label_map(scan.checked().volume)
    if volume is None:
        raise UserError(f"{scan.name} cannot be labels: those are a 3D volume of whole numbers.")
    if patient.has_descendants(scan):
        raise UserError(f"{scan.name} has results that were made from it as an image: remove those first.")
    workspace.edit(Edit("treating as labels", patient.id, [scan.revised(volume=volume)]), select=scan.id)


def name_label(workspace: Workspace, patient: OpenPatient, labels: Item, value: int, name: str) -> None:
    """Name one label. The name gets a number if another label has it already."""
    names = {each.value: each.name for each in structures(labels.volume) if each.value != value}
    names[value] = unused(name.strip() or f"label {value}", [*names.values(), "background"])
    volume = replace(labels.volume, labels=dict(sorted(names.items())))
    workspace.edit(Edit("naming a label", patient.id, [labels.revised(volume=volume, edited=True)]))


def add_label(workspace: Workspace, patient: OpenPatient, labels: Item) -> None:
    """Add a label after the last one, and give it to the brush."""
    highest = max((each.value for each in structures(labels.volume)), default=0)
    value = min(MAX_LABEL, highest + 1)
    workspace.set_brush(replace(workspace.brush, label=value))
    name_label(workspace, patient, labels, value, "")


def voxels_under_brush(volume: Volume, plane: Plane, start: Array, end: Array, radius: float) -> Array:
    """The indices of the voxels that the plane cuts within `radius` mm of a line in it.

    The voxel at the line's end is always among them, so that the smallest brush still paints.
    """
    end_indices = volume.to_index(np.array([start, end]))
    reach = radius / volume.spacing + 1
    low = np.clip(end_indices.min(0) - reach, 0, volume.shape).astype(int)
    high = np.clip(end_indices.max(0) + reach + 1, 0, volume.shape).astype(int)
    indices = np.indices(high - low).reshape(3, -1).T + low

    offsets = plane.project(volume.to_world(indices) - start)
    in_plane = offsets[:, :2]
    line = plane.project(end - start)[:2]
    share_along_line = np.clip(in_plane @ line / max(line @ line, 1e-12), 0, 1)
    is_near = np.linalg.norm(in_plane - share_along_line[:, None] * line, axis=1) <= radius

    depths = offsets[:, 2]
    half_thickness = np.abs(plane.axes[2] @ volume.affine[:3, :3]).sum() / 2
    is_cut = (depths > -half_thickness) & (depths <= half_thickness)
    is_at_end = (indices == np.floor(end_indices[1] + 0.5)).all(1)
    return np.asarray(indices[(is_near & is_cut) | is_at_end])
