import json
import shutil
from types import SimpleNamespace

import pytest

from mrigui import UserError
from mrigui.clinic.archive.node import Node
from mrigui.clinic.archive.node_list import load_nodes, node_named, save_nodes
from mrigui.clinic.archive.secrets import Secret
from tests.helpers import ROOT


def test_no_node_is_set_up_until_one_is_saved():
    with pytest.raises(UserError, match="No PACS is set up"):
        node_named("Main")
    nodes = [Node(name="Main", host="pacs.example"), Node(name="Research", host="other.example")]
    save_nodes(nodes)
    assert (load_nodes(), node_named(" research")) == (nodes, nodes[1])
    with pytest.raises(UserError, match="the nodes are Main, Research"):
        node_named("Mian")
    with pytest.raises(UserError, match="Two nodes are called Main"):
        save_nodes([*nodes, Node(name="MAIN", host="third.example")])
    with pytest.raises(UserError, match="AE title is 1 to 16"):
        Node.parse({"title": "X" * 17})


def test_the_released_file_opens_as_one_node_that_never_listens(home):
    shutil.copy(ROOT / "tests/stored/pacs-1/pacs.json", home)
    released = {"host": "pacs.example", "port": 11112, "title": "MAIN", "own_title": "READING3", "timeout": 45}
    assert load_nodes() == [Node(name="MAIN", protocol="c-get", **released)]
    save_nodes(load_nodes())
    assert json.loads((home / "pacs.json").read_text())["format_version"] == 2
    assert load_nodes() == [Node(name="MAIN", protocol="c-get", **released)]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "could not be read"),
        ("[1]", "could not be read"),
        ('{"format_version": 2}', "has no list of nodes"),
        ('{"format_version": 2, "nodes": [7]}', "could not be read"),
        ('{"nodes": [{"host": "a", "authority": "site.pem"}]}', "neither tls nor an https URL uses them"),
        ('{"format_version": 3}', "update mrigui"),
        ('{"format_version": 2, "nodes": [{"host": "a", "prot": 1}]}', r"pacs\.json: There is no setting 'prot'"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(home, content, words):
    (home / "pacs.json").write_text(content)
    with pytest.raises(UserError, match=words):
        load_nodes()


@pytest.mark.parametrize("url", ["https://ann:hush@pacs.example/web", "https://pacs.example/web?token=hush"])
def test_a_secret_in_the_url_is_refused_and_not_quoted(url):
    with pytest.raises(UserError, match="must hold no password") as refusal:
        Node.parse({"protocol": "dicomweb", "url": url})
    assert "hush" not in str(refusal.value)


def test_only_a_loopback_address_counts_as_this_machine():
    hosts = ["localhost:8042", "127.0.0.1", "[::1]:80", "localhost.example", "127.0.0.1.example", "192.0.2.1"]
    nodes = [Node(protocol="dicomweb", url=f"http://{host}/web") for host in hosts]
    assert [node.is_on_this_machine for node in nodes] == [True] * 3 + [False] * 3


class Keyring:
    def __init__(self, priority):
        self.priority = priority
        self.held = {}

    def set_password(self, service, account, value):
        self.held[service, account] = value

    def get_password(self, service, account):
        return self.held.get((service, account))

    def delete_password(self, service, account):
        del self.held[service, account]


WEB = Node(name="Main site", protocol="dicomweb", url="https://pacs.example/web")


def test_a_token_is_kept_in_the_keyring_for_its_url_alone(monkeypatch):
    keyring = Keyring(priority=5)
    monkeypatch.setattr("keyring.get_keyring", lambda: keyring)
    assert Secret.TOKEN.keep(WEB, "hush") == ""
    monkeypatch.setattr("mrigui.clinic.archive.secrets._in_memory", {})
    assert Secret.TOKEN.of(WEB) == "hush"
    assert Secret.TOKEN.of(WEB.model_copy(update={"url": "https://other.example/web"})) == ""
    Secret.TOKEN.forget(WEB)
    assert (Secret.TOKEN.of(WEB), keyring.held) == ("", {})


def test_with_no_keyring_but_one_of_plain_files_a_token_stays_in_memory_and_the_user_is_told(monkeypatch):
    plain = Keyring(priority=0.5)
    monkeypatch.setattr("keyring.get_keyring", lambda: SimpleNamespace(priority=10, backends=[plain]))
    monkeypatch.setenv("MRIGUI_TOKEN_MAIN_SITE", "from the environment")
    assert Secret.TOKEN.of(WEB) == "from the environment"
    note = Secret.TOKEN.keep(WEB, "hush")
    assert "kept only until mrigui closes. The environment variable MRIGUI_TOKEN_MAIN_SITE" in note
    assert (Secret.TOKEN.of(WEB), plain.held) == ("hush", {})
