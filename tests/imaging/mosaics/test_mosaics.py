import json

import numpy as np
import pytest
from scipy import ndimage

from benchmarks.mosaic import by_homographies, errors, overlap_difference
from thermojax import imaging
from thermojax.cli import main
from thermojax.errors import InputError
from thermojax.imaging import Pose, Position, Thermogram
from thermojax.imaging.mosaics import placing
from thermojax.imaging.mosaics.views import View, project

SHAPE = 128, 160
MIDDLE = np.array([[79.5, 63.5]])
PIXEL = 0.1  # m on the simulated face
ORIGIN = 60.0, 11.5  # where grid north is 2° from true north
METRES = 111_412, 55_800  # in a degree of latitude and of longitude there, on WGS 84


def fly(count=6, seed=0, **options):
    return imaging.simulate_flight(count, seed, shape=SHAPE, **options)


def with_poses(flight, to_world, gps=True, rangefinder=False):
    """`to_world` leads from the face's axes to (east, north, up)."""
    for frame, rotation, centre in zip(flight, flight.rotations, flight.centres, strict=True):
        right, down, ahead = (to_world @ rotation).T
        angles = np.degrees([np.arctan2(*ahead[:2]), np.arcsin(ahead[2]), np.arctan2(-right[2], -down[2])])
        distance = -PIXEL * centre[2] / rotation[2, 2] if rangefinder else None
        east, north, up = PIXEL * to_world @ centre
        position = Position(ORIGIN[0] + north / METRES[0], ORIGIN[1] + east / METRES[1], 100 + up)
        yield frame.replace(pose=Pose(*angles, None, distance, 176), position=position if gps else None)


@pytest.mark.parametrize(("tilt", "seed"), [(0, 1), (45, 2)])
def test_a_simulated_flight_is_within_a_pixel_and_a_tenth_of_a_kelvin(tilt, seed):
    flight = fly(9, seed, tilt=tilt)
    joined = imaging.mosaic(flight)
    found = errors(flight, joined.homographies, joined.thermogram.temperature)
    assert found["error_pixels"] < 1 and found["error_k"] < 0.1
    assert np.ptp(flight.offsets) > 2
    np.testing.assert_allclose(joined.offsets, flight.offsets, atol=0.08)
    assert joined.vignetting == pytest.approx(-1, abs=0.1)
    assert joined.thermogram.pixel_size is None and joined.thermogram.georeference is None


def test_order_turned_frames_hovering_and_the_lens_do_not_matter():
    flight = fly(distortion=-0.04)
    order = [4, 0, 0, 5, 2, 1, 3]
    frames = [flight[n] for n in order]
    frames[3] = Thermogram(frames[3].temperature[::-1, ::-1])
    joined = imaging.mosaic(iter(frames))
    found, true = (
        project(np.array(own), MIDDLE)[:, 0] @ [1, 1j]
        for own in (joined.homographies, flight.homographies[order])
    )
    assert abs(np.polyval(np.polyfit(found, true, 1), found) - true).max() < 1
    corner = joined.group.to_picture(0, [[0, 0]])
    np.testing.assert_allclose(joined.group.to_frame(0, corner), [[0, 0]], atol=1e-6)
    assert joined.distortion == pytest.approx(-0.04, abs=0.01)


def test_unknown_pixels_are_filled_by_other_frames_and_clipped_ones_stay_invalid():
    flight = fly(4)
    spot = project(flight.homographies[0], MIDDLE + 20)
    frames, pixels = [], np.moveaxis(np.indices(SHAPE)[::-1], 0, -1)
    for frame, to_face in zip(flight, flight.homographies, strict=True):
        hot = np.linalg.norm(project(to_face, pixels) - spot, axis=-1) < 5
        frames.append(Thermogram(np.where(hot, 150, frame.temperature), ~hot))
    frames[0].temperature[100:110, 130:140], frames[0].valid[100:110, 130:140] = np.nan, False
    joined = imaging.mosaic(frames)
    x, y = np.rint(project(joined.homographies[0], np.array([MIDDLE[0] + 20, [135, 105]]))).astype(int).T
    assert joined.thermogram.valid[y, x].tolist() == [False, True]
    assert joined.thermogram.temperature[y[0], x[0]] > 145


def test_level_ground_gets_its_place_on_the_map():
    flight, (c, s) = fly(tilt=10), (np.cos(2), np.sin(2))
    to_world = np.array([[c, s, 0], [s, -c, 0], [0, 0, -1]])
    (group,) = imaging.place(with_poses(flight, to_world))
    assert group.pixel_size == pytest.approx(PIXEL, rel=0.01)
    for n, homography in group.homographies.items():
        lon, lat = group.georeference.lonlat(*project(homography, np.zeros((1, 2)))[0])
        true = PIXEL * to_world[:2, :2] @ project(flight.homographies[n], np.zeros((1, 2)))[0]
        np.testing.assert_allclose((np.subtract((lat, lon), ORIGIN) * METRES)[::-1], true, atol=0.15)


def test_a_wall_is_upright_and_scaled_by_the_rangefinder():
    flight, upside_down = fly(4), np.array([[-1, 0, 0], [0, 0, 1], [0, 1, 0]])
    (group,) = imaging.place(with_poses(flight, upside_down, gps=False, rangefinder=True))
    to_face = flight.homographies[0] @ np.linalg.inv(group.homographies[0])
    assert group.georeference is None
    np.testing.assert_allclose(
        PIXEL * to_face[:2, :2] / to_face[2, 2] / group.pixel_size, -np.eye(2), atol=0.02
    )


def test_only_frames_of_one_face_are_grouped():
    rng, one, other = np.random.default_rng(0), fly(4, 1), fly(3, 2)
    pattern = rng.normal(0, 0.1, SHAPE) + rng.normal(0, 0.1, SHAPE[1])
    blank = [Thermogram(20 + pattern + rng.normal(0, 0.03, SHAPE)) for _ in range(3)]
    flat = [Thermogram(np.full(SHAPE, value)) for value in (20, 20, np.nan)]
    alike = [fly(1, seed, texture=0.1)[0] for seed in range(3, 9)]
    groups = imaging.place([*other, *blank, *flat, *alike, *one])
    assert [list(group.homographies) for group in groups] == [[15, 16, 17, 18], [0, 1, 2]]


def test_an_exactly_repeating_pattern_is_not_joined_at_a_guess():
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:200, :500]
    panels = ndimage.gaussian_filter(5.0 * ((y % 40 < 24) & (x % 15 > 2)), 1)
    frames = [panels[n : n + 160, 53 * n : 53 * n + 200] + rng.normal(0, 0.05, (160, 200)) for n in range(5)]
    with pytest.raises(InputError, match="no two of the 5 frames"):
        imaging.mosaic(map(Thermogram, frames))


def test_a_series_from_one_viewpoint_and_frames_far_apart_are_no_flight():
    assert imaging.place([fly(1)[0]] * 3) == []
    far = [frame.replace(position=Position(50 + n / 100, 8)) for n, frame in enumerate(fly(3))]
    assert imaging.place(far) == []


def test_a_large_folder_of_unrelated_files_is_only_sampled(tmp_path, monkeypatch):
    rng, seen, view = np.random.default_rng(0), [], View.of
    for file in (files := [tmp_path / f"{n}.npy" for n in range(60)]):
        np.save(file, rng.normal(20, 1, (40, 40)))
    monkeypatch.setattr(View, "of", lambda frame: seen.append(frame) or view(frame))
    assert imaging.place_files(files) == [] and len(seen) == 24


def test_the_command_names_what_it_leaves_out(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("thermojax.cli.commands.prepare_process", lambda: None)
    flight, out = fly(4, tilt=0), tmp_path / "out"
    frames = [*with_poses(flight, np.diag([1, -1, -1])), fly(1, 7)[0]]
    for n, frame in enumerate(frames):
        imaging.write(frame, tmp_path / f"{n}<b>.tiff")
    with pytest.raises(SystemExit) as stop:
        main(["image", "mosaic", str(tmp_path), "--out", str(out)])
    assert not stop.value.code and "4<b>.tiff: overlaps no other frame" in capsys.readouterr().err
    results, picture = json.loads((out / "results.json").read_text()), imaging.read(out / "mosaic.tiff")
    *homographies, none = (image["homography"] for image in results["images"])
    assert none is None and errors(flight, homographies, picture.temperature)["error_k"] < 0.1
    assert picture.pixel_size == pytest.approx(PIXEL, rel=0.02) and picture.georeference.crs == "EPSG:32632"
    assert "<b>.tiff" not in (out / "report.html").read_text("utf-8")

    (tmp_path / "bad.tiff").write_bytes(b"II*\0")
    files = sorted(tmp_path.glob("*.tiff"), reverse=True)
    assert [list(group.homographies) for group in imaging.place_files(files)] == [[2, 3, 4, 5]]
    result = imaging.mosaic_files(files)
    assert result["placed"] == 4 and [failure.file.name for failure in result.failures] == ["bad.tiff"]


def test_what_cannot_be_joined_is_refused(monkeypatch):
    frame = fly(1)[0]
    for frames, cause in [
        ([], "two frames or more"),
        ([frame], "frame 0: a mosaic needs two"),
        ([frame, fly(1, 1)[0]], "no two of the 2 frames"),
        ([frame, Thermogram(np.zeros((8, 8)))], "is 8 x 8 pixels"),
        ([frame] * (placing.MAX_FRAMES + 1), "the limit is 3,000"),
    ]:
        with pytest.raises(InputError, match=cause):
            imaging.mosaic(frames)


# Half of what SIFT and one offset a frame leave.
@pytest.mark.parametrize(("name", "most"), [("facade", 0.15), ("flight-xt2", 0.65)])
def test_real_flights(real_data, name, most):
    frames = [imaging.read(file) for file in sorted((real_data / name).iterdir())]
    joined = imaging.mosaic(frames)
    assert not joined.left_out
    corrected = [frame.temperature - joined.correction(n, frame.shape) for n, frame in enumerate(frames)]
    assert overlap_difference(corrected, by_homographies(joined.homographies)) < most
