"""An item: one scan, result or label map of a patient, with what it was made from."""

import itertools
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

from mrigui.engine.parameter_maps import ParameterMaps
from mrigui.errors import UserError
from mrigui.scans.contrasts import contrast_of
from mrigui.scans.geometry.sections import acquired_view
from mrigui.scans.visits import Visit
from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import Region
from mrigui.workflow.provenance import Provenance, result_sidecar
from mrigui.workspace.sources import Source

_SEQUENCE = itertools.count()


def new_id() -> str:
    """An id that nothing else has, in this or any other workspace."""
    return uuid.uuid4().hex


class Role(StrEnum):
    """How an item came to be."""

    SCAN = "scan"
    """It was opened, from files or a PACS."""
    SIMULATION = "simulation"
    """It was simulated from another item, and stands as a scan of its own."""
    RESULT = "result"
    BASELINE = "baseline"
    """What a plain method gives, shown only for comparing a result with."""
    SYNTHESIS = "synthesis"
    """A contrast that was worked out from parameter maps."""
    DRAWING = "drawing"
    """Labels that the user started from nothing."""


@dataclass(frozen=True, eq=False)
class Computation:
    """One run of a model. All the items that it made share it."""

    provenance: Provenance
    job: tuple[str, ...]
    """The ids of the items that the model was given, in the order of the provenance's inputs."""
    channels: Mapping[str, str | Volume] = field(default_factory=dict)
    """For each of the model's channels: an item's id or, where that had to be resampled, the copy that was used."""
    region: Region | None = None
    """The part of the grid that the model looked at, if not all."""
    maps: ParameterMaps | None = None
    id: str = field(default_factory=new_id)


@dataclass(frozen=True, eq=False)
class Item:
    """One thing in a patient's list. It holds data only: `display` says how it is shown.

    A change makes a new `Item` with the same id, so hold on to the id and not to the item. The voxels of labels, and
    of an item that is not complete, are changed in place, each time under a new `revision`.
    """

    name: str = field(repr=False)
    """No other item of the patient has it."""
    volume: Volume
    role: Role
    made_from: tuple[str, ...] = ()
    """The ids of the items that went into it. It is listed under the first."""
    source: Source | None = None
    """For a scan: the files that it can be read from again."""
    computation: Computation | None = None
    saved_provenance: Provenance | None = None
    """For a result that was opened from its file, and so counts as a scan: what its sidecar says."""
    baseline: str | None = None
    """The id of the item that this result is compared with, in place of its scan."""
    complete: bool = True
    """False while it is still being computed."""
    edited: bool = False
    """Whether the user has changed its labels."""
    missing: bool = False
    """True for a scan of a saved workspace whose files were not found. Its voxels are blank."""
    id: str = field(default_factory=new_id)
    revision: str = field(default_factory=new_id)
    sequence: int = field(default_factory=_SEQUENCE.__next__)
    """Its place in the order in which items were made."""

    def revised(self, **changes: Any) -> "Item":
        """This item with other content."""
        return replace(self, revision=new_id(), **changes)

    def renamed(self, name: str) -> "Item":
        """This item under another name. A scan's volume gets it too, so that a model names what the list shows."""
        return replace(self, name=name, volume=replace(self.volume, name=name) if self.is_scan else self.volume)

    @property
    def is_scan(self) -> bool:
        """Whether it stands on its own, and does not lie over another item."""
        return self.role in (Role.SCAN, Role.SIMULATION)

    @cached_property
    def visit(self) -> Visit:
        """Its volume's visit, which is read from the header only once. `OpenPatient.visit_of` knows more of labels."""
        return self.volume.visit

    @cached_property
    def contrast(self) -> str | None:
        return contrast_of(self.volume)

    @cached_property
    def acquired_view(self) -> str:
        """The plane that shows its slices as they were measured."""
        return acquired_view(self.volume)

    @property
    def is_labels(self) -> bool:
        return self.volume.kind is Kind.LABELS

    @property
    def is_coded(self) -> bool:
        """Whether its values stand for names, and so are neither windowed nor smoothed."""
        return self.volume.kind in (Kind.LABELS, Kind.STEPS)

    @property
    def has_all_voxels(self) -> bool:
        """Whether all of its voxels are there, so that it can be saved or given to a model."""
        return self.complete and not self.missing

    def still_volume(self) -> Volume:
        """Its volume, copied if it is labels, since the user may paint on while it is written."""
        return replace(self.volume, voxels=self.volume.voxels.copy()) if self.is_labels else self.volume

    def checked(self) -> "Item":
        """This item, if it has all its voxels. Raises `UserError` with the reason if it has not."""
        if self.missing:
            raise UserError(f"{self.name} was not found: choose File > Find moved scans.")
        if not self.complete:
            raise UserError(f"{self.name} is still being computed.")
        return self

    @property
    def is_work(self) -> bool:
        """Whether it holds something that opening the scans again would not bring back."""
        computed = self.role in (Role.RESULT, Role.SIMULATION, Role.SYNTHESIS)
        return self.complete and (computed or self.edited)

    @property
    def provenance(self) -> Provenance | None:
        return self.computation.provenance if self.computation else self.saved_provenance

    @property
    def warnings(self) -> tuple[str, ...]:
        """Why it may be wrong, a sentence each."""
        return self.provenance.warnings if self.provenance else ()

    @property
    def found(self) -> Mapping[str, Any]:
        """What the model that made it worked out for itself."""
        return self.provenance.found if self.provenance else {}

    @property
    def maps(self) -> ParameterMaps | None:
        """The parameter maps that this is one of, or was made from."""
        return self.computation.maps if self.computation else None

    @property
    def shown_per_stored(self) -> float:
        """The factor from its values to those on screen. Times are seconds in files, and milliseconds on screen."""
        return 1000 if self.volume.unit == "s" else 1

    def sidecar(self) -> dict[str, Any]:
        """The content of the `.json` beside it, when it is saved as NIfTI."""
        fields = result_sidecar(self.provenance, self.volume) if self.provenance else dict(self.volume.acquisition)
        if self.edited:
            fields["EditedByHand"] = True
        return fields
