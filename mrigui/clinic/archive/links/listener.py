"""The port on which a node sends what C-MOVE has asked for."""

from collections import defaultdict
from collections.abc import Callable

from pydicom.uid import UID
from pynetdicom import build_context, evt
from pynetdicom.events import Event

from mrigui.clinic.archive.links import tls
from mrigui.clinic.archive.links.association import cut, own_entity, watching
from mrigui.clinic.archive.links.call import Call
from mrigui.clinic.archive.links.encodings import LOSSLESS, UNCOMPRESSED, is_readable
from mrigui.errors import UserError, cause_of


class Listener:
    """Listens on one address of this machine until it is closed. `store` decides what is taken."""

    def __init__(self, call: Call, address: str, store: Callable[[Event], int]) -> None:
        node = call.node
        self.was_called = False
        """Whether anyone has asked for an association."""
        self.encryption = tls.context_for(node, listening=True) if node.tls else None
        entity = own_entity(call)
        entity.require_called_aet = True
        entity.add_supported_context(UID("1.2.840.10008.1.1"))  # it must have one before `_offer` sets the real ones
        handlers = [(evt.EVT_REQUESTED, self._offer), (evt.EVT_C_STORE, store), *watching(call)]
        try:
            server = entity.start_server((address, node.own_port), False, self.encryption, handlers)
        except OSError as error:
            raise UserError(f"mrigui cannot listen on port {node.own_port} for C-MOVE: {cause_of(error)}.") from error
        assert server is not None
        self._server = server

    def close(self) -> None:
        """Stop listening, and end the associations that are still open."""
        for association in self._server.active_associations:
            cut(association)
        self._server.shutdown()

    def _offer(self, event: Event) -> None:
        """Accept every class that is proposed, in the readable syntax that the node names first.

        That is how it stores the object, and many nodes cannot convert. But a lossy syntax comes last.
        """
        self.was_called = True
        syntaxes: defaultdict[UID, list[UID]] = defaultdict(list)
        for proposed in event.assoc.requestor.requested_contexts:
            sop_class = UID(proposed.abstract_syntax or "")
            syntaxes[sop_class] += [syntax for syntax in proposed.transfer_syntax if is_readable(sop_class, syntax)]
        contexts = [build_context(sop_class, sorted(each, key=_may_lose)) for sop_class, each in syntaxes.items()]
        event.assoc.acceptor.supported_contexts = [context for context in contexts if context.transfer_syntax]


def _may_lose(syntax: str) -> bool:
    return syntax not in (*UNCOMPRESSED, *LOSSLESS)
