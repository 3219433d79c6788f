import numpy as np
import pytest
import rasterio
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from thermojax import imaging
from thermojax.errors import InputError
from thermojax.imaging import Georeference, Raster, Thermogram, open_raster

PLACE = Georeference("EPSG:32633", (0.05, 0, 500_000, 0, -0.05, 5_000_000))
FRAME = Thermogram(np.random.default_rng(0).uniform(20, 30, (70, 90)), georeference=PLACE, pixel_size=0.05)


@pytest.mark.parametrize("kind", ["memory", "tiles", "strips"])
@settings(max_examples=8)
@given(side=st.integers(25, 100), overlap=st.integers(0, 30))
def test_cores_tile_the_raster_and_keep_their_place(tmp_path, kind, side, overlap):
    path, count = tmp_path / "a.tif", np.zeros(FRAME.shape)
    if kind == "strips":
        transform = rasterio.Affine(*PLACE.transform)
        with rasterio.open(path, "w", "GTiff", 90, 70, 1, PLACE.crs, transform, "float32") as file:
            file.write(FRAME.temperature, 1)
    else:
        imaging.write(FRAME, path)
    for frame, left, top, core in (Raster.of(FRAME) if kind == "memory" else open_raster(path)).windows(
        side, overlap
    ):
        part = np.s_[top : top + frame.shape[0], left : left + frame.shape[1]]
        np.testing.assert_array_equal(frame.temperature, FRAME.temperature[part])
        assert frame.georeference.coordinates(0, 0) == pytest.approx(PLACE.coordinates(left, top), abs=1e-6)
        assert core[1].start == min(overlap, left + core[1].start)
        count[part][core] += 1
    assert (count == 1).all()


def test_an_overview_is_a_sample_with_its_own_scale(tmp_path):
    imaging.write(FRAME, tmp_path / "a.tif")
    for raster in Raster.of(FRAME), open_raster(tmp_path / "a.tif"):
        small = raster.overview(18)
        np.testing.assert_array_equal(small.temperature, FRAME.temperature[2::5, 2::5])
        assert small.pixel_size == 0.25
        assert small.georeference.coordinates(1, 1) == pytest.approx(PLACE.coordinates(7, 7), abs=1e-6)


def test_the_whole_decides_whether_the_numbers_are_celsius(tmp_path):
    values = np.full((40, 80), 20, np.float32)
    values[:, :20], values[:, 60:] = np.nan, 300
    tifffile.imwrite(tmp_path / "a.tif", values)
    assert [w.frame.temperature.max() for w in open_raster(tmp_path / "a.tif").windows(20, 0)] == [
        20,
        20,
        300,
    ] * 2
    tifffile.imwrite(tmp_path / "a.tif", values + 273)
    with pytest.raises(InputError, match="kelvin"):
        next(open_raster(tmp_path / "a.tif").windows(20, 0))


def test_commands_take_a_mosaic_too_large_for_one_array(tmp_path, monkeypatch):
    imaging.write(FRAME, path := tmp_path / "a.tif")
    whole = imaging.describe_file(path)
    monkeypatch.setattr("thermojax.imaging.formats.tiff.MAX_PIXELS", 1000)
    monkeypatch.setattr(imaging.rasters.is_large, "__defaults__", (1000,))
    monkeypatch.setattr(Raster.windows, "__defaults__", (32, 4))
    monkeypatch.setattr("thermojax.imaging.writing._STRIP", 1000)
    with pytest.raises(InputError, match="by windows"):
        imaging.read(path)
    assert imaging.describe_file(path) == whole | {"mean_c": pytest.approx(whole["mean_c"], abs=2e-4)}
    for name, load in {
        "b.tif": tifffile.imread,
        "b.npy": np.load,
        "b.csv": lambda p: np.loadtxt(p, delimiter=","),
    }.items():
        imaging.convert_files(path, tmp_path / name)
        np.testing.assert_allclose(load(tmp_path / name), FRAME.temperature, atol=5.1e-4, rtol=0)
    assert imaging.describe_file(tmp_path / "b.tif")["georeference"] == whole["georeference"]
