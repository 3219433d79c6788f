import dataclasses
import io

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from benchmarks.reconstruction import LATER, OTHER_CAMERAS, camera_pair, compare, inversion, real_pairs
from examples.recipes.weights import reconstruction as recipe
from thermojax import imaging, learning
from thermojax.errors import InputError
from thermojax.learning.calibration import coverage
from thermojax.reconstruction import Pair
from thermojax.reconstruction.model import restorer as model_module
from thermojax.reconstruction.model.network import RestorerNetwork
from thermojax.reconstruction.model.training import KNOWN, TRUTH, crops, invert_pair
from thermojax.reconstruction.restorer import Restorer, fit
from thermojax.reconstruction.simulate import simulate_pair

SIZE = (240, 320)  # one size, so one compilation


@pytest.fixture(scope="module")
def model():
    return Restorer.load()


@pytest.fixture(scope="module")
def pair():
    return simulate_pair(1, SIZE)


@pytest.fixture(scope="module")
def bump():
    y, x = np.mgrid[: SIZE[0], : SIZE[1]]
    return (22 + 20 * np.exp(-((x - 150) ** 2 + (y - 100) ** 2) / 3000)).astype(np.float32)


def against_inversion(model, pairs):
    return [row.figures for row in compare("", pairs, {"plain": inversion, "model": model.predict})]


def test_unseen_simulated_scenes_come_out_better_than_by_inversion(model, ocr):
    # Without OCR the intervals must allow for stretched scales, which no simulated picture has.
    plain, ours = against_inversion(model, [simulate_pair(seed, SIZE) for seed in range(6)])
    assert ours["rmse_k"] < 0.8 * plain["rmse_k"]
    assert 0.8 < ours["coverage_90"] < 0.98


def test_real_boards_meet_the_targets(model, real_data, ocr):
    plain, ours = against_inversion(model, real_pairs(real_data, "pcb", 1))
    assert ours["rmse_k"] < min(0.5, plain["rmse_k"])
    assert ours["r2"] >= 0.95
    assert 0.85 <= ours["coverage_90"] <= 0.95
    assert ours["overstated"] == 0


@pytest.mark.slow
def test_a_camera_that_equalises_gets_intervals_that_hold(model, real_data):
    _, ours = against_inversion(model, real_pairs(real_data, "pairs/e5xt", 0))
    assert ours["coverage_90"] > 0.85


def test_what_is_beyond_the_scale_is_no_measurement(model, bump):
    true = np.where(np.arange(SIZE[0])[:, None] < 40, -30, bump)
    true[150:170, 250:270] = 200
    found = model.predict(imaging.render(imaging.Thermogram(true), range=(20, 45)), (20, 45))
    low, high = found.interval
    assert np.array_equal(np.isnan(found.temperature), true < 20)
    assert np.array_equal(found.beyond, 1 * (true > 45) - (true < 20))
    assert ((low <= true) & (true <= high))[found.beyond != 0].all()
    assert high[0, 0] < 21 and found.temperature[160, 260] >= 45


def test_a_dark_scene_on_a_wide_scale_keeps_its_level(model, real_data, ocr):
    plain, ours = against_inversion(model, [next(iter(real_pairs(real_data, "pairs/c3x", 0)))])
    assert ours["rmse_k"] < plain["rmse_k"]
    assert ours["coverage_90"] > 0.8 and ours["overstated"] == 0


@pytest.mark.parametrize("name", ["screenshots/FLIR0085.jpg", "Thermographie_photovoltaique.jpg"])
def test_strong_equalisation_and_a_roof_under_a_clear_sky_are_inside_the_intervals(
    model, real_data, ocr, name
):
    _, ours = against_inversion(model, [camera_pair(real_data, name, (LATER | OTHER_CAMERAS)[name])])
    assert ours["coverage_90"] > 0.8


def test_a_given_bar_is_used(model, pair):
    left, top, right, bottom = invert_pair(pair)[0].bar
    box = (left, top + 1, right, bottom)
    assert any(str(box) in note for note in model.predict(pair.picture, pair.limits, bar=box).notes)


def test_the_recipe_draws_only_on_scenes_that_have_arrived_and_at_last_on_all():
    shape = (recipe.CROPS, recipe.SIDE, recipe.SIDE, recipe.CHANNELS - TRUTH)
    data = recipe.growing((np.full(shape, n, np.float16) for n in range(1, 5)), 4, 10)
    seen = [set(np.asarray(data.take(np.arange(data.count)))[:, 0, 0, 0]) for _ in range(10)]
    assert (seen[0], seen[-1]) == ({1, 2}, {1, 2, 3, 4})


def test_exact_colours_are_kept_and_a_clipped_peak_is_raised(model, bump):
    picture = imaging.render(imaging.Thermogram(bump), range=(20, 40))
    found, shown = model.predict(picture, (20, 40)), bump < 39.9
    assert found.temperature.shape == found.std.shape == SIZE
    assert np.abs(found.temperature - bump)[shown].max() < 20 / 250
    assert found.temperature[100, 150] > 40
    assert found.std[100, 150] > 10 * found.std[shown].max()


def test_a_grey_jpeg_is_not_taken_for_exact(model, bump):
    noisy = bump + np.random.default_rng(0).normal(0, 0.1, SIZE)
    file = io.BytesIO()
    Image.fromarray(imaging.colourise(noisy, "grey", (20, 45))).save(file, "JPEG", quality=75)
    found = model.predict(np.asarray(Image.open(file)), (20, 45), palette="grey")
    assert coverage(found.temperature - noisy, found.std) > 0.7


def test_a_picture_without_a_bar_needs_its_palette(model, bump):
    picture = imaging.colourise(bump, "rainbow", (20, 45))
    with pytest.raises(InputError, match="no scale bar"):
        model.predict(picture, (20, 45))
    np.testing.assert_allclose(
        model.predict(picture, (20, 45), palette="rainbow").temperature, bump, atol=0.1
    )
    reading, _ = invert_pair(Pair("plain", picture, bump, (20, 45), ""))
    np.testing.assert_allclose(reading.thermogram.temperature, bump, atol=0.1)


def test_the_seed_changes_only_the_spread(model, pair):
    first, other = (model.predict(pair.picture, pair.limits, seed=seed) for seed in (0, 1))
    assert np.array_equal(first.temperature, other.temperature, equal_nan=True)
    assert not np.array_equal(first.std, other.std, equal_nan=True)
    assert np.nanmin(first.std) > 0


def test_tiles_join_without_seams(model, monkeypatch):
    pair = simulate_pair(2, (240, 512))
    monkeypatch.setattr(model_module, "_TILE", 320)
    tiled = model.predict(pair.picture, pair.limits).temperature / np.ptp(pair.limits)
    error = tiled - pair.temperature / np.ptp(pair.limits)
    steps = np.nanmean(np.abs(np.diff(error, axis=1)), axis=0)
    assert steps[255] < 2 * steps[245:265].mean()
    assert np.nanmedian(np.abs(error)) < 0.03


@given(st.integers(1, 5000))
def test_tiles_keep_each_pixel_once(length):
    kept = [np.arange(length)[tile][own] for tile, own in model_module._spans(length)]
    assert np.array_equal(np.concatenate(kept), np.arange(length))


def test_crops_of_a_small_picture_count_only_its_known_pixels():
    pair = simulate_pair(0, (80, 90))
    reading, truth = invert_pair(pair, faithful=True)
    truth = np.where(np.arange(90) < 10, np.nan, truth)
    (crop,) = crops(reading, truth, 1, np.random.default_rng(0))
    assert np.isfinite(crop).all()
    assert crop[..., KNOWN].sum(dtype=float) == 80 * 80
    assert pair.limits[0] + crop[40, 50, TRUTH] * np.ptp(pair.limits) == pytest.approx(truth[40, 50], abs=0.1)


def test_fitting_learns_a_cameras_offset_and_recalibrates(tmp_path):
    pairs = [simulate_pair(seed, (96, 128)) for seed in range(4)]
    pairs = [dataclasses.replace(p, temperature=p.temperature + 0.1 * np.ptp(p.limits)) for p in pairs]
    start = Restorer(learning.initialise(lambda rngs: RestorerNetwork(rngs, (4, 4))))
    start.network.eval()
    before = np.array(start.network.head.bias[...])
    fitted, history = fit(pairs, pairs[:1], start=start, epochs=4)
    assert history.validation[-1] < history.validation[0]
    assert fitted.about["improved"]
    assert np.array_equal(start.network.head.bias[...], before)

    fitted.save(tmp_path / "own.h5")
    loaded = Restorer.load(tmp_path / "own.h5")
    assert all(map(np.array_equal, *(jax.tree.leaves(m.network.head) for m in (fitted, loaded))))
    found = loaded.predict(pairs[0].picture, pairs[0].limits)
    assert coverage(found.temperature - pairs[0].temperature, found.std) == pytest.approx(0.9, abs=0.02)


def test_bad_input_is_refused(model, pair, tmp_path):
    with pytest.raises(InputError, match="low to high"):
        model.predict(pair.picture, pair.limits[::-1])
    with pytest.raises(InputError, match="passes"):
        model.predict(pair.picture, pair.limits, passes=0)
    with pytest.raises(InputError, match="validation"):
        fit([pair], [], start=model)
    with pytest.raises(InputError, match="scene-1: the picture has"):
        fit([dataclasses.replace(pair, temperature=pair.temperature[1:])], [pair], start=model)
    learning.save_model(
        tmp_path / "other.h5", model_module.KIND, model.network.head, {"architecture": "paper"}
    )
    with pytest.raises(InputError, match="'paper'"):
        Restorer.load(tmp_path / "other.h5")


def test_the_shipped_weights_are_small():
    assert model_module.WEIGHTS.stat().st_size < 5e6


@pytest.mark.parametrize("form", ["PNG", "JPEG"])
def test_a_small_white_core_is_not_taken_for_lettering(model, tmp_path, form):
    field = np.full(SIZE, 30.0)
    field[40:60, 50:80], field[46:52, 58:70], field[47:51, 59:69] = 70, 84, 96
    Image.fromarray(imaging.render(imaging.Thermogram(field), range=(27, 90))).save(
        tmp_path / "a", form, quality=90
    )
    assert model.predict(tmp_path / "a", (27, 90)).temperature[48:50, 61:67].min() > 87
