import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mrigui.engine.control import Cancelled, Control
from mrigui.engine.tile_planning import Footprint, plan_tiles, voxels_in
from mrigui.engine.tiled import Batched, Tiler
from mrigui.engine.training.cache import ArrayCache
from mrigui.errors import UserError

CPU = torch.device("cpu")
FOOTPRINT = Footprint((1, 1, 1), (1, 1, 1), 1)


def triples(low, high):
    return st.tuples(*[st.integers(low, high)] * 3)


@given(
    triples(1, 50),
    triples(0, 3),
    st.tuples(*[st.sampled_from([1, 2, 4])] * 3),
    st.integers(2000, 50_000),
    st.integers(1, 30),
)
def test_a_plan_covers_each_voxel_once_on_the_stride_and_within_the_budget(shape, border, stride, budget, updates):
    covered = np.zeros(shape, int)
    for tile in plan_tiles(shape, Footprint(border, stride, 1), budget, updates):
        covered[tile.core] += 1
        assert voxels_in(tile.padded) <= budget
        for core, padded, size, reach, step in zip(tile.core, tile.padded, shape, border, stride, strict=True):
            assert padded.start % step == 0
            assert padded.start <= max(0, core.start - reach)
            assert padded.stop >= min(size, core.stop + reach)
    assert (covered == 1).all()


def test_tiles_are_cut_where_a_border_costs_nothing():
    tiles = plan_tiles((160, 200, 200), Footprint((0, 16, 16), (1, 2, 2), 1), 10**6, updates=32)
    assert len(tiles) >= 32
    assert sum(voxels_in(tile.padded) for tile in tiles) == 160 * 200 * 200


def blur(tile):
    return torch.nn.functional.avg_pool3d(tile, 3, 1, 1)


def test_running_out_of_memory_retries_smaller_with_the_same_result():
    def cramped(tile):
        if tile.numel() > 1000:
            raise torch.OutOfMemoryError
        return blur(tile)

    inputs, output = torch.rand(1, 20, 20, 20), np.zeros((1, 20, 20, 20))
    for region, values, _ in Tiler(CPU, 10**9).run(cramped, inputs, FOOTPRINT):
        output[:, *region] += values
    np.testing.assert_allclose(output, blur(inputs), atol=1e-6)


def test_memory_that_nothing_fits_is_an_error_for_the_user():
    with pytest.raises(UserError, match="Memory ran out"):
        list(Tiler(CPU, 10**9).run(lambda _: torch.empty(2**60), torch.rand(1, 6, 6, 6), FOOTPRINT))
    with pytest.raises(UserError, match="Setting memory"):
        list(Tiler(CPU, 5).run(blur, torch.rand(1, 6, 6, 6), FOOTPRINT))


def test_tiles_follow_the_focus_as_it_moves_and_stop_when_cancelled():
    control = Control()
    tiles = Tiler(CPU, 10**9, control, tile=8).run(blur, torch.rand(1, 32, 32, 32), FOOTPRINT, lambda world: world)
    for focus, corner in (((30, 2, 17), (24, 0, 16)), ((9, 9, 9), (8, 8, 8))):
        control.focus = np.array(focus)
        assert tuple(part.start for part in next(tiles)[0]) == corner
    control.cancel()
    with pytest.raises(Cancelled):
        next(tiles)


def pasted(tiles, shape):
    output = np.full(shape, np.nan, np.float32)
    for region, values, _ in tiles:
        output[:, *region] = values
    return output


@pytest.mark.parametrize("most", [8, 3])
def test_tiles_and_windows_go_in_batches_that_shrink_when_memory_runs_out(most):
    # More than 8 tiles and windows are of one form, so that only the tiler's own limit keeps a batch at 8.
    offered, inputs, tiler = [], torch.rand(1, 48, 48, 32), Tiler(CPU, 10**9, tile=8, batch=8)

    def cramped(stack, core):
        offered.append(len(stack))
        if len(stack) > most:
            raise torch.OutOfMemoryError
        return blur(stack)[..., *core]

    def check_batches(count):
        computed = [size for size in offered if size <= most]
        assert (sum(computed), offered[0]) == (count, 1)
        assert max(computed) > most / 2
        limit = 8
        for size in offered:
            assert size <= limit
            limit = size // 2 if size > most else limit
        offered.clear()

    np.testing.assert_allclose(pasted(tiler.run(Batched(cramped), inputs, FOOTPRINT), inputs.shape), blur(inputs))
    check_batches(6 * 6 * 4)
    windows = [tiler.blend(f, inputs, 1, (16, 16, 16), 0.5, True) for f in (Batched(cramped), blur)]
    np.testing.assert_allclose(*(pasted(each, inputs.shape) for each in windows))
    check_batches(5 * 5 * 3)


def test_a_batch_of_tiles_stays_within_the_memory_budget():
    voxels = []

    def counting(stack, core):
        voxels.append(stack.numel())
        return stack[..., *core]

    list(Tiler(CPU, 3500, tile=8, batch=8).run(Batched(counting), torch.rand(1, 48, 48, 32), FOOTPRINT))
    assert 3500 / 2 < max(voxels) <= 3500


@pytest.mark.parametrize("overlap", [0, 0.25, 0.7])
def test_windows_give_the_same_average_when_only_one_layer_of_sums_fits(overlap):
    inputs = torch.rand(2, 37, 20, 18)
    roomy, cramped = (
        list(Tiler(CPU, budget).blend(lambda tile: tile - tile.mean(), inputs, 2, (8, 8, 16), overlap, True))
        for budget in (10**9, 1000)
    )
    np.testing.assert_allclose(pasted(cramped, inputs.shape), roomy[-1][1], atol=1e-6)
    assert {values.shape for _, values, _ in cramped} == {(2, 8, 8, 16)}


@given(triples(-20, 150))
def test_where_tiles_are_large_a_small_one_at_the_focus_comes_first_with_its_final_values(focus):
    control, inputs = Control(), torch.rand(1, 128, 70, 61)
    control.focus, footprint = np.array(focus), Footprint((6, 6, 6), (2, 2, 2), 1)
    (region, values, done), *rest = Tiler(CPU, 10**9, control).run(blur, inputs, footprint, lambda world: world)
    assert all(part.start <= at < part.stop for part, at in zip(region, np.clip(focus, 0, (127, 69, 60)), strict=True))
    assert voxels_in(region) <= 16**3
    assert 0 < done < rest[0][2]
    np.testing.assert_array_equal(values, pasted(rest, inputs.shape)[:, *region])


def test_arrays_past_the_memory_budget_live_on_disk():
    cache, arrays = ArrayCache(memory_bytes=1000), [np.arange(100.0).reshape(4, 25).T + n for n in range(3)]
    kept = [cache.keep(array) for array in arrays]
    assert [isinstance(array, np.memmap) for array in kept] == [False, True, True]
    np.testing.assert_array_equal(kept, arrays)
