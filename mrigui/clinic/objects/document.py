"""The PDF report as an encapsulated document, which a PACS keeps with the study."""

from collections.abc import Sequence

from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import EncapsulatedPDFStorage

from mrigui.clinic.elements import coded
from mrigui.clinic.objects.derived import new_document_series, new_instance
from mrigui.scans.volume import Volume

_TITLE = "mrigui report"


def encapsulated_pdf(pdf: bytes, scan: Volume, warnings: Sequence[str]) -> Dataset:
    """A PDF as a series of its own in the study of `scan`. Any `warnings` mark its description."""
    series = new_document_series(scan, _TITLE, EncapsulatedPDFStorage, bool(warnings))
    return new_instance(
        series,
        1,
        Modality="DOC",
        ConversionType="WSD",  # a workstation
        AcquisitionDateTime="",
        BurnedInAnnotation="YES",  # the pages name the patient
        DocumentTitle=series.SeriesDescription,
        ConceptNameCodeSequence=coded(codes.LN.DiagnosticImagingReport),
        MIMETypeOfEncapsulatedDocument="application/pdf",
        EncapsulatedDocumentLength=len(pdf),
        EncapsulatedDocument=pdf + bytes(len(pdf) % 2),
    )
