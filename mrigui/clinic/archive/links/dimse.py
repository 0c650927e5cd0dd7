"""DICOM's own protocol: C-ECHO, C-FIND, C-GET, C-MOVE and C-STORE."""

from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager

from pydicom import Dataset
from pydicom.uid import UID
from pynetdicom import build_context, evt
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.presentation import PresentationContext

from mrigui.clinic.archive.links import encodings, tls
from mrigui.clinic.archive.links.association import associate, cut
from mrigui.clinic.archive.links.call import Call
from mrigui.clinic.archive.links.inbox import Inbox
from mrigui.clinic.archive.links.link import Level, Link, ObjectKind, Refusal
from mrigui.clinic.archive.links.listener import Listener
from mrigui.clinic.elements import UTF_8, item
from mrigui.errors import UserError

_VERIFY = UID("1.2.840.10008.1.1")
_FIND = UID("1.2.840.10008.5.1.4.1.2.2.1")
_MOVE = UID("1.2.840.10008.5.1.4.1.2.2.2")
_GET = UID("1.2.840.10008.5.1.4.1.2.2.3")
_NOT_OFFERED = {
    _VERIFY: "Verification (C-ECHO)",
    _FIND: "searching (C-FIND)",
    _MOVE: "C-MOVE: try c-get as its protocol",
    _GET: "C-GET: try c-move as its protocol",
}

_SUCCESS = 0x0000
_PENDING = (0xFF00, 0xFF01)
_STORED = (_SUCCESS, 0xB000, 0xB006, 0xB007)
"""The statuses of an object that arrived, with or without a warning."""
_NOT_AUTHORISED = 0x0124
_OUT_OF_RESOURCES = 0xA700
_UNKNOWN_DESTINATION = 0xA801


class DimseLink(Link):
    """Holds one association at a time, since nodes limit their number. For C-MOVE, it also listens."""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._association: Association | None = None
        self._purpose: object = None
        """What the association was opened for."""
        self._listener: Listener | None = None
        self._inbox: Inbox | None = None

    def echo(self) -> None:
        with self._asking(_VERIFY) as association:
            status = association.send_c_echo()
        self._check(status, [_SUCCESS])

    def find(self, level: Level, matching: Mapping[str, str], wanted: Sequence[str]) -> Generator[Dataset, None, None]:
        fields = {**dict.fromkeys(wanted, ""), **matching}
        request = item(SpecificCharacterSet=UTF_8, QueryRetrieveLevel=level, **fields)
        status = Dataset()
        with self._asking(_FIND) as association:
            for status, answer in association.send_c_find(request, _FIND):
                if answer and status.get("Status") in _PENDING:
                    yield answer
        self._check(status, [_SUCCESS])

    def fetch(self, inbox: Inbox, only: str = "") -> None:
        request = item(QueryRetrieveLevel="IMAGE" if only else "SERIES", **inbox.series.keys)
        if only:
            request.SOPInstanceUID = only
        is_move = self.node.protocol == "c-move"
        status = Dataset()
        self._inbox = inbox
        try:
            with self._asking(_MOVE if is_move else _GET) as association:
                answers = self._move(association, request) if is_move else association.send_c_get(request, _GET)
                for status, _ in answers:
                    inbox.expect(_announced(status))
        finally:
            self._inbox = None
        if self._listener and "Status" in status and (inbox.expected or status.Status != _SUCCESS):
            self._check_called_back(self._listener, status.Status)
        self._check(status, [_SUCCESS])

    def store(self, instance: Dataset, kinds: Collection[ObjectKind]) -> None:
        if self._purpose is not kinds:
            self._open(kinds, [build_context(kind.sop_class, _ways_to_send(kind.syntax)) for kind in kinds])
        association = self._association
        assert association is not None
        syntax = instance.file_meta.TransferSyntaxUID
        encoding = "" if syntax in encodings.UNCOMPRESSED else f" as {syntax.name}"
        unwanted = Refusal(f"{self.node} does not take {instance.SOPClassUID.name}{encoding}.")
        if not association.accepted_contexts:
            raise unwanted
        try:
            status = association.send_c_store(instance)
        except ValueError as error:  # no context was accepted for it
            raise unwanted from error
        except RuntimeError as error:  # the association has ended
            raise self.call.lost() from error
        self._check(status, _STORED)

    def close(self) -> None:
        try:
            self._release()
        finally:
            if self._listener:
                self._listener.close()

    @contextmanager
    def _asking(self, service: UID) -> Iterator[Association]:
        """The association for a service. It is cut if the answers are not read to their end."""
        self.call.check()
        if not (self._purpose == service and self._association and self._association.is_established):
            self._open_service(service)
        association = self._association
        assert association is not None
        try:
            yield association
        except BaseException as error:
            has_ended = isinstance(error, RuntimeError) and not association.is_established
            self._association = None
            cut(association)
            association.kill()
            if has_ended:
                raise self.call.lost() from error
            raise

    def _open_service(self, service: UID) -> None:
        contexts = [build_context(service, list(encodings.UNCOMPRESSED))]
        received = _received_contexts() if service == _GET else []
        association = self._open(service, contexts + received, received)
        if not any(context.abstract_syntax == service for context in association.accepted_contexts):
            raise UserError(f"{self.node} does not offer {_NOT_OFFERED[service]}.")

    def _open(
        self, purpose: object, contexts: list[PresentationContext], received: Sequence[PresentationContext] = ()
    ) -> Association:
        self._release()
        classes = list(dict.fromkeys(UID(context.abstract_syntax or "") for context in received))
        self._association = associate(self.call, contexts, classes, [(evt.EVT_C_STORE, self._receive)])
        self._purpose = purpose
        return self._association

    def _release(self) -> None:
        if self._association:
            self._association.release()
        self._association = None

    def _move(self, association: Association, request: Dataset) -> Iterator[tuple[Dataset, Dataset | None]]:
        """Ask for a C-MOVE, listening only on the address by which the node was reached."""
        self._listener = self._listener or Listener(self.call, association.requestor.address, self._receive)
        return association.send_c_move(request, self.node.own_title, _MOVE)

    def _receive(self, event: Event) -> int:
        """Take an object that the node sends if it was asked for, and give the status to answer with."""
        inbox = self._inbox
        if not (inbox and inbox.is_for(event.dataset)):
            return _NOT_AUTHORISED
        try:
            inbox.take(event.dataset, event.encoded_dataset())
        except UserError:  # the inbox keeps it, since pynetdicom would swallow it
            return _OUT_OF_RESOURCES
        return _SUCCESS

    def _check(self, status: Dataset, good: Sequence[int]) -> None:
        if "Status" not in status:
            raise self.call.lost()
        if status.Status not in good:
            raise Refusal(f"{self.node} refused with status {status.Status:04X}.")

    def _check_called_back(self, listener: Listener, status: int) -> None:
        """Raise `UserError` if a C-MOVE did not reach this machine, since no other series would either."""
        node = self.node
        if listener.was_called:
            return
        if listener.encryption and listener.encryption.failure:
            raise tls.explained(node, listener.encryption.failure)
        cause = "does not know" if status == _UNKNOWN_DESTINATION else f"sent nothing (status {status:04X}) to"
        raise UserError(
            f"{node} {cause} {node.own_title}. Its administrator must enter that AE title, with this machine's "
            f"address and port {node.own_port}, and no firewall may block that port."
        )


def _announced(status: Dataset) -> int:
    """How many objects a retrieval has, by one of its statuses. The last may count the remaining ones as failed too."""
    kinds = ["Completed", "Failed", "Warning", *(["Remaining"] if status.get("Status") in _PENDING else [])]
    return sum(status.get(f"NumberOf{kind}Suboperations") or 0 for kind in kinds)


def _received_contexts() -> list[PresentationContext]:
    """What C-GET accepts. A node picks one syntax a context, so each compression has its own."""
    classes = (*encodings.OFTEN_COMPRESSED, *encodings.OTHER_IMAGES, *encodings.AMONG_IMAGES)
    contexts = [build_context(sop_class, list(encodings.UNCOMPRESSED)) for sop_class in classes]
    for sop_class in encodings.OFTEN_COMPRESSED:
        contexts += [build_context(sop_class, syntax) for syntax in encodings.compressions_of(sop_class)]
    return contexts


def _ways_to_send(syntax: UID) -> list[str | UID]:
    """The syntaxes in which an object can be sent. pynetdicom converts only between the two plain ones."""
    return list(encodings.UNCOMPRESSED) if syntax in encodings.UNCOMPRESSED else [syntax]
