"""TIFF and NPY."""

import struct

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from thermojax.errors import InputError
from thermojax.imaging import frames, read

STACK = np.random.default_rng(0).normal(22, 3, (3, 6, 8)).astype(np.float32)
VALUES = STACK[0]


@pytest.fixture(params=["tiff", "npy"])
def save(request, tmp_path):
    def save(values):
        path = tmp_path / f"a.{request.param}"
        if request.param == "npy":
            np.save(path, values)
        else:
            with tifffile.TiffWriter(path) as file:
                for page in values.reshape(-1, *values.shape[-2:]):
                    file.write(page, metadata=None)
        return path

    return save


@pytest.mark.parametrize("kind", ["<f4", ">f4", "<f8"])
def test_stack(save, kind):
    recording = frames(save(np.asfortranarray(STACK.astype(kind))))
    np.testing.assert_array_equal([frame.temperature for frame in recording], STACK)
    assert recording[-1].temperature.flags.writeable


def test_integers_need_a_scale(save):
    path = save(np.array([[7329, 0], [7500, 9000]], np.uint16))
    with pytest.raises(InputError, match=r"0\.04 K a count"):
        read(path)
    with pytest.raises(InputError, match="look like kelvin"):
        read(path, scale=0.04)
    expected = [[20.01, np.nan], [26.85, 86.85]]
    np.testing.assert_allclose(read(path, scale=0.04, unit="K").temperature, expected, rtol=1e-6)
    np.testing.assert_allclose(read(path, scale=0.04, offset=-273.15).temperature, expected, rtol=1e-6)
    np.testing.assert_allclose(read(path, scale=0.01, offset=32, unit="F").temperature[1, 1], 50)


@pytest.mark.parametrize("options", [{"scale": 0}, {"scale": np.nan}, {"offset": np.inf}, {"unit": "R"}])
def test_bad_options(save, options):
    with pytest.raises(InputError, match=next(iter(options))):
        read(save(VALUES), **options)


def test_fillers_are_unknown(save):
    frame = read(save(np.array([[np.nan, -9999, 3.4e38, -273.15], [np.inf, 20, 0, -40]], np.float32)))
    np.testing.assert_array_equal(frame.valid, [[0, 0, 0, 0], [0, 1, 1, 1]])


def test_every_truncation_is_refused_or_gives_whole_frames_and_a_note(save):
    path = save(STACK)
    data = path.read_bytes()
    for size in range(1, len(data), 7):
        path.write_bytes(data[:size])
        if path.suffix == ".tiff" and size > len(data) - 150:  # within the last frame's pixels
            assert len(frames(path)) == 2
        try:
            recording = list(frames(path))
        except InputError:
            continue
        np.testing.assert_array_equal([frame.temperature for frame in recording], STACK[:2])
        assert "cut short: frame 2" in recording[0].notes[0]


def test_no_scale_is_suggested_that_would_be_wrong(save):
    with pytest.raises(InputError, match="no usual scale"):
        read(save(np.full((6, 8), 4090, np.uint16)))  # 2 °C from a Workswell, and 136 °C at 0.1 K


@settings(max_examples=150)
@given(st.integers(0, 230), st.integers(0, 255))
def test_a_damaged_header_is_read_or_refused(save, at, byte):
    path = save(VALUES)
    data = bytearray(path.read_bytes())
    data[at] = byte
    path.write_bytes(data)
    try:
        assert read(path).shape == VALUES.shape
    except InputError as error:
        assert path.name in str(error)


@pytest.mark.parametrize(
    "keywords",
    [{"compression": "lzw", "predictor": True}, {"tile": (16, 16)}, {"bigtiff": True}, {"imagej": True}],
)
def test_kinds_of_tiff(tmp_path, keywords):
    tifffile.imwrite(tmp_path / "a.tif", STACK, photometric="minisblack", **keywords)
    np.testing.assert_array_equal([frame.temperature for frame in frames(tmp_path / "a.tif")], STACK)


def test_mosaic_with_no_data_alpha_and_overview(tmp_path):
    bands = np.array([[[-99, 1], [20, 1]], [[21, 0], [22, 1]]], np.float32)
    kind = {"photometric": "minisblack", "extrasamples": ["unassalpha"], "metadata": None}
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(bands, extratags=[(42113, "s", 0, "-99")], **kind)
        file.write(bands[:1, :1], subfiletype=1, **kind)
    (frame,) = frames(tmp_path / "a.tif")
    np.testing.assert_array_equal(frame.temperature, [[np.nan, 20], [np.nan, 22]])


def test_missing_tiles_are_unknown_or_refused(tmp_path):
    def sparse(*tags):
        tiles = iter([np.full((16, 16), 20, np.float32), None])
        tifffile.imwrite(tmp_path / "a.tif", tiles, shape=(16, 32), dtype="f4", tile=(16, 16), extratags=tags)
        return read(tmp_path / "a.tif")

    assert sparse((42113, "s", 0, "-99")).valid.mean() == 0.5
    with pytest.raises(InputError, match="lacks data"):
        sparse()


@pytest.mark.parametrize("mode", ["L", "RGB", "P"])
def test_a_picture_is_not_temperatures(tmp_path, mode):
    Image.new(mode, (64, 48), 30).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match="range"):
        read(tmp_path / "a.tif", scale=1)


@pytest.mark.parametrize("side, cause", [(7000, "lacks data"), (2**31, "limit")])
def test_tiff_that_claims_too_much(tmp_path, side, cause):
    tifffile.imwrite(tmp_path / "a.tif", VALUES, metadata=None)
    data = (tmp_path / "a.tif").read_bytes()
    for tag, was in [(256, 8), (257, 6), (278, 6)]:
        data = data.replace(struct.pack("<HHII", tag, 4, 1, was), struct.pack("<HHII", tag, 4, 1, side))
    (tmp_path / "a.tif").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a.tif")


@pytest.mark.parametrize("shape", [(10**6, 10**6), (2**40, 2**40, 2**40)])
def test_npy_that_claims_too_much(tmp_path, shape):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    with pytest.raises(InputError, match="truncated"):
        read(tmp_path / "a.npy")


@pytest.mark.parametrize(
    "array", [np.array([[{}]]), np.ones(4), np.ones((8, 8, 3)), np.ones((2, 2), complex), np.ones((0, 2))]
)
def test_npy_of_something_else(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=r"numbers|picture"):
        read(tmp_path / "a.npy")


def test_real_tiffs(real_data):
    export = np.loadtxt(real_data / "cameras/test_image.csv", delimiter=",", encoding="utf-8-sig")
    np.testing.assert_allclose(read(real_data / "cameras/test_image.tif").temperature, export, atol=2e-3)
    path = real_data / "cameras/example_radiometric.tiff"
    frame = read(path, scale=0.04, unit="K")
    np.testing.assert_allclose(frame.temperature, np.asarray(Image.open(path)) * 0.04 - 273.15, atol=1e-5)
    assert frame.time.year == 2019 and frame.position == pytest.approx((53.4476, -2.8123, 181.03), abs=1e-4)


@pytest.mark.parametrize("zero, step, cause", [(-100, 0.025, "-8. °C"), (-273.15, 0.01, "--scale 0.01")])
def test_another_cameras_scale_is_refused_unless_confirmed(tmp_path, zero, step, cause):
    counts = np.rint((np.linspace(18, 22, 48).reshape(6, 8) - zero) / step).astype(np.uint16)
    np.save(path := tmp_path / "a.npy", counts)
    with pytest.raises(InputError, match=cause):
        read(path, scale=0.04, unit="K")
    confirmed = read(path, scale=0.04, unit="K", offset=0)
    np.testing.assert_allclose(confirmed.temperature, counts * 0.04 - 273.15, atol=1e-3)


def test_a_scale_that_goes_below_absolute_zero_is_refused(tmp_path):
    np.save(path := tmp_path / "a.npy", np.arange(-600, 3000, 75).reshape(6, 8))
    with pytest.raises(InputError, match="from -600 to"):
        read(path, scale=1, unit="C")
