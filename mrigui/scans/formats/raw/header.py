"""The ISMRMRD XML header, which fastMRI's files carry too."""

from __future__ import annotations

from dataclasses import dataclass, replace
from xml.etree import ElementTree

import numpy as np

from mrigui.errors import UserError
from mrigui.scans.formats.nifti import person_name
from mrigui.scans.volume import Patient, Volume
from mrigui.scans.voxels import Array

_TAGS_BY_SIDECAR_FIELD = {"RepetitionTime": "TR", "EchoTime": "TE", "InversionTime": "TI"}
_SAME_FIELD_OF_VIEW = 0.97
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

    def refuse_unsupported(self, source: object, is_3d: bool) -> None:
        """Raise `UserError` unless the data is 2D and Cartesian."""
        trajectory = (self.encoding.findtext("trajectory") or "cartesian").strip()
        if trajectory.lower() != "cartesian":
            kind = f"non-Cartesian k-space (its trajectory is {trajectory:.40})"
        elif is_3d:
            kind = "3D-encoded k-space"
        else:
            return
        raise UserError(f"{source} is {kind}, and only 2D Cartesian data can be reconstructed.")

    @property
    def encoded_matrix(self) -> Array:
        """The size of k-space along readout, phase and partitions, with 0 for what is not given."""
        return self._sizes("encodedSpace/matrixSize")

    @property
    def centre_line(self) -> int | None:
        """The phase-encoding step that passes through the centre of k-space, if it is given."""
        return int(self.encoding.findtext("encodingLimits/kspace_encoding_step_1/center") or 0) or None

    @property
    def calibrates_separately(self) -> bool:
        """Whether the calibration lines are a scan of their own, and no part of the image's k-space."""
        mode = (self.encoding.findtext("parallelImaging/calibrationMode") or "").strip()
        return mode in ("separate", "external")

    def crop(self, matrix: tuple[int, ...], grown: Array | float = 1.0) -> tuple[int, int]:
        """How many pixels to keep along readout and phase, of an image of size `matrix`.

        `grown` is that size over the size that the header expects.
        """
        asked_for = np.round(self._sizes("reconSpace/matrixSize")[:2] * grown)
        kept = np.minimum(matrix, asked_for)
        kept = np.where(kept > 0, kept, matrix)
        encoded_mm = self._sizes("encodedSpace/fieldOfView_mm")[:2]
        wanted_mm = self._sizes("reconSpace/fieldOfView_mm")[:2]
        if (encoded_mm > 0).all() and (wanted_mm > 0).all():
            # A scanner that interpolates asks for more pixels than its field of view has here.
            in_view = np.ceil(wanted_mm / encoded_mm * matrix)
            kept = np.where(in_view < _SAME_FIELD_OF_VIEW * kept, in_view, kept)
        return int(kept[0]), int(kept[1])

    def spacing(self, matrix: tuple[int, ...]) -> Array | None:
        """The voxel size in millimetres of an image of size `matrix`, or None if the field of view is not given."""
        spacing = self._sizes("encodedSpace/fieldOfView_mm") / (*matrix, 1)
        return spacing if (np.isfinite(spacing) & (spacing > 0)).all() else None

    def describing(self, volume: Volume) -> Volume:
        """The volume with the header's sequence times, patient and date."""
        acquisition = {}
        for field, tag in _TAGS_BY_SIDECAR_FIELD.items():
            milliseconds = float(self._text(f"sequenceParameters/{tag}") or 0)
            if milliseconds > 0:
                acquisition[field] = milliseconds / 1000
        patient = Patient(
            id=self._text("subjectInformation/patientID"),
            name=person_name(self._text("subjectInformation/patientName")),
        )
        study_date = self._text("studyInformation/studyDate")
        return replace(volume, acquisition=acquisition, patient=patient, study_date=study_date)

    def _sizes(self, path: str) -> Array:
        """The x, y and z under a path such as `reconSpace/matrixSize`, with 0 for what is not given."""
        return np.array([float(self.encoding.findtext(f"{path}/{axis}") or 0) for axis in "xyz"])

    def _text(self, path: str) -> str:
        return (self.root.findtext(path) or "").strip()
