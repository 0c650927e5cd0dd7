"""A real PACS, on loopback, in a folder of its own."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from mrigui.clinic.archive import pacs
from mrigui.clinic.archive.node import Node
from mrigui.errors import UserError

PROGRAM = shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def series_on(node, patient_id):
    return [SimpleNamespace(**vars(each), uid=each.series_uid) for each in pacs.search(node, patient_id)]


@contextmanager
def running_orthanc(folder):
    if not PROGRAM:
        pytest.skip("Orthanc is not installed")
    node = Node(name="Orthanc", host="127.0.0.1", port=free_port(), title="ORTHANC", timeout=20)
    settings = {
        **dict.fromkeys(("StorageDirectory", "IndexDirectory"), str(folder)),
        **dict.fromkeys(("DicomCheckCalledAet", "DicomAlwaysAllowFind", "DicomAlwaysAllowGet"), True),
        "HttpServerEnabled": False,
        "DicomAet": node.title,
        "DicomPort": node.port,
        "SyncStorageArea": False,
        "DefaultEncoding": "Utf8",
    }
    (folder / "orthanc.json").write_text(json.dumps(settings))
    with subprocess.Popen(
        [PROGRAM, folder / "orthanc.json"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            for _ in range(300):
                try:
                    pacs.echo(node)
                    break
                except UserError:
                    time.sleep(0.1)
            yield node
        finally:
            server.kill()
