"""The HTTP session for a DICOMweb node: its certificates, its token, and where that token may go."""

import base64
import logging
import re
import ssl
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from mrigui.clinic.archive.links import tls
from mrigui.clinic.archive.node import Node
from mrigui.clinic.archive.secrets import Secret
from mrigui.errors import UserError

# Their messages quote URLs, which hold the names that were searched for.
logging.getLogger("dicomweb_client").setLevel(logging.CRITICAL)
logging.getLogger("urllib3").setLevel(logging.CRITICAL)


class _WithOwnCertificates(HTTPAdapter):
    """Connects with the node's TLS settings alone. requests would add its own list of authorities to them."""

    def __init__(self, context: ssl.SSLContext) -> None:
        super().__init__()
        self._context = context

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, {"ssl_context": self._context, "cert_reqs": "CERT_REQUIRED"}

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """Leave the checking to the context."""


def session_for(node: Node) -> requests.Session:
    """A session that speaks to this node, and follows no redirection to another."""
    authorisation = _authorisation(node)

    def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers.pop("Host", None)  # dicomweb-client leaves the port out of it
        request.url = str(request.url).replace("%2A", "*")  # a URL may hold it as it is, and some nodes decode nothing
        if authorisation:
            request.headers["Authorization"] = authorisation
        return request

    session = requests.Session()
    session.auth = sign
    session.max_redirects = 0
    session.headers["Accept"] = "application/dicom+json"
    session.hooks["response"].append(_drop_character_set)
    # The system's proxy could read plain http, and would take what is meant for this machine off it.
    session.trust_env = node.is_encrypted and not node.is_on_this_machine
    if node.is_encrypted:
        session.mount("https://", _WithOwnCertificates(tls.context_for(node)))
    return session


def _authorisation(node: Node) -> str:
    """The value of the Authorization header, or nothing if the node has no token."""
    token = Secret.TOKEN.of(node)
    if not token:
        return ""
    if not (node.is_encrypted or node.is_on_this_machine or node.allow_unencrypted_token):
        raise UserError(
            f"Nothing was sent to {node}: over plain http, others on the network could read its token. "
            "Use https, or allow an unencrypted token in the node's settings."
        )
    if node.user:
        return "Basic " + base64.b64encode(f"{node.user}:{token}".encode()).decode()
    token = token.strip().removeprefix("Bearer ")
    if not re.fullmatch(r"[!-~]+", token):  # requests would quote it in its own error
        raise UserError(f"The token of {node} has a space, a line break or a character that no token has.")
    return f"Bearer {token}"


def _drop_character_set(response: requests.Response, **_: object) -> None:
    """Cut `; charset=…` from the type of an answer. dicomweb-client would not read a receipt that has it."""
    kind = response.headers.get("Content-Type", "").partition(";")[0].strip()
    if kind.endswith(("json", "xml")):
        response.headers["Content-Type"] = kind
