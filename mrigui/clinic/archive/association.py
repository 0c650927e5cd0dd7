"""Connecting to a PACS node, and saying in plain words why that or a request failed."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from pydicom import Dataset, uid
from pynetdicom import AE, build_role, evt
from pynetdicom.association import Association
from pynetdicom.events import Event, EventHandlerType

from mrigui.clinic.archive.node import Node
from mrigui.errors import UserError, cause_of

# Its messages quote patients' names.
logging.getLogger("pynetdicom").propagate = False

_UNCOMPRESSED = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
_LOSSLESS = (uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless)
_IMAGE_CLASSES = (
    uid.MRImageStorage,
    uid.EnhancedMRImageStorage,
    uid.LegacyConvertedEnhancedMRImageStorage,
    uid.SecondaryCaptureImageStorage,
)

Store = Callable[[Event], int]
"""Takes an image that the node sends, and returns the DICOM status to answer with."""


class _Context(NamedTuple):
    """A service to ask for, and the encodings that its data may have."""

    service: uid.UID
    syntaxes: Sequence[uid.UID]


@contextmanager
def associated(node: Node, service: uid.UID, store: Store | None = None) -> Iterator[Association]:
    """A connection to the node for one service. `store` takes the images that a retrieval sends back."""
    association = _connect(node, service, store)
    try:
        yield association
    except BaseException:
        association.abort()
        raise
    association.release()


def silence(node: Node) -> str:
    """What a node did that gave no answer, to follow its name."""
    return f"hung up, or gave no answer in {node.timeout:g} s"


def failure(node: Node, status: Dataset) -> str:
    """What a node did that answered with this status or with none, to follow its name."""
    return f"refused with status {status.Status:04X}" if "Status" in status else silence(node)


def _connect(node: Node, service: uid.UID, store: Store | None) -> Association:
    entity = _own_entity(node)
    connections: list[Event] = []
    contexts = [_Context(service, _UNCOMPRESSED)]
    handlers: list[EventHandlerType] = [(evt.EVT_CONN_OPEN, connections.append)]
    roles = []
    if store:
        contexts += _image_contexts()
        handlers.append((evt.EVT_C_STORE, store))
        roles = [build_role(image_class, scp_role=True) for image_class in _IMAGE_CLASSES]
    for context in contexts:
        entity.add_requested_context(context.service, list(context.syntaxes))
    try:
        association = entity.associate(node.host, node.port, ae_title=node.title, ext_neg=roles, evt_handlers=handlers)  # type: ignore[arg-type]
    except (OSError, UnicodeError) as error:
        raise UserError(f"{node} could not be reached: {cause_of(error)}.") from error
    if association.is_rejected:
        raise UserError(f"{node} refused the connection: check both AE titles, and that it knows {node.own_title}.")
    if any(context.abstract_syntax == service for context in association.accepted_contexts):
        return association
    association.abort()
    if association.rejected_contexts:
        raise UserError(f"{node} does not offer {service.name}.")
    if connections:
        raise UserError(f"{node} {silence(node)}.")
    raise UserError(f"{node} could not be reached: check the host and port.")


def _own_entity(node: Node) -> AE:
    """This machine's side of the connection."""
    entity = AE(node.own_title)
    entity.acse_timeout = node.timeout
    entity.dimse_timeout = node.timeout
    entity.network_timeout = node.timeout
    entity.connection_timeout = node.timeout
    return entity


def _image_contexts() -> Iterator[_Context]:
    """The images that a retrieval accepts. A node picks one encoding a context, so each compression has its own."""
    for image_class in _IMAGE_CLASSES:
        yield _Context(image_class, _UNCOMPRESSED)
        for syntax in _LOSSLESS:
            yield _Context(image_class, [syntax])
