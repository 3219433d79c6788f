import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from tests.imaging import flir_writer as writer
from thermojax.errors import InputError
from thermojax.imaging import Thermogram, read, render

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
    with pytest.raises(InputError, match="cannot be read as a picture"):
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


@pytest.mark.parametrize("range", [None, (0, 50)])
@pytest.mark.parametrize(
    "damage",
    [lambda d: d[:100], lambda d: d[:-40], lambda d: d + b"\0\1\4\0\3\00020200102030405" + bytes(20)],
    ids=["header", "picture", "State Grid data"],
)
def test_a_cut_jpeg_is_called_truncated(tmp_path, damage, range):
    path = tmp_path / "a.jpg"
    Image.effect_noise((40, 30), 50).save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="truncated"):
        read(path, range=range)


@pytest.mark.parametrize(("name", "size"), [("test_image.jpg", 57535), ("state_grid.jpg", -10)])
def test_real_cut_jpegs_are_not_read_as_pictures(real_data, tmp_path, name, size):
    (tmp_path / name).write_bytes((real_data / "cameras" / name).read_bytes()[:size])
    with pytest.raises(InputError, match="truncated"):
        read(tmp_path / name, range=(0, 50))


def test_an_unknown_payload_is_named(tmp_path):
    path = tmp_path / "a.jpg"
    Image.fromarray(render(Thermogram(np.kron(SCENE, np.ones((32, 32)))), range=(0, 70))).save(path)
    path.write_bytes(path.read_bytes() + b"a maker's own")
    with pytest.raises(InputError, match="unreadable payload of 13 bytes"):
        read(path)
    assert "unreadable payload" in read(path, range=(0, 70)).notes[-1]


def test_a_16_bit_png_holds_counts(tmp_path):
    path = tmp_path / "a.png"
    Image.fromarray(np.rint((SCENE + 273.15) * 100).astype(np.uint16)).save(path)
    for options in ({}, {"range": (0, 50)}):
        with pytest.raises(InputError, match=r"holds integers.*--scale"):
            read(path, **options)
    np.testing.assert_allclose(read(path, scale=0.01, unit="K").temperature, SCENE, atol=0.006)


def test_a_picture_with_no_bar_is_read_by_its_palette(tmp_path):
    path = tmp_path / "a.png"
    Image.fromarray(render(Thermogram(SCENE), "rainbow", (0, 70), bar=False)).save(path)
    np.testing.assert_allclose(read(path, range=(0, 70), bar_palette="rainbow").temperature, SCENE, atol=0.2)
