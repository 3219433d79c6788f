import math
from functools import partial

import jax
import numpy as np
import pytest
from flax import nnx
from hypothesis import given, settings
from hypothesis import strategies as st

from examples.recipes.weights.pcb_segmenter import uniform_frame
from thermojax import imaging, learning, pcb
from thermojax.errors import InputError
from thermojax.pcb.segmentation import Layout, Segmenter, UNet, fit
from thermojax.pcb.segmentation.network import network_input
from thermojax.pcb.segmentation.segmenter import postprocess
from thermojax.pcb.segmentation.training import augmented, example
from thermojax.pcb.simulate import simulate_board

sides = st.integers(1, 700)
quick = settings(max_examples=20, deadline=None, derandomize=True)


@pytest.fixture(scope="module")
def model():
    return Segmenter.load()


def bump(shape=(240, 320), centre=(100, 200), width=14):
    """A frame, and where it is above half of its peak."""
    y, x = np.indices(shape)
    fraction = np.exp(-((y - centre[0]) ** 2 + (x - centre[1]) ** 2) / (2 * width**2))
    return 25 + 30 * fraction, fraction > 0.5


def test_default_layout_has_the_papers_31_million_weights():
    network = nnx.eval_shape(lambda: UNet(nnx.Rngs(0), Layout(width=64, depth=4)))
    count = sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(nnx.state(network, nnx.Param)))
    assert count == 31_030_593 + 4 * 9 * 64 + 2 * 65  # Table 1's, with four more inputs and two more outputs


def test_unseen_boards(model):
    pairs = [(b.mask.ravel(), model.mask(b.temperature).ravel()) for b in map(simulate_board, range(40))]
    assert learning.segmentation_scores(*map(np.concatenate, zip(*pairs, strict=True)))["f1"] > 0.97


def test_even_boards_have_no_spot(model):
    frames = [*map(uniform_frame, range(20)), np.full((120, 160), 85), np.full((9, 9), np.nan)]
    assert not any(model.mask(frame).any() for frame in frames)


def test_a_tiny_spot_survives_shrinking(model):
    frame, _ = bump((480, 640), (301, 77), width=1)
    mask = model.mask(frame)
    assert mask[301, 77] and mask.sum() < 30


def test_unmeasured_pixels_leave_the_rest_alone(model):
    frame, truth = bump()
    frame[:, :40] = frame[100, 200] = np.nan
    mask = model.mask(frame)
    assert not mask[100, 200] and learning.segmentation_scores(truth, mask)["f1"] > 0.95


def test_hottest_part_of_each_real_frame(model, real_data):
    frames = [imaging.read(path).temperature for path in (real_data / "pcb").glob("*.jpg")]
    assert sum(model.mask(frame).flat[np.nanargmax(frame)] for frame in frames) == 12


@quick
@given(sides, sides, st.floats(-40, 200))
def test_mask_is_the_likely_pixels_at_any_size_and_level(model, rows, columns, level):
    frame, _ = bump((rows, columns), (rows // 3, columns // 2), 1 + min(rows, columns) / 20)
    probability = model.probability(frame)
    clear = np.abs(probability - 0.5) > 0.01
    assert (model.mask(frame + level) == (probability > 0.5))[clear].all()


@quick
@given(st.integers(257, 900), sides, st.integers(0, 10**6))
def test_shrinking_keeps_the_highest_pixel(rows, columns, where):
    rise = np.zeros((rows, columns), np.float32)
    rise.flat[where % rise.size] = 7
    assert network_input(rise)[1].max() == pytest.approx(7)


def test_augmentation_moves_frame_and_mask_together():
    planes = example(*bump((256, 256), (100, 150)))
    moved = np.asarray(
        jax.jit(jax.vmap(augmented, (0, None)))(jax.random.split(jax.random.key(0), 16), planes)
    )
    areas = moved[:, 3].sum((1, 2)) / planes[3].sum()
    assert 0.89 < areas.min() < areas.max() < 1.12
    assert learning.segmentation_scores(moved[:, 3], moved[:, 2] > 15)["f1"] > 0.98


@pytest.mark.slow
def test_fit_learns_other_masks_and_the_file_keeps_them(tmp_path):
    frame, half = bump((64, 64), (30, 30), 6)
    wide = frame > 31
    trained, history = fit([frame], [wide], width=8, depth=1, epochs=150)
    trained.save(tmp_path / "model.h5")
    mask = Segmenter.load(tmp_path / "model.h5").mask(frame)
    assert history.training[-1] < history.training[0] / 2
    assert (mask == trained.mask(frame)).all() and (mask != wide).sum() < (half != wide).sum() / 2


FRAME, MASK = bump((16, 16))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (partial(fit, [], []), "no frames"),
        (partial(fit, [FRAME] * 2, [MASK]), "training frame 2: .* as many masks"),
        (partial(fit, [FRAME], [MASK], [FRAME], [MASK[1:]]), "validation frame 1: its mask has the shape"),
        (partial(fit, [FRAME[0]], [MASK]), "not a 2-D array"),
        (partial(fit, [FRAME], [MASK], depth=7), "depth must be at most 6"),
        (partial(fit, [FRAME], [MASK], width=0), "width must be"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_a_start_keeps_its_own_width(model):
    with pytest.raises(InputError, match="width is 5, but"):
        fit([FRAME], [MASK], start=model, width=5)


def test_flat_regions_and_specks_on_a_slope_are_dropped():
    y, x = np.mgrid[:120, :160]
    frame = 30 + 40 * np.exp(-((y - 60) ** 2 + (x - 80) ** 2) / 200)
    frame[10:12, 10:12] += 5
    frame[100:110, 10:20] += 0.4
    frame[0, 0] = np.nan
    true = frame > 50
    true[10:12, 10:12] = True
    mask = true.copy()
    mask[100:110, 10:20] = mask[60, 95] = True
    assert np.array_equal(postprocess(frame, mask), true)


@pytest.mark.parametrize(("side", "area"), [(1, 0), (2, 4), (3, 9)])
def test_a_tiny_part_is_found_but_not_a_defective_pixel(side, area):
    frame = np.full((241, 317), 30.0)
    frame[100 : 100 + side, 140 : 140 + side] = 60
    frame[0, 0] = np.nan
    assert postprocess(frame, np.zeros(frame.shape, bool)).sum() == area
    assert not area or [spot.area_px for spot in pcb.inspect(frame).hotspots] == [area]
