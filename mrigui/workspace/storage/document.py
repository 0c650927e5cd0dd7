"""The JSON document of a saved workspace. These classes are its format: a change needs a new version."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from mrigui.scans.measures.figures import WorldPoint
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Content, Gradients, Kind, Origin
from mrigui.workflow.provenance import Provenance
from mrigui.workspace.choices import Choices
from mrigui.workspace.display import VIEWPORT_COUNTS, Focus, Framing, Layout, Look, Viewport
from mrigui.workspace.items import Role
from mrigui.workspace.marks import Alignment, KeyImage, Measurement, ReportText
from mrigui.workspace.sources import Source

FORMAT_VERSION = 2
"""Version 1 had no viewports and no marks."""
DOCUMENT = "workspace.json"

ArrayName = str
"""The name of a `.npy` file beside the document."""
_Band = Annotated[int, Field(ge=0, le=255)]
_AffineRow = tuple[float, float, float, float]


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True)


class StoredDicomSource(_Stored):
    """A `DicomSource`."""

    header: ArrayName
    """The bytes of a DICOM file with no pixels."""
    series_number: int
    orientation: tuple[float, ...]
    instances: tuple[tuple[str, tuple[float, ...]], ...]
    frame_numbers: tuple[int, ...] = ()


class StoredKSpace(_Stored):
    """A `KSpace`."""

    stored: ArrayName
    axes: tuple[str, ...]
    readings: tuple[tuple[str, ...], ...]
    settled: bool
    crop: tuple[int, int] | None
    calibration: ArrayName | None
    order: AxisOrder | None
    reference: ArrayName | None


class StoredVolume(_Stored):
    """A `Volume`."""

    voxels: ArrayName | None
    """None for a scan that is read from its files again."""
    shape: tuple[int, ...] = Field(min_length=3, max_length=4)
    affine: tuple[_AffineRow, _AffineRow, _AffineRow, _AffineRow]
    name: str
    kind: Kind
    origin: Origin
    acquisition: dict[str, Any]
    patient_id: str
    patient_name: str
    subject: str = ""
    study_date: str
    session: str
    sources: tuple[str, ...]
    series_uid: str
    dicom: StoredDicomSource | None
    notes: tuple[str, ...]
    header: str | None
    """The bytes of its NIfTI header, in hexadecimal."""
    labels: dict[int, str]
    unit: str
    steps: int = Field(ge=1)
    oriented: bool
    calibrated: bool
    raw: StoredKSpace | None
    content: Content = Content.MAGNITUDE
    gradients: Gradients | None = None
    frame_seconds: float | None = None
    colours: dict[int, tuple[_Band, _Band, _Band]] = {}


class StoredComputation(_Stored):
    """A `Computation`. Its parameter maps are worked out again from its items."""

    provenance: Provenance
    job: tuple[str, ...]
    channels: dict[str, str | StoredVolume]
    region: tuple[tuple[int, int], ...] | None
    """The start and the stop along each axis."""


class StoredItem(_Stored):
    """An `Item`, with its `Look`."""

    id: str
    revision: str
    name: str
    role: Role
    volume: StoredVolume
    made_from: tuple[str, ...]
    source: Source | None
    computation: str | None
    """A key of the patient's computations."""
    saved_provenance: Provenance | None = None
    baseline: str | None
    edited: bool
    look: Look
    visible: bool


class StoredPatient(_Stored):
    """An `OpenPatient`, with their `Display`."""

    name: str
    items: tuple[StoredItem, ...]
    computations: dict[str, StoredComputation]
    choices: Choices
    base: str
    selected: str
    position: WorldPoint
    frame: int = Field(ge=0)
    framings: dict[str, Framing]
    viewports: tuple[Viewport, ...] = ()
    active: int = Field(default=0, ge=0)
    focus: Focus | None = None
    measurements: tuple[Measurement, ...] = ()
    key_images: tuple[KeyImage, ...] = ()
    alignments: tuple[Alignment, ...] = ()
    report_text: tuple[ReportText, ...] = ()

    @model_validator(mode="after")
    def _ids_lead_somewhere(self) -> Self:
        earlier: set[str] = set()
        for item in self.items:
            is_scan = item.role in (Role.SCAN, Role.SIMULATION)
            has_parent = is_scan or bool(item.made_from)
            has_window = not is_scan or item.look.window is not None
            has_voxels = item.volume.voxels is not None or item.source is not None
            has_computation = item.computation is None or item.computation in self.computations
            if not (has_parent and has_window and has_voxels and has_computation and earlier >= set(item.made_from)):
                raise ValueError("an item lacks a part")
            earlier.add(item.id)
        in_viewports = [item_id for viewport in self.viewports for item_id in (viewport.base, *viewport.layers)]
        if not earlier >= {self.base, self.selected, *in_viewports}:
            raise ValueError("the item on show does not exist")
        if len(self.viewports) not in (0, *VIEWPORT_COUNTS) or self.active >= max(len(self.viewports), 1):
            raise ValueError("the viewports fit no layout")
        return self


class Document(_Stored):
    """A whole workspace."""

    format_version: int = FORMAT_VERSION
    saved_in: str
    """The folder that it was saved in. Scans that have moved along with it are found from there."""
    patients: tuple[StoredPatient, ...] = Field(min_length=1)
    shown: int = Field(ge=0)
    """The place of the patient on show among `patients`."""
    layout: Layout
