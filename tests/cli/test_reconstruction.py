import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.reconstruction.pair_files import picture, scene, write_pair, write_radiometric
from thermojax import imaging, learning, reconstruction
from thermojax.errors import InputError
from thermojax.reconstruction.model.network import RestorerNetwork
from thermojax.reconstruction.model.training import invert_pair


def results(out):
    return json.loads(Path(out, "results.json").read_text())


def test_predict_names_a_bad_file_and_finishes_the_others(run, tmp_path):
    celsius = write_pair(tmp_path / "in" / "cold", 0, -20, 5)
    Path("in/broken.jpg").write_text("no picture")
    status, _, errors = run(
        "reconstruction", "predict", "in", "--range", -20, 5, "--truth", "in", "--out", "o"
    )
    assert status == 2
    assert "broken.jpg" in errors
    temperature, std = (tifffile.imread(f"o/cold.{kind}.tiff") for kind in ("temperature", "std"))
    assert temperature.shape == std.shape == celsius.shape
    assert np.median(np.abs(temperature - celsius)) < 0.5
    assert (std > 0).all()
    broken, image = results("o")["images"]
    assert Path(broken["file"]).name == "broken.jpg" and broken["error"] in errors
    assert image["errors"]["rmse_k"] == pytest.approx(
        np.sqrt(np.mean((temperature - celsius) ** 2)), rel=1e-3
    )
    assert Path("o/report.html").read_text().count("<img") == 2


@pytest.mark.parametrize("options", [[], ["--bar", 178, 22, 189, 98]])
def test_maps_of_our_own_picture_have_its_size_and_no_temperature_on_its_margin(run, options):
    celsius = scene(0, 220, 260)
    rendered = imaging.render(imaging.Thermogram(celsius), "iron", (220, 260))
    Image.fromarray(rendered).save("a.png")
    np.save("a.npy", 32 + 1.8 * celsius)
    command = ["reconstruction", "predict", "a.png", "--range", 220, 260, "--pictures", 0, *options]
    assert run(*command, "--truth", "a.npy", "--unit", "F", "--out", "o")[0] == 0
    assert results("o")["scores"]["rmse_k"] < 2
    for kind in ("temperature", "std"):
        values = tifffile.imread(f"o/a.{kind}.tiff")
        assert values.shape == rendered.shape[:2]
        assert np.isfinite(values[:, :160]).all()
        assert np.isnan(values[:, 160:]).all()
    assert reconstruction.read_pair("a.png", "o/a.temperature.tiff").has_bar


def test_a_bar_that_is_not_found_can_be_given(run):
    celsius, ramp = scene(1), picture(scene(1))[20:100, 150]
    rgb = picture(celsius, bar=False)
    rgb[20:100, 0] = ramp
    Image.fromarray(rgb).save("a.png")
    command = ["reconstruction", "predict", "a.png", "--range", 20, 60, "--pictures", 0, "--out", "o"]
    status, _, errors = run(*command)
    assert status == 2
    assert "Error: a.png: no scale bar" in errors
    assert run(*command, "--bar", 0, 20, 1, 100)[0] == 0
    assert np.median(np.abs(tifffile.imread("o/a.temperature.tiff") - celsius)) < 0.5

    np.save("a.npy", celsius)
    checked = reconstruction.read_pair("a.png", "a.npy", reading=imaging.Reading(bar=(0, 20, 1, 100)))
    assert checked.has_bar and checked.pair.limits == pytest.approx((20, 60), abs=0.5)
    assert np.nanmedian(np.abs(invert_pair(checked.pair)[0].thermogram.temperature - celsius)) < 0.5


def test_a_models_folder_is_read_and_a_damaged_number_in_it_is_named(tmp_path):
    reconstruction.load_model().save(tmp_path / "model.h5")
    with h5py.File(tmp_path / "model.h5", "r+") as file:
        file["configuration"][()] = json.dumps(json.loads(file["configuration"][()]) | {"spread_scale": "x"})
    with pytest.raises(InputError, match=r"model\.h5: .*damaged"):
        reconstruction.load_model(tmp_path)


def test_radiometric_data_scores_a_prediction_and_does_not_change_it(run, tmp_path):
    write_radiometric(tmp_path / "a.jpg", scene(0), picture(scene(0)))
    Image.open("a.jpg").save("b.png")
    Path("ranges.csv").write_text("file,low,high\na,20,60\nb,20,60\n")
    assert (
        run(
            "reconstruction",
            "predict",
            "a.jpg",
            "b.png",
            "--limits",
            "ranges.csv",
            "--pictures",
            0,
            "--out",
            "o",
        )[0]
        == 0
    )
    np.testing.assert_array_equal(*(tifffile.imread(f"o/{stem}.temperature.tiff") for stem in "ab"))
    scored, unscored = results("o")["images"]
    assert scored["errors"]["r2"] > 0.9
    assert unscored["errors"] is None


@pytest.mark.slow
def test_the_papers_model_learns_and_predicts_from_its_file(run, tmp_path):
    for seed in range(12):
        write_pair(tmp_path / "in" / str(seed), seed, 10 * seed, 10 * seed + 40, bar=False)
    settings = reconstruction.PaperSettings(size=32, width=4, source_head=True, with_limits=True)
    options = {"paper": settings, "epochs": 150, "pictures": 1}
    done = reconstruction.train_folder("in", "o", **options)
    assert sorted(path.name for path in Path("o").glob("[!.]*")) == [
        "model.h5",
        "report.html",
        "results.json",
    ]
    history = results("o")["history"]
    assert min(history["validation"]) < history["validation"][0]
    assert results("o")["scores"]["trained"]["rmse_k"] < 12  # the scenes' means differ by 110 K
    assert results("o")["scores"]["trained"]["coverage_90"] == pytest.approx(0.9, abs=0.12)

    command = [
        "predict",
        "in/0.png",
        "--range",
        0,
        40,
        "--model",
        "o/model.h5",
        "--pictures",
        0,
        "--out",
        "p",
    ]
    assert run("reconstruction", *command)[0] == 0
    field = done.model.predict(np.asarray(Image.open("in/0.png")), (0, 40))
    np.testing.assert_allclose(imaging.read("p/0.temperature.tiff").temperature, field.temperature, atol=1e-4)
    np.testing.assert_allclose(tifffile.imread("p/0.std.tiff"), field.std, atol=1e-4)
    np.testing.assert_allclose(tifffile.imread("p/0.source.tiff"), field.source, atol=1e-4)


def test_train_fine_tunes_a_model_and_scores_only_pairs_that_it_did_not_fit(run, tmp_path):
    start = reconstruction.Restorer(learning.initialise(lambda rngs: RestorerNetwork(rngs, (4, 4))))
    start.save("start.h5")
    for seed in range(5):
        write_pair(tmp_path / "in" / str(seed), seed)
    Image.fromarray(picture(scene(0), bar=False) // 2 + 64).resize((40, 30)).save("in/0.png")
    options = "--model", "start.h5", "--epochs", 2, "--range", 20, 60, "--pictures", 0, "--out", "o"
    status, _, errors = run("reconstruction", "train", "in", *options)
    assert status == 2
    assert "0.png: no scale bar" in errors
    found, tuned = results("o"), reconstruction.load_model("o")
    *tested, left_out = found["images"]
    assert "no scale bar" in left_out["error"]
    assert [image["file"] for image in tested] == found["split"]["test"]
    assert tuned.about["training_pairs"] + tuned.about["validation_pairs"] + len(tested) == 4
    assert len(found["history"]["training"]) == 2
    assert tuned.about["improved"]
    assert not np.array_equal(tuned.network.head.kernel[...], start.network.head.kernel[...])

    file = Path(tested[0]["file"])
    error = tuned.predict(file, (20, 60)).temperature - np.load(file.with_suffix(".npy"))
    assert tested[0]["errors"]["rmse_k"] == pytest.approx(np.sqrt(np.nanmean(error**2)), rel=1e-3)
    assert found["scores"]["inversion"]["r2"] > 0.9


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train empty", "has no pictures"),
        ("train absent", "no such folder"),
        ("train one", "at least 3 pairs"),
        ("train one --range 60 20", "from low to high"),
        ("train one --learn-alpha", "needs --model paper"),
        ("train one --model paper --physics-weight -1", "0 or more"),
        ("train one --model papers", "default, paper or"),
        ("predict empty --range 20 60", "has no pictures"),
        ("predict one --range 60 20", "from low to high"),
        ("predict one --range 20 60 --bar 1 1 5 50 --bar-palette iron", "not both"),
        ("predict flat.png --range 20 60 --truth other.npy", "all of one colour"),
        ("predict one", "--range LO HI"),
        ("predict one --range 20 60 --model other.h5", "other.h5"),
        ("predict one --range 20 60 --model one/a.png", "a.png"),
        ("predict one --range 20 60 --truth other.npy", "does not match"),
    ],
)
def test_bad_input_gets_a_clear_error_and_writes_nothing(run, tmp_path, arguments, cause):
    Path("empty").mkdir()
    write_pair(tmp_path / "one" / "a", 0)
    np.save("other.npy", scene(1))
    Image.new("RGB", (160, 120), "red").save("flat.png")
    h5py.File("other.h5", "w").close()
    status, _, errors = run("reconstruction", *arguments.split(), "--out", "o")
    assert (status, Path("o").exists()) == (2, False)
    assert cause in errors
