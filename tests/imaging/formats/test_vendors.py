"""State Grid, InfiRay, DJI, InfraTec, UNI-T and HTI, and the makers' files that are only named."""

import io
import os
import shutil
import struct
import sys
import zipfile
from datetime import datetime

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage, spatial

from thermojax.errors import ComputationError, InputError
from thermojax.imaging import Settings, frames, read
from thermojax.imaging.formats import dji, infiray, state_grid

CELSIUS = np.random.default_rng(0).normal(22, 3, (192, 256)).astype(np.float32)
SMALL = CELSIUS[:40, :48]


def jpeg(make="", size=(8, 6), segments=(), app3=b""):
    tags, picture = Image.Exif(), io.BytesIO()
    tags.update({271: make, 272: "X1", 306: "2023:09:30 18:19:55"})
    Image.new("L", size).save(picture, "JPEG", exif=tags)
    segments = [*segments, *((3, app3[at : at + 65532]) for at in range(0, len(app3), 65532))]
    extra = b"".join(struct.pack(">BBH", 0xFF, 0xE0 + n, len(body) + 2) + body for n, body in segments)
    head, table, rest = picture.getvalue().partition(b"\xff\xdb")
    return head + extra + table + rest


def grid_file(values=SMALL, origin=True):
    picture = jpeg()
    data = struct.pack("<3H14s", 256, *values.shape[::-1], b"20151008141617") + values.astype("<f4").tobytes()
    data += struct.pack("<ffBIBf", 0.75, 32, 24, 10, 40, 25.5)
    if origin:
        data += struct.pack("<32s32s32sddiI", "大立".encode("gbk"), b"C6", b"1", 120.5, 30.25, -3, 2) + b"hi"
    return (
        picture + data + struct.pack("<I", len(picture)) + bytes.fromhex("3766071a123a4c9fa95d21d2da7d26bc")
    )


def p2_file(size=(6, 8), make="Infisense", width=256, lost=0):
    steps = ((CELSIUS + 273.15) * 64).round().astype("<u2").tobytes()
    block = struct.pack("<QHHHH", 98304, 0, width, 384, 8)
    segments = [
        (2, b"\0\2\0\1IJPEG".ljust(32, b"\0") + block * 3),
        (5, struct.pack("<5f", 24, 2, 0.75, 0.25, 9)),
    ]
    return jpeg(make, size, segments, (bytes(98304) + steps + bytes(98304))[lost:])


def irg_file():
    header = struct.pack("<2sHIHH18xI", b"\xca\xac", 128, SMALL.size, *SMALL.shape, 9500).ljust(126, b"\0")
    return header + b"\xac\xca" + bytes(SMALL.size) + ((SMALL + 273.15) * 16).round().astype("<u2").tobytes()


def dji_file():
    return jpeg("DJI", app3=bytes(3 * 98304))


@pytest.fixture
def save(tmp_path):
    def save(data, name="a.jpg"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


@given(st.integers(1, 20), st.integers(1, 20), st.booleans())
def test_state_grid(save, rows, columns, origin):
    frame = read(save(grid_file(CELSIUS[:rows, :columns], origin)))
    np.testing.assert_array_equal(frame.temperature, CELSIUS[:rows, :columns])
    assert frame.settings == Settings(emissivity=0.75, distance=10, reflected=25.5, air=32, humidity=0.4)
    assert frame.time == datetime(2015, 10, 8, 14, 16, 17)
    assert (frame.camera, frame.position) == (("大立 C6", (30.25, 120.5, -3)) if origin else ("", None))


@pytest.mark.parametrize("size, turns", [((6, 8), -1), ((8, 6), 0)])
def test_p2_pro(save, size, turns):
    frame = read(save(p2_file(size)))
    np.testing.assert_allclose(frame.temperature, np.rot90(CELSIUS, turns), atol=0.008)
    assert frame.settings == Settings(emissivity=0.75, distance=2, reflected=9, air=24, humidity=0.25)
    assert (frame.camera, frame.time.year) == ("Infisense X1", 2023)


@pytest.mark.parametrize("fault, cause", [({"width": 384}, "only those of"), ({"lost": 65532}, "bytes of")])
def test_inconsistent_p2_pro(save, fault, cause):
    with pytest.raises(InputError, match=cause):
        read(save(p2_file(**fault)))


def test_irg(save):
    np.testing.assert_allclose(read(save(irg_file())).temperature, SMALL, atol=0.032)


def test_no_vendor_takes_the_file_of_another(save):
    photograph = jpeg("DJI", app3=bytes(500))
    files = {state_grid: [grid_file()], infiray: [p2_file(), irg_file()], dji: [dji_file()]}
    for owner, contents in [*files.items(), (None, [photograph, jpeg("Other DJI", app3=bytes(99999))])]:
        for data in contents:
            assert [m for m in files if m.recognise(save(data), data[:65536])] == [owner] * bool(owner)


@pytest.mark.parametrize("make", [grid_file, p2_file, irg_file])
@given(st.floats(0, 0.995))
def test_truncation_is_refused(save, make, share):
    data = make()
    with pytest.raises(InputError):
        read(save(data[: int(share * len(data))]))


@pytest.mark.parametrize("make, mark", [(grid_file, b"\0\1\x30\0"), (p2_file, b"IJPEG"), (irg_file, b"\xca")])
def test_damaged_sizes_never_give_another_matrix(save, make, mark):
    data = make()
    expected, start = read(save(data)).temperature, data.index(mark)
    places = {grid_file: [*range(start, start + 6), -20, -19, -17], irg_file: range(12)}
    for at in places.get(make, range(start, start + 76, 2)):
        for bit in (1, 128):
            damaged = bytearray(data)
            damaged[at] ^= bit
            try:
                np.testing.assert_array_equal(read(save(damaged)).temperature, expected)
            except InputError as error:
                assert "a.jpg" in str(error)


FAKE = """
import os, struct, sys, time
given = dict(argument.split("=", 1) for argument in sys.argv[2:])
if given.get("--humidity") == "1":
    time.sleep(30)
if given["--distance"] == "900":
    sys.exit(print("[skip, refused: distance=900 is outside [1, 25]] " + given["--input-dir"]))
assert os.path.isfile(given["--input-dir"]) and "--ambient-temp" not in given
os.mkdir(given["--output-dir"])
with open(given["--output-dir"] + "/frame_temp_c.tiff", "wb") as out:
    out.write(open(sys.argv[0] + ".tif", "rb").read())
    emissivity, humidity = given.get("--emissivity", 0.95), given.get("--humidity", 70)
    out.write(f'dtc:Emissivity="{emissivity}" dtc:Humidity="{humidity}" dtc:Distance="5"'.encode())
"""


@pytest.fixture
def program(tmp_path, monkeypatch):
    if os.name != "posix":
        pytest.skip("the stand-in is a script")
    path = tmp_path / "dji-thermal-cli"
    path.write_text(f"#!{sys.executable} -S{FAKE}")
    path.chmod(0o755)
    tifffile.imwrite(f"{path}.tif", np.array([[20.5, -273.15]], np.float32))
    monkeypatch.delenv(dji.VARIABLE, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    return path


def test_dji(save, program, monkeypatch):
    monkeypatch.chdir(save(dji_file(), "-a b;c.jpg").parent)
    frame = read("-a b;c.jpg")
    np.testing.assert_array_equal(frame.temperature, [[20.5, np.nan]])
    assert (frame.camera, frame.settings) == ("DJI X1", Settings(0.95, 5, humidity=0.7))
    wanted = frame.settings._replace(emissivity=0.8, humidity=0.3)
    assert dji.with_settings(frame, wanted).settings == wanted


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"distance": 900}, r"a\.jpg.*distance=900 is outside \[1, 25\]$"),
        ({"emissivity": np.ones((1, 2))}, "one number"),
        ({"reflected": 5}, "reflected cannot be set to 5"),
        ({"window_transmission": 0.7}, "window"),
    ],
)
def test_dji_refuses_settings(save, program, change, cause):
    frame = read(save(dji_file()))
    with pytest.raises(InputError, match=cause):
        dji.with_settings(frame, frame.settings._replace(**change))


def test_dji_timeout(save, program, monkeypatch):
    monkeypatch.setattr(dji, "TIMEOUT", 0.1)
    with pytest.raises(ComputationError, match="did not finish"):
        dji._convert(save(dji_file()), {"humidity": 0.01})


def test_dji_without_the_program(save, program, monkeypatch):
    moved = program.rename(program.with_name("elsewhere"))
    with pytest.raises(InputError, match="uv tool install dji-thermal-cli"):
        read(save(dji_file()))
    monkeypatch.setenv(dji.VARIABLE, str(moved))
    with pytest.raises(InputError, match="did not convert it: FileNotFoundError"):
        read(save(dji_file()))


def test_real_dji(real_data):
    if not shutil.which(os.environ.get(dji.VARIABLE) or dji.PROGRAM):
        pytest.skip(f"{dji.PROGRAM} is not installed")
    frame = read(real_data / "cameras/M3T_DJI_0001_R.JPG")
    sdk = np.load(real_data / "cameras/M3T_DJI_0001_R.sdk17.npz")["celsius"]
    np.testing.assert_allclose(frame.temperature, sdk, atol=0.1)
    wanted = Settings(emissivity=0.7, distance=10, reflected=-5, air=25, humidity=0.3)
    changed = dji.with_settings(frame, wanted)
    assert changed.settings == wanted._replace(air=-5)
    assert (changed.temperature > frame.temperature + 5).all()
    frame = read(real_data / "more-cameras/XTS_DJI_0001_R.jpg")
    assert np.percentile(frame.temperature, [0, 50, 100]) == pytest.approx([0.9, 2, 9.9], abs=0.01)


def test_the_xt_s_has_its_counts_in_another_segment(save, program):
    assert read(save(jpeg("DJI", segments=[(4, bytes(65532))] * 2)[:-2])).format == dji.FORMAT


@pytest.mark.parametrize(
    "name, shape, low, high, tolerance",
    [
        ("state_grid.jpg", (480, 640), -0.818, 49.652, 1e-3),
        ("infiray_p2pro.jpg", (256, 192), 24.2, 27.7, 0.05),
        ("example.irg", (256, 192), 25.85, 49.225, 1e-3),
    ],
)
def test_real_files(real_data, name, shape, low, high, tolerance):
    frame = read(real_data / "cameras" / name)
    assert frame.shape == shape and frame.valid.all()
    assert (frame.temperature.min(), frame.temperature.max()) == pytest.approx((low, high), abs=tolerance)


def irb_file(*scenes, compressed=False):
    """Each scene is in 1/256 K from -50 °C, and the camera's range ends at 120 °C."""
    blocks = []
    for scene in scenes:
        levels = np.rint((scene + 50) * 256).astype("<u2")
        head = bytearray(1728)
        struct.pack_into("<4H16x3f4xf", head, 0, 2, compressed, *scene.shape[::-1], 1, 3, 290.15, 295.15)
        head[60:1084] = (np.arange(256) + 223.15).astype("<f4").tobytes()
        struct.pack_into("<2f", head, 1176, 233.15, 393.15)
        low, high = levels.view("u1").reshape(-1, 2).T
        starts = np.flatnonzero(np.diff(high, prepend=-1) | (np.arange(high.size) % 200 == 0))
        runs = np.column_stack([np.diff(starts, append=high.size), high[starts]]).astype("u1")
        blocks.append(bytes(head) + (low.tobytes() + runs.tobytes() if compressed else levels.tobytes()))
    starts = 64 + 32 * len(blocks) + np.cumsum([0, *map(len, blocks[:-1])])
    entries = (struct.pack("<I8xII12x", 1, at, len(block)) for at, block in zip(starts, blocks, strict=True))
    return b"".join([struct.pack("<25sII31x", b"\xffIRB", 64, len(blocks)), *entries, *blocks])


def uni_t_file(readings=(0, 635, -52, 200)):
    grey, picture = np.tile(np.uint8([0, 50, 100, 254]), (4, 1)), io.BytesIO()
    Image.new("RGB", (4, 4)).save(picture, "BMP")
    return picture.getvalue() + grey.tobytes() + struct.pack("<512xBhh2xhB12xHH", *readings, 95, 2, 2)


def hti_file(celsius=SMALL - 25):
    size = struct.pack("<HH", *celsius.shape[::-1])
    description = struct.pack("<I20s20x19s25xI20x", 112, b"HT-19", b"2024/11/21-01:06:39", 95)
    tenths = np.rint(celsius * 10).astype("<i2").tobytes()
    return jpeg() + jpeg() + size + tenths + size + bytes(celsius.size) + description


@pytest.mark.parametrize("compressed", [False, True])
def test_infratec(save, compressed):
    hot = np.where(SMALL > 28, 150, SMALL)
    data = irb_file(SMALL, hot, SMALL, compressed=compressed)
    first, second, _ = frames(save(data))
    np.testing.assert_allclose([first.temperature, second.temperature], [SMALL, hot], atol=0.003)
    np.testing.assert_array_equal(second.valid, hot < 120)
    assert (first.settings, first.notes) == (Settings(1, 3, 17, 22), ())
    assert [frame.notes[0][:26] for frame in frames(save(data[:-9]))] == ["The recording is cut short"] * 2
    with pytest.raises(InputError, match="does not list; export"):
        read(save(data + data))


def test_uni_t_and_hti(save):
    assert read(save(uni_t_file())).temperature[0] == pytest.approx([-5.2, 7.4, 20, 63.5])
    assert read(save(uni_t_file((1, 2120, 320, 500)))).temperature[0] == pytest.approx([0, 5, 10, 100])
    frame = read(save(hti_file()))
    np.testing.assert_allclose(
        frame.temperature, ndimage.uniform_filter(SMALL - 25, mode="mirror"), atol=0.05
    )
    assert (frame.camera, frame.time) == ("HT-19", datetime(2024, 11, 21, 1, 6, 39))


@given(st.sampled_from([irb_file(SMALL[:4]), uni_t_file(), hti_file(SMALL[:4])]), st.data())
def test_a_cut_or_changed_file_gives_a_frame_or_a_clear_error(save, whole, data):
    at = data.draw(st.integers(-len(whole), -1))
    changed = bytearray(whole)
    changed[at] ^= data.draw(st.integers(1, 255))
    for damaged in whole[:at], changed:
        try:
            read(save(damaged))
        except InputError as error:
            assert "a.jpg" in str(error)


@pytest.mark.parametrize(
    "name, printed, tolerance",
    [
        ("IMG_ROI.bmp", [21.2, 59.5, 63.5], 0.01),
        ("IMG_Fahrenheit.bmp", (np.array([67.6, 69.2, 71.0]) - 32) / 1.8, 0.01),
        ("p1.jpg", [13.8, 25.4, 26.1], [0.1, 0.5, 0.4]),  # the camera moved: see the next test
    ],
)
def test_real_printed_readings(real_data, name, printed, tolerance):
    celsius = read(real_data / "more-cameras" / name).temperature
    centre = celsius[len(celsius) // 2, celsius.shape[1] // 2]
    assert (np.abs(np.subtract([celsius.min(), centre, celsius.max()], printed)) < tolerance).all()


def test_hti_prints_the_readings_of_a_frame_that_lies_a_pixel_away(real_data):
    frame = read(real_data / "more-cameras" / "p1.jpg")
    assert "printed 13.8 to 26.1 °C, centre 25.4 °C" in frame.notes[0]
    # The file puts its maximum at column 59, which in the stored frame is beside the warm rod.
    assert frame.temperature[99, 59:61] == pytest.approx([23.6, 26.1], abs=0.05)
    assert ndimage.shift(frame.temperature, (0, -0.85))[80, 60] == pytest.approx(25.4, abs=0.05)


def test_real_infratec_against_the_cameras_screen(real_data):
    frame = read(real_data / "more-cameras/AB020300.irb")
    screen = np.asarray(Image.open(real_data / "more-cameras/AB020300.png"))
    y, x = np.mgrid[30:430:4, :580:4]
    shown = 21.5 - 7 * (spatial.KDTree(screen[118:318, 620]).query(screen[y, x])[1] + 0.5) / 200
    zoomed = ndimage.map_coordinates(frame.temperature, [(y + 24) / 1.1, (x + 32) / 1.1], order=1)
    assert np.median(np.abs(shown - zoomed)[zoomed > 15]) < 0.1
    assert (frame.camera, frame.time) == ("VARIOCAM", datetime(2014, 2, 3, 0, 37, 8))


def test_closed_formats_are_named_with_their_export(save):
    with zipfile.ZipFile(fluke := io.BytesIO(), "w") as archive:
        archive.writestr("Images/Main/IR.data", bytes(100))
    Image.new("RGB", (8, 6)).save(bitmap := io.BytesIO(), "BMP")
    for data, name, advice in [
        (fluke.getvalue(), "a.dat", "Fluke.*SmartView"),
        (bytes(range(256)), "a.IS2", "Fluke.*SmartView"),
        (bitmap.getvalue() + bytes(range(256)), "a.BMT", "Testo.*IRSoft"),
        (jpeg() + struct.pack("<4s8xII", b"HDRI", 256, 192), "a.jpeg", "HikMicro.*Analyzer"),
    ]:
        with pytest.raises(InputError, match=advice):
            read(save(data, name))
