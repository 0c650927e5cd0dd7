import json
import shutil

import pytest

from mrigui import UserError
from mrigui.clinic.archive.node import Node
from mrigui.clinic.archive.node_list import load_nodes, node_named, save_nodes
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
