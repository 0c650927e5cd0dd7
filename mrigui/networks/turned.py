"""Running a network that has its own order of axes, or that takes one slice at a time."""

from collections.abc import Mapping, Sequence

from torch import Tensor, nn

_SPACE = (2, 3, 4)
"""The spatial axes of a tensor of shape (batch, channel, x, y, z)."""


class Turned(nn.Module):
    """Takes and gives (batch, channel, x, y, z), and shows its network the spatial `axes`, in that order.

    With two axes the network is 2D, and the slices along the third are its batch.
    """

    def __init__(self, network: nn.Module, axes: Sequence[int]) -> None:
        super().__init__()
        self.network = network
        self._shown = [_SPACE[axis] for axis in axes]

    def forward(self, images: Tensor) -> Tensor:
        across = [axis for axis in _SPACE if axis not in self._shown]
        order = (0, *across, 1, *self._shown)
        turned = images.permute(order)
        outputs: Tensor = self.network(turned.flatten(0, len(across)))
        stacked: Tensor = outputs.unflatten(0, turned.shape[: 1 + len(across)])
        return stacked.movedim(tuple(range(len(order))), order)


def turned_weights(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The weights of a `Turned`, from those of its network."""
    return {f"network.{name}": tensor for name, tensor in weights.items()}
