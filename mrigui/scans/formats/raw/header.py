"""The ISMRMRD XML header, which fastMRI's files carry too."""

from __future__ import annotations

from dataclasses import dataclass, replace
from xml.etree import ElementTree

import numpy as np

from mrigui.errors import UserError
from mrigui.scans.formats.nifti import person_name
from mrigui.scans.volume import Patient, Volume
from mrigui.scans.voxels import Array

SAME_FIELD_OF_VIEW = 0.97
"""A field of view that is at least this share of another differs from it only by rounding."""


@dataclass(frozen=True)
class Header:
    """A parsed header, with the one of its encoding spaces that is being read."""

    root: ElementTree.Element
    encoding: ElementTree.Element

    @classmethod
    def parse(cls, stored: Array | bytes, encoding: int = 0) -> Header:
        """Parse the XML as HDF5 stores it, and pick the encoding space of this number."""
        root = ElementTree.fromstring(np.ravel(stored)[0])
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]  # without its namespace
        return cls(root, root.findall("encoding")[encoding])

    def refuse_unsupported(
        self,
        source: object,
    ) -> None:
        """Raise `UserError` unless the data is Cartesian, with one slice or slab at a time."""
        trajectory = (self.encoding.findtext("trajectory") or "cartesian").strip()
        if trajectory.lower() != "cartesian":
            kind = f"non-Cartesian k-space (its trajectory is {trajectory:.40})"
        elif "EPI" in (self.encoding.findtext("trajectoryDescription/identifier") or ""):
            kind = "echo-planar (EPI) k-space"
        elif float(self.encoding.findtext("parallelImaging/multiband/multiband_factor") or 1) > 1:
            kind = "multiband k-space, with several slices on top of each other"
        else:
            return
        raise UserError(f"{source} is {kind}, and only plain Cartesian data can be reconstructed.")

    @property
    def encoded_matrix(self) -> Array:
        """The size of k-space along readout, phase and partitions, with 0 for what is not given."""
        return self._sizes("encodedSpace/matrixSize")

    @property
    def centre_line(self) -> int | None:
        """The phase-encoding step that passes through the centre of k-space, if it is given."""
        return int(self.encoding.findtext("encodingLimits/kspace_encoding_step_1/center") or 0) or None

    @property
    def centre_partition(self) -> int | None:
        """The partition that passes through the centre of k-space, if it is given."""
        return int(self.encoding.findtext("encodingLimits/kspace_encoding_step_2/center") or 0) or None

    @property
    def slab_mm(self) -> float:
        """The field of view of k-space across the partitions, or 0 if it is not given."""
        return float(self._sizes("encodedSpace/fieldOfView_mm")[2])

    @property
    def slab_share_kept(self) -> float:
        """The share of that field of view which the image is to have. The rest is slice oversampling."""
        for name in ("fieldOfView_mm", "matrixSize"):
            encoded = self._sizes(f"encodedSpace/{name}")[2]
            wanted = self._sizes(f"reconSpace/{name}")[2]
            if encoded > 0 and wanted > 0:
                return min(1.0, float(wanted / encoded))
        return 1.0

    @property
    def calibration_mode(self) -> str:
        """How the calibration lines were measured, such as `embedded` or `separate`, if it is given."""
        return (self.encoding.findtext("parallelImaging/calibrationMode") or "").strip()

    @property
    def diffusion_counter(self) -> str:
        """The encoding counter that numbers the diffusion weightings, if there is one."""
        return self._text("sequenceParameters/diffusionDimension")

    @property
    def encoded_mm(self) -> Array:
        """The field of view of k-space along readout and phase, with 0 for what is not given."""
        return np.asarray(self._sizes("encodedSpace/fieldOfView_mm")[:2] * (2 if self._omits_oversampling else 1, 1))

    @property
    def _omits_oversampling(self) -> bool:
        """Whether the readout has twice the image's samples, though one field of view is given for both."""
        encoded_mm = self._sizes("encodedSpace/fieldOfView_mm")[0]
        is_doubled = self.encoded_matrix[0] == 2 * self._sizes("reconSpace/matrixSize")[0]
        return bool(is_doubled and encoded_mm == self._wanted_mm[0] > 0)

    @property
    def _wanted_mm(self) -> Array:
        """The field of view of the image along readout and phase, with 0 for what is not given."""
        return self._sizes("reconSpace/fieldOfView_mm")[:2]

    @property
    def _gives_fields_of_view(self) -> bool:
        return bool((self.encoded_mm > 0).all() and (self._wanted_mm > 0).all())

    @property
    def full_matrix(self) -> Array:
        """The size of k-space along readout and phase that has the resolution which the image is to have."""
        matrix = self._sizes("reconSpace/matrixSize")[:2]
        if self._gives_fields_of_view:
            matrix = np.round(matrix * self.encoded_mm / self._wanted_mm)
        return np.asarray(np.maximum(matrix, self.encoded_matrix[:2]), int)

    def last(self, counter: str) -> int:
        """The highest value that an encoding counter is to reach, or 0 if it is not given."""
        return int(self.encoding.findtext(f"encodingLimits/{counter}/maximum") or 0)

    def listed(self, path: str) -> list[float]:
        """The values of a sequence parameter such as `TE`, in the header's order and units."""
        return [float((element.text or "").strip() or 0) for element in self.root.findall(f"sequenceParameters/{path}")]

    def crop(self, matrix: tuple[int, ...], grown: Array | float = 1.0) -> tuple[int, int]:
        """How many pixels to keep along readout and phase, of an image of size `matrix`.

        `grown` is that size over the size that the header expects.
        """
        asked_for = np.round(self._sizes("reconSpace/matrixSize")[:2] * grown)
        kept = np.minimum(matrix, asked_for)
        kept = np.where(kept > 0, kept, matrix)
        if self._gives_fields_of_view:
            # A scanner that resamples asks for another number of pixels than its field of view has here.
            in_view = np.minimum(matrix, np.ceil(self._wanted_mm / self.encoded_mm * matrix))
            is_same = np.minimum(in_view, kept) >= SAME_FIELD_OF_VIEW * np.maximum(in_view, kept)
            kept = np.where(is_same, kept, in_view)
        return int(kept[0]), int(kept[1])

    def spacing(self, matrix: tuple[int, ...]) -> Array | None:
        """The voxel size in millimetres of an image of size `matrix`, or None if the field of view is not given.

        The slice thickness is the image's. Siemens' converter enlarges that of k-space by the slice oversampling, which
        a 2D scan does not have.
        """
        thickness = self._sizes("reconSpace/fieldOfView_mm")[2] or self._sizes("encodedSpace/fieldOfView_mm")[2]
        spacing = np.append(self.encoded_mm / matrix, thickness)
        return spacing if (np.isfinite(spacing) & (spacing > 0)).all() else None

    def describing(self, volume: Volume) -> Volume:
        """The volume with the header's patient and date, and a note on what was assumed of its field of view."""
        patient = Patient(
            id=self._text("subjectInformation/patientID"),
            name=person_name(self._text("subjectInformation/patientName")),
        )
        described = replace(volume, patient=patient, study_date=self._text("studyInformation/studyDate"))
        if self._omits_oversampling:
            return described.noting("Its readout is taken to be oversampled twice, beyond the header's field of view.")
        return described

    def _sizes(self, path: str) -> Array:
        """The x, y and z under a path such as `reconSpace/matrixSize`, with 0 for what is not given."""
        return np.array([float(self.encoding.findtext(f"{path}/{axis}") or 0) for axis in "xyz"])

    def _text(self, path: str) -> str:
        return (self.root.findtext(path) or "").strip()
