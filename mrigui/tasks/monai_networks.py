"""The MONAI networks that a model file may name. Nothing else is ever built from a file."""

from typing import Any

from torch import nn

from mrigui.errors import UserError, cause_of

ALLOWED = ("AttentionUnet", "BasicUNet", "DynUNet", "SegResNet", "SegResNetDS", "UNet", "VNet")
_LARGEST_NUMBER = 2048
_MOST_BLOCKS = 32
_USUAL_SIZE = {"channels": [16, 32, 64, 128], "strides": [2, 2, 2]}


def build_monai_network(name: str, arguments: dict[str, Any], dimensions: int = 3) -> nn.Module:
    """Build one of the allowed networks, after checking that its arguments are plain values."""
    for argument, value in arguments.items():
        _check_plain(argument, value)
    network_class = _allowed_class(name)
    stated = arguments.get("spatial_dims", 3)
    if stated != dimensions:
        raise UserError(f"The network {name} is {stated}D here, and only {dimensions}D networks are supported.")
    try:
        return network_class(**arguments)
    except (TypeError, ValueError, KeyError, IndexError, AssertionError, NotImplementedError) as error:
        raise UserError(f"MONAI cannot build a {name} with these arguments: {cause_of(error)}.") from error


def with_channels(
    name: str, arguments: dict[str, Any], in_channels: int, out_channels: int, dimensions: int
) -> dict[str, Any]:
    """A network's arguments, with those that follow from the data. One with no default size gets a usual one."""
    usual = _USUAL_SIZE if name in ("AttentionUnet", "UNet") else {}
    return usual | arguments | {"spatial_dims": dimensions, "in_channels": in_channels, "out_channels": out_channels}


def _allowed_class(name: str) -> type[nn.Module]:
    if name not in ALLOWED:
        raise UserError(f"The network {name} is not supported: the allowed ones are {', '.join(ALLOWED)}.")
    from monai.networks import nets

    network_class: type[nn.Module] = getattr(nets, name)
    return network_class


def _check_plain(name: str, value: object) -> None:
    """Refuse an argument that holds anything but single words, modest numbers, and lists and dictionaries of those."""
    if isinstance(value, dict):
        _check_plain(name, [*value.keys(), *value.values()])
    elif isinstance(value, list):
        for part in value:
            _check_plain(name, part)
    elif isinstance(value, str):
        if not value.replace("_", "").isalnum() or value.startswith("_"):
            raise UserError(f"The network's argument {name} is not a plain value, and expressions are never evaluated.")
    elif isinstance(value, int | float):
        limit = _MOST_BLOCKS if "blocks" in name or "units" in name else _LARGEST_NUMBER
        if abs(value) > limit:
            raise UserError(f"The network's argument {name} is too large: {value}.")
    elif value is not None:
        raise UserError(f"The network's argument {name} is not a plain value.")
