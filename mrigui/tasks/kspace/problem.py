"""One slice's raw data, made ready for any method: scaled, with its coil maps and its noise level."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from mrigui.errors import UserError
from mrigui.physics import coils
from mrigui.physics.encoding import Encoding
from mrigui.physics.fourier import power, to_image, to_kspace
from mrigui.physics.masks import Mask, compact, sampled_centre

_CALIBRATION = (36, 24)
_WIDEST_PHASE_SHARE = 0.12


@dataclass(frozen=True)
class Problem:
    """A batch of them, of one size. Being in image space, one under a mask of lines can be cut into strips."""

    aliased: Tensor
    """The zero-filled coil images, (batch, coil, row, column), with a 99th percentile of 1."""
    encoding: Encoding
    noise: Tensor
    """(batch, 1, 1): the deviation of each real component."""
    scale: Tensor
    """(batch, 1, 1): what gives back the data's own units."""
    support: Tensor | float = 1.0
    """Where the coils see any signal."""

    @classmethod
    def of(cls, kspace: Tensor, mask: Mask, virtual_coils: int, calibration: Tensor | None = None) -> Problem:
        """From (coil, readout, phase), with zeros outside `mask`."""
        scale = peak(coils.rss(to_image(kspace / (largest := float(kspace.abs().max()) or 1.0)))) * largest
        kspace, mask = kspace / scale, compact(mask)
        reference = kspace if calibration is None else calibration / calibration.abs().max()
        if len(kspace) > virtual_coils:
            mixing = coils.compression(reference, virtual_coils)
            kspace, reference = coils.mixed(mixing, kspace), coils.mixed(mixing, reference)
        sampled = torch.from_numpy(mask).to(kspace.device)
        noise, phase_centre = coils.outer_noise(kspace, sampled), _phase_centre(mask, kspace.shape)
        if len(kspace) == 1:
            maps, support = coils.blurred_maps(kspace, phase_centre), torch.ones_like(sampled)
        else:
            maps, support, calibration_noise = coils.espirit_maps(
                reference, _calibration_size(reference, mask, calibration)
            )
            noise = min(noise, calibration_noise) if calibration is None else noise
        numbers = torch.tensor([max(noise, 1e-4), scale], device=kspace.device).view(2, 1, 1, 1)
        problem = cls(
            to_image(kspace)[None],
            Encoding(maps[None], sampled[None, None].float()),
            numbers[0],
            numbers[1],
            support.float(),
        )
        return problem if calibration is None else problem._with_own_phase()

    def _with_own_phase(self) -> Problem:
        """Maps from a separate scan carry that scan's phase, not this one's."""
        unfolded = self.consistent(torch.zeros_like(self.measured), 0.01, 12)
        phase = coils.blurred_maps(
            to_kspace(unfolded), _phase_centre(np.ones((1, unfolded.shape[2]), bool), unfolded.shape)
        )
        return replace(self, encoding=Encoding(self.encoding.maps * phase, self.encoding.mask))

    @classmethod
    def from_tensors(cls, batch: Mapping[str, Tensor]) -> Problem:
        return cls(batch["aliased"], Encoding(batch["maps"], batch["mask"]), batch["noise"], batch["scale"])

    def tensors(self) -> dict[str, Tensor]:
        images = {"aliased": self.aliased, "maps": self.encoding.maps}
        return images | {"mask": self.encoding.mask, "noise": self.noise, "scale": self.scale}

    @cached_property
    def measured(self) -> Tensor:
        """A^H y."""
        return self.encoding.combined(self.aliased)

    @property
    def zero_filled(self) -> Tensor:
        return coils.rss(self.aliased)

    @property
    def coils(self) -> int:
        return self.aliased.shape[1]

    def consistent(self, prior: Tensor, weight: Tensor | float, iterations: int) -> Tensor:
        return self.encoding.nearest_consistent(self.measured, prior, weight, iterations)

    def unexplained(self, images: Tensor) -> Tensor:
        """What the measurements hold beyond these images, as coil images."""
        return self.aliased - self.encoding.aliased(self.encoding.spread(images))

    def magnitude(self, images: Tensor) -> Tensor:
        """With whatever was measured that the coil maps cannot express, so that their faults hide nothing."""
        if self.coils == 1:
            return images.abs()
        rest = self.unexplained(images)
        rest = rest - self.encoding.spread(self.encoding.combined(rest))
        return (power(images) + power(rest).sum(1)).sqrt()


def peak(magnitudes: Tensor) -> float:
    return float(magnitudes.flatten().topk(max(1, magnitudes.numel() // 100), sorted=False).values.min()) or 1.0


def _phase_centre(mask: Mask, shape: torch.Size) -> tuple[int, int]:
    """As wide as the sampled centre allows, and no finer along the readout than the lines can follow."""
    rows, columns = shape[-2:]
    widest = round(_WIDEST_PHASE_SHARE * rows), round(_WIDEST_PHASE_SHARE * columns)
    down, across = sampled_centre(np.broadcast_to(mask, (rows, columns)), widest)
    return max(3, min(down, round(1.3 * across * rows / columns))), max(3, across)


def _calibration_size(reference: Tensor, mask: Mask, calibration: Tensor | None) -> tuple[int, int]:
    sampled = mask if calibration is None else (calibration != 0).any(0).cpu().numpy()
    rows, columns = reference.shape[1:]
    size = sampled_centre(
        np.broadcast_to(sampled, (rows, columns)), (min(rows, _CALIBRATION[0]), min(columns, _CALIBRATION[1]))
    )
    if min(size) < coils.LEAST_CALIBRATION:
        raise UserError(
            f"its fully sampled centre is {min(size)} samples wide, and coil maps need {coils.LEAST_CALIBRATION}"
        )
    return size
