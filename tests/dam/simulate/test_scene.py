"""Scenes, the sets made of them, and their command: in one file, since they share a compilation."""

import csv
import json
from datetime import datetime

import numpy as np
import pytest
from PIL import Image

import thermojax as tj
from thermojax import imaging
from thermojax.cli import main
from thermojax.dam.scenes import (
    CLEAN,
    FIELD,
    SITE,
    THIN,
    Recipe,
    Survey,
    add_void,
    simulate_scene,
    simulate_set,
)
from thermojax.dam.voids import hollowed
from thermojax.dam.walls import sound_wall
from thermojax.errors import InputError

WALL = sound_wall()
SMALL = {"shape": (64, 80), "pixel_size": 0.05}
CONCRETE = tj.Material(2.5, 2400, 900)


def layered(hours, middle):
    """The surface of the built-in wall with 5 cm of `middle` under 5 cm of cover."""
    layers = [tj.Layer(0.05, CONCRETE), tj.Layer(0.05, middle), tj.Layer(0.9, CONCRETE)]
    return float(tj.solve(WALL.slab.replace(layers=layers, duration=86400)).temperature(0.0, 3600 * hours))


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.fixture
def simulate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("thermojax.cli.commands.prepare_process", lambda: None)
    monkeypatch.setattr("thermojax.cli.terminal._LOG_INTERVAL", np.inf)  # or a slow machine logs progress

    def command(line):
        with pytest.raises(SystemExit) as stop:
            main(["dam", "simulate", "--out", "set", *line.split()])
        return stop.value.code, capsys.readouterr().err

    return command


@pytest.mark.parametrize(("when", "hours", "sign"), [("15:00", 8, 1), ("03:00", 20, -1)])
def test_a_wide_void_reaches_the_layered_wall_and_is_cool_at_night(when, hours, sign):
    scene = simulate_scene(
        WALL, when, outline="disc", width=2.0, depth=0.05, gap=0.05, shape=(128, 160), pixel_size=0.04
    )
    (void,), frame = scene.voids, scene.thermogram
    y, x = np.argwhere(scene.mask).mean(0)
    away = 0.04 * np.hypot(*(np.indices(frame.shape) - np.array([y, x])[:, None, None]))
    inside = float(tj.solve(WALL.slab.replace(duration=86400)).temperature(0.05, 3600 * hours))
    hollow, sound = layered(hours, tj.AirGap(inside)), layered(hours, CONCRETE)
    assert frame.temperature[away < 0.2].mean() == pytest.approx(hollow, abs=0.1)
    assert frame.temperature[away > 1.6].mean() == pytest.approx(sound, abs=0.02)
    assert void.area == pytest.approx(np.pi, rel=0.01)
    assert sign * void.contrast > 5
    assert f"{frame.time:%H:%M}" == when
    # The warm patch lies on its mask, to a twentieth of a pixel.
    weights = np.where(away < 1.2, abs(scene.contrast()), 0)
    centre = [np.average(axis, weights=weights) for axis in np.indices(frame.shape)]
    assert centre == pytest.approx([y, x], abs=0.05)


@pytest.mark.parametrize("fill", ["water", "still_air"])
def test_global_hollowing_is_the_layered_wall(fill):
    scene = simulate_scene(WALL, kind="global", fill=fill, depth=0.05, gap=0.05, **SMALL)
    assert scene.mask.all()
    assert scene.thermogram.temperature.mean() == pytest.approx(layered(8, tj.MATERIALS[fill]), abs=0.01)


def test_water_in_a_frozen_wall_is_ice_and_hardly_shows():
    changes = {"initial_temperature": -60, "front.ambient.mean": -60, "back.temperature": -60}
    scene = simulate_scene(
        WALL.with_numbers(changes), kind="global", fill="water", depth=0.05, gap=0.05, **SMALL
    )
    ice = layered(8, tj.MATERIALS["ice"].with_laws()) - 80
    assert scene.thermogram.temperature.mean() == pytest.approx(ice, abs=0.01)


def test_a_void_replaces_whatever_layers_it_crosses():
    layers = [tj.Layer(0.04, tj.MATERIALS["mortar"]), tj.Contact(0.01), tj.Layer(0.2, CONCRETE)]
    slab = WALL.slab.replace(layers=[*layers, tj.Contact(0.02), tj.Layer(0.5, CONCRETE)])
    hollow = hollowed(slab, 0.03, 0.05, tj.STILL_AIR)
    assert hollow.edges == pytest.approx([0, 0.03, 0.08, 0.24, 0.74])
    assert hollow.contacts == [0, 0, 0, 0.02, 0]


def test_several_voids_have_their_own_depths_and_masks():
    scene = simulate_scene(WALL, seed=2, voids=2, **SMALL)
    first, second = scene.voids
    assert first.depth != second.depth
    np.testing.assert_array_equal(first.mask.astype(int) + second.mask, scene.mask)
    assert scene.contrast()[first.mask].max() == pytest.approx(first.contrast, abs=0.1)


def test_a_mismatch_changes_the_wall_by_its_fraction():
    slabs = [simulate_scene(WALL, seed=seed, kind="sound", mismatch=0.1, **SMALL).slab for seed in range(12)]
    assert {round(slab.front.h, 6) for slab in slabs} == {9, 11}
    assert {round(slab.layers[0].conductivity(), 6) for slab in slabs} == {2.25, 2.75}
    assert {round(slab.layers[0].material.heat_capacity) for slab in slabs} == {1_944_000, 2_376_000}


def test_a_series_keeps_the_walls_marks_and_the_sun_sets():
    camera = CLEAN.replace(noise=0, texture=0.25)
    scene = simulate_scene(WALL, ["13:00", "01:00"], kind="sound", clutter=camera, **SMALL)
    day, night = (frame.temperature for frame in scene.series())
    np.testing.assert_allclose(day - night, layered(6, CONCRETE) - layered(18, CONCRETE), atol=1e-3)
    assert (scene.observe(1).temperature - day).std() > 0.15
    spans = [np.ptp(frame.temperature) for frame in scene.series(clutter=imaging.Camera(uneven_sun=2))]
    assert spans == pytest.approx([2, 0], abs=1e-3)


def test_a_void_is_added_to_a_real_frame_at_its_own_time():
    wall = np.random.default_rng(0).normal(25, 0.3, (64, 80))
    wall[3, 4] = np.nan
    real = imaging.Thermogram(wall, time=datetime(2021, 6, 1, 15))
    scene = add_void(real, 0.05, seed=4, clutter=FIELD.replace(blur=0))
    alone = simulate_scene(WALL, "15:00", 4, **SMALL)
    np.testing.assert_allclose(scene.thermogram.temperature, wall + alone.contrast(), atol=1e-4)
    assert scene.thermogram.time == real.time
    with pytest.raises(InputError, match="does not say when"):
        add_void(real.replace(time=None), 0.05)


def test_a_set_takes_real_frames_in_turn_and_keeps_its_voids_off_their_sky(simulate, tmp_path):
    (tmp_path / "real").mkdir()
    walls = np.random.default_rng(0).normal(25, 0.3, (2, 64, 80))
    walls[:, :28] = -20
    for name, wall in zip("ab", walls, strict=True):
        np.save(tmp_path / f"real/{name}.npy", wall)
    options = (
        "--count 2 --onto real --pixel-size 0.05 --voids 1 1 --width 0.4 0.6 --contrast 1 1 --time 15:00"
    )
    assert simulate(options) == (0, "")
    for label, name, wall in zip(rows(tmp_path / "set/labels.csv"), "ab", walls, strict=True):
        added = imaging.read(tmp_path / "set" / label["file"]).temperature - wall
        assert label["onto"].endswith(f"{name}.npy") and added.max() == pytest.approx(1, abs=0.06)
        assert not np.asarray(Image.open(tmp_path / "set" / label["mask"]))[:27].any()


def test_a_thin_void_on_a_site_has_the_contrast_asked_for_and_lies_on_its_mask():
    site = SITE.replace(sky=1, water=1, windows=1, vegetation=1, objects=1)
    scene = simulate_scene(
        WALL, "15:00", 2, THIN, clutter=site, contrast=-0.8, shape=(128, 160), pixel_size=0.02
    )
    contrast = scene.contrast()
    assert contrast.min() == pytest.approx(-0.8, abs=0.02) and not scene.wall.all()
    assert np.argwhere(contrast < -0.4).mean(0) == pytest.approx(np.argwhere(scene.mask).mean(0), abs=0.5)
    assert scene.wall[scene.mask].all()


def test_a_set_on_a_site_has_the_masks_of_its_features(simulate, tmp_path):
    assert simulate("--count 3 --kind sound --clutter site --size 80 64") == (0, "")
    images = json.loads((tmp_path / "set/results.json").read_text())["images"]
    listed = {
        f"scene-{n:05d}.{name}.mask.png" for n, image in enumerate(images) for name in image["features"]
    }
    assert listed and listed == {file.name for file in (tmp_path / "set/features").iterdir()}


def test_a_set_varies_as_its_survey_says():
    survey = Survey(recipe=Recipe(kind="sound", shape=(32, 40)))
    samples = [survey.sample({"a": WALL, "b": WALL}, 0, index) for index in range(60)]
    assert 0.1 < np.mean([not 11 <= sample.scene.stamps[0].hour <= 18 for sample in samples]) < 0.4
    assert {sample.wall for sample in samples} == {"a", "b"}
    for scene, _, height in samples:
        assert 3 <= height <= 20
        assert 40 * scene.pixel_size / height == pytest.approx(2 * (np.sqrt(2) - 1))


@pytest.mark.slow
def test_the_command_writes_a_set_whose_scenes_do_not_depend_on_its_size(simulate, tmp_path):
    options = "--seed 3 --size 80 64 --fill air_gap --voids 1 1 --scenario a --scenario B"
    assert simulate(f"--count 4 {options}") == (0, "")
    out = tmp_path / "set"
    labels = rows(out / "labels.csv")
    assert [f"images/{file.name}" for file in sorted((out / "images").iterdir())] == [
        r["file"] for r in labels
    ]
    for row in labels:
        frame, mask = imaging.read(out / row["file"]), np.asarray(Image.open(out / row["mask"])) > 0
        assert frame.shape == (64, 80) and frame.time.isoformat() == row["time"]
        assert frame.pixel_size == float(row["pixel_size_m"])
        assert mask.sum() * frame.pixel_size**2 == pytest.approx(float(row["area_m2"]))
        assert (
            sound_wall(out / row["case"]).slab.front.ambient.amplitude == {"A": 60, "B": 40}[row["file"][-6]]
        )
    assert len(rows(out / "voids.csv")) == sum(int(row["voids"]) for row in labels) > 0
    assert "Every frame is simulated" in (out / "report.html").read_text()

    first = (out / labels[0]["file"]).read_bytes()
    (out / "images" / "mine.tiff").write_bytes(b"kept")
    assert simulate(f"--count 1 {options}")[0] == 0
    assert {file.read_bytes() for file in (out / "images").iterdir()} == {first, b"kept"}
    assert len(json.loads((out / "results.json").read_text())["images"]) == 1


def test_a_set_on_a_real_frame(tmp_path):
    imaging.write(
        imaging.Thermogram(np.full((64, 80), 12.0), time=datetime(2022, 5, 5, 9)), tmp_path / "a.tif"
    )
    survey = Survey(recipe=Recipe(), pixel_size=0.05, times=("15:00",))
    (image,) = simulate_set(out=tmp_path, count=1, survey=survey, onto=tmp_path / "a.tif")["images"]
    frame = imaging.read(tmp_path / image["file"])
    assert frame.time == datetime(2022, 5, 5, 15)
    assert frame.temperature.max() - 12 == pytest.approx(image["voids"][0]["contrast_k"], rel=0.1)
    with pytest.raises(InputError, match="is an input"):
        simulate_set(out=tmp_path, count=1, survey=survey, onto=tmp_path / image["file"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--count 1000000", "count must be"),
        ("--depth 0.2 0.1", "lower end first"),
        ("--depth 3 10", "within 0.002 to 2 m"),
        ("--kind local --depth 0.9 0.95", "the wall is 1 m thick"),
        ("--kind local --width 9 9 --pixel-size 0.01", "does not fit"),
        ("--kind hollow", "local, global, sound"),
        ("--time noon", "time must be"),
        ("--scenario C", "A or B"),
        ("--pixel-size 0.01 --height 3 4", "not both"),
        ("--emissivity 0.9", "needs --onto"),
        ("--onto missing.jpg --pixel-size 0.01", "missing.jpg"),
    ],
)
def test_bad_options_are_named_and_nothing_is_written(simulate, tmp_path, line, cause):
    status, errors = simulate(line)
    assert status == 2 and cause in errors
    assert not any(tmp_path.iterdir())
