"""The SNOMED CT codes by which a DICOM SEG says what a segment is."""

from typing import NamedTuple

from pydicom.sr.coding import Code

from mrigui.scans import freesurfer
from mrigui.scans.measures.structures import Structure


def _snomed(value: str, meaning: str) -> Code:
    return Code(value, "SCT", meaning)


_TISSUE = _snomed("85756007", "Tissue")
_ANATOMY = _snomed("91723000", "Anatomical Structure")
_LEFT = _snomed("7771000", "Left")
_RIGHT = _snomed("24028007", "Right")
_CATEGORIES = {
    "CSF": _snomed("91720002", "Body Substance"),
    "WM-hypointensities": _snomed("49755003", "Morphologically Abnormal Structure"),
}
_TYPES = {
    "Cerebral-White-Matter": _snomed("68523003", "Cerebral White Matter"),
    "Cerebral-Cortex": _snomed("40146001", "Cerebral cortex"),
    "Lateral-Ventricle": _snomed("66720007", "Lateral Ventricle"),
    "Inf-Lat-Vent": _snomed("53118009", "Inferior Horn of Lateral Ventricle"),
    "Cerebellum-White-Matter": _snomed("33060004", "Cerebellar White Matter"),
    "Cerebellum-Cortex": _snomed("25991003", "Cerebellar Cortex"),
    "Thalamus": _snomed("42695009", "Thalamus"),
    "Caudate": _snomed("11000004", "Caudate Nucleus"),
    "Putamen": _snomed("89278009", "Putamen"),
    "Pallidum": _snomed("14738005", "Globus Pallidus"),
    "Hippocampus": _snomed("5366008", "Hippocampus"),
    "Amygdala": _snomed("4958002", "Amygdala"),
    "Accumbens-area": _snomed("427667007", "Nucleus Accumbens"),
    "VentralDC": _snomed("87563008", "Diencephalon"),
    "3rd-Ventricle": _snomed("49841001", "Third ventricle"),
    "4th-Ventricle": _snomed("35918002", "Fourth Ventricle"),
    "Brain-Stem": _snomed("119238007", "Brain Stem"),
    "CSF": _snomed("65216001", "Cerebrospinal Fluid"),
    "WM-hypointensities": _snomed("52988006", "Lesion"),
}


class SegmentCodes(NamedTuple):
    """What a segment is, in general and in particular, and on which side."""

    category: Code
    type: Code
    side: Code | None = None


def codes_of(structure: Structure) -> SegmentCodes:
    """The codes of a label that has both FreeSurfer's number and its name. Any other is plain tissue."""
    if freesurfer.NAMES.get(structure.value) != structure.name:
        return SegmentCodes(_TISSUE, _TISSUE)
    [entry] = [entry for entry in freesurfer.STRUCTURES if structure.value in (entry.left, entry.right)]
    codes = SegmentCodes(_CATEGORIES.get(entry.name, _ANATOMY), _TYPES[entry.name])
    if entry.left == entry.right:
        return codes
    return codes._replace(side=_LEFT if structure.value == entry.left else _RIGHT)
