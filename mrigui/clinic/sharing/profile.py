"""What the basic confidentiality profile does with each field: table E.1-1 of PS3.15, as dicom-anonymizer has it."""

from enum import Enum, auto

from dicomanonymizer.dicom_anonymization_databases import dicomfields_2026c as table
from pydicom import DataElement
from pydicom.datadict import dictionary_has_tag
from pydicom.tag import BaseTag, Tag

EDITION = "2026c"


class Action(Enum):
    """What is done with a field."""

    KEEP = auto()
    """Within a sequence that is kept, each field has its own action."""
    REMOVE = auto()
    EMPTY = auto()
    DUMMY = auto()
    NEW_UID = auto()


# Where the table gives a choice, such as X/Z/D, it depends on whether the kind of object needs the field. The last
# choice is valid for every kind.
_TABLE = {
    Action.REMOVE: table.X_TAGS,
    Action.EMPTY: table.Z_TAGS + table.X_Z_TAGS,
    Action.DUMMY: table.D_TAGS + table.Z_D_TAGS + table.X_D_TAGS + table.X_Z_D_TAGS,
    Action.NEW_UID: table.U_TAGS,
    Action.KEEP: table.X_Z_U_STAR_TAGS,
}
_CHOSEN = {
    "ProtocolName": Action.REMOVE,  # no image needs it, and viewers would show the dummy as the series' name
    "ReferencedPerformedProcedureStepSequence": Action.KEEP,  # it holds UIDs alone, and those are replaced
    "ReferencedStudySequence": Action.REMOVE,  # no image needs it, and it may not be empty
}
# The table's patterns for curves and overlays have four numbers. Those groups are removed whole.
_ACTIONS = {Tag(*tag): action for action, tags in _TABLE.items() for tag in tags if len(tag) == 2}
_FIRST_GROUP = 0x0008
"""The groups below it are about a transfer, a file or a disc."""
_CURVES_AND_OVERLAYS = (0x50, 0x60)
_NAMES_AND_MOMENTS = ("PN", "AE", "UR", "DA", "DT", "TM")
_STANDARD_UID_ROOT = "1.2.840.10008."
_UIDS_OF_KINDS = ("SOPClass", "TransferSyntax", "CodingScheme", "ContextUID", "MappingResource")


def is_removed(tag: BaseTag) -> bool:
    """Whether a field goes whatever it holds. Any that pydicom does not know does, and so any private one."""
    is_group_length = tag.element == 0
    if tag.group < _FIRST_GROUP or tag.group >> 8 in _CURVES_AND_OVERLAYS or is_group_length:
        return True
    return not dictionary_has_tag(tag) or _ACTIONS.get(tag) is Action.REMOVE


def action_for(element: DataElement) -> Action:
    """The action for a field that `is_removed` lets pass.

    The table does not list every name, date and UID that the standard has. The others are replaced all the same.
    """
    if element.VR == "UN":
        return Action.REMOVE
    action = _CHOSEN.get(element.keyword) or _ACTIONS.get(element.tag)
    if action is Action.DUMMY and element.VR == "SQ":
        return Action.REMOVE  # such as a code for the institution, which no image needs
    if element.VR == "UI" and action in (None, Action.DUMMY):
        return Action.KEEP if _names_a_kind(element) else Action.NEW_UID
    if action:
        return action
    return Action.DUMMY if element.VR in _NAMES_AND_MOMENTS else Action.KEEP


def _names_a_kind(element: DataElement) -> bool:
    """Whether a UID says what kind of thing something is, and not which one."""
    is_standard = str(element.value).startswith(_STANDARD_UID_ROOT)
    return is_standard or any(words in element.keyword for words in _UIDS_OF_KINDS)
