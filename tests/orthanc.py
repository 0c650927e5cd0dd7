"""Real archives on loopback, each in a folder of its own: Orthanc, and DCMTK's dcmqrscp."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from mrigui.clinic.archive.connecting import echo
from mrigui.clinic.archive.node import Node
from mrigui.clinic.archive.searching import search, series_of
from mrigui.clinic.archive.studies import Query
from mrigui.errors import UserError

PROGRAM = shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin")
PLUG_IN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
TOKEN = "t0ken.of-the_tests"
_ASKING_FOR_THE_TOKEN = f"""
function IncomingHttpRequestFilter(method, uri, ip, username, headers)
  return headers["authorization"] == "Bearer {TOKEN}"
end
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def changed(node, **fields):
    return Node.parse(node.stored() | fields)


def series_on(node, patient_id):
    return [series for study in search(node, Query(patient_id)).studies for series in series_of(node, study)]


@contextmanager
def running_orthanc(folder, certificates=None):
    """Gives a C-GET node that also has what the other protocols need. With `certificates`, DICOM is encrypted."""
    if not (PROGRAM and PLUG_IN.exists()):
        pytest.skip("Orthanc or its DICOMweb plug-in is not installed")
    web_port = free_port()
    url = f"http://127.0.0.1:{web_port}/dicom-web"
    node = Node(name="Orthanc", host="127.0.0.1", port=free_port(), title="ORTHANC", own_port=free_port(), url=url)
    way_back = {"AET": node.own_title, "Host": "127.0.0.1", "Port": node.own_port, "UseDicomTls": bool(certificates)}
    (folder / "token.lua").write_text(_ASKING_FOR_THE_TOKEN)
    settings = {
        **dict.fromkeys(("StorageDirectory", "IndexDirectory"), str(folder)),
        **{f"DicomAlwaysAllow{service}": True for service in ("Find", "Get", "Move")},
        "DicomCheckCalledAet": True,
        "UnknownSopClassAccepted": True,
        "DicomAet": node.title,
        "DicomPort": node.port,
        "DicomModalities": {"mrigui": way_back},
        "HttpPort": web_port,
        "HttpThreadsCount": 4,
        "Plugins": [str(PLUG_IN)],
        "LuaScripts": [str(folder / "token.lua")],
        "SyncStorageArea": False,
        "DefaultEncoding": "Utf8",
    }
    if certificates:
        node = changed(node, tls=True, authority=certificates.authority, certificate=certificates.client)
        settings |= {
            "DicomTlsEnabled": True,
            "DicomTlsCertificate": certificates.server,
            "DicomTlsPrivateKey": certificates.server,
            "DicomTlsTrustedCertificates": certificates.authority,
        }
    (folder / "orthanc.json").write_text(json.dumps(settings))
    with _serving(node, [PROGRAM, folder / "orthanc.json"], folder, [node.port, web_port]):
        yield node


@contextmanager
def running_dcmqrscp(folder):
    if not shutil.which("dcmqrscp"):
        pytest.skip("DCMTK is not installed")
    node = Node(name="DCMTK", host="127.0.0.1", port=free_port(), title="DCMTK", own_port=free_port())
    (folder / "dcmqrscp.cfg").write_text(
        f"NetworkTCPPort = {node.port}\nMaxPDUSize = 16384\nMaxAssociations = 16\n"
        f"HostTable BEGIN\nmrigui = ({node.own_title}, 127.0.0.1, {node.own_port})\nHostTable END\n"
        "VendorTable BEGIN\nVendorTable END\n"
        f"AETable BEGIN\n{node.title} {folder} RW (500, 1024mb) ANY\nAETable END\n"
    )
    with _serving(node, ["dcmqrscp", "--config", folder / "dcmqrscp.cfg"], folder, [node.port]):
        yield node


@contextmanager
def _serving(node, command, folder, ports):
    without_delay = os.environ | {"TCP_NODELAY": "1"}
    with (
        (folder / "server.log").open("wb") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=without_delay) as server,
    ):
        try:
            for _ in range(600):
                if server.poll() is not None or _answers(node, ports):
                    break
                time.sleep(0.05)
            assert server.poll() is None, (folder / "server.log").read_text()
            yield
        finally:
            server.kill()


def _answers(node, ports):
    try:
        for port in ports:
            socket.create_connection(("127.0.0.1", port)).close()
        echo(node)
    except (OSError, UserError):
        return False
    return True
