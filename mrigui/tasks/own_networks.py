"""A network or a loss of the user's choice, in place of a task's own: the settings, and what a model file stores."""

from __future__ import annotations

import ast
import json
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, field_validator

from mrigui.engine import own_code
from mrigui.engine.models import OWN_NETWORK, OWN_NETWORK_HASH
from mrigui.engine.own_code import Reference
from mrigui.engine.setting_types import CodeName
from mrigui.engine.settings import Settings, setting
from mrigui.engine.task import KEPT_BY_FINE_TUNING
from mrigui.errors import UserError, cause_of

if TYPE_CHECKING:
    from collections.abc import Callable

    from torch import Tensor, nn

MONAI = "monai"


def keyword_arguments(text: str) -> dict[str, Any]:
    """Read `width=16, strides=(2, 2)` as plain values, which JSON can hold. Nothing in it is run."""
    try:
        call = ast.parse(f"network({text})", mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
            raise SyntaxError
        if call.args or not all(keyword.arg for keyword in call.keywords):
            raise SyntaxError
        arguments = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
        return dict(json.loads(json.dumps(arguments, allow_nan=False)))
    except (SyntaxError, ValueError, TypeError) as error:
        raise ValueError("it should be plain values, written like width=16, strides=(2, 2), norm='batch'") from error


class OwnParts(Settings):
    """The training settings of a task that takes the user's own network and loss."""

    network: CodeName = setting(
        None,
        "A network of your own, as my_net.py:MyNet, or one of MONAI's, as monai:SegResNet.",
        "Your own code",
        unset="the task's",
    )
    network_arguments: str | None = setting(
        None, "Further arguments for that network, as width=16, strides=(2, 2).", "Your own code", unset="none"
    )
    loss: CodeName = setting(
        None, "A function of the output and the target, as my_loss.py:my_loss.", "Your own code", unset="the task's"
    )

    @field_validator("network", "loss")
    @classmethod
    def _valid_reference(cls, value: str | None) -> str | None:
        return str(Reference.parse(value)) if value else None

    @field_validator("network_arguments")
    @classmethod
    def _valid_arguments(cls, value: str | None) -> str | None:
        keyword_arguments(value or "")
        return value

    def own_network(self) -> OwnNetwork | None:
        """The network that these settings name, if any."""
        if not self.network:
            return None
        reference = Reference.parse(self.network).without_folder()
        described = {OWN_NETWORK: str(reference), OWN_NETWORK_HASH: own_code.sha256_of(reference)}
        return OwnNetwork(**described, arguments=keyword_arguments(self.network_arguments or ""))

    def unused_parts(self, fine_tunes: bool) -> dict[str, str]:
        """Those of these settings that have no effect, for `DataReport.unused`."""
        if fine_tunes:
            return dict.fromkeys(("network", "network_arguments"), KEPT_BY_FINE_TUNING)
        return {} if self.network else {"network_arguments": "the network is the task's own"}

    def own_loss(self) -> Callable[[Tensor, Tensor], Tensor] | None:
        """The loss that these settings name, if any. A class is built with no arguments."""
        if not self.loss:
            return None
        found = own_code.find(Reference.parse(self.loss))
        return partial(_one_number, self.loss, found() if isinstance(found, type) else found)


def _one_number(name: str, loss: Callable[[Tensor, Tensor], Any], output: Tensor, target: Tensor) -> Tensor:
    value: Tensor = loss(output.float(), target)
    if getattr(value, "shape", None) != () or (output.requires_grad and not value.requires_grad):
        raise UserError(f"The loss {name} must return a tensor of one number that has a gradient, such as a mean.")
    return value


class OwnNetwork(BaseModel):
    """What a model file says of a network that is not the task's own."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    own: str
    own_sha256: str = ""
    """Of its file when training began."""
    arguments: dict[str, Any] = {}

    @field_validator("own")
    @classmethod
    def _valid_reference(cls, value: str) -> str:
        return str(Reference.parse(value))

    def build(self, in_channels: int, out_channels: int, dimensions: int) -> nn.Module:
        """Build the network, which then refuses to return anything but `out_channels` on its input's grid."""
        import torch

        from mrigui.tasks.monai_networks import build_monai_network, with_channels

        reference = Reference.parse(self.own)
        if reference.source == MONAI:
            arguments = with_channels(reference.name, self.arguments, in_channels, out_channels, dimensions)
            network = build_monai_network(reference.name, arguments, dimensions)
        else:
            # On `meta`, where models are usually built, a tensor that is no stored weight would stay empty.
            with torch.device("cpu"):
                network = _built(reference, in_channels, out_channels, self.arguments)
        if not isinstance(network, torch.nn.Module) or not list(network.parameters()):
            raise UserError(f"The network {self.own} is not a torch.nn.Module with weights.")
        network.register_forward_hook(partial(_check_output, self.own, out_channels))
        return network


def _built(reference: Reference, in_channels: int, out_channels: int, arguments: dict[str, Any]) -> Any:
    try:
        return own_code.find(reference)(in_channels, out_channels, **arguments)
    except TypeError as error:
        raise UserError(
            f"{reference} cannot be built as {reference.name}(in_channels, out_channels) with network_arguments: "
            f"{cause_of(error)}."
        ) from error


def _check_output(name: str, channels: int, _: nn.Module, inputs: tuple[Tensor, ...], output: Any) -> None:
    batch, _channels, *sides = inputs[0].shape
    wanted = (batch, channels, *sides)
    shape = getattr(output, "shape", None)
    if shape != wanted:
        found = f"a {type(output).__name__}" if shape is None else f"the shape {tuple(shape)}"
        raise UserError(f"The network {name} returned {found}, and must return one tensor of the shape {wanted}.")
