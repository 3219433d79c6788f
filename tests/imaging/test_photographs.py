import numpy as np
import pytest
from PIL import Image

from thermojax import imaging
from thermojax.errors import InputError
from thermojax.imaging.folders import find_files


@pytest.mark.parametrize(
    "thermal, visible, unrelated",
    [
        ("DJI_20240806173459_0009_T.JPG", "DJI_20240806173500_0009_V.JPG", "DJI_20240806180000_0009_V.JPG"),
        ("DJI_0009_T.JPG", "DJI_0009_W.JPG", "DJI_0010_W.JPG"),
        ("DJI_0319_R.JPG", "DJI_0320.jpg", "DJI_0318.jpg"),
        ("22-18-radiometric.tiff", "22-18-visible.jpg", "22-19-visible.jpg"),
    ],
)
def test_the_companion_is_found_and_is_no_input(tmp_path, scene, thermal, visible, unrelated):
    path = scene("a.npy", (40, 40, 20)).rename(tmp_path / thermal)
    Image.new("RGB", (80, 60), "blue").save(tmp_path / unrelated)
    assert imaging.photograph(path) is None
    Image.new("RGB", (80, 60), "red").save(tmp_path / visible)
    np.testing.assert_allclose(imaging.photograph(path, 40), np.full((30, 40, 3), [255, 0, 0]), atol=2)
    assert {file.name for file in find_files(tmp_path)} == {thermal, unrelated}


def test_the_report_shows_it_unless_it_is_damaged(tmp_path, scene):
    path = scene("DJI_0009_T.npy", (40, 40, 20))
    Image.new("RGB", (80, 60), "red").save(tmp_path / "DJI_0009_W.JPG")
    assert "Visible photograph" in imaging.inspect_files(path).page().html()
    (tmp_path / "DJI_0009_W.JPG").write_text("damaged")
    assert "Visible photograph" not in imaging.inspect_files(path).page().html()
    with pytest.raises(InputError, match="photograph cannot be read"):
        imaging.photograph(path)


def test_real_embedded_photographs(real_data):
    assert imaging.photograph(real_data / "cameras/IR_56020.jpg").shape == (960, 1280, 3)
    assert imaging.photograph(real_data / "cameras/FLIR_E40.jpg") is None
