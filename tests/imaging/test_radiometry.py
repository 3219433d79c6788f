import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.imaging import flir_writer as writer
from thermojax.errors import InputError
from thermojax.imaging import (
    Calibration,
    Settings,
    Thermogram,
    celsius_to_counts,
    correct,
    counts_to_celsius,
    uncertainty,
)
from thermojax.imaging.formats import dji

CAMERA = Calibration(*(writer.CAMERA[name] for name in Calibration._fields[:10]), low=-40, high=150)
SCENE = np.linspace(-20, 140, 12).reshape(3, 4)
TAKEN = Settings(0.95, 2.0)
LEFT = np.broadcast_to(np.arange(4) < 2, SCENE.shape)
AMBIENT = st.floats(-30, 50)
SETTINGS = st.builds(
    Settings,
    st.floats(0.1, 1),
    st.floats(0, 200),
    AMBIENT,
    AMBIENT,
    st.floats(0, 1),
    AMBIENT,
    st.floats(0.3, 1),
)


def plain_counts(settings):
    e, d, reflected, air, humidity, window, w = settings
    kelvin = {"reflected": reflected + 273.15, "air": air + 273.15, "window": window + 273.15}
    return writer.to_counts(SCENE, emissivity=e, distance=d, humidity=humidity, transmission=w, **kelvin)


def taken(truth, assumed=TAKEN):
    """The scene under the settings `truth`, as a camera set to `assumed` shows it."""
    counts = plain_counts(truth)
    shown = counts_to_celsius(counts, CAMERA, assumed)
    return Thermogram(shown, settings=assumed, calibration=CAMERA, counts=counts)


@given(SETTINGS)
def test_the_model_both_ways(settings):
    counts = plain_counts(settings)
    np.testing.assert_allclose(celsius_to_counts(SCENE, CAMERA, settings), counts, rtol=1e-12)
    np.testing.assert_allclose(counts_to_celsius(counts, CAMERA, settings), SCENE, atol=1e-8)


def test_float32_under_jit_and_vmap(float32):
    emissivities = np.array([0.5, 0.8, 1.0])
    counts = np.rint([plain_counts(TAKEN._replace(emissivity=e)) for e in emissivities]).astype(np.uint16)

    def there_and_back(counts, emissivity):
        celsius = counts_to_celsius(counts, CAMERA, TAKEN._replace(emissivity=emissivity))
        return celsius, celsius_to_counts(celsius, CAMERA, TAKEN._replace(emissivity=emissivity))

    celsius, back = jax.jit(jax.vmap(there_and_back))(counts, emissivities)
    assert celsius.dtype == np.float32
    np.testing.assert_allclose(celsius, there_and_back(counts, emissivities[:, None, None])[0], atol=1e-3)
    np.testing.assert_allclose(back, counts, atol=0.1)


def test_gradients_survive_a_pixel_off_the_curve_and_no_distance():
    counts, settings = np.array([100.0, 20000.0]), Settings(0.9, 0.0)
    slopes = jax.jit(jax.grad(lambda s: jnp.nansum(counts_to_celsius(counts, CAMERA, s))))(settings)
    up, down = (counts_to_celsius(20000, CAMERA, Settings(0.9 + step)) for step in (1e-6, -1e-6))
    assert np.isfinite(slopes).all()
    assert slopes.emissivity == pytest.approx((up - down) / 2e-6)


@given(SETTINGS)
def test_the_true_settings_give_the_true_scene(truth):
    frame = correct(taken(truth), **truth._asdict())
    np.testing.assert_allclose(frame.temperature, SCENE, atol=1e-4)
    assert frame.settings == truth
    assert frame.valid.all()


def test_regions_accumulate():
    class Right:
        def mask(self, shape):
            return ~LEFT

    frame = taken(TAKEN._replace(emissivity=np.where(LEFT, 0.6, 0.8), reflected=np.where(LEFT, 20, 5)))
    half = correct(frame, region=LEFT, emissivity=0.6)
    np.testing.assert_array_equal(half.temperature[~LEFT], frame.temperature[~LEFT])
    whole = correct(half, region=Right(), emissivity=0.8, reflected=5)
    np.testing.assert_allclose(whole.temperature, SCENE, atol=1e-4)


def test_new_settings_do_not_change_what_the_sensor_could_see():
    frame = taken(TAKEN).replace(valid=SCENE[1, 1] != SCENE)
    hotter = correct(frame, emissivity=0.7)
    assert hotter.temperature.max() > CAMERA.high
    np.testing.assert_array_equal(hotter.valid, frame.valid)


def test_pixels_that_lose_their_temperature_are_noted():
    frame = correct(taken(TAKEN), emissivity=0.2, reflected=40)
    assert 0 < (~frame.valid).sum() < SCENE.size
    assert frame.notes[0].startswith(f"{(~frame.valid).sum()} of 12 pixels have no temperature")


def test_without_a_calibration_a_generic_band_is_used_and_named():
    bare = taken(TAKEN._replace(emissivity=0.8)).replace(counts=None, calibration=None)
    frame = correct(correct(bare, emissivity=0.7), emissivity=0.8)
    np.testing.assert_allclose(frame.temperature, SCENE, atol=0.05)
    assert ["generic long-wave" in note for note in frame.notes] == [True]


def test_dji_goes_back_through_its_program_for_each_set_of_settings(monkeypatch):
    def program(frame, settings):
        return frame.replace(temperature=SCENE / settings.emissivity + settings.distance)

    monkeypatch.setattr(dji, "with_settings", program)
    frame = Thermogram(SCENE, format="DJI R-JPEG", settings=TAKEN)
    frame = correct(correct(frame, region=LEFT, emissivity=0.5), distance=7)
    np.testing.assert_allclose(frame.temperature, SCENE / np.where(LEFT, 0.5, 0.95) + 7, rtol=1e-6)


@pytest.mark.parametrize("call", [correct, uncertainty])
def test_unknown_settings_are_not_guessed(call):
    with pytest.raises(InputError, match=r"a\.csv: does not say"):
        call(Thermogram(SCENE, source="a.csv"), emissivity=0.1)


@pytest.mark.parametrize(
    "changes",
    [
        {"emissivity": 95},
        {"emissivity": 0},
        {"emissivity": "matt"},
        {"emissivity": np.ones(4)},
        {"humidity": 50},
        {"distance": -1},
        {"reflected": np.nan},
        {"region": np.ones((3, 4))},
        {"region": np.zeros((3, 4), bool)},
    ],
)
def test_bad_values_are_named(changes):
    with pytest.raises(InputError, match=next(iter(changes))):
        correct(taken(TAKEN), air=15, **changes)


def test_uncertainty_is_the_spread_of_random_settings():
    settings, spreads = (
        Settings(0.8, 30.0, 10.0, 25.0, 0.5, 30.0, 0.9),
        Settings(0.01, 3, 2, 2, 0.05, 2, 0.005),
    )
    frame = taken(settings, settings).replace(valid=SCENE > -20)
    draws = np.random.default_rng(0).normal(settings, spreads, (20_000, 7)).T[..., None, None]
    sampled = counts_to_celsius(frame.counts, CAMERA, Settings(*draws)).std(axis=0)
    expected = np.where(frame.valid, sampled, np.nan)
    np.testing.assert_allclose(uncertainty(frame, **spreads._asdict()), expected, rtol=0.03)
    with pytest.raises(InputError, match="uncertainty of air"):
        uncertainty(frame, air=-1)


def test_uncertainty_at_no_distance_is_the_effect_of_that_step():
    frame = taken(Settings(), Settings())
    only_distance = Settings(0, 1, 0, 0, 0, 0, 0)._asdict()
    step = np.abs(correct(frame, distance=1).temperature - frame.temperature)
    np.testing.assert_allclose(uncertainty(frame, **only_distance), step, rtol=0.03)
