import csv
import json

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from thermojax import imaging
from thermojax.errors import InputError
from thermojax.imaging import Box, Criteria
from thermojax.imaging.grading import grade_mosaic
from thermojax.imaging.rasters import Raster


def graded(file, **criteria):
    found = imaging.findings(imaging.read(file), Criteria(**criteria))
    return [(finding.basis, round(finding.rise_k), finding.rank) for finding in found]


def test_each_grade_names_its_basis(scene):
    file, sound = scene("a.npy", (30, 40, 28), (90, 40, 12)), scene("b.npy", (30, 40, 26), (90, 40, 7))
    like = Box(80, 30, 20, 20)
    assert graded(file) == [("surroundings", 28, 3), ("surroundings", 12, 2)]
    assert graded(file, ambient=5) == [("ambient", 43, 4), ("ambient", 27, 3)]
    assert graded(file, reference=like) == [("reference", 16, 4), ("reference", 0, 0)]
    assert graded(file, reference=like, ambient=20) == [("reference", 16, 4), ("ambient", 12, 2)]
    assert graded(file, reference=imaging.read(sound)) == [("reference", 5, 2), ("reference", 2, 1)]
    assert graded(file, bands=[imaging.Band(20, 1, "hot")]) == [
        ("surroundings", 28, 1),
        ("surroundings", 12, 0),
    ]
    worst = imaging.findings(imaging.read(file), Criteria(ambient=20, reference=like))[0]
    assert (worst.x, worst.y, worst.relative_difference) == (30, 40, pytest.approx(16 / 28))


def test_an_evenly_hot_part_is_a_finding_but_a_dead_pixel_is_not(scene):
    assert graded(scene("a.npy", level=70), ambient=20) == [("ambient", 50, 4)]
    for y, x in ((50, 60), (1, 1)):
        frame = np.full((96, 128), 20.0)
        frame[y, x] = 90
        assert imaging.findings(imaging.Thermogram(frame), Criteria(ambient=20)) == []


def test_the_camera_s_air_setting_is_not_ambient(scene):
    frame = imaging.read(scene("a.npy", (30, 40, 8))).replace(settings=imaging.Settings(air=-30))
    assert [(f.basis, f.rank) for f in imaging.findings(frame)] == [("surroundings", 1)]


def test_a_batch_is_ranked_and_a_bad_file_is_named_everywhere(scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene("=1+1.npy", (30, 40, 6))
    scene("even.npy")
    scene("hot.npy", (30, 40, 15), (90, 20, 60))
    (tmp_path / "cut.jpg").touch()
    for _ in range(2):  # the second run finds the first one's files among its inputs
        done = imaging.inspect_files(".", ".", layout=imaging.Layout(pictures=1))
    images = json.loads((tmp_path / "results.json").read_text("utf-8"))["images"]
    assert [(image["file"], image.get("rank")) for image in images] == [
        ("=1+1.npy", 1),
        ("cut.jpg", None),
        ("even.npy", 0),
        ("hot.npy", 4),
    ]
    rows = list(csv.DictReader((tmp_path / "findings.csv").read_text("utf-8").splitlines()))
    assert [(row["file"], float(row["peak_c"])) for row in rows] == [
        ("hot.npy", 80),
        ("hot.npy", 35),
        ("'=1+1.npy", 26),
    ]
    report = (tmp_path / "report.html").read_text("utf-8")
    assert images[1]["error"] == done.failures[0].error == "cut.jpg: the file is empty"
    assert all(text in report for text in (images[1]["error"], "provisional", "even.npy"))
    assert report.count("<img") == 1


def test_with_no_good_file_earlier_results_stay(scene, tmp_path):
    imaging.inspect_files(scene("a.npy"), tmp_path / "out")
    before = (tmp_path / "out" / "results.json").read_bytes()
    with pytest.raises(InputError, match="outside the frame"):
        imaging.inspect_files(
            scene("a.npy"), tmp_path / "out", criteria=Criteria(reference=Box(120, 0, 20, 5))
        )
    assert (tmp_path / "out" / "results.json").read_bytes() == before


def test_the_hottest_frame_of_a_sequence_is_graded(scene, tmp_path):
    np.save(tmp_path / "run.npy", [np.load(scene("a.npy", (30, 40, rise))) for rise in (5, 45, 9)])
    (image,) = imaging.inspect_files(tmp_path / "run.npy")["images"]
    assert (image["frames"], image["frame"], image["rank"]) == (3, 1, 4)
    assert "hottest of the file's 3 frames" in image["notes"][0]


def test_a_real_fault_outranks_its_repair(real_data):
    done = imaging.inspect_files([real_data / "pcb" / f"IR_{number}.jpg" for number in (6361, 6357)])
    assert done.images[0].file.name == "IR_6357.jpg"
    assert done.images[0].findings[0].peak_c > 90
    assert done.images[0].findings[0].rank > done.images[1].findings[0].rank


def test_with_no_ambient_the_frame_s_cool_level_counts_too(real_data):
    done = imaging.inspect_files([real_data / "pcb" / f"IR_{number}.jpg" for number in (6349, 6357)])
    worst = done.images[0].findings[0]
    assert (done.images[0].file.name, worst.basis, worst.rank) == ("IR_6357.jpg", "cool level", 4)
    assert imaging.findings(imaging.read(real_data / "cameras/example.irg"))[0].rank == 3


@pytest.mark.parametrize(("behind", "level", "rises"), [(26, 49, [23]), (-30, 20, []), (-40, -5, [])])
def test_a_large_warm_object_is_a_finding_but_not_against_the_sky(behind, level, rises):
    frame = np.full((96, 128), float(behind))
    frame[10:, 40:80] = level
    assert [finding.rise_k for finding in imaging.findings(imaging.Thermogram(frame))] == rises


def test_the_highest_temperature_agrees_with_a_clipped_peak(real_data):
    (image,) = imaging.inspect_files(real_data / "pairs/c3x/FLIR2191.jpg")["images"]
    assert (image["max_c"], image["max_clipped"]) == (image["findings"][0]["peak_c"], True)


Y, X = np.mgrid[:120, :160]
SHAPES = {
    "wall": Y > 40,
    "tank": (abs(X - 80) < 45) & (Y > 20),
    "pole": abs(X - 80) < 8,
    "mast": (abs(X - 80) < 2) | (abs(Y - 30) < 2),
    "corner": X + Y > 50,
}


def seen(scene, seed=0, **facts):
    noise = np.random.default_rng(seed).normal(0, 0.05, X.shape)
    return imaging.Thermogram(gaussian_filter(scene.astype(float), 0.7) + noise, **facts)


def ranked(frame, **criteria):
    return [(f.basis, round(f.rise_k)) for f in imaging.findings(frame, Criteria(**criteria)) if f.rank]


def sky(level, rng):
    """Warmer towards the horizon, and with clouds."""
    clouds = gaussian_filter(rng.normal(size=X.shape), 10)
    return level + rng.uniform(4, 10) * (Y / 120 - 0.5) + rng.uniform(0, 1.5) * clouds / clouds.std()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("level", [-40, -5, 8, 14, 20])
def test_sky_is_no_basis_and_hides_no_fault(shape, level):
    rng, mask = np.random.default_rng(level + 40), SHAPES[shape]
    behind, sound = sky(level, rng), rng.uniform(level + 18, 60)
    if level > 15:  # as warm as a room, it is sky only if its slope shows through the clouds
        behind += 6 * (Y / 120 - 0.5)
    assert ranked(seen(np.where(mask, sound, behind))) == []
    assert ranked(seen(np.where(mask, 95, behind)))[0] == ("warmest air", pytest.approx(55, abs=1))
    fault = 14 * np.exp(-((X - 80) ** 2 + (Y - 70) ** 2) / 18)
    ((_, rise),) = ranked(seen(np.where(mask, min(sound, 45) + fault, behind)))
    assert rise == pytest.approx(13, abs=2)


@pytest.mark.parametrize("level, pole", [(-30, True), (-30, False), (10, True)])
def test_a_sound_fitting_on_a_thin_wire_is_no_finding(level, pole):
    scene = np.full(X.shape, float(level))
    scene[60] += 10
    scene[56:65, 100:110] = 30
    scene[:, 20:35] = 30 if pole else scene[:, 20:35]
    assert ranked(seen(scene)) == []
    scene[56:65, 100:110] = 90
    assert ranked(seen(scene))[0][1] >= 50


def test_what_is_not_sky_is_a_basis():
    spot, pipe = 12 * np.exp(-((X - 120) ** 2 + (Y - 70) ** 2) / 18), abs(X - 30) < 12
    assert ranked(seen(np.where(pipe, 30, -3) + spot)) == [("surroundings", 11)]  # a frozen wall
    motor = SHAPES["tank"] & (Y < 100)  # nothing but the wall holds it up
    assert ranked(seen(np.where(motor, 50, 20 - Y / 100))) == [("cool level", 31)]
    assert ranked(seen(np.where(motor, 34, 4 - Y / 100))) == [("cool level", 31)]
    down = imaging.Pose(0, -90)
    assert ranked(seen(np.where(pipe, 20, -30) + spot, pose=down)) == [
        ("cool level", 50),
        ("surroundings", 11),
    ]


def test_what_fills_the_frame_is_a_finding_or_has_a_note(scene):
    assert graded(scene("a.npy", level=120)) == [("warmest air", 80, 4)]
    (image,) = imaging.inspect_files(scene("b.npy", level=55))["images"]
    assert (image["findings"], image["hottest"]["peak_c"]) == ([], pytest.approx(55, abs=0.5))
    assert image["severity"] == "undecided"
    assert "Nothing in the image is as cool as air" in image["notes"][-1]


@pytest.mark.parametrize("criteria", [{}, {"ambient": 32}, {"ambient": 45}, {"reference": 30}, {"most": 1}])
def test_the_hottest_place_is_listed(criteria):
    spot = 11 * np.exp(-((X - 30) ** 2 + (Y - 30) ** 2) / 18)
    frame = seen(np.where(abs(X - 90) < 6, 36 - abs(Y - 60) / 40, 23) + spot)
    found = imaging.findings(frame, Criteria(**criteria))
    assert (len(found), max(one.peak_c for one in found)) == (2, frame.temperature.max())


def test_each_large_warm_part_is_a_finding():
    frame = seen(20 + (70 * (abs(X - 30) < 10) + 45 * (abs(X - 110) < 10)) * (abs(Y - 60) < 50))
    assert ranked(frame) == [("cool level", 70), ("cool level", 45)]
    assert ranked(frame, ambient=25) == [("ambient", 65), ("ambient", 40)]


def test_real_equipment_before_a_summer_sky(real_data):
    sound = imaging.read(real_data / "screenshots/state_grid_5.jpg")  # the sky is at 17 to 26 °C
    assert ranked(sound) == []
    assert ranked(imaging.read(real_data / "cameras/state_grid.jpg"))[0] == ("surroundings", 29)


@pytest.mark.parametrize(
    ("body", "level", "behind"),
    [
        ((abs(X - 80) < 8) & (Y > 90), 33, 5),  # the top of a pole
        ((abs(X - 80) < 6) & (abs(Y - 60) < 12), 25, -20),  # an insulator on unseen wires
        ((abs(X - 80) < 5) & (abs(Y - 60) < 12), 28, 5 + Y / 24),  # and before a summer sky
        (Y > 40, 48, 18),  # a sunlit wall under an even overcast
    ],
)
def test_a_small_body_or_a_skyline_is_not_graded_against_the_sky(body, level, behind):
    assert ranked(seen(np.where(body, level, behind))) == []
    assert ranked(seen(np.where(body, 95, behind)))[0][1] == pytest.approx(55, abs=1)


@pytest.mark.parametrize("seed", range(3))
def test_broken_clouds_are_no_findings_and_hide_none(seed):
    field = gaussian_filter(np.random.default_rng(seed).normal(size=X.shape), 10)
    scene = np.where(Y > 75, 30, -8 + 12 * np.tanh(1.5 * field / field.std()))
    assert ranked(seen(scene)) == []
    assert ranked(seen(scene + 14 * np.exp(-((X - 80) ** 2 + (Y - 100) ** 2) / 18))) == [("surroundings", 13)]


def test_a_fault_on_the_top_of_a_pole_is_measured_against_the_pole():
    scene = np.where((abs(X - 80) < 10) & (Y > 80), 17, -20 + Y / 15)
    assert ranked(seen(scene)) == []
    assert ranked(seen(scene + 14 * np.exp(-((X - 80) ** 2 + (Y - 100) ** 2) / 18))) == [("surroundings", 13)]


def inspected(tmp_path, celsius, **criteria):
    np.save(tmp_path / "a.npy", celsius.astype(np.float32))
    return imaging.inspect_files(tmp_path / "a.npy", criteria=Criteria(**criteria))["images"][0]


@pytest.mark.parametrize("behind", [4, 17, 22, 27])
def test_a_background_that_may_be_sky_or_wall_gives_no_grade(tmp_path, behind):
    frame = seen(np.where(SHAPES["pole"], behind + 25, behind)).temperature
    image = inspected(tmp_path, frame)
    assert (image["severity"], image["rank"], image["hottest"]["peak_c"]) == (
        "undecided",
        0,
        pytest.approx(frame.max()),
    )
    assert "25 K over it. Deficiency if the background is a wall" in image["notes"][-1]
    assert inspected(tmp_path, frame, ambient=behind)["severity"] == "deficiency"


@pytest.mark.parametrize(
    ("level", "behind", "severity"),
    [(60, 12, "undecided"), (35, 12, "undecided"), (60, -20, "undecided"), (20, -20, "normal")],
)
def test_an_even_part_is_normal_only_if_it_is_as_cool_as_air_before_a_sure_sky(
    tmp_path, level, behind, severity
):
    frame = seen(np.where(SHAPES["tank"], level, behind + (Y - 60) / 15)).temperature
    assert inspected(tmp_path, frame)["severity"] == severity


@pytest.mark.parametrize("blur", [0.7, 1.3])
def test_a_skyline_out_of_focus_is_not_graded_against_an_overcast(blur):
    assert ranked(seen(gaussian_filter(np.where(Y > 40, 55.0, 21), blur))) == []


def test_a_fault_before_such_a_background_keeps_the_grade_that_holds_either_way():
    fault = 14 * np.exp(-((X - 80) ** 2 + (Y - 70) ** 2) / 18)
    (found,) = imaging.findings(seen(np.where(SHAPES["pole"], 45, 22) + fault))
    assert (found.basis, round(found.rise_k), found.rank) == ("surroundings", 13, 2)
    assert "at least" in found.action


@pytest.mark.parametrize("level", [-35, -10, 5])
def test_clouds_alone_are_no_findings_and_hide_none(level):
    field = gaussian_filter(np.random.default_rng(0).normal(size=X.shape), 4)
    clouds = level + 8 + 8 * np.tanh(field / field.std() - 1)
    assert imaging.findings(seen(clouds)) == []
    assert ranked(seen(clouds + 90 * np.exp(-((X - 80) ** 2 + (Y - 70) ** 2) / 18)))


def test_real_clouds_and_real_scenes_made_cold(real_data, tmp_path):
    clouds = imaging.read(real_data / "screenshots/state_grid_2.jpg").temperature[60:230, 400:620]
    image = inspected(tmp_path, 2 * clouds - 20)
    assert (image["severity"], image["rank"]) == ("undecided", 0)
    cup, loaf = (imaging.read(real_data / n) for n in ("more-cameras/IMG_ROI.bmp", "cameras/example.irg"))
    assert inspected(tmp_path, cup.temperature - 18)["rank"] == imaging.findings(cup)[0].rank
    (finding,) = inspected(tmp_path, loaf.temperature - 22)["findings"]
    assert (finding["severity"], round(finding["rise_k"])) == ("undecided", 23)


def test_a_limit_that_was_passed_is_no_basis():
    true = seen(np.where(SHAPES["pole"], 55, 5)).temperature
    frame = imaging.Thermogram(true.clip(35), true > 35)
    assert ranked(frame) == []
    tank = seen(np.where(SHAPES["tank"], 200, -40)).temperature
    assert [f.severity for f in imaging.findings(imaging.Thermogram(tank.clip(max=30), tank < 30))] == [
        "undecided"
    ]
    with pytest.raises(InputError, match="reference is beyond"):
        ranked(frame, reference=Box(0, 0, 20, 20))
    spot = 20 + 80 * np.exp(-((X - 80) ** 2 + (Y - 70) ** 2) / 50)
    (found,) = imaging.findings(
        seen(spot), Criteria(reference=imaging.Thermogram(spot.clip(0, 60), spot < 60))
    )
    assert (found.severity, found.reference_c) == ("undecided", None)


@pytest.mark.parametrize(("level", "width", "count"), [(-20, 4, 3), (12, 12, 1), (12, 7, 4), (19, 7, 4)])
def test_smooth_round_spots_are_not_lost_as_clouds(level, width, count):
    places = [(40, 30), (120, 35), (45, 90), (115, 85)][:count]
    spots = sum(9 * np.exp(-((X - x) ** 2 + (Y - y) ** 2) / 2 / width**2) for x, y in places)
    found = imaging.findings(seen(level + X / 80 + spots))
    assert sorted((f.x, f.y) for f in found) == [pytest.approx(place, abs=2) for place in sorted(places)]
    assert all(f.severity != "normal" for f in found)


@pytest.mark.parametrize("behind", [18, 22])
def test_one_hot_phase_is_graded_against_the_others(behind):
    scene = np.full(X.shape, behind)
    scene[60:, 40:48], scene[60:, 80:88], scene[60:, 120:128] = 30, 31, 55
    assert ranked(seen(scene)) == [("cool level", 24)]


def test_an_undecided_place_sorts_by_what_it_may_be_and_heads_the_summary(scene, tmp_path):
    np.save(tmp_path / "motor.npy", seen(np.where(SHAPES["tank"], 60, 22)).temperature)
    files = [scene("mild.npy", (30, 40, 15)), tmp_path / "motor.npy", scene("hot.npy", (30, 40, 25))]
    done = imaging.inspect_files(files, tmp_path / "out")
    assert [image.file.stem for image in done.images] == ["hot", "motor", "mild"]
    advice = "motor.npy may show a fault of 38 K. Give --ambient or --reference"
    assert advice in done.remarks["Undecided"]
    assert advice in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_a_room_s_wall_may_be_colder_upwards():
    (found,) = imaging.findings(seen(np.where(SHAPES["tank"], 60, 22 + Y / 30)))
    assert (found.severity, found.wall_rank, found.rise_k) == ("undecided", 3, pytest.approx(38, abs=1))


def test_a_grade_that_holds_either_way_has_the_likelier_rise():
    parts = (abs(Y - 30) < 5) * (18 * (abs(X - 30) < 5) + 35 * (abs(X - 130) < 5))
    assert ranked(seen(np.where(Y > 100, 28, 21) + parts)) == [("surroundings", 35), ("surroundings", 18)]


@pytest.mark.parametrize(("behind", "rises"), [(18, [40]), (8, [])])
def test_a_mosaic_keeps_its_windows_doubt(tmp_path, behind, rises):
    frame = np.full((600, 200), behind, np.float32)
    frame[300:] = 58
    np.save(file := tmp_path / "a.npy", gaussian_filter(frame, 1))
    image = grade_mosaic(file, Criteria(), Raster.of(imaging.read(file)))
    assert (image.severity, [round(f.rise_k) for f in image.findings]) == ("undecided", rises)
    assert "Give --ambient" in image.image["notes"][-1]
