"""Opening an association with a node, and saying in plain words why that failed."""

import logging
import socket
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from pydicom.uid import UID
from pynetdicom import AE, build_role, evt
from pynetdicom.association import Association
from pynetdicom.events import Event, EventHandlerType
from pynetdicom.pdu import A_ASSOCIATE_RJ
from pynetdicom.presentation import PresentationContext

from mrigui.clinic.archive.links import tls
from mrigui.clinic.archive.links.call import Call
from mrigui.errors import UserError, cause_of

# Its messages quote patients' names.
logging.getLogger("pynetdicom").propagate = False


def own_entity(call: Call) -> AE:
    """This machine's side of a connection."""
    entity = AE(call.node.own_title)
    entity.connection_timeout = call.node.timeout
    entity.acse_timeout = 2 * call.node.timeout
    # These two would end a long transfer that is going well. The call times the silences instead.
    entity.dimse_timeout = None
    entity.network_timeout = None
    return entity


def watching(call: Call) -> list[EventHandlerType]:
    """The handlers by which a call hears an association's traffic, and can cut it."""

    def watch(event: Event) -> None:
        call.watch(partial(cut, event.assoc))

    def hurry(event: Event) -> None:
        # Each object ends in a short packet, which the system would hold back for 40 ms.
        if connection := _socket_of(event.assoc):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)

    def heard(_: Event) -> None:
        call.heard()

    return [
        (evt.EVT_REQUESTED, watch),
        (evt.EVT_CONN_OPEN, watch),
        (evt.EVT_CONN_OPEN, hurry),
        (evt.EVT_DATA_RECV, heard),
        (evt.EVT_DATA_SENT, heard),
    ]


def cut(association: Association) -> None:
    """End an association from any thread. pynetdicom's own abort waits for ever on a message that stopped half-way."""
    if connection := _socket_of(association):
        with suppress(OSError):
            socket.socket.shutdown(connection, socket.SHUT_RDWR)  # an SSLSocket's own would first drop the encryption
    association.dimse.msg_queue.put((None, None))  # wakes whoever waits for an answer


def _socket_of(association: Association) -> socket.socket | None:
    transport = association.dul.socket
    return transport.socket if transport else None


def _keep_answers_for_the_asker(association: Association) -> None:
    """Stop pynetdicom's own thread from taking messages, which it does without waiting for one.

    Its pause during a request has a race. On a busy machine it then drops an answer, and the request times out.
    """
    take = association.dimse.get_msg
    association.dimse.get_msg = lambda block=False: take(block) if block else (None, None)  # type: ignore[method-assign]


def associate(
    call: Call,
    contexts: Sequence[PresentationContext],
    received: Sequence[UID] = (),
    handlers: Sequence[EventHandlerType] = (),
) -> Association:
    """Connect to the node. It may send objects of the `received` classes back on this association.

    If it offers none of the contexts, the association is returned all the same, and is not established.
    """
    node = call.node
    encryption = tls.context_for(node) if node.tls else None
    connections: list[Event] = []
    refusals: list[Event] = []

    def note_refusal(event: Event) -> None:
        # pynetdicom overlooks one if the node has hung up before it looks.
        if isinstance(event.pdu, A_ASSOCIATE_RJ):
            refusals.append(event)

    own_handlers: list[EventHandlerType] = [(evt.EVT_CONN_OPEN, connections.append), (evt.EVT_PDU_RECV, note_refusal)]
    try:
        association = own_entity(call).associate(
            node.host,
            node.port,
            list(contexts),
            node.title,
            ext_neg=[build_role(sop_class, scp_role=True) for sop_class in received],
            tls_args=(encryption, node.host) if encryption else None,
            evt_handlers=[*own_handlers, *watching(call), *handlers],
        )
    except (OSError, UnicodeError) as error:
        raise UserError(f"{node} could not be reached: {cause_of(error)}.") from error
    if association.is_established or association.rejected_contexts:
        _keep_answers_for_the_asker(association)
        return association
    if refusals:
        raise UserError(f"{node} refused the connection: check both AE titles, and that it knows {node.own_title}.")
    if encryption and encryption.failure:
        raise tls.explained(node, encryption.failure)
    if not connections:
        raise UserError(f"{node} could not be reached: check the host and port.")
    raise call.lost(advice=tls.ADVICE if encryption else "check that this is its DICOM port, and needs no TLS")
