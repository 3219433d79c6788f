"""GeoTIFF, and the tags of other TIFFs."""

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image, ImageOps

from thermojax import imaging
from thermojax.errors import InputError
from thermojax.imaging import Pose, Position, Thermogram, read, write

VALUES = np.random.default_rng(0).uniform(20, 30, (24, 32)).astype(np.float32)
UTM = rasterio.Affine(0.05, 0, 500_000, 0, -0.05, 5_000_000)


@pytest.fixture
def geotiff(tmp_path):
    def save(*bands, crs="EPSG:32633", transform=UTM, mask=None, **attributes):
        bands = np.array(bands or [VALUES])
        layout = {"count": len(bands), "height": 24, "width": 32, "dtype": bands.dtype}
        with rasterio.open(tmp_path / "a.tif", "w", "GTiff", crs=crs, transform=transform, **layout) as file:
            file.write(bands)
            for name, value in attributes.items():
                setattr(file, name, value)
            if mask is not None:
                file.write_mask(mask)
        return tmp_path / "a.tif"

    return save


def test_masks_and_no_data_are_unknown(geotiff):
    known = VALUES < 28
    filled = np.where(known, VALUES, 0)
    for make in (
        lambda: geotiff(filled, mask=known),
        lambda: geotiff(filled, nodata=0),
        lambda: geotiff(filled, known * np.float32(255)),
    ):
        np.testing.assert_array_equal(read(make()).temperature, np.where(known, VALUES, np.nan))


@pytest.mark.parametrize(
    "stored, attributes",
    [
        (VALUES * 1.8 + 32, {"units": ["degF"]}),
        (VALUES * 4, {"scales": [0.25]}),
        (np.uint16(100 * VALUES + 27315.5), {"scales": [0.01], "offsets": [-273.15]}),
        (np.uint16(100 * VALUES + 27315.5), {"scales": [0.01], "units": ["K"]}),
    ],
)
def test_the_bands_scale_and_unit_apply_in_a_batch_too(geotiff, tmp_path, stored, attributes):
    np.testing.assert_allclose(read(geotiff(stored, **attributes)).temperature, VALUES, atol=0.006)
    imaging.convert_files(tmp_path, tmp_path / "out/*.npy", reading=imaging.Reading(scale=0.04, unit="K"))
    np.testing.assert_allclose(np.load(tmp_path / "out/a.npy"), VALUES, atol=0.006)


def test_heights_are_not_temperatures(geotiff):
    with pytest.raises(InputError, match="'metre', is not a temperature"):
        read(geotiff(units=["metre"]))


def test_choice_of_band(geotiff):
    path = geotiff(VALUES / 50, VALUES, VALUES + 1, descriptions=["Red", "LWIR", "Other"])
    for band, expected in (None, VALUES), ("other", VALUES + 1), (3, VALUES + 1), ("2", VALUES):
        np.testing.assert_array_equal(read(path, band=band).temperature, expected)
    with pytest.raises(InputError, match=r"no one band 4.*1 \(Red\), 2 \(LWIR\)"):
        read(path, band=4)
    with pytest.raises(InputError, match="--band"):
        read(geotiff(VALUES, VALUES))


@pytest.mark.parametrize(
    "crs, transform, size",
    [
        ("EPSG:32633", UTM, 0.05 / 0.9996),  # on its central meridian
        # At 60° N a degree is 55,800 m along the parallel and 111,412 m along the meridian.
        ("EPSG:3857", (0.04, 0, 0, 0, -0.04, 8_399_737.89), 0.04 / 111_319.5 * (55_800 * 55_706) ** 0.5),
        ("EPSG:4326", (1e-6, 0, 10, 0, -1e-6, 60), 1e-6 * (55_800 * 111_412) ** 0.5),
        ("EPSG:2263", (0.1, 0, 984_250, 0, -0.1, 200_000), 0.03048),  # in feet
        ('LOCAL_CS["Site",UNIT["metre",1]]', UTM, 0.05),
    ],
)
def test_pixel_size_is_true_and_conversion_keeps_the_map(geotiff, tmp_path, crs, transform, size):
    path = geotiff(crs=crs, transform=rasterio.Affine(*transform[:6]))
    assert read(path).pixel_size == pytest.approx(size, rel=1e-4)
    imaging.convert_files(path, tmp_path / "b.tif")
    with rasterio.open(path) as given, rasterio.open(tmp_path / "b.tif") as made:
        assert (made.crs, made.transform) == (given.crs, given.transform)
        np.testing.assert_array_equal(made.read(1), VALUES)


def test_rows_that_run_northwards_are_reversed(geotiff):
    frame = read(geotiff(VALUES[::-1], transform=rasterio.Affine(0.05, 0, 500_000, 0, 0.05, 4_999_998.8)))
    np.testing.assert_array_equal(frame.temperature, VALUES)
    assert frame.georeference.transform == pytest.approx(UTM[:6], abs=1e-6)


def test_a_geotiff_keeps_values_out_of_range(geotiff, tmp_path):
    write(read(geotiff()).replace(valid=VALUES < 28), tmp_path / "b.tif")
    back = read(tmp_path / "b.tif")
    np.testing.assert_array_equal([back.temperature, back.valid], [VALUES, VALUES < 28])


@pytest.mark.parametrize("room", [0.1, 0.99])
def test_a_full_disk_leaves_no_file(geotiff, tmp_path, capfd, room):
    resource = pytest.importorskip("resource")
    write(frame := read(geotiff()), tmp_path / "a.tif")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(room * (tmp_path / "a.tif").stat().st_size), limits[1]))
    try:
        with pytest.raises(InputError, match="too large"):
            write(frame, tmp_path / "b.tif")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["a.tif"] and not capfd.readouterr().err


def test_our_geotiff_after_another_program_has_changed_it(geotiff, tmp_path):
    write(read(geotiff()), path := tmp_path / "b.tif")
    with rasterio.open(path, "r+") as file:
        file.transform, file.nodata = rasterio.Affine(0.1, 0, 500_000, 0, -0.1, 5_000_000), 0
        file.write(np.where(VALUES < 28, VALUES, 0), 1)
    assert read(path).pixel_size == pytest.approx(0.1, rel=1e-3)
    np.testing.assert_array_equal(read(path).temperature, np.where(VALUES < 28, VALUES, np.nan))


def test_damaged_tiles_are_refused(geotiff, tmp_path):
    write(read(geotiff()), path := tmp_path / "b.tif")
    with tifffile.TiffFile(path) as file:
        start = file.pages.first.dataoffsets[0]
    data = path.read_bytes()
    path.write_bytes(data[:start] + bytes(64) + data[start + 64 :])
    with pytest.raises(InputError, match=r"b\.tif: .*damaged"):
        read(path)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_as_pillow_has_it(tmp_path, orientation):
    picture = Image.fromarray(VALUES)
    picture.getexif()[274] = orientation
    upright = np.asarray(ImageOps.exif_transpose(picture))
    tifffile.imwrite(path := tmp_path / "a.tif", VALUES, extratags=[(274, "H", 1, orientation)])
    np.testing.assert_array_equal(read(path).temperature, upright)
    np.testing.assert_array_equal(imaging.open_raster(path).part(3, 5, 7, 9).temperature, upright[5:14, 3:10])


@pytest.mark.parametrize("options", [{}, {"scale": 0.04, "unit": "K"}])
@pytest.mark.parametrize(
    "make, model, count", [("Workswell", "WIRIS Pro", 4800), ("MicaSense", "Altum", 29315)]
)
def test_cameras_with_a_scale_of_their_own(tmp_path, make, model, count, options):
    tags = [(271, "s", 0, make), (272, "s", 0, model), (36867, "s", 0, "2024:05:01 14:00:00")]
    tifffile.imwrite(tmp_path / "a.tif", np.full((4, 4), count, np.uint16), extratags=tags)
    frame = read(tmp_path / "a.tif", **options)
    assert frame.temperature == pytest.approx(20, abs=1e-4) and str(frame.time) == "2024-05-01 14:00:00"
    assert len(frame.notes) == bool(options)


def test_the_suggested_scale_suits_the_counts(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.full((4, 4), 29315, np.uint16))
    with pytest.raises(InputError, match=r"--scale 0\.01 --unit K"):
        read(tmp_path / "a.tif")


def test_position_and_pose_are_written_where_others_look(tmp_path):
    frame = Thermogram(VALUES, position=Position(-10.5, -20.2625, -3.5), pose=Pose(10, -80, 0, 30, 31, 400))
    write(frame, path := tmp_path / "a.tif")
    assert read(path).pose == frame.pose
    with tifffile.TiffFile(path) as file:
        gps = file.pages.first.tags["GPSTag"].value
    assert (gps["GPSLatitudeRef"], gps["GPSLatitude"]) == ("S", (10, 1, 30, 1, 0, 1))
    path.write_bytes(path.read_bytes().replace(b'{"thermojax', b'{"another 1'))
    assert read(path).position == pytest.approx(frame.position)
    assert read(path).pose == pytest.approx(frame.pose, rel=2e-3)


def test_real_poses(real_data):
    # The XT2's sensor has pixels of 17 µm, behind 25 mm here; the WIRIS's lens is named for its 45°.
    xt2 = read(real_data / "flight-xt2/DJI_0319_R.JPG").pose
    assert xt2 == pytest.approx((-56.9, -90, 0, 100.4, None, 25 / 0.017), abs=0.01)
    facade = read(real_data / "facade/22-18-41-880-radiometric.tiff")
    assert np.degrees(2 * np.arctan(320 / facade.pose.focal_length)) == pytest.approx(45, abs=0.5)
    assert -5 < np.median(facade.temperature) < 5
