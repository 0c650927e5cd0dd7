"""The standard codes by which a SEG and a structured report say what a label is."""

import re
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from mrigui.scans.measures.sides import Side, split_side

SIDE_CODES = {Side.LEFT: codes.SCT.Left, Side.RIGHT: codes.SCT.Right, Side.BOTH: codes.SCT.Bilateral}
_OWN_NAMES = {
    "Inf-Lat-Vent": codes.SCT.InferiorHornOfLateralVentricle,
    "Cerebellum-White-Matter": codes.SCT.CerebellarWhiteMatter,
    "Cerebellum-Cortex": codes.SCT.CerebellarCortex,
    "Caudate": codes.SCT.CaudateNucleus,
    "Pallidum": codes.SCT.GlobusPallidus,
    "Accumbens-area": codes.SCT.NucleusAccumbens,
    "VentralDC": codes.DCM.VentralDiencephalon,
    "3rd-Ventricle": codes.SCT.ThirdVentricle,
    "4th-Ventricle": codes.SCT.FourthVentricle,
    "CSF": codes.SCT.CerebrospinalFluid,
    "WM-hypointensities": codes.SCT.Lesion,
    "Ventricles": codes.SCT.BrainVentricle,
    "necrotic core": codes.SCT.Necrosis,
    "oedema": codes.SCT.Edema,
    "enhancing tumour": codes.NCIt.EnhancingLesion,
    "tumour core": codes.SCT.Neoplasm,
    "tumour": codes.SCT.Neoplasm,
    "tumor": codes.SCT.Neoplasm,
    "lesions": codes.SCT.Lesion,
}
"""The names that are not a code's own meaning."""
_ANATOMY: Code = codes.SCT.AnatomicalStructure
_PARTS = {"anterior": codes.SCT.Anterior, "posterior": codes.SCT.Posterior}
_CHANGES = ("new", "grown", "shrunkorgone")


class SegmentCodes(NamedTuple):
    """What a label is, in general and in particular, on which side, and which part of it."""

    category: Code
    type: Code
    side: Code | None = None
    part: Code | None = None

    @property
    def is_anatomy(self) -> bool:
        return bool(self.category == _ANATOMY)


def codes_of(name: str, model: str = "") -> SegmentCodes:
    """The codes of a label, by its name, such as `Left-Thalamus`. One that names nothing standard is plain tissue.

    The `model` tells what a name such as `anterior` or `New` is about.
    """
    side, rest = split_side(name)
    key = _key_of(rest)
    side_code = SIDE_CODES[side] if side else None
    whole = _types().get(_key_of(model))
    if whole and key in _PARTS:
        return SegmentCodes(_category_of(whole), whole, side_code, _PARTS[key])
    if key in _CHANGES and model == "change":
        return SegmentCodes(_category_of(codes.SCT.Lesion), codes.SCT.Lesion)
    found = _types().get(key, codes.SCT.Tissue)
    return SegmentCodes(_category_of(found), found, side_code)


def _key_of(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


@cache
def _types() -> dict[str, Code]:
    """DICOM's types of segment (CID 7151) by their meanings, and by the names that the bundled models use."""
    standard = {_key_of(code.meaning): code for code in codes.cid7151.concepts.values()}
    return standard | {_key_of(name): code for name, code in _OWN_NAMES.items()}


def _category_of(found: Code) -> Code:
    """The category (CID 7150) whose list has this type."""
    categories: tuple[tuple[Collection[Code], Code], ...] = (
        ([codes.SCT.CerebrospinalFluid], codes.SCT.BodySubstance),
        (codes.cid7159.concepts.values(), codes.SCT.MorphologicallyAbnormalStructure),
        (codes.cid7191.concepts.values(), codes.SCT.Tissue),
        (codes.cid7193.concepts.values(), codes.SCT.PhysicalObject),
    )
    return next((category for members, category in categories if found in members), _ANATOMY)
