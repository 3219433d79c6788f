import json
from dataclasses import asdict

import numpy as np
import pytest

from thermojax.dam.algorithm1 import Tuning, learn, prior_at, segment
from thermojax.dam.walls import scenario
from thermojax.errors import InputError
from thermojax.imaging import Thermogram

KINDS = ("sound", "local", "global")


def picture(kind, when="15:00", offset=0.0, case=None, seed=0):
    """A wall `offset` contrasts warmer than predicted, whose void is the reference one."""
    curves = prior_at(case, when, Tuning(0, 0))
    truth = np.full((20, 24), kind == "global")
    truth[5:14, 6:18] = kind != "sound"
    noise = np.random.default_rng(seed).normal(0, 0.02, truth.shape)
    return Thermogram(curves.threshold + curves.contrast * (offset + truth + noise)), when, truth


def verdict(labelled, tuning, case=None):
    return segment(labelled[0], prior_at(case, labelled[1], tuning)).verdict


def test_the_level_is_midway_and_carries_over_to_other_hours():
    tuning = learn([picture(kind) for kind in KINDS])
    assert tuning.threshold + tuning.bias == pytest.approx(0.5, abs=0.05)
    assert Tuning(**json.loads(json.dumps(asdict(tuning)))) == tuning
    for kind in KINDS:
        frame, when, truth = picture(kind, "12:30", seed=1)
        np.testing.assert_array_equal(segment(frame, prior_at(None, when, tuning)).mask, truth)


def test_a_few_real_pictures_move_the_level_to_suit_both_lists():
    synthetic = [picture(kind) for kind in KINDS]
    real = [picture(kind, offset=0.7, case=scenario("A")) for kind in KINDS]
    assert verdict(real[0], learn(synthetic), scenario("A")) == "global"
    joint = learn(synthetic, real, real_case=scenario("A"))
    assert tuple(verdict(labelled, joint, scenario("A")) for labelled in real) == KINDS
    assert tuple(verdict(labelled, joint) for labelled in synthetic) == KINDS


def test_many_synthetic_pictures_do_not_outvote_a_few_real_ones():
    synthetic = [picture(kind) for kind in KINDS] * 10
    real = [picture(kind, offset=1.5) for kind in KINDS] * 2
    assert verdict(real[0], learn(synthetic, real)) == "sound"
    assert verdict(real[0], learn(synthetic, real, synthetic_worth=30)) == "global"


def test_many_sound_pictures_do_not_teach_always_sound():
    real = [picture("sound")] * 20 + [picture("sound", offset=1.5)] * 3 + [picture("global")]
    assert verdict(real[-1], learn([], real)) == "global"


def test_bad_input():
    frame, when, truth = picture("local")
    for real, message in [
        ([], "some hollowing"),
        ([picture("sound")], "some hollowing"),
        ([(frame, truth)], r"real\[0\] must be"),
        ([(frame, when, truth.T)], r"real\[0\]: the mask"),
        ([(frame, when, truth), (frame, "07:30", truth)], r"real\[1\]: at 07:30"),
        ([(frame.replace(valid=np.zeros_like(truth)), when, truth)], "no valid pixel"),
    ]:
        with pytest.raises(InputError, match=message):
            learn([], real)
