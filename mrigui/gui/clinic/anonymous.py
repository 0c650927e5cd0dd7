"""Taking what could identify a patient out of a warning or a note."""

import re
from collections.abc import Iterator

from mrigui.workflow.provenance import Provenance
from mrigui.workspace.patient import OpenPatient

_VISIT = r"\d{4}-\d{2}-\d{2}|ses-[A-Za-z0-9]+"
"""The two forms of `Visit.title`."""


def without_details(patient: OpenPatient, text: str) -> str:
    """A sentence with the patient's name and ID, the names of scans and the dates of visits taken out.

    A result that was opened from its file brings warnings about scans and visits that are not open. So names are
    taken from the provenance too, and visits are known by their form.
    """
    names = {scan.name for scan in patient.scans}
    for item in patient.items.values():
        if item.provenance:
            names.update(_input_names(item.provenance))
    longest_first = sorted(filter(None, names), key=len, reverse=True)
    any_name = "|".join(map(re.escape, longest_first))
    pattern = rf"(?<![^\W_])(?:(?P<scan>{any_name})|{_VISIT})(?![^\W_])"
    text = re.sub(pattern, lambda match: "a scan" if match["scan"] else "a visit", text)
    identity = patient.identity
    for word in (identity.id, identity.subject, *re.findall(r"[^\W_]{2,}", identity.name)):
        if word:  # a short ID may also be half of a decimal number, which must stay
            text = re.sub(rf"(?<![^\W_])(?<!\d\.){re.escape(word)}(?![^\W_]|\.\d)", "…", text, flags=re.IGNORECASE)
    return text


def _input_names(provenance: Provenance) -> Iterator[str]:
    """The names of all that went into a result, also by way of earlier models."""
    for each in provenance.inputs:
        yield each.name
        if each.made_by:
            yield from _input_names(each.made_by)
