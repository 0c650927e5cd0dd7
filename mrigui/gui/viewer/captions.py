"""The words in a view's corners: which series it shows, of when, in which slices, and what is not as measured."""

from typing import NamedTuple

import numpy as np

from mrigui.gui.viewer.annotations import ColourBar
from mrigui.scans.geometry.sections import Cut
from mrigui.scans.volume import Content, Kind, Origin
from mrigui.workspace.items import Item, Role
from mrigui.workspace.patient import OpenPatient
from mrigui.workspace.reading.priors import guide_of

_SAME_THICKNESS_MM = 0.05
_DRAWN = "drawn"
_EDITED = "edited"
_PLAIN_COLOURS = ("grey", "inverted")


class Caption(NamedTuple):
    """What a view shows."""

    series: str
    date: str


def caption_of(patient: OpenPatient, anonymous: bool) -> Caption:
    """Name the topmost image on show and its visit. An anonymous caption has neither a file's name nor a date."""
    images = [item for item in patient.drawn if not item.is_coded]
    results = [item for item in images if not item.is_scan]
    named = results[-1:] or images or [patient.base]
    if anonymous:
        return Caption(" + ".join(_anonymous_name(patient, item) for item in named), "")
    date = patient.visits_text() if any(patient.visits_on_show) else ""
    return Caption(" + ".join(_one_line(item.name) for item in named), date)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _anonymous_name(patient: OpenPatient, item: Item) -> str:
    contrast = patient.scan_of(item).contrast or "Scan"
    return contrast if item.is_scan else f"{contrast} · {item.volume.name}"


def thickness_text(item: Item, cut: Cut) -> str:
    """How thick an item's slices are in this cut, and how far apart if the scanner left gaps or overlaps."""
    volume = item.volume
    if not volume.calibrated:
        return ""
    if cut.order is None:
        return f"resliced from {volume.spacing.max():.2g} mm"
    apart = float(cut.step[2])
    stated = volume.acquisition.get("SliceThickness")
    is_as_acquired = item.is_scan and volume.origin is Origin.MEASURED
    # The header's thickness is that of the coarsest axis, if there is just one.
    is_across_slices = apart > np.median(volume.spacing) + _SAME_THICKNESS_MM
    differs = isinstance(stated, int | float) and stated > 0 and abs(stated - apart) > _SAME_THICKNESS_MM
    if is_as_acquired and is_across_slices and differs:
        return f"{stated:.3g} mm, {apart:.3g} apart"
    return f"{round(apart, 2):.3g} mm"


def visit_lines(patient: OpenPatient) -> list[str]:
    """Say that the scan at the bottom is a prior, and whether it is lined up with the latest visit."""
    if not patient.is_prior(patient.base):
        return []
    if not guide_of(patient, patient.base):
        return ["PRIOR", "not registered"]
    is_rough = any(alignment.warnings for alignment in patient.alignments_from(patient.visit_of(patient.base)))
    return ["PRIOR", "roughly matched" if is_rough else "registered"]


def origin_of(item: Item) -> str:
    """One word for how an item came to be. Work by hand is not called computed."""
    if item.role is Role.DRAWING:
        return _DRAWN
    return _EDITED if item.edited else item.volume.origin


def origin_lines(showing: list[Item]) -> list[str]:
    """Say where the picture of these items is not a plain measurement."""
    origins = {origin_of(item) for item in showing}
    lines = [origin.upper() for origin in (*reversed(Origin), _EDITED, _DRAWN) if origin in origins - {Origin.MEASURED}]
    if any(item.warnings for item in showing):
        lines.append("SEE THE WARNING")
    if any(item.missing for item in showing):
        lines.append("SCAN NOT FOUND")
    return lines


def colour_bar_of(patient: OpenPatient) -> ColourBar | None:
    """The scale of the topmost map on show, or of a scan that is shown in colour."""
    for item in reversed(patient.drawn):
        window = patient.window_of(item)
        is_map = item.volume.kind is Kind.MAP or item.volume.content is Content.MAP
        if item.volume.kind in (Kind.IMAGE, Kind.MAP) and (is_map or window.colour_map not in _PLAIN_COLOURS):
            scale = item.shown_per_stored
            unit = " ms" if item.volume.unit == "s" else ""
            return ColourBar(window.colour_map, f"{scale * window.low:.4g}", f"{scale * window.high:.4g}{unit}")
    return None


def under_the_wipe(patient: OpenPatient) -> str:
    """A word for the image that the wipe uncovers. Only a scan as it was measured is the original."""
    compared = patient.compared
    if not compared:
        return ""
    drawn = patient.drawn
    uncovered = [item for item in drawn[: drawn.index(compared)] if not item.is_coded][-1]
    if not uncovered.is_scan:
        return uncovered.volume.name
    return "original" if uncovered.volume.origin in (Origin.MEASURED, Origin.SYNTHETIC) else "input"
