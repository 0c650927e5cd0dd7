"""The nodes that the user has set up, as `pacs.json` keeps them. Until there is one, nothing connects."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mrigui.clinic.archive.node import Node
from mrigui.errors import UserError, cause_of
from mrigui.files import check_version, home, write_json

FORMAT_VERSION = 2
NONE_SET_UP = "No PACS is set up: add one under File > PACS."


def load_nodes() -> list[Node]:
    """The saved nodes, in the user's order."""
    path = _path()
    if not path.exists():
        return []
    try:
        content = dict(json.loads(path.read_bytes()))
        version = content.pop("format_version", FORMAT_VERSION if "nodes" in content else 1)
        check_version(version, FORMAT_VERSION, path)
        entries = _from_format_1(content) if version == 1 else [dict(entry) for entry in content["nodes"]]
    except KeyError as error:
        raise UserError(f"{path} could not be read: it has no list of nodes.") from error
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"{path} could not be read: {cause_of(error)}.") from error
    try:
        return _with_own_names([Node.parse(entry) for entry in entries])
    except UserError as error:
        raise error.about(str(path)) from error


def save_nodes(nodes: Sequence[Node]) -> None:
    """Keep these nodes in place of the saved ones."""
    entries = [node.stored() for node in _with_own_names(nodes)]
    write_json(_path(), {"format_version": FORMAT_VERSION, "nodes": entries})


def node_named(name: str) -> Node:
    """The saved node of this name, in any letter case."""
    nodes = load_nodes()
    if not nodes:
        raise UserError(NONE_SET_UP)
    for node in nodes:
        if node.name.casefold() == name.strip().casefold():
            return node
    raise UserError(f"No PACS node is called {name!r}: the nodes are {', '.join(node.name for node in nodes)}.")


def _path() -> Path:
    return home() / "pacs.json"


def _from_format_1(fields: dict[str, Any]) -> list[dict[str, Any]]:
    """The first format held the fields of one node, which had no name and retrieved by C-GET."""
    return [{"name": fields.get("title", "PACS"), "protocol": "c-get", **fields}] if fields.get("host") != "" else []


def _with_own_names(nodes: Sequence[Node]) -> list[Node]:
    """The nodes. Raises `UserError` if two share a name, since results are sent to a node by its name."""
    names = [node.name.casefold() for node in nodes]
    for node in nodes:
        if names.count(node.name.casefold()) > 1:
            raise UserError(f"Two nodes are called {node.name}: give each its own name.")
    return list(nodes)
