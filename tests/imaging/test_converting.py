import numpy as np
import pytest
import tifffile
from PIL import Image

from thermojax import imaging
from thermojax.errors import InputError


def written(folder):
    return sorted(file.relative_to(folder).as_posix() for file in folder.rglob("[!.]*") if file.is_file())


@pytest.mark.parametrize(
    ("out", "format", "name"),
    [
        ("d", None, "d/a.tiff"),
        ("d", ".CSV", "d/a.csv"),
        ("d.v/", "png", "d.v/a.png"),
        ("d/*", "npy", "d/a.npy"),
        ("d/*.tif", "tiff", "d/a.tif"),
        ("d/.csv", None, "d/a.csv"),
        ("d/{stem}_c.csv", None, "d/a_c.csv"),
        ("d.csv", None, "d/a.csv"),
    ],
)
def test_ways_to_name_the_outputs_of_a_folder(scene, tmp_path, out, format, name):
    imaging.convert_files(scene("in/a.npy").parent, f"{tmp_path}/out/{out}", format=format)
    assert written(tmp_path / "out") == [name]


@pytest.mark.parametrize(
    ("out", "format", "cause"),
    [("a.xlsx", None, "cannot write .xlsx"), ("d", "xls", "formats are"), ("a.csv", "png", "asks for csv")],
)
def test_unusable_outputs(scene, tmp_path, out, format, cause):
    with pytest.raises(InputError, match=cause):
        imaging.convert_files(scene("a.npy"), tmp_path / out, format=format)


def test_a_pattern_that_the_shell_expanded_overwrites_nothing(scene, tmp_path):
    with pytest.raises(InputError, match="quote a pattern"):
        imaging.convert_files([scene("in/a.npy").parent, scene("out/b.npy")], scene("out/a.npy"))


def test_no_input_is_overwritten(scene, tmp_path):
    file = scene("in/a.npy")
    before = file.read_bytes()
    (tmp_path / "link").symlink_to(file.parent)
    for out in (file, tmp_path / "link" / "a.npy", tmp_path / "in" / "*.npy"):
        with pytest.raises(InputError, match="is an input"):
            imaging.convert_files(file, out, reading=imaging.Reading(unit="F"))
    assert file.read_bytes() == before


def test_equal_stems_and_a_bad_file(scene, tmp_path):
    scene("in/x/a.npy", level=30)
    scene("in/y/a.npy", level=40)
    (tmp_path / "in" / "bad.jpg").touch()
    done = imaging.convert_files(tmp_path / "in", tmp_path / "out", format="csv")
    assert [failure.file.name for failure in done.failures] == ["bad.jpg"]
    assert written(tmp_path / "out") == ["x_a.csv", "y_a.csv"]
    assert [np.loadtxt(c.outputs[0], delimiter=",").mean() for c in done.converted] == [30, 40]


def test_no_frame_of_a_sequence_is_dropped(tmp_path):
    stack = np.random.default_rng(0).uniform(10, 50, (3, 8, 10)).astype(np.float32)
    np.save(file := tmp_path / "run.npy", stack)
    for name, load in (("all.npy", np.load), ("all.tiff", tifffile.imread)):
        assert "3 frames, as one stack" in imaging.convert_files(file, tmp_path / name).remarks[str(file)]
        assert np.array_equal(load(tmp_path / name), stack)
    imaging.convert_files(file, tmp_path / "csv" / "a.csv")
    assert written(tmp_path / "csv") == [f"a_frame000{n}.csv" for n in range(3)]
    assert np.loadtxt(tmp_path / "csv/a_frame0002.csv", delimiter=",") == pytest.approx(stack[2], abs=6e-4)
    imaging.convert_files(file, tmp_path / "one.npy", reading=imaging.Reading(frame=1))
    assert np.array_equal(np.load(tmp_path / "one.npy"), stack[1])
    with pytest.raises(InputError, match="no frame 3"):
        imaging.convert_files(file, tmp_path / "one.npy", reading=imaging.Reading(frame=3))


def test_a_tiff_stack_keeps_each_frame_s_facts(tmp_path):
    from thermojax.imaging.formats.tiff import save_stack

    frames = [imaging.Thermogram(np.full((9, 9), 20), np.eye(9, k=n), camera=f"c{n}") for n in range(2)]
    save_stack(frames, 2, tmp_path / "a.tiff")
    for frame, again in zip(frames, imaging.frames(tmp_path / "a.tiff"), strict=True):
        assert again.camera == frame.camera
        assert np.array_equal(again.valid, frame.valid)


def test_range_colours_a_picture_and_leaves_temperatures(scene, tmp_path):
    file, reading = scene("a.npy", (30, 40, 50)), imaging.Reading(range=(0, 40))
    for name in ("b.npy", "b.png"):
        imaging.convert_files(file, tmp_path / name, reading=reading, palette="grey")
    assert np.array_equal(np.load(tmp_path / "b.npy"), np.load(file))
    assert np.asarray(Image.open(tmp_path / "b.png"))[[0, 40], [0, 30], 0] == pytest.approx([128, 255], abs=1)


def test_a_batch_s_scale_is_for_its_integers(scene, tmp_path):
    floats, reading = scene("in/a.npy", level=20.5), imaging.Reading(scale=0.04, unit="K")
    np.save(tmp_path / "in/b.npy", np.full((9, 9), 7500, np.uint16))
    np.savetxt(tmp_path / "in/c.csv", np.full((9, 9), 70.7), "%.1f", ",", header="Temp F", comments="")
    done = imaging.convert_files(floats.parent, tmp_path / "out", format="npy", reading=reading)
    assert [np.load(c.outputs[0]).mean() for c in done.converted] == pytest.approx([20.5, 26.85, 21.5])
    images = imaging.inspect_files(floats.parent, reading=reading)["images"]
    assert [image["mean_c"] for image in images] == pytest.approx([20.5, 26.85, 21.5])
    for file, cause in ((floats, "about -272 °C"), (scene("cold.npy", level=-5.5), "no pixel")):
        with pytest.raises(InputError, match=cause):
            imaging.convert_files(file, tmp_path / "x.npy", reading=reading)


def test_only_an_earlier_output_is_replaced(scene, tmp_path):
    file, table = scene("a.npy"), tmp_path / "a.csv"
    for _ in range(2):
        imaging.convert_files(file, tmp_path, format="csv")
    table.write_text("the vendor's")
    for out in (tmp_path, table):
        with pytest.raises(InputError, match="has been changed"):
            imaging.convert_files(file, out, format="csv")
    assert table.read_text() == "the vendor's"


def test_frames_of_two_recordings_are_not_mixed(tmp_path):
    for count in (2, 3):
        np.save(tmp_path / f"{count}.npy", np.full((count, 8, 8), count, float))
        imaging.convert_files(tmp_path / f"{count}.npy", tmp_path / "st/s.csv")
    with pytest.raises(InputError, match="another recording"):
        imaging.convert_files(tmp_path / "2.npy", tmp_path / "st/s.csv")
    assert {imaging.read(file).temperature.max() for file in tmp_path.glob("st/*.csv")} == {3}


def test_earlier_outputs_are_not_taken_for_inputs(scene, tmp_path):
    for level in (20, 30, 40):
        scene("a.npy", (30, 40, 9), level=level)
        imaging.convert_files(tmp_path, tmp_path)
        imaging.convert_files(tmp_path, tmp_path / f"c{level}", format="csv")
        done = imaging.inspect_files(tmp_path, tmp_path / f"r{level}")
        assert [file.file.name for file in done.images] == ["a.npy"]
    assert [file.name for file in tmp_path.rglob("*.tiff")] == ["a.tiff"]
    assert imaging.read(tmp_path / "a.tiff").temperature.min() == 40
    assert len(imaging.inspect_files(tmp_path / "c40").images) == 1


def test_an_output_that_the_user_named_is_an_input_like_any_other(scene, tmp_path):
    imaging.convert_files(scene("a.npy"), tmp_path / "named.tiff")
    assert sorted(image.file.name for image in imaging.inspect_files(tmp_path).images) == [
        "a.npy",
        "named.tiff",
    ]


def test_a_resumed_conversion_spares_a_file_that_has_appeared(scene, tmp_path):
    def stop(_, share):
        if share:
            raise KeyboardInterrupt

    files = [scene("a.npy"), scene("b.npy")]
    with pytest.raises(KeyboardInterrupt):
        imaging.convert_files(files, tmp_path, format="csv", progress=stop)
    (tmp_path / "a.csv").write_text("mine")
    [failure] = imaging.convert_files(files, tmp_path, format="csv").failures
    assert "not replaced" in failure.error
    assert (tmp_path / "a.csv").read_text() == "mine"
