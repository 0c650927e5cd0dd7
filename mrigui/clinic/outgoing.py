"""Writing all of a patient's results as DICOM, each into its own study, with their measurements and the report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydicom import Dataset

from mrigui.clinic.export import Exported, result_series, write_series
from mrigui.clinic.objects.derived import Making, source_of
from mrigui.clinic.objects.document import encapsulated_pdf
from mrigui.clinic.objects.measurement_groups import DrawnFigure, MeasuredLabels
from mrigui.clinic.objects.measurements import structured_report
from mrigui.clinic.objects.overlay import overlay_series
from mrigui.engine.control import Control
from mrigui.errors import UserError
from mrigui.files import file_safe, unused
from mrigui.scans.measures.findings import findings_of
from mrigui.scans.volume import Kind, Volume


@dataclass(frozen=True)
class Outgoing:
    """One result on its way out."""

    volume: Volume
    making: Making
    scans: Sequence[Volume] = ()
    """Those that it was made from."""
    found: Mapping[str, Any] = field(default_factory=dict)
    """What its model's run found."""

    def overlay(self) -> list[Dataset]:
        """Labels over the scan whose series they refer to. It is empty for any other result, and with no scan."""
        scans = [scan for scan in self.scans if scan.kind is Kind.IMAGE]
        if self.volume.kind is not Kind.LABELS or not scans:
            return []
        own = max(scans, key=lambda scan: (scan.series_uid == self.volume.series_uid, scan.same_grid(self.volume)))
        return list(overlay_series(self.volume, own, self.making))

    def measured(self, segmentation: Dataset) -> MeasuredLabels:
        """These labels with their findings, once they are written as this SEG."""
        return MeasuredLabels(self.volume, self.making, findings_of(self.volume, self.found), segmentation)


@dataclass(frozen=True)
class Delivery:
    """All that is to be written of one patient."""

    results: Sequence[Outgoing]
    figures: Sequence[DrawnFigure] = ()
    report_pdf: bytes | None = None
    """It goes into the latest study that has a result or a figure."""
    overlays: bool = True
    notes: Sequence[str] = ()
    """What was left out already."""

    def write(self, folder: Path, control: Control | None = None) -> Exported:
        """Write each series into a folder of its own inside `folder`. Times are in ms, and fractions in percent.

        What cannot become DICOM is left out with a note. Raises `UserError` if that is all of it.
        """
        files: list[Path] = []
        notes = list(self.notes)
        for name, series in self._series(notes):
            if control:
                control.check()
            parts = filter(None, [series[0].StudyDate, str(series[0].SeriesNumber), name])
            files += write_series(series, _new_folder(folder, file_safe("_".join(parts))), ())
        if not files:
            raise UserError(notes[0] if notes else "There is no result or measurement to write as DICOM.")
        return Exported(files, notes)

    def _series(self, notes: list[str]) -> Iterator[tuple[str, list[Dataset]]]:
        """Each series with a name for its folder. Why something is left out is added to `notes`."""
        label_maps = []
        written = []
        for result in self.results:
            try:
                series = result_series(result.volume, result.making, milliseconds=True)
            except UserError as error:
                notes.append(str(error))
                continue
            written.append(result.volume)
            yield result.volume.name, series
            if result.volume.kind is Kind.LABELS:
                label_maps.append(result.measured(series[0]))
            overlay = result.overlay() if self.overlays else []
            if overlay:
                yield f"{result.volume.name}_overlay", overlay
        figures = list(self._placed_figures(notes))
        volumes = written + [drawn.volume for drawn in figures]
        for study in dict.fromkeys(map(_study_of, volumes)):
            its_labels = [labels for labels in label_maps if _study_of(labels.volume) == study]
            its_figures = [drawn for drawn in figures if _study_of(drawn.volume) == study]
            if report := structured_report(its_labels, its_figures):
                yield "measurements", [report]
        if self.report_pdf and volumes:
            warnings = [warning for result in self.results for warning in result.making.warnings]
            yield "report", [encapsulated_pdf(self.report_pdf, max(volumes, key=lambda each: each.visit), warnings)]

    def _placed_figures(self, notes: list[str]) -> Iterator[DrawnFigure]:
        for drawn in self.figures:
            try:
                source_of(drawn.volume)
            except UserError:
                notes.append(f"{drawn.name} is not in the structured report: {drawn.volume.name} has no DICOM study.")
            else:
                yield drawn


def _study_of(volume: Volume) -> str:
    return str(source_of(volume).header.StudyInstanceUID)


def _new_folder(parent: Path, name: str) -> Path:
    return parent / unused(name, [path.name for path in parent.glob("*")])
