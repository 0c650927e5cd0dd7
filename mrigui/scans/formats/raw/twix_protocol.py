"""The protocol of a Siemens measurement, as the ISMRMRD header that says the same."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import numpy as np

from mrigui.errors import UserError
from mrigui.scans.voxels import Array

_TRAJECTORIES = {1: "cartesian", 2: "radial", 4: "spiral", 8: "BLADE"}
_CALIBRATION_MODES = {2: "embedded", 4: "separate"}
_EPI_SEQUENCE = 4
_THREE_DIMENSIONS = 4
_MICROSECONDS_PER_MS = 1000
# Scanners round the number of lines, but by less than this share.
_LINES_ROUNDED_BY = 0.06
# One coil's name, its gain, and the real and imaginary parts of its correction. An empty field is zero.
_COIL_ENTRY = re.compile(r'\{\s*\{\s*"[^"]+"\s*\}' + r"\s*\{\s*([-+.\deE]*)\s*\}" * 3 + r"\s*\}")
_FIRST_COIL_SELECTION = re.compile(rf"(?:{_COIL_ENTRY.pattern}\s*)+")
_PULSEQ = (
    "It was measured with Pulseq, whose sequence the protocol does not describe. It is taken to be Cartesian, with the "
    "protocol's field of view, and its echo and repetition times are unknown."
)


@dataclass(frozen=True)
class Protocol:
    """The sections of a measurement's header, as twixtools parses them."""

    sections: Mapping[str, Any]

    def value(self, path: str, default: Any = 0) -> Any:
        """The value at a path such as `sKSpace.lPartitions`. The scanner leaves out what is zero."""
        for section in ("MeasYaps", "Phoenix", "Meas", "Config"):
            found = self.sections.get(section)
            try:
                for key in path.split("."):
                    found = found[int(key) if key.isdecimal() else key]  # type: ignore[index]
            except (LookupError, TypeError):
                continue
            if found not in ("", []):
                return int(found, 16) if isinstance(found, str) and re.fullmatch("0x[0-9a-f]+", found) else found
        return default

    def refuse_spectroscopy(self, source: object) -> None:
        """Raise `UserError` for a single-voxel or a chemical-shift sequence."""
        if re.search(r"(?<![a-z])(svs|csi)(?![a-z])", self._sequence):
            raise UserError(f"{source} is spectroscopy, and only images can be reconstructed.")

    @property
    def notes(self) -> list[str]:
        """What had to be assumed."""
        if self._is_pulseq:
            return [_PULSEQ]
        read_mm, phase_mm, _ = self._wanted_mm
        full_lines = self.value("sKSpace.lBaseResolution") * phase_mm / read_mm * self._oversampling[1]
        expected = full_lines * self.value("sKSpace.dPhaseResolution", 1)
        if abs(self.value("sKSpace.lPhaseEncodingLines") / expected - 1) > _LINES_ROUNDED_BY:
            return ["Its number of lines does not fit its protocol, so sizes along the phase axis may be wrong."]
        return []

    @property
    def table_shift(self) -> Array:
        """What the table's move adds to each position, in patient coordinates."""
        return np.array([float(self.value(f"lScanRegionPos{axis}")) for axis in ("Sag", "Cor", "Tra")])

    def coil_factors(self) -> tuple[Array, Array]:
        """Each channel's gain, and the further factor for lines that were received with less. Both may be empty."""
        _, _, selections = self.sections.get("Meas_raw", "").partition('"dRawDataCorrectionFactorIm"')
        first = _FIRST_COIL_SELECTION.search(selections)
        entries = _COIL_ENTRY.findall(first[0]) if first else []
        gains, real, imaginary = np.array([[float(text or 0) for text in entry] for entry in entries]).reshape(-1, 3).T
        return gains, real + 1j * imaginary

    def xml(self, centre_line: int, centre_partition: int) -> bytes:
        """The ISMRMRD header. The centre of k-space is given by the lines, and not by the protocol."""
        is_3d = self.value("sKSpace.ucDimension") == _THREE_DIMENSIONS
        samples = self.value("sKSpace.lBaseResolution") * self._oversampling[0]
        partitions = self.value("sKSpace.lPartitions") if is_3d else 1
        matrix = np.array([samples, self.value("sKSpace.lPhaseEncodingLines"), partitions])
        is_epi = self.value("ucSequenceType") == _EPI_SEQUENCE or self.value("alRegridMode.0") > 1
        fields = {
            **_sizes("encoding/encodedSpace/matrixSize", matrix),
            **_sizes("encoding/encodedSpace/fieldOfView_mm", self._wanted_mm * self._oversampling),
            **_sizes("encoding/reconSpace/matrixSize", np.round(matrix / self._oversampling)),
            **_sizes("encoding/reconSpace/fieldOfView_mm", self._wanted_mm),
            "encoding/encodingLimits/kspace_encoding_step_1/center": centre_line,
            "encoding/encodingLimits/kspace_encoding_step_2/center": centre_partition,
            "encoding/encodingLimits/slice/maximum": self.value("sSliceArray.lSize", 1) - 1,
            "encoding/trajectory": _TRAJECTORIES.get(self.value("sKSpace.ucTrajectory", 1), "unknown"),
            "encoding/trajectoryDescription/identifier": "EPI" if is_epi else "",
            "encoding/parallelImaging/calibrationMode": _CALIBRATION_MODES.get(self.value("sPat.ucRefScanMode"), ""),
            "encoding/parallelImaging/multiband/multiband_factor": self.value("sSliceAcceleration.lMultiBandFactor", 1),
            "subjectInformation/patientID": self._identity("PatientID"),
            "subjectInformation/patientName": self._identity("tPatientName"),
        }
        root = ElementTree.Element("ismrmrdHeader")
        for path, value in fields.items():
            _element(root, path).text = str(value)
        for tag, values in self._sequence_parameters().items():
            for value in values:
                ElementTree.SubElement(_element(root, "sequenceParameters"), tag).text = str(value)
        xml: bytes = ElementTree.tostring(root)
        return xml

    def _sequence_parameters(self) -> dict[str, Array]:
        """Times in milliseconds, and the flip angle. The protocol's lists also hold values that were not used."""
        if self._is_pulseq:
            return {}

        def first(path: str, count: int) -> Array:
            return np.array([float(self.value(f"{path}.{index}")) for index in range(count)])

        is_inverted = "IR" in str(self.value("tScanningSequence", ""))
        # A second inversion time means that the images differ in flip angle or inversion, in a way that is not given.
        has_one_inversion = is_inverted and self.value("lInvContrasts", 1) == 1
        return {
            "TE": first("alTE", min(self.value("lContrasts", 1), 128)) / _MICROSECONDS_PER_MS,
            "TR": first("alTR", 1) / _MICROSECONDS_PER_MS,
            "TI": first("alTI", int(has_one_inversion)) / _MICROSECONDS_PER_MS,
            "flipAngle_deg": first("adFlipAngleDegree", int(has_one_inversion or not is_inverted)),
        }

    @property
    def _sequence(self) -> str:
        return str(self.value("tSequenceFileName", "")).lower()

    @property
    def _is_pulseq(self) -> bool:
        return "pulseq" in self._sequence

    @property
    def _wanted_mm(self) -> Array:
        """The image's field of view along readout and phase, and the thickness of a slice or of the slab."""
        names = ("dReadoutFOV", "dPhaseFOV", "dThickness")
        return np.array([float(self.value(f"sSliceArray.asSlice.0.{name}")) for name in names])

    @property
    def _oversampling(self) -> Array:
        """The encoded field of view over the image's, along readout, phase and partitions."""
        phase = self.value("sKSpace.dPhaseOversamplingForDialog") or self.value("flPhaseOS")
        across = self.value("sKSpace.dSliceOversamplingForDialog") or self.value("flSliceOS")
        is_3d = self.value("sKSpace.ucDimension") == _THREE_DIMENSIONS
        return np.array([self.value("flReadoutOSFactor", 2), 1 + phase, 1 + across * is_3d], float)

    def _identity(self, name: str) -> str:
        """A patient's name or ID. The scanner anonymises them to a row of x, which is nobody's."""
        text = "".join(filter(str.isprintable, str(self.value(name, ""))))
        return text if text.strip("x") else ""


def _sizes(path: str, values: Array) -> dict[str, float]:
    return {f"{path}/{axis}": float(value) for axis, value in zip("xyz", values, strict=True)}


def _element(root: ElementTree.Element, path: str) -> ElementTree.Element:
    """The element at this path, which is made if it is not there."""
    element = root
    for tag in path.split("/"):
        child = element.find(tag)
        element = ElementTree.SubElement(element, tag) if child is None else child
    return element
