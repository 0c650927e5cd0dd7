"""One slice's raw data, made ready for any method: scaled, with its coil maps and its noise level."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from mrigui.errors import UserError
from mrigui.physics import coils, espirit
from mrigui.physics.encoding import Encoding
from mrigui.physics.fourier import power, to_image, to_kspace
from mrigui.physics.masks import Mask, compact, sampled_centre

LEAST_NOISE = 1e-4
"""The lowest noise level that is assumed, as a share of the 99th percentile."""
MOST_CALIBRATION_ROWS = 36
MOST_CALIBRATION_COLUMNS = 24
_WIDEST_PHASE_SHARE = 0.12
_NARROWEST_PHASE_CENTRE = 3
# How much finer the smooth phase may be along the readout than across the lines.
_FINER_READOUT_PHASE = 1.3
_UNFOLDING_WEIGHT = 0.01
_UNFOLDING_CG_STEPS = 12


@dataclass(frozen=True)
class Problem:
    """A batch of slices of one size, each to be solved for x in y = A x + noise.

    The measurements y are held in image space, so a problem under a mask of lines can be cut into strips of rows.
    """

    aliased: Tensor
    """F^H y: the zero-filled coil images, as (batch, coil, row, column), with a 99th percentile of 1."""
    encoding: Encoding
    noise: Tensor
    """The noise's deviation in each real component, as (batch, 1, 1)."""
    scale: Tensor
    """The factor that gives back the data's own units, as (batch, 1, 1)."""
    support: Tensor | float = 1.0
    """One where the coils see any signal, and zero elsewhere."""

    @classmethod
    def of(cls, kspace: Tensor, mask: Mask, virtual_coils: int, calibration: Tensor | None = None) -> Problem:
        """Prepare one slice, as a batch of one.

        `kspace` is (coil, readout, phase), with zeros outside `mask`. The coil maps come from its centre, or from a
        separate `calibration` scan if there is one. Raises `UserError` if that centre is too narrow.
        """
        scale = _zero_filled_peak(kspace)
        kspace = kspace / scale
        mask = compact(mask)
        reference = kspace if calibration is None else calibration / calibration.abs().max()
        if len(kspace) > virtual_coils:
            mixing = coils.compression(reference, virtual_coils)
            kspace = coils.mixed(mixing, kspace)
            reference = coils.mixed(mixing, reference)

        sampled = torch.from_numpy(mask).to(kspace.device)
        noise = coils.outer_noise(kspace, sampled)
        if len(kspace) == 1:
            maps = coils.blurred_maps(kspace, phase_centre(mask, kspace.shape))
            support = torch.ones_like(sampled)
        else:
            reference_mask = mask if calibration is None else (calibration != 0).any(0).cpu().numpy()
            centre = calibration_centre(reference_mask, reference.shape)
            maps, support, centre_noise = espirit.calibrate(reference, centre)
            if calibration is None:  # a separate scan's noise says nothing about this one's
                noise = min(noise, centre_noise)

        noise_and_scale = torch.tensor([max(noise, LEAST_NOISE), scale], device=kspace.device).view(2, 1, 1, 1)
        problem = cls(
            aliased=to_image(kspace)[None],
            encoding=Encoding(maps[None], sampled[None, None].float()),
            noise=noise_and_scale[0],
            scale=noise_and_scale[1],
            support=support.float(),
        )
        return problem if calibration is None else problem._with_own_phase()

    def _with_own_phase(self) -> Problem:
        """The problem with the image's smooth phase moved into the maps.

        Maps from a separate scan carry that scan's phase, not this one's, so a first rough image supplies it.
        """
        unfolded = self.consistent(torch.zeros_like(self.measured), _UNFOLDING_WEIGHT, _UNFOLDING_CG_STEPS)
        every_line = np.ones((1, unfolded.shape[2]), bool)
        phase = coils.blurred_maps(to_kspace(unfolded), phase_centre(every_line, unfolded.shape))
        return replace(self, encoding=Encoding(self.encoding.maps * phase, self.encoding.mask))

    @classmethod
    def from_tensors(cls, batch: Mapping[str, Tensor]) -> Problem:
        """The problem in a training batch. This undoes `tensors`."""
        return cls(batch["aliased"], Encoding(batch["maps"], batch["mask"]), batch["noise"], batch["scale"])

    def tensors(self) -> dict[str, Tensor]:
        """The problem as the named tensors of a training batch. Training needs no `support`."""
        return {
            "aliased": self.aliased,
            "maps": self.encoding.maps,
            "mask": self.encoding.mask,
            "noise": self.noise,
            "scale": self.scale,
        }

    @cached_property
    def measured(self) -> Tensor:
        """A^H y: the complex zero-filled images, as (batch, row, column)."""
        return self.encoding.combined(self.aliased)

    @property
    def zero_filled(self) -> Tensor:
        """The zero-filled root sum of squares, as (batch, row, column)."""
        return coils.rss(self.aliased)

    @property
    def coils(self) -> int:
        return self.aliased.shape[1]

    def consistent(self, prior: Tensor, weight: Tensor | float, iterations: int) -> Tensor:
        """The complex images x that minimise |A x - y|² + weight |x - prior|²."""
        return self.encoding.nearest_consistent(self.measured, prior, weight, iterations)

    def unexplained(self, images: Tensor) -> Tensor:
        """F^H (y - A x): what the measurements hold beyond these images, as coil images."""
        return self.aliased - self.encoding.aliased(self.encoding.spread(images))

    def magnitude(self, images: Tensor) -> Tensor:
        """The magnitude of complex images, together with whatever was measured that the coil maps cannot express.

        Adding that back means that a fault in the maps hides nothing.
        """
        if self.coils == 1:
            return images.abs()
        return self.energy(images).sqrt()

    def energy(self, images: Tensor) -> Tensor:
        """The square of `magnitude`."""
        if self.coils == 1:
            return power(images)
        unexplained = self.unexplained(images)
        beyond_maps = unexplained - self.encoding.spread(self.encoding.combined(unexplained))
        return power(images) + power(beyond_maps).sum(1)


def _zero_filled_peak(kspace: Tensor) -> float:
    """The 99th percentile of the zero-filled image, or 1 for an empty slice."""
    # Raw data comes at any scale, and its squares could leave the range of float32.
    largest = float(kspace.abs().max()) or 1.0
    magnitudes = coils.rss(to_image(kspace / largest)).flatten()
    brightest = magnitudes.topk(max(1, len(magnitudes) // 100), sorted=False).values
    percentile = float(brightest.min()) or 1.0
    return percentile * largest


def phase_centre(mask: Mask, shape: tuple[int, ...]) -> tuple[int, int]:
    """The size of the block of k-space that gives the smooth phase.

    It is as wide as the sampled centre allows, and no finer along the readout than the lines can follow.
    """
    rows, columns = shape[-2:]
    widest = (round(_WIDEST_PHASE_SHARE * rows), round(_WIDEST_PHASE_SHARE * columns))
    down, across = sampled_centre(np.broadcast_to(mask, (rows, columns)), widest)
    down = min(down, round(_FINER_READOUT_PHASE * across * rows / columns))
    return max(_NARROWEST_PHASE_CENTRE, down), max(_NARROWEST_PHASE_CENTRE, across)


def calibration_centre(mask: Mask, shape: tuple[int, ...]) -> tuple[int, int]:
    """The size of the fully sampled block that gives the coil maps. Raises `UserError` if it is too narrow."""
    rows, columns = shape[-2:]
    largest = (min(rows, MOST_CALIBRATION_ROWS), min(columns, MOST_CALIBRATION_COLUMNS))
    size = sampled_centre(np.broadcast_to(mask, (rows, columns)), largest)
    if min(size) < coils.LEAST_CALIBRATION:
        raise UserError(
            f"its fully sampled centre is {min(size)} samples wide, and coil maps need {coils.LEAST_CALIBRATION}"
        )
    return size
