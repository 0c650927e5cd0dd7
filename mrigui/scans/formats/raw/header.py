"""The ISMRMRD XML header, which fastMRI's files carry too."""

from __future__ import annotations

from dataclasses import dataclass, replace
from xml.etree import ElementTree

import numpy as np

from mrigui.errors import UserError
from mrigui.scans.formats.nifti import person_name
from mrigui.scans.volume import Patient, Volume
from mrigui.scans.voxels import Array

_TIMES = {"RepetitionTime": "TR", "EchoTime": "TE", "InversionTime": "TI"}
_SAME_FIELD_OF_VIEW = 0.97


@dataclass(frozen=True)
class Header:
    root: ElementTree.Element
    encoding: ElementTree.Element

    @classmethod
    def parse(cls, stored: Array | bytes, encoding: int = 0) -> Header:
        root = ElementTree.fromstring(np.ravel(stored)[0])
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
        return cls(root, root.findall("encoding")[encoding])

    def refuse_unsupported(self, source: object, partitions: bool = False) -> None:
        trajectory = (self.encoding.findtext("trajectory") or "cartesian").strip()
        kind = "3D-encoded k-space" if partitions else ""
        if trajectory.lower() != "cartesian":
            kind = f"non-Cartesian k-space (its trajectory is {trajectory:.40})"
        if kind:
            raise UserError(f"{source} is {kind}, and only 2D Cartesian data can be reconstructed.")

    def sizes(self, path: str) -> Array:
        """x, y and z under a path such as `reconSpace/matrixSize`, with 0 for what is not given."""
        return np.array([float(self.encoding.findtext(f"{path}/{axis}") or 0) for axis in "xyz"])

    @property
    def centre_line(self) -> int | None:
        return int(self.encoding.findtext("encodingLimits/kspace_encoding_step_1/center") or 0) or None

    @property
    def calibrates_separately(self) -> bool:
        return (self.encoding.findtext("parallelImaging/calibrationMode") or "").strip() in ("separate", "external")

    def crop(self, matrix: tuple[int, ...], grown: Array | float = 1.0) -> tuple[int, int]:
        """What to keep of an image of this size. `grown` is its size over that which the header expects."""
        kept = np.minimum(matrix, np.round(self.sizes("reconSpace/matrixSize")[:2] * grown))
        kept = np.where(kept > 0, kept, matrix)
        encoded, wanted = (self.sizes(f"{space}/fieldOfView_mm")[:2] for space in ("encodedSpace", "reconSpace"))
        if (encoded > 0).all() and (wanted > 0).all():
            # A scanner that interpolates asks for more pixels than its field of view has here.
            seen = np.ceil(wanted / encoded * matrix)
            kept = np.where(seen < _SAME_FIELD_OF_VIEW * kept, seen, kept)
        return int(kept[0]), int(kept[1])

    def spacing(self, matrix: tuple[int, ...]) -> Array | None:
        spacing = self.sizes("encodedSpace/fieldOfView_mm") / (*matrix, 1)
        return spacing if (np.isfinite(spacing) & (spacing > 0)).all() else None

    def describing(self, volume: Volume) -> Volume:
        def text(path: str) -> str:
            return (self.root.findtext(path) or "").strip()

        times = {key: text(f"sequenceParameters/{tag}") for key, tag in _TIMES.items()}
        return replace(
            volume,
            acquisition={key: float(time) / 1000 for key, time in times.items() if time and float(time) > 0},
            patient=Patient(text("subjectInformation/patientID"), person_name(text("subjectInformation/patientName"))),
            study_date=text("studyInformation/studyDate"),
        )
