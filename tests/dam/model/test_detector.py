"""The detector and its command. They share one file, and so one solve of the wall."""

import base64
import io
import json
import re
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

import thermojax as tj
from thermojax import dam, imaging
from thermojax.cli import main
from thermojax.conduction.materials import AirGap
from thermojax.conduction.volume import Void, solve_disc, solve_volume
from thermojax.dam.model.signatures import GAPS, OPEN, RADII, SignatureSeries
from thermojax.dam.scenes import CLEAN, FIELD

TIME, PIXEL, SOUND = "15:00", 0.025, 36.54
WALL = dam.sound_wall()


@pytest.fixture(scope="module")
def table():
    return dam.Detector(WALL).signatures(TIME)


@pytest.fixture(autouse=True)
def solved_once(table, monkeypatch):
    voids = SimpleNamespace(signatures=lambda index: table)
    monkeypatch.setattr("thermojax.dam.model.detector.SignatureSeries", lambda slab, times: voids)


@pytest.fixture(scope="module")
def wall():
    """A square 5 cm deep and a disc 9 cm deep, solved in 3-D: their contrast and each one's mask."""
    y, x = (np.mgrid[:64, :96] + 0.5) * PIXEL
    square, disc = (abs(x - 0.6) < 0.35) & (abs(y - 0.8) < 0.35), np.hypot(x - 1.75, y - 0.8) < 0.32
    slab, seconds = dam.at_time(dam.sound_wall(), TIME)
    voids = [Void(square * 1.0, 0.05, 0.04, AirGap(33)), Void(disc * 1.0, 0.09, 0.04, AirGap(30))]
    return np.asarray(solve_volume(slab, voids, PIXEL, [seconds]).contrast[0]), square, disc


def frame(contrast=0.0, seed=0, camera=FIELD):
    return camera.observe(np.broadcast_to(SOUND + contrast, np.shape(contrast) or (64, 96)), seed, PIXEL)


def detect(image, **options):
    return dam.detect(image, WALL, TIME, PIXEL, **options)


def test_wide_cavities_match_the_exact_solution_in_one_dimension(table):
    slab, seconds = dam.at_time(dam.sound_wall(), TIME)
    depth = table.depths[21]
    inside = float(tj.solve(slab).temperature(depth, seconds))
    layers = [
        tj.Layer(depth, tj.CONCRETE),
        tj.air_gap(0.035, mean_temperature=inside),
        tj.Layer(0.965 - depth, tj.CONCRETE),
    ]
    hollow = tj.solve(slab.replace(layers=layers)).temperature(0, seconds)
    assert table.peak[OPEN, 21, -1] == pytest.approx(float(hollow) - table.sound, rel=0.02)


@pytest.mark.parametrize(("camera", "least"), [(CLEAN, 0.96), (FIELD, 0.92)])
def test_voids_of_different_depth_are_outlined_and_sized(wall, camera, least):
    contrast, square, disc = wall
    found = detect(frame(contrast, camera=camera))
    assert found.verdict == "local"
    assert dam.iou(found.mask, square | disc) > least
    for region, mask, depth in zip(found.regions, (square, disc), (0.05, 0.09), strict=True):
        assert region.area_m2 == pytest.approx(mask.sum() * PIXEL**2, rel=0.08)
        assert region.contrast_k == pytest.approx(contrast[mask].max(), abs=0.5)
        assert region.depth_m == pytest.approx(depth, rel=0.15)
        assert region.depth_interval_m[0] <= region.depth_m <= region.depth_interval_m[1]


def test_a_void_may_fill_most_of_the_frame(wall):
    contrast, square, _ = wall
    part = np.s_[20:44, 14:46]
    found = detect(frame(contrast[part]))
    assert square[part].mean() > 0.7
    assert dam.iou(found.mask, square[part]) > 0.93


def test_voids_are_cool_when_the_wall_loses_heat(wall, table, monkeypatch):
    contrast, square, disc = wall
    monkeypatch.setattr(dam.Detector, "signatures", lambda *_: replace(table, peak=-table.peak))
    found = detect(frame(-contrast))
    assert dam.iou(found.mask, square | disc) > 0.92
    assert found.regions[0].contrast_k < -5


def test_an_hour_with_no_contrast_is_never_sound(table, monkeypatch):
    monkeypatch.setattr(dam.Detector, "signatures", lambda *_: replace(table, peak=table.peak / 20))
    found = detect(frame())
    assert (found.verdict, found.sound_to_depth_m) == ("inconclusive", None)


@pytest.mark.parametrize("size", [0.01, 0.05, 0.3])
def test_clutter_is_sound_to_a_stated_depth(size):
    for seed in range(10):
        found = detect(frame(seed=seed, camera=FIELD.replace(texture_size=size)))
        assert (found.area_m2, found.regions) == (0, ())
        if found.excess_k < 1.3:
            assert found.verdict == "sound" and 0.02 <= found.sound_to_depth_m < 0.1
        else:
            assert "cannot tell" in found.reason


@pytest.mark.parametrize(
    ("excess", "reference", "verdict"),
    [
        (0, None, "sound"),
        (1, None, "sound"),
        (3.5, None, "inconclusive"),
        (6, None, "global"),
        (-6, None, "inconclusive"),
        (60, None, "inconclusive"),
        (3.5, 0, "global"),
        (6, 6, "sound"),
    ],
)
def test_a_featureless_frame_is_classified_by_its_level(excess, reference, verdict):
    sound = None if reference is None else np.full((32, 32), SOUND + reference)
    found = detect(np.full((64, 96), SOUND + excess), reference=sound)
    assert found.verdict == verdict
    assert found.mask.mean() == (verdict == "global")


def test_a_stain_is_no_void():
    stain = np.zeros((64, 96))
    stain[20:40, 30:55] = 2.5
    found = detect(frame(stain))
    assert found.verdict == "sound"
    assert "marks on the surface" in found.notes[0]


def test_a_window_and_a_fitting_in_the_water_are_no_voids():
    y, x = np.indices((160, 200))
    window, fitting = (abs(x - 70) < 35) & (abs(y - 60) < 35), (abs(x - 150) < 10) & (abs(y - 138) < 10)
    glass = (abs(x - 70) < 31) & (abs(y - 60) < 31) & (abs(x - 70) > 2)
    wall = FIELD.replace(bias=0, noise=0).observe(np.full(y.shape, SOUND), 0, 0.01)
    scene = np.select([glass, window, fitting, y > 115], SOUND + np.array([2, 0.8, 9, -12]), wall)
    found = dam.detect(CLEAN.observe(scene, 0, 0.01), WALL, TIME, 0.01)
    assert not found.regions


def test_a_void_between_sky_and_water_is_listed():
    y, x = np.indices((160, 208))
    corner, middle = (x < 48) & (abs(y - 60) < 26), np.hypot(x - 140, y - 75) < 20
    for voids, verdict in (corner, "inconclusive"), (corner | middle, "local"):
        scene = np.select([y < 35, y > 112], [-5, 18], SOUND + ndimage.gaussian_filter(2.5 * voids, 4))
        found = dam.detect(FIELD.observe(scene, 1, 0.0125), WALL, TIME, 0.0125)
        assert found.verdict == verdict and dam.iou(found.mask, voids) > 0.65
        assert "sunlit sound wall" in " ".join([found.reason, *found.notes])


def test_sky_is_not_taken_for_shade():
    scene = np.where(np.indices((160, 208))[0] < 35, -5, SOUND)
    assert dam.detect(FIELD.replace(bias=0).observe(scene, 1, 0.0125), WALL, TIME, 0.0125).verdict == "sound"


def test_wall_under_a_wet_streak_is_not_called_sound():
    y, x = np.indices((160, 200))
    streak = ndimage.gaussian_filter(3.0 * (abs(x - 150) < 12) * (y > 20), 3)
    image = FIELD.replace(bias=0).observe(SOUND - streak, 0, 0.01)
    whole, dry = (dam.detect(image, WALL, TIME, 0.01, region=region) for region in (None, x < 120))
    assert (whole.verdict, dry.verdict) == ("inconclusive", "sound") and "wet" in whole.reason


def test_wall_around_a_cool_patch_is_no_void(wall):
    assert detect(frame(-wall[0] / 2, camera=CLEAN)).verdict in ("sound", "inconclusive")


def test_wall_beside_faint_shade_is_no_void():
    shade = ndimage.gaussian_filter1d(np.indices((64, 96))[1] > 40, 2, output=float)
    within, beyond = (detect(frame(-cooling * shade, camera=CLEAN)) for cooling in (3.5, 4.5))
    assert within.verdict == beyond.verdict == "inconclusive"
    assert "sound wall beside shade" in within.reason and not beyond.regions


def test_sky_and_unknown_pixels_are_left_out(wall):
    contrast, square, disc = wall
    image = frame(contrast)
    image[:10], image[-4:] = -10, np.nan
    found = detect(ndimage.gaussian_filter1d(image, 0.5, axis=0))
    assert dam.iou(found.mask, square | disc) > 0.92


@pytest.mark.parametrize(
    ("image", "time", "pixel_size", "message"),
    [
        (np.zeros((64, 64)), None, 0.01, "--time"),
        (np.zeros((64, 64)), TIME, None, "--pixel-size"),
        (np.zeros((64, 64)), TIME, 10, "pixel size must be in m"),
        (np.zeros((4, 64)), TIME, 0.01, "16 pixels"),
        (np.full((64, 64), np.nan), TIME, 0.01, "none of its pixels"),
    ],
)
def test_bad_input_is_named(image, time, pixel_size, message):
    with pytest.raises(tj.InputError, match=message):
        dam.detect(image, WALL, time, pixel_size)


def test_the_command_finishes_a_batch_with_a_bad_file(wall, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("thermojax.cli.commands.prepare_process", lambda: None)
    np.save("hollow.npy", frame(wall[0]))
    np.savetxt("sound.csv", frame(), "%.3f", ",")
    (tmp_path / "bad.tiff").write_text("no image")
    with pytest.raises(SystemExit) as stop:
        main(
            [
                "dam",
                "detect",
                ".",
                "--case",
                str(Path(dam.__file__).with_name("sound_wall.toml")),
                "--time",
                TIME,
                "--pixel-size",
                str(PIXEL),
                "--out",
                "out",
            ]
        )
    assert stop.value.code == 2
    assert "bad.tiff" in capsys.readouterr().err
    bad, hollow, sound = json.loads((tmp_path / "out/results.json").read_text())["images"]
    assert "error" in bad
    assert (hollow["verdict"], sound["verdict"]) == ("local", "sound")
    assert set(hollow["regions"][0]) >= {"area_m2", "contrast_k", "depth_m", "depth_interval_m"}
    mask = np.asarray(Image.open("out/hollow.mask.png")) == 255
    assert hollow["area_m2"] == pytest.approx(mask.sum() * PIXEL**2)
    assert "hollow.npy" in (tmp_path / "out/report.html").read_text("utf-8")


def test_the_report_draws_the_most_urgent_frame_with_its_outlines(wall, tmp_path):
    np.save(tmp_path / "flight.npy", [frame(), frame(wall[0])])
    dam.detect_files(
        tmp_path / "flight.npy", tmp_path / "out", case=WALL, time=TIME, pixel_size=PIXEL, pictures=1
    )
    (jpeg,) = re.findall(r'jpeg;base64,([^"]*)', (tmp_path / "out/report.html").read_text("utf-8"))
    red, green, blue = np.moveaxis(np.asarray(Image.open(io.BytesIO(base64.b64decode(jpeg)))), -1, 0)
    cyan = (red < 80) & (green > 170) & (blue > 190)
    hollow = np.asarray(Image.fromarray(wall[1] | wall[2]).resize(cyan.shape[::-1]))
    from_edge = ndimage.distance_transform_edt(hollow) + ndimage.distance_transform_edt(~hollow)
    assert cyan.any()
    assert from_edge[cyan].max() < 0.04 * cyan.shape[1]


def test_time_and_pixel_size_come_from_the_files(tmp_path):
    (tmp_path / "images").mkdir()
    stated = imaging.Thermogram(frame(), time=datetime(2023, 7, 15, 15), pixel_size=0.02)
    imaging.write(stated, tmp_path / "images/a.tiff")
    assert dam.detect_files(tmp_path / "images")["images"][0]["pixel_size_m"] == 0.02

    keys = (1, 1, 0, 2, 1024, 0, 1, 1, 3076, 0, 1, 9001)
    tags = [(33550, "d", 3, (0.03, 0.03, 0)), (34735, "H", len(keys), keys)]
    tifffile.imwrite(tmp_path / "mosaic.tif", frame(), extratags=tags)
    assert dam.detect_files(tmp_path / "mosaic.tif", time=TIME)["images"][0]["pixel_size_m"] == 0.03


def test_a_label_beside_its_frame_is_not_replaced(tmp_path):
    np.save(tmp_path / "a.npy", frame())
    (tmp_path / "a.mask.png").write_text("truth")
    with pytest.raises(tj.InputError, match="not replaced"):
        dam.detect_files(tmp_path / "a.npy", tmp_path, time=TIME, pixel_size=PIXEL)
    assert (tmp_path / "a.mask.png").read_text() == "truth"


def test_dates_given_as_text_do_not_share_signatures(monkeypatch):
    detector = dam.Detector(WALL)
    # As with weather, whose run starts again shortly before each date.
    monkeypatch.setattr("thermojax.dam.model.detector.at_time", lambda case, _: (case.slab, 28800.0))
    voids = SimpleNamespace(signatures=lambda index: object())
    monkeypatch.setattr("thermojax.dam.model.detector.SignatureSeries", lambda slab, times: voids)
    summer = detector.signatures("2023-08-01T15:00")
    assert detector.signatures("2023-08-01 15:00") is summer
    assert detector.signatures("2023-12-01T15:00") is not summer


@pytest.mark.slow
def test_the_frames_of_an_hour_share_a_solve_yet_have_their_own_times(monkeypatch):
    solves = []
    monkeypatch.setattr(
        "thermojax.dam.model.detector.SignatureSeries",
        lambda *given: solves.append(given) or SignatureSeries(*given),
    )
    detector = dam.Detector(WALL)
    for when, seconds in (("21:05", 50700), ("21:31", 52200), ("22:00", 54000)):
        table, wall = detector.signatures(when), detector.case.slab.replace(duration=54000)
        void = (
            table.depths[12],
            GAPS[OPEN],
            AirGap(float(tj.solve(wall).temperature(table.depths[12], seconds))),
        )
        alone = solve_disc(wall, RADII[16], *void, [seconds])
        assert table.sound == pytest.approx(float(alone.sound[0]), abs=1e-6)
        assert table.peak[OPEN, 12, 16] == pytest.approx(float(alone.contrast[0, 0]), abs=0.1)
    assert len(solves) == 1


@pytest.mark.parametrize(("bias", "contrast"), [(-1, 1.5), (-2, 3)])
def test_a_wide_void_at_the_side_is_listed_despite_the_cameras_bias(bias, contrast):
    y, x = np.indices((64, 96))
    void = np.hypot(y - 32, x - 10) < 34
    found = detect(frame(bias + contrast * ndimage.gaussian_filter(void * 1.0, 2.4), camera=CLEAN))
    assert len(found.regions) == 1 and dam.iou(found.mask, void) > 0.9
    assert "may be a void, or sound wall" in found.reason
