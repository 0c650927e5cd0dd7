"""Encrypting a connection with the site's certificates."""

import socket
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any

from mrigui.clinic.archive.node import Node
from mrigui.clinic.archive.secrets import Secret
from mrigui.errors import UserError, cause_of

ADVICE = "check that it uses TLS, and trusts this machine"
_NO_PASSWORD = "none given"
"""Tried on a locked key that has no stored password. OpenSSL would otherwise ask at a terminal, and wait."""


class _Socket(ssl.SSLSocket):
    """An encrypted socket that tells its context why it failed, since pynetdicom only logs that."""

    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except OSError as error:
            self._note(error)
            raise

    def recv(self, buflen: int = 1024, flags: int = 0) -> bytes:
        try:
            return super().recv(buflen, flags)
        except ssl.SSLError as error:  # in TLS 1.3, a refusal of this machine's certificate comes after the handshake
            self._note(error)
            raise

    def shutdown(self, how: int) -> None:
        with suppress(OSError):  # or pynetdicom would not close a socket whose connection has gone
            super().shutdown(how)

    def _note(self, error: OSError) -> None:
        assert isinstance(self.context, Context)
        self.context.failure = self.context.failure or error


class Context(ssl.SSLContext):
    """The TLS settings of one side of a connection, with the first failure that it met."""

    sslsocket_class = _Socket
    failure: OSError | None = None
    timeout: float | None = None

    def wrap_socket(self, sock: socket.socket, *arguments: Any, **options: Any) -> ssl.SSLSocket:
        sock.settimeout(self.timeout)  # a peer that connects and says nothing must not hold the handshake for ever
        return super().wrap_socket(sock, *arguments, **options)


def context_for(node: Node, listening: bool = False) -> Context:
    """TLS 1.2 or later, with the node's certificate checked whichever side connects."""
    context = Context(ssl.PROTOCOL_TLS_SERVER if listening else ssl.PROTOCOL_TLS_CLIENT)
    context.timeout = node.timeout
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_mode = ssl.CERT_REQUIRED
    if node.authority:
        _trust(context, _existing(node.authority))
    else:
        context.load_default_certs()
    if node.certificate:
        _identify(context, node, _existing(node.certificate), _existing(node.key or node.certificate))
    return context


def explained(node: Node, error: BaseException) -> UserError:
    """The error for an encrypted connection that could not be made."""
    if isinstance(error, ssl.SSLCertVerificationError):
        cause = error.verify_message.rstrip(".")
        return UserError(f"The certificate of {node} is not trusted ({cause}): check the host and the authority.")
    reason = str(getattr(error, "reason", None) or "").replace("_", " ").lower() or cause_of(error)
    return UserError(f"TLS with {node} failed ({reason}): {ADVICE}.")


def _existing(name: str) -> Path:
    path = Path(name).expanduser()
    if not path.is_file():
        raise UserError(f"{path} does not exist, or is no file.")
    return path


def _trust(context: Context, authority: Path) -> None:
    # The file may hold the node's own certificate, or that of a department's authority, with no root above it.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        context.load_verify_locations(authority)
    except ssl.SSLError as error:
        raise UserError(f"{authority} holds no certificate in PEM format.") from error
    except OSError as error:
        raise UserError(f"{authority} could not be read: {cause_of(error)}.") from error


def _identify(context: Context, node: Node, certificate: Path, key: Path) -> None:
    is_locked = False

    def password() -> str:
        nonlocal is_locked
        is_locked = True
        return Secret.KEY_PASSWORD.of(node) or _NO_PASSWORD

    try:
        context.load_cert_chain(certificate, key, password)
    except ssl.SSLError as error:
        if is_locked and error.reason != "KEY_VALUES_MISMATCH":
            raise UserError(f"{key} is locked, and its password is missing or wrong.") from error
        raise UserError(f"{certificate} and {key} are not a certificate and its key, in PEM format.") from error
    except OSError as error:
        raise UserError(f"{certificate} or its key could not be read: {cause_of(error)}.") from error
