"""The MONAI networks that a model file may name. Nothing else is ever built from a file."""

from torch import nn

from mrigui.errors import UserError, cause_of
from mrigui.tasks.segment.blueprint import MonaiNetwork

ALLOWED = ("AttentionUnet", "BasicUNet", "DynUNet", "SegResNet", "SegResNetDS", "UNet", "VNet")
_LARGEST_NUMBER = 2048
_MOST_BLOCKS = 32


def build_monai_network(network: MonaiNetwork) -> nn.Module:
    """Build one of the allowed 3D networks, after checking that its arguments are plain values."""
    if network.monai not in ALLOWED:
        raise UserError(f"The network {network.monai} is not supported: the allowed ones are {', '.join(ALLOWED)}.")
    for name, value in network.arguments.items():
        _check_plain(name, value)
    if network.arguments.get("spatial_dims", 3) != 3:
        raise UserError(f"The network {network.monai} is 2D here, and only 3D networks are supported.")
    from monai.networks import nets

    try:
        built: nn.Module = getattr(nets, network.monai)(**network.arguments)
    except (TypeError, ValueError, KeyError, IndexError, AssertionError, NotImplementedError) as error:
        raise UserError(f"MONAI cannot build a {network.monai} with these arguments: {cause_of(error)}.") from error
    return built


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
