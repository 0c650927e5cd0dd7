"""Which slices a view goes through."""

from dataclasses import dataclass

import numpy as np

from mrigui.scans.geometry.sections import Cut, Plane, basis_of
from mrigui.scans.voxels import Array
from mrigui.workspace.display import Options
from mrigui.workspace.patient import OpenPatient
from mrigui.workspace.reading.priors import guide_of


@dataclass(frozen=True)
class Slicing:
    """A view's plane and slices, in the world of its scan."""

    cut: Cut
    box: Cut
    """The cut whose extent the view fits. A registered prior is framed as the later scan is."""
    is_guided: bool
    """Whether the slices are those of a later scan, and lie between the scan's own."""

    @classmethod
    def of(cls, patient: OpenPatient, view: str, options: Options) -> "Slicing":
        """Follow the scan's own slices or, for a registered prior, those of the later scan."""
        guide = guide_of(patient, patient.base)
        leading = patient.placed(guide or patient.base)
        plane = Plane.of(view, np.eye(3) if options.patient_axes else basis_of(leading), options.radiological)
        # A result with other slices than its source is gone through by its own.
        own = Cut.of((patient.compared or patient.base).volume, plane)
        if not guide:
            return cls(own, own, is_guided=False)
        later = Cut.of(leading, plane)
        return cls(own.in_slices_of(later), later, is_guided=True)

    @property
    def middle(self) -> Array:
        """The world position in the middle of `box`."""
        return self.box.plane.to_world(self.box.low + self.box.size / 2)

    def depth_at(self, position: Array) -> float:
        """The depth to show. A guided view keeps to the middle of the later scan's slice, so that the two match."""
        depth = self.cut.plane.depth_at(position)
        return self.cut.depth_of(self.cut.slice_at(depth)) if self.is_guided else depth
