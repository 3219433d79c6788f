import numpy as np
import pytest
from PIL import Image

from thermojax.imaging import colourise

SCENE = np.linspace(25, 115, 20)[:, None] + np.zeros(30)


@pytest.mark.parametrize(
    "rescue", [["--bar", 0, 0, 2, 20, "--bar-scale", "linear"], ["--bar-palette", "iron"]]
)
def test_a_picture_whose_bar_is_not_found_can_be_read(run, rescue):
    picture = colourise(SCENE, "iron", (20, 120))
    picture[:, :2] = colourise(np.linspace(120, 20, 20)[:, None], "iron", (20, 120))
    Image.fromarray(picture).save("a.png")
    command = "image", "convert", "a.png", "--out", "a.npy", "--range", 20, 120
    status, _, errors = run(*command)
    assert status == 2 and "--bar-palette" in errors
    assert run(*command, *rescue)[0] == 0
    assert np.abs(np.load("a.npy") - SCENE)[:, 12:].max() < 1.5
