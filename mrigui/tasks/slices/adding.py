"""Adding a second stack to thin slices: it is thinned too, aligned, and blended in."""

from collections.abc import Generator
from dataclasses import dataclass, replace

import numpy as np
import torch

from mrigui.engine.events import Doubt, Notice, PredictionEvent
from mrigui.engine.tiled import Tiler
from mrigui.errors import UserError
from mrigui.networks.reslicers import Interpolator
from mrigui.physics.profiles import box_profile, thickened
from mrigui.scans.intensity import filled, lowest_of, peak_of
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.slices.blending import blended
from mrigui.tasks.slices.geometry import Thinning, blank_result, doubts_about_slices, slice_order
from mrigui.tasks.slices.jobs import for_second_stack
from mrigui.tasks.slices.second_stack import aligned_onto
from mrigui.tasks.slices.settings import Plan, SlicesInference
from mrigui.tasks.slices.tiles import interpolated_tiles, not_below_zero


@dataclass(frozen=True)
class SecondStackAdder:
    """Improves a result with a second stack. One that does not fit it is left out, and the user is told."""

    network: Interpolator
    plan: Plan
    settings: SlicesInference
    tiler: Tiler

    def add(
        self, second: Volume, result: Volume, order: AxisOrder, thinning: Thinning
    ) -> Generator[PredictionEvent, None, dict[str, float]]:
        """Change `result` in place, and return what was found. `order` puts its slices first."""
        thinned, step = self._thinned(second)
        try:
            aligned = aligned_onto(thinned, result, self.tiler.control)
        except UserError:
            yield Notice(f"{second.name} was not used as a second stack, since it could not be aligned.")
            return {"second_stack_share": 0.0}
        step_in_result = aligned.to_grid[:3, :3] @ step
        ordered_step = order.index(step_in_result) - order.index(np.zeros(3))
        thin = order.view(result.frame(0))
        known = filled(thin)
        blend = blended(known, order.view(aligned.voxels), thinning, ordered_step)
        if not blend.trusted_share:
            yield Notice(f"{second.name} was not used as a second stack, since it shows another contrast or place.")
            return {"second_stack_share": 0.0}

        new_thin = _kept_above_zero(blend.thin, thinning) if lowest_of(known) == 0 else blend.thin
        np.copyto(thin, new_thin, where=np.isfinite(thin))
        for doubt in doubts_about_slices(second, self.settings):
            yield Doubt(doubt)
        yield Notice(f"{second.name} was used as a second stack, in {blend.trusted_share:.0%} of the tissue.")
        return {"second_stack_share": blend.trusted_share, "second_stack_moved_mm": aligned.movement_mm}

    def _thinned(self, stack: Volume) -> tuple[Volume, Array]:
        """Thin a stack by itself. Also give the step from one of its thick slices to the next, in the new voxels."""
        order = slice_order(stack)
        axis = order.axes[0]
        thinning = Thinning.of(stack, for_second_stack(self.settings), self.plan)
        thinned = blank_result(stack, stack.name, axis, step=1 / thinning.factor)
        thick = order.view(stack.frame(0))
        thin = replace(order, stored_shape=thinned.shape).view(thinned.frame(0))
        tiles = interpolated_tiles(self.network, thick, peak_of(thick), thinning, self.plan, self.tiler)
        for region, values, _ in tiles:
            thin[region] = values
        thin[~np.isfinite(thick).repeat(thinning.factor, 0)] = np.nan
        return thinned, thinning.factor * np.eye(3)[axis]


def _kept_above_zero(thin: Array, thinning: Thinning) -> Array:
    """Remove negative values, and keep the mean over each thick slice."""
    thick = np.maximum(thickened(thin, thinning.factor, box_profile(thinning.factor, thinning.filled)), 0)
    by_thick_slice = torch.from_numpy(thin).unflatten(0, (-1, thinning.factor))
    return not_below_zero(by_thick_slice, torch.from_numpy(thick[:, None])).flatten(0, 1).numpy()
