import numpy as np
import pytest

from thermojax import imaging
from thermojax.errors import InputError

FRAME = imaging.Thermogram(np.full((4, 4), 20.0), settings=imaging.Settings())


def test_an_implausible_typed_setting_is_noted_until_it_is_replaced():
    slip = imaging.correct(FRAME, reflected=293)
    assert "given reflected setting, 293 °C, is implausible" in slip.notes[0]
    assert "implausible" not in "".join(imaging.correct(slip, reflected=20).notes)


def test_settings_that_leave_no_temperature_are_refused():
    with pytest.raises(InputError, match="no pixel would have a temperature"):
        imaging.correct(FRAME, emissivity=0.1, reflected=293)


def test_an_irg_file_is_refused_with_the_true_cause(real_data):
    with pytest.raises(InputError, match="states its emissivity"):
        imaging.correct(imaging.read(real_data / "cameras/example.irg"), emissivity=0.9)
