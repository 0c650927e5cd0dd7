import ssl
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import trustme

from tests.archives import relay
from tests.orthanc import TOKEN, changed, running_dcmqrscp, running_orthanc


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """A site's authority with a server's and a client's certificate and key, and an authority that is not its own."""
    folder = tmp_path_factory.mktemp("certificates")
    site = trustme.CA()
    other = trustme.CA()
    contents = {
        "authority": site.cert_pem,
        "server": site.issue_cert("127.0.0.1").private_key_and_cert_chain_pem,
        "client": site.issue_cert("127.0.0.1").private_key_and_cert_chain_pem,
        "other_authority": other.cert_pem,
        "other_client": other.issue_cert("127.0.0.1").private_key_and_cert_chain_pem,
    }
    for name, content in contents.items():
        content.write_to_path(folder / f"{name}.pem")
    return SimpleNamespace(**{name: str(folder / f"{name}.pem") for name in contents})


@pytest.fixture(scope="session")
def encrypted(tmp_path_factory, certificates):
    """Orthanc with certificates on both sides. Its own https crashes in Debian 12, so a proxy does that part."""
    https = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificates.authority)
    https.load_cert_chain(certificates.server)
    https.verify_mode = ssl.CERT_REQUIRED
    with (
        running_orthanc(tmp_path_factory.mktemp("encrypted"), certificates) as node,
        relay(urlsplit(node.url).port, encryption=https) as port,
    ):
        yield changed(node, url=f"https://127.0.0.1:{port}/dicom-web")


@pytest.fixture(scope="session")
def dcmqrscp(tmp_path_factory):
    with running_dcmqrscp(tmp_path_factory.mktemp("dcmqrscp")) as node:
        yield node


@pytest.fixture
def node(request, monkeypatch):
    """Parametrised by a server's fixture and a protocol, such as `orthanc c-move`."""
    server, protocol = request.param.split()
    monkeypatch.setenv("MRIGUI_TOKEN_ORTHANC", TOKEN)
    return changed(request.getfixturevalue(server), protocol=protocol)
