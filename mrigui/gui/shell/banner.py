"""The line at the top of the window that says whose scans are on show, and of which visit."""

from mrigui.scans.volume import Origin
from mrigui.workspace.patient import OpenPatient

_LONGEST_PART = 48


def banner_text(patient: OpenPatient) -> str:
    """Name the patient, and every visit that has something in the views."""
    if all(scan.volume.origin is Origin.SYNTHETIC for scan in patient.scans):
        return "Synthetic head, not a real person"
    identity = patient.identity
    if identity:
        parts = [identity.name, f"ID {identity.id}" if identity.id else ""]
    else:
        parts = [patient.name, "no patient named in the files"]
    # Header text can be of any length, and hold line breaks.
    parts = [" ".join(part.split())[:_LONGEST_PART] for part in parts]
    if any(patient.visits_on_show):
        parts.append(f"Study {_visits_text(patient)}")
    return "  ·  ".join(filter(None, parts))


def _visits_text(patient: OpenPatient) -> str:
    """The dates in all the views, such as `2026-03-02, beside 2024-11-20`."""
    views = [patient.in_viewport(place) for place in range(len(patient.viewports))] or [patient]
    first, *others = dict.fromkeys(view.visits_text() for view in views)
    return f"{first}, beside {' and '.join(others)}" if others else first
