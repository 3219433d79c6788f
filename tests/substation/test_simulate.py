import csv
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thermojax import imaging
from thermojax.errors import InputError
from thermojax.imaging.boxes.geometry import corners
from thermojax.imaging.boxes.labels import read_labels
from thermojax.substation.data import DIAGNOSED, PARTS
from thermojax.substation.scenes import EQUIPMENT, simulate_folder, simulate_scene
from thermojax.substation.simulate.equipment import FRACTIONS, OrientedRectangle, fin
from thermojax.substation.simulate.rendering import Canvas, SceneWeather
from thermojax.substation.simulate.sites import simulate_site


@pytest.fixture(scope="module")
def pairs():
    return [(simulate_scene(seed, defect=False), simulate_scene(seed, defect=True)) for seed in range(50)]


def centreline(frame, box):
    points = box[0] + 1j * box[1] + np.exp(1j * box[4]) * box[2] * np.linspace(-0.45, 0.45, 60)
    return frame[points.imag.astype(int), points.real.astype(int)]


def test_the_fin_matches_its_closed_forms():
    decay, loss, x = 0.08, 0.5, FRACTIONS - 0.5
    ends = loss / (np.sinh(0.5 / decay) + loss * np.cosh(0.5 / decay))
    np.testing.assert_allclose(fin(np.ones(128), decay, loss), 1 - ends * np.cosh(x / decay), atol=2e-3)
    decay, half = 0.04, 1 / 16  # a band far from both ends
    inside, outside = 1 - np.exp(-half / decay) * np.cosh(x / decay), np.exp(-np.abs(x) / decay)
    expected = np.where(np.abs(x) < half, inside, np.sinh(half / decay) * outside)
    np.testing.assert_allclose(fin(1.0 * (np.abs(x) < half), decay, loss), expected, atol=3e-3)


def test_limbs_and_metal_reflect_the_sky_and_the_sun_warms_one_side():
    side, night = np.array([-0.97, 0, 0.97]), SceneWeather(20, sky=-30, sun=0, bearing=1.2)
    left, middle, right = night.reading(2, side, 0)
    assert middle == 2 and left == right < 1
    assert night.reading(2, side, 0.3)[1] < 0
    gain = SceneWeather(20, sky=-30, sun=3, bearing=1.2).reading(2, side, 0) - night.reading(2, side, 0)
    assert gain[0] == 0 and gain[1] == pytest.approx(3 * np.cos(1.2)) and gain[2] > 2


@settings(max_examples=30)
@given(st.floats(-np.pi, np.pi), st.floats(4, 20))
def test_paint_covers_its_rectangle_and_no_more(angle, width):
    place, canvas = OrientedRectangle(33.3 + 28.6j, np.exp(1j * angle), 40, width), Canvas(np.zeros((60, 70)))
    canvas.paint(place, lambda along, across: (width / 2 - np.abs(across), 100 + along + 2 * across), 3)
    rows, columns = np.indices((60, 70)) + 0.5
    local = (columns + 1j * rows - place.centre) / place.axis
    depth = np.minimum(20 - np.abs(local.real), width / 2 - np.abs(local.imag))
    expected = np.clip(depth + 0.5, 0, 1) * (100 + local.real + 2 * local.imag)
    np.testing.assert_allclose(canvas.reading, expected, atol=1e-2)
    assert (canvas.owner[depth > 0.01] == 3).all() and (canvas.owner[depth < -0.01] == -1).all()


def test_a_box_is_clipped_to_what_shows():
    assert OrientedRectangle(20 + 5j, 1j, 30, 8).clipped((50, 60)) == OrientedRectangle(20 + 10j, 1j, 20, 8)
    assert OrientedRectangle(20 - 16j, 1j, 30, 8).clipped((50, 60)) is None
    diagonal = OrientedRectangle(0j, np.exp(0.25j * np.pi), 40, 6).clipped((50, 60))
    assert (abs(diagonal.centre), diagonal.length, diagonal.width) == pytest.approx((10, 20, 6))


@settings(max_examples=20)
@given(st.integers(0, 2**48), st.sampled_from([(64, 64), (160, 120), (80, 240), (256, 320)]))
def test_any_scene_has_a_finite_frame_and_its_boxes_in_it(seed, size):
    scene = simulate_scene(seed, size=size)
    assert (scene.temperature.shape, scene.temperature.dtype) == (size, np.float32)
    assert np.isfinite(scene.temperature).all() and set(scene.labels.names) & set(DIAGNOSED)
    centres, points = scene.labels.boxes[:, :2], corners(scene.labels.boxes)
    assert ((centres >= -1e-6) & (centres <= np.add(size[::-1], 1e-6))).all()
    touching = ((points < 1e-6) | (points > np.subtract(size[::-1], 1e-6))).any(axis=(1, 2))
    assert tuple(touching) == scene.cut


def test_scenes_cover_every_class_and_are_large_enough(pairs):
    scenes = [sound for sound, _ in pairs]
    assert {name for scene in scenes for name in scene.labels.names} == set(PARTS)
    assert {scene.equipment for scene in scenes} == set(EQUIPMENT)
    assert {scene.phases for scene in scenes} == {1, 2, 3}
    assert {any(scene.cut) for scene in scenes} == {scene.crossed for scene in scenes} == {False, True}
    assert min(scene.labels.boxes[~np.array(scene.cut), 2:4].min(initial=99) for scene in scenes) > 5.5


def test_a_defect_adds_what_its_truth_says(pairs):
    assert {scene.fault.kind for _, scene in pairs} == {"band", "warm_phase"}
    for sound, scene in pairs:
        fault, added = scene.fault, scene.temperature - sound.temperature
        assert not sound.defect and sound.fault is None and scene.defect
        np.testing.assert_array_equal(scene.labels.boxes, sound.labels.boxes)
        assert scene.labels.names[fault.part] in DIAGNOSED and 1 <= fault.rise_k <= 3
        assert added.min() > -1e-3 and added.max() < fault.rise_k + 1e-3
        if not fault.in_view or any(scene.cut):
            continue
        assert added[int(fault.point[1]), int(fault.point[0])] > 0.5 * fault.rise_k
        own = centreline(added, scene.labels.boxes[fault.part]) / fault.rise_k
        if fault.kind == "band":
            assert own.max() > 0.85 and own.min() < 0.15
            assert 0.05 + 0.9 * own.argmax() / 59 == pytest.approx(fault.position, abs=0.1)
        else:
            assert scene.phases > 1 and np.median(own) > 0.9
        for box, phase in zip(scene.labels.boxes, scene.part_phases, strict=True):
            assert phase == scene.part_phases[fault.part] or centreline(added, box).max() < 0.05


def test_sound_phases_are_within_tenths_of_a_kelvin(pairs):
    spreads = []
    for scene in (sound for sound, _ in pairs if sound.phases > 1 and not any(sound.cut)):
        boxes = scene.labels.boxes[np.array(scene.labels.names) == "bushing"].reshape(scene.phases, -1, 5)
        spreads.append(np.ptp([np.median(centreline(scene.temperature, box)) for box in boxes[:, 0]]))
    assert np.median(spreads) > 0.05 and max(spreads) < 0.7


def test_sites_have_bushings_of_every_angle_size_and_contrast():
    boxes, contrasts = [], []
    for image, labels in (simulate_site(seed, (128, 160)) for seed in range(50)):
        assert image.shape == (128, 160) and np.isfinite(image).all() and set(labels.names) <= set(PARTS)
        for box in labels.boxes[np.isin(labels.names, DIAGNOSED)]:
            boxes.append(box)
            contrasts.append(image[int(box[1]), int(box[0])] - np.median(image))
    length, width, angle = np.transpose(boxes)[2:]
    assert np.histogram(angle % np.pi, 6, (0, np.pi))[0].min() > 0
    assert (
        length.min() < 20 and length.max() > 100 and (length / width).min() < 2 < 10 < (length / width).max()
    )
    assert 0.1 < np.mean(np.less(contrasts, 0)) < 0.5
    np.testing.assert_array_equal(simulate_site(49, (128, 160))[1].boxes, labels.boxes)


@pytest.mark.parametrize("arguments", [{"seed": -1}, {"seed": 0.5}, {"seed": 0, "size": (10, 10)}])
@pytest.mark.parametrize("simulate", [simulate_scene, simulate_site])
def test_a_bad_seed_or_size_is_refused(simulate, arguments):
    with pytest.raises(InputError, match=list(arguments)[-1]):
        simulate(**arguments)


def test_a_folder_holds_the_scenes_and_their_truth(tmp_path):
    results = simulate_folder(tmp_path, 2, seed=3, defects=0.5)
    assert json.loads((tmp_path / "results.json").read_text()) == results
    assert "Simulated substation scenes" in (tmp_path / "report.html").read_text(encoding="utf-8")
    truth = list(csv.DictReader((tmp_path / "truth.csv").read_text().splitlines()))
    assert sorted(row["defect"] for row in truth) == ["False", "True"]
    for image, row in zip(results["images"], truth, strict=True):
        scene = simulate_scene(image["seed"], defect=image["defect"])
        written = imaging.read(tmp_path / row["file"]).temperature
        np.testing.assert_allclose(written, scene.temperature, atol=1e-5)  # BLAS's threads move the last bit
        labels = read_labels(tmp_path / "labels" / row["file"].replace("tiff", "txt"), (256, 320))
        assert labels.names == scene.labels.names
        np.testing.assert_allclose(labels.boxes[:, :2], scene.labels.boxes[:, :2], atol=0.06)
        assert row["rise_k"] == (str(scene.fault.rise_k) if scene.fault else "")
    simulate_folder(tmp_path, 1)
    assert sorted(file.name for file in tmp_path.rglob("scene_*")) == ["scene_0000.tiff", "scene_0000.txt"]


@pytest.mark.parametrize("name", ["truth.csv", "scene_0000.tiff"])
def test_a_folder_spares_files_that_are_not_its_own(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        simulate_folder(tmp_path, 1)
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("arguments", [{"count": 0}, {"seed": -1}, {"defects": 20}, {"defects": np.nan}])
def test_bad_options_write_nothing(tmp_path, arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        simulate_folder(tmp_path / "set", **arguments)
    assert not (tmp_path / "set").exists()
