"""Results as DICOM, for a queue. Importing this is slow, so only a queue that writes DICOM does."""

from collections.abc import Sequence
from pathlib import Path

from mrigui.clinic.export import result_series, write_series
from mrigui.clinic.objects.derived import Making
from mrigui.clinic.objects.measurements import structured_report
from mrigui.clinic.outgoing import Outgoing
from mrigui.scans.volume import Kind, Volume
from mrigui.workflow.provenance import Provenance
from mrigui.workflow.sidecars import MEASUREMENTS_SUFFIX, OVERLAY_SUFFIX, DicomOptions


def outgoing(volume: Volume, provenance: Provenance, scans: Sequence[Volume], edited: bool = False) -> Outgoing:
    """One output of a model, with all that DICOM tells of it."""
    # A setting that is free text may hold a path of this machine, which has no place in an archive.
    record = provenance.model_copy(update={"settings": provenance.anonymous_settings}).sidecar()
    making = Making(provenance.model, edited, provenance.warnings, provenance.notes, record)
    return Outgoing(volume, making, scans, provenance.found)


def write_output(result: Outgoing, folder: Path, options: DicomOptions) -> None:
    """Write an output's series into a folder. Its overlay and its structured report get folders beside that."""
    series = result_series(result.volume, result.making, options.milliseconds)
    write_series(series, folder, ())
    overlay = result.overlay() if options.overlay else []
    if overlay:
        write_series(overlay, folder.with_name(folder.name + OVERLAY_SUFFIX), ())
    is_measured = options.measurements and result.volume.kind is Kind.LABELS
    report = structured_report([result.measured(series[0])], ()) if is_measured else None
    if report:
        write_series([report], folder.with_name(folder.name + MEASUREMENTS_SUFFIX), ())
