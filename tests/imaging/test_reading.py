import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from tests.imaging import flir_writer as writer
from thermojax.errors import InputError
from thermojax.imaging import read

SCENE = np.linspace(10, 60, 12).reshape(3, 4)


@pytest.mark.parametrize("name", ["a.csv", "a.tiff", "a"])
def test_the_content_decides(tmp_path, name):
    (tmp_path / name).write_bytes(writer.jpeg(SCENE))
    np.testing.assert_allclose(read(str(tmp_path / name)).temperature, SCENE, atol=0.01)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "TIFF"])
def test_grey_levels_are_never_taken_for_degrees(tmp_path, kind):
    Image.new("L", (40, 30), 90).save(tmp_path / "a", kind)
    with pytest.raises(InputError, match=r"no radiometric data.*--range LO HI"):
        read(tmp_path / "a")


def test_a_cut_picture_is_refused(tmp_path):
    Image.effect_noise((40, 30), 50).save(tmp_path / "a.png")
    (tmp_path / "a.png").write_bytes((tmp_path / "a.png").read_bytes()[:300])
    with pytest.raises(InputError, match="cannot be decoded"):
        read(tmp_path / "a.png", range=(0, 50))


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (None, {}, "cannot be read"),
        (b"", {}, "empty"),
        (bytes(range(256)), {}, "not a known kind"),
        (writer.jpeg(SCENE), {"frame": 1}, "no frame 1"),
        (writer.jpeg(SCENE), {"range": (50, 20)}, "lower first"),
        (writer.jpeg(SCENE), {"range": (0, np.nan)}, "lower first"),
    ],
    ids=range(6),
)
def test_bad_input_names_the_file_and_cause(tmp_path, content, options, cause):
    if content is not None:
        (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.jpg.*{cause}"):
        read(tmp_path / "a.jpg", **options)


@pytest.mark.parametrize(
    ("name", "vendor"),
    [("state_grid.jpg", "State Grid"), ("infiray_p2pro.jpg", "InfiRay"), ("DJI_XT2.jpg", "FLIR")],
)
def test_each_vendors_jpeg_goes_to_its_own_reader(real_data, name, vendor):
    assert read(real_data / "cameras" / name).format.startswith(vendor)


def test_reading_and_correcting_load_no_heavy_module(tmp_path):
    (tmp_path / "a.jpg").write_bytes(writer.jpeg(SCENE, coding="png"))
    program = (
        "import sys; from thermojax.imaging import correct, read; "
        "correct(read(sys.argv[1]), emissivity=0.8); "
        "print(*{'jax', 'pandas', 'matplotlib', 'scipy'} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", program, tmp_path / "a.jpg"]).strip()
