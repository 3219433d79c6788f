import numpy as np
import pytest

from thermojax.errors import InputError
from thermojax.imaging import Box, Line, Spot, Thermogram, difference, isotherm, measure, profile

Y, X = np.mgrid[:60, :80]
RAMP = Thermogram(X + 100.0 * Y, source="ramp.tiff")
BELL = 20 + 200 * np.exp(-((X - 50) ** 2 + (Y - 25) ** 2) / 128)
CLIPPED = Thermogram(np.minimum(BELL, 150), BELL < 150)


def test_statistics_of_a_ramp():
    found = measure(RAMP, Box(10, 2, 11, 1))
    assert (found.minimum, found.maximum, found.mean, found.median) == (210, 220, 215, 215)
    assert found.std == pytest.approx(np.sqrt((11**2 - 1) / 12))
    assert (found.minimum_at, found.maximum_at, found.pixels, found.invalid) == ((10, 2), (20, 2), 11, 0)


def test_invalid_pixels_are_counted_and_only_the_extremes_take_in_those_out_of_range():
    found = measure(Thermogram([[-40, 20, np.nan, 30, 150]], [[0, 1, 1, 1, 0]]))
    assert (found.mean, found.pixels, found.invalid, found.under_range, found.over_range) == (25, 2, 3, 1, 1)
    assert (found.minimum, found.maximum, found.clipped) == (-40, 150, True)
    assert not measure(CLIPPED, Box(0, 0, 9, 9)).clipped


def test_a_region_wholly_over_range_has_a_lower_bound_and_no_mean():
    found = measure(CLIPPED, Spot(50, 25, 2))
    assert (found.maximum, found.clipped, np.isnan(found.mean)) == (150, True, True)


def test_profile_of_a_ramp():
    found = profile(RAMP, Line(30, 20, 10, 40))
    np.testing.assert_allclose(found.temperature, 2030 + 99 * found.distance / np.sqrt(2))
    assert len(found.distance) == 21


def test_isotherm_of_a_gaussian_is_a_disc_even_if_its_top_is_over_range():
    radius = np.sqrt(128 * np.log(4))
    found = isotherm(CLIPPED, low=70)
    (outline,) = found.outlines
    assert found.area == pytest.approx(np.pi * radius**2, rel=0.02)
    np.testing.assert_allclose(np.hypot(*(outline - (50, 25)).T), radius, atol=0.6)
    assert len(isotherm(CLIPPED, 70, 160).outlines) == 2  # the top may be above 160


def test_an_outline_closes_at_the_edge():
    (outline,) = isotherm(RAMP, high=250).outlines
    np.testing.assert_array_equal(outline[0], outline[-1])


def test_differences():
    box = Box(10, 0, 3, 1)
    assert difference(RAMP, box, Box(0, 0, 2, 1)).rise == 11
    assert float(difference(RAMP, box, 5, "mean")) == 6
    assert difference(RAMP, box, Thermogram(X / 2)).rise == 6
    assert difference(CLIPPED, None, 20).clipped
    assert difference(CLIPPED, box, Spot(50, 25)).overstated


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: measure(RAMP, Spot(80, 0)), "ramp.tiff: Spot.*outside"),
        (lambda: measure(RAMP, (1, 2)), "a region is"),
        (lambda: measure(Thermogram([[np.nan]])), "no pixel"),
        (lambda: profile(RAMP, Line(0, 0, 0, 60)), "outside"),
        (lambda: isotherm(RAMP), "needs low"),
        (lambda: isotherm(RAMP, 30, 20), "needs low"),
        (lambda: difference(RAMP, None, Thermogram([[1]])), "shape"),
        (lambda: difference(RAMP, None, np.nan), "reference must be"),
        (lambda: difference(CLIPPED, Spot(50, 25), 20, "mean"), "wholly out"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
