from dataclasses import astuple

import numpy as np
import pytest

import thermojax as tj
from thermojax.dam.algorithm1 import Tuning, prior_at, priors_at, segment
from thermojax.dam.walls import sound_wall
from thermojax.imaging import Thermogram


def test_the_prior_lies_between_the_two_curves():
    slab = sound_wall().slab
    layers = [tj.Layer(0.1, tj.CONCRETE), tj.air_gap(0.05), tj.Layer(0.85, tj.CONCRETE)]
    sound, hollow = (
        float(tj.solve(wall).temperature(0, 8 * 3600)) for wall in (slab, slab.replace(layers=layers))
    )
    contrast = hollow - sound
    late, early, again = priors_at(None, ["15:00", "11:00", 8 * 3600], Tuning(0.5, 0.25))
    assert astuple(late) == pytest.approx((sound + contrast / 2, contrast / 4, contrast), abs=2e-3)
    assert again == late
    assert early.contrast < late.contrast


def test_the_pinn_gives_the_same_prior():
    learned = prior_at(None, "15:00", solver=tj.MSPINN(tolerance=1e-3))
    assert astuple(learned) == pytest.approx(astuple(prior_at(None, "15:00")), abs=0.05)
    assert learned != prior_at(None, "15:00")


@pytest.mark.parametrize("when", ["07:30", "03:00"])
def test_an_hour_with_no_warm_contrast_is_never_sound(when):
    mask, verdict = segment(Thermogram(np.full((8, 8), 5)), prior_at(None, when))
    assert verdict == "inconclusive"
    assert not mask.any()


def test_the_reference_void_must_fit():
    with pytest.raises(tj.InputError, match="does not fit"):
        prior_at(None, "15:00", Tuning(depth=0.98))


@pytest.mark.parametrize("bad", [{"bias": -1}, {"threshold": np.nan}, {"depth": 0}, {"thickness": np.inf}])
def test_bad_tuning(bad):
    with pytest.raises(tj.InputError, match="must be"):
        Tuning(**bad)
