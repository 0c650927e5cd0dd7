"""The record of how a result was made. Saving, DICOM export, the report and the queue read it, and add nothing."""

import hashlib
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from mrigui import __version__
from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import Array

SIDECAR_VERSION = 1
RECORD_FIELDS = (
    *("FormatVersion", "GeneratedBy", "Model", "ModelSHA256", "ModelLimits", "Task", "Settings", "Inputs", "Found"),
    *("Notes", "warnings"),
)
"""The fields of a sidecar that hold a result's provenance."""
_FIELDS_OF_THE_INPUT = (
    *RECORD_FIELDS,
    *("Receipt", "Checksum", "FinishedCase", "EditedByHand"),
    *("SeriesInstanceUID", "ConversionSoftware", "ConversionSoftwareVersion"),
)
"""What an input's sidecar says of that very file, and not of how the scan was acquired."""


class InputRecord(BaseModel):
    """One volume that a model was given."""

    model_config = ConfigDict(frozen=True)

    name: str
    sha256: str
    """Of its content: see `content_digest`."""
    series_uid: str = ""
    made_by: "Provenance | None" = None
    """For the result of another model: how that was made."""

    def sidecar(self) -> dict[str, Any]:
        """Its entry in a result's sidecar."""
        fields: dict[str, Any] = {"Name": self.name, "SHA256": self.sha256}
        if self.series_uid:
            fields["SeriesInstanceUID"] = self.series_uid
        if self.made_by:
            fields["MadeBy"] = self.made_by.sidecar()
        return fields


class Provenance(BaseModel):
    """Which model made a result, from what, and with which settings."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    generated_by: str = f"mrigui {__version__}"
    model: str
    model_sha256: str | None
    """Of the very bytes that ran. None for a method with no weights."""
    model_limits: str
    task: str
    settings: dict[str, Any]
    identifying_settings: tuple[str, ...] = ()
    """The names of the settings whose values may name the patient."""
    inputs: tuple[InputRecord, ...]
    found: dict[str, Any] = {}
    """What the method worked out for itself, such as a noise level."""
    scores: dict[str, dict[str, float]] = {}
    """For a simulated input: the result's scores against the truth, and then the baseline's."""
    warnings: tuple[str, ...] = ()
    """Why the result may be wrong, a sentence each."""
    notes: tuple[str, ...] = ()
    """What else the model said of this run, such as that it misses lesions without FLAIR."""

    @property
    def earlier_models(self) -> list[str]:
        """The models whose results went into this one, the first to run first."""
        earlier = [each.made_by for each in self.inputs if each.made_by]
        return list(dict.fromkeys(name for each in earlier for name in (*each.earlier_models, each.model)))

    @property
    def anonymous_settings(self) -> dict[str, Any]:
        """The settings that can be shown without giving the patient away."""
        return {name: value for name, value in self.settings.items() if name not in self.identifying_settings}

    @classmethod
    def from_sidecar(cls, fields: Any) -> "Provenance":
        """Read what `sidecar` gave, in this release or an earlier one. Raises `ValueError` for anything else."""
        try:
            if not fields["GeneratedBy"].startswith("mrigui "):
                raise ValueError("another program wrote it")
            found = dict(fields.get("Found", {}))
            scores = found.pop("scores", {})
            inputs = [
                InputRecord(
                    name=entry["Name"],
                    sha256=entry["SHA256"],
                    series_uid=entry.get("SeriesInstanceUID", ""),
                    made_by=cls.from_sidecar(entry["MadeBy"]) if "MadeBy" in entry else None,
                )
                for entry in fields.get("Inputs", ())
            ]
            settings = fields["Settings"]
            return cls(
                generated_by=fields["GeneratedBy"],
                model=fields["Model"],
                model_sha256=fields["ModelSHA256"],
                model_limits=fields.get("ModelLimits", ""),
                task=fields["Task"],
                settings=settings,
                # A sidecar does not say which settings are free text, so any text may be.
                identifying_settings=tuple(name for name, value in settings.items() if isinstance(value, str)),
                inputs=tuple(inputs),
                found=found,
                scores=scores,
                warnings=fields.get("warnings", ()),
                notes=fields.get("Notes", ()),
            )
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError("it is not the sidecar of a result") from error

    def sidecar(self) -> dict[str, Any]:
        """The content of the `.json` beside a saved result."""
        scores = {"scores": self.scores} if self.scores else {}
        notes = {"Notes": list(self.notes)} if self.notes else {}
        return {
            "FormatVersion": SIDECAR_VERSION,
            "GeneratedBy": self.generated_by,
            "Model": self.model,
            "ModelSHA256": self.model_sha256,
            "ModelLimits": self.model_limits,
            "Task": self.task,
            "Settings": self.settings,
            "Inputs": [each.sidecar() for each in self.inputs],
            "Found": self.found | scores,
            **notes,
            "warnings": list(self.warnings),
        }


def result_sidecar(provenance: Provenance, output: Volume) -> dict[str, Any]:
    """The content of the `.json` beside one output: how it was made, and the parameters that still hold for it.

    An image keeps those of its scan, so that it can be fitted or matched to a channel. Labels and maps have none.
    """
    acquisition = output.acquisition if output.kind is Kind.IMAGE else {}
    parameters = {key: value for key, value in acquisition.items() if _holds_for_result(key)}
    label_names = {"Labels": dict(output.labels)} if output.labels else {}
    return provenance.sidecar() | parameters | label_names


def _holds_for_result(key: str) -> bool:
    is_personal = "Patient" in key and key not in ("PatientPosition", "ImageOrientationPatientDICOM")
    return not (is_personal or key in _FIELDS_OF_THE_INPUT)


def content_digest(volume: Volume) -> str:
    """The SHA-256 of a volume's values and place, whatever file or memory layout they came in."""
    digest = hashlib.sha256((np.round(volume.affine, 4) + 0.0).astype("<f8").tobytes())
    values: Array = volume.raw.samples if volume.raw else volume.voxels
    digest.update(f"{values.shape} {values.dtype}".encode())
    # Piece by piece, so that no whole copy of a scan is made.
    for piece in values if volume.raw else values.T:
        digest.update(np.ascontiguousarray(piece).data)
    return digest.hexdigest()
