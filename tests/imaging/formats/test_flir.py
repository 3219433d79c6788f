import struct
import tracemalloc
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from tests.imaging import flir_writer as writer
from thermojax.errors import InputError
from thermojax.imaging import correct, frames, read

SCENE = np.random.default_rng(0).uniform(10, 90, (6, 8))
COUNTS = np.rint(writer.to_counts(SCENE))
ORDERS, CODINGS = st.sampled_from("<>"), st.sampled_from(["raw", "png", "jpeg-ls"])
EXPORTED = [
    "200_deg_neutral",
    "Aqua_Tower_thermal_image",
    "IR_Fussbodenheizung",
    "Thermographie_photovoltaique",
    "four_ducks_swimming",
    "test_image",
]


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "camera.dat").write_bytes(data)
        return tmp_path / "camera.dat"

    return save


def export(path):
    return np.loadtxt(path.read_text("utf-8-sig").replace(",", " ").splitlines())


@pytest.mark.parametrize("name", EXPORTED)
def test_every_pixel_matches_the_vendors_export(real_data, name):
    frame, truth = read(real_data / "cameras" / f"{name}.jpg"), export(real_data / "cameras" / f"{name}.csv")
    clamped = truth <= -40.005
    assert np.abs(frame.temperature - truth)[~clamped].max() <= 0.002
    assert not frame.valid[clamped].any()


@pytest.mark.parametrize(
    ("name", "changes"),
    [("E0.9", {"emissivity": 0.9}), ("T0.7", {"emissivity": 0.96, "window_transmission": 0.7})],
)
def test_changed_settings_match_the_vendors_export(real_data, name, changes):
    frame = correct(read(real_data / "cameras/IguanaImage.jpg"), **changes)
    assert np.abs(frame.temperature - export(real_data / f"cameras/Iguana_{name}.csv")).max() <= 0.06


@pytest.mark.parametrize(
    ("name", "kind", "length", "shape", "time"),
    [
        ("cameras/ax8.jpg", "JPEG", 1, (60, 80), "2000-01-01 06:54:26"),
        ("cameras/FLIR_E40.jpg", "JPEG", 1, (120, 160), "2013-04-12 09:24:01"),
        ("cameras/IR_56020.jpg", "JPEG", 1, (348, 464), "2019-09-10 14:30:07"),
        ("cameras/DJI_XT2.jpg", "JPEG", 1, (512, 640), "2018-07-27 14:51:54"),
        ("pcb/IR_6358.jpg", "JPEG", 1, (120, 160), "2021-12-15 17:22:53"),
        ("cameras/frame_000000_le.fff", "FFF", 1, (240, 320), "2024"),
        ("cameras/SampleSEQ.seq", "SEQ", 2, (480, 640), "2012"),
        ("cameras/SampleCSQ.csq", "CSQ", 8, (768, 1024), "2017"),
    ],
)
def test_real_files_read_with_the_clock_of_their_exif(real_data, name, kind, length, shape, time):
    recording = frames(real_data / name)
    last = recording[-1]
    assert (last.format, len(recording), last.shape) == (f"FLIR {kind}", length, shape)
    assert str(last.time).startswith(time)
    assert last.valid.all()
    assert 15 < np.median(last.temperature) < 60


def test_real_sequence_and_positions(real_data):
    first, second = frames(real_data / "cameras/SampleSEQ.seq")
    assert first.counts[0, :3].tolist() == [17870, 17833, 17808]
    assert (second.time - first.time).total_seconds() == pytest.approx(3.97, abs=0.01)
    assert read(real_data / "cameras/IR_56020.jpg").position == pytest.approx((46.8421, -113.9935, 1005.8))
    assert read(real_data / "cameras/DJI_XT2.jpg").position == pytest.approx((9.972157, 76.377786, 39.1))


def test_the_readings_that_cameras_printed_on_their_pictures(real_data):
    box, *spots = (
        read(real_data / f"cameras/{name}.jpg").temperature for name in ("ax8", "FLIR_E40", "IR_56020")
    )
    assert (box.max(), box.min(), box.mean()) == pytest.approx((25.5, 24.3, 25.1), abs=0.15)
    centres = [spot[spot.shape[0] // 2, spot.shape[1] // 2] for spot in spots]
    assert centres == pytest.approx([20.9, 23.3], abs=0.15)


def test_real_frames_past_the_cameras_limit_are_noted(real_data):
    notes = [" ".join(read(path).notes) for path in (real_data / "pairs/c3x").glob("*.jpg")]
    assert sum("above the camera's limit of 310 °C" in note for note in notes) == 8


def test_a_real_placeholder_is_refused(real_data):
    with pytest.raises(InputError, match="no real radiometric data"):
        read(real_data / "cameras/placeholder_payload.jpg")


@settings(max_examples=60)
@given(
    counts=arrays(np.uint16, st.tuples(st.integers(1, 9), st.integers(1, 9))),
    order=ORDERS,
    header_order=ORDERS,
    coding=st.sampled_from(["raw", "png"]),
    chunk=st.none() | st.integers(50, 4000),
)
def test_any_counts_come_back(saved, counts, order, header_order, coding, chunk):
    block = writer.fff(counts, order=order, header_order=header_order, coding=coding)
    frame = read(saved(writer.wrap(block, chunk=chunk) if chunk else block))
    np.testing.assert_array_equal(frame.counts, counts)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("coding", ["raw", "png", "jpeg-ls"])
def test_bytes_are_not_swapped_and_the_size_is_the_sensors(saved, order, coding):
    picture = np.zeros((48, 64, 3), np.uint8)
    frame = read(saved(writer.jpeg(SCENE, picture=picture, order=order, coding=coding)))
    np.testing.assert_allclose(frame.temperature, SCENE, atol=0.01)
    assert frame.camera == "Bench 1"
    assert frame.time == datetime(2023, 11, 14, 22, 13, 20, 250_000, UTC)
    assert frame.time.utcoffset() == timedelta(hours=1)
    assert frame.settings == (0.95, 2, 20, 20, 0.5, 20, 1)
    assert frame.notes == ()


@pytest.mark.parametrize("true_order", "<>")
def test_marks_of_byte_order_that_disagree(saved, true_order):
    _, pixels = writer.pixel_record(COUNTS, ">", data=COUNTS.astype(true_order + "u2").tobytes())
    frame = read(saved(writer.block([(0x20, 1, writer.camera_record(">")), (1, 2, pixels)])))
    np.testing.assert_array_equal(frame.counts, COUNTS)


def test_every_constant_comes_from_the_file(saved):
    camera = {"alpha1": 0.02, "alpha2": 0.03, "beta1": -0.001, "beta2": -0.002, "x": 1.4, "distance": 40}
    camera |= {"f": 1.35, "b": 1380, "air": 305, "window": 280, "transmission": 0.8, "humidity": 0.8}
    np.testing.assert_allclose(read(saved(writer.jpeg(SCENE, **camera))).temperature, SCENE, atol=0.01)


def test_humidity_in_per_cent(saved):
    assert read(saved(writer.fff(COUNTS, humidity=45))).settings.humidity == 0.45


def test_counts_out_of_range_or_off_the_curve_are_marked(saved):
    counts = np.rint([[*writer.to_counts([-50, 20, 170]), 100]])
    frame = read(saved(writer.fff(counts)))
    np.testing.assert_allclose(frame.temperature, [[-50, 20, 170, np.nan]], atol=0.02)
    assert frame.valid.tolist() == [[False, True, False, False]]
    assert [note.split()[4:7] for note in frame.notes] == [
        ["are", "above", "the"],
        ["are", "below", "the"],
        ["have", "no", "temperature:"],
    ]


@pytest.mark.parametrize("kelvin", [0, 20, 1273, 6000])
def test_an_absurd_reflected_temperature_is_noted_and_can_be_put_right(saved, kelvin):
    frame = read(saved(writer.fff(COUNTS, reflected=kelvin)))
    assert "reflected setting" in frame.notes[0]
    mended = correct(frame, reflected=20)
    np.testing.assert_allclose(mended.temperature, SCENE, atol=0.01)
    assert not any("reflected" in note or "curve" in note for note in mended.notes)
    assert mended.valid.all()


@pytest.mark.parametrize(
    ("camera", "cause"),
    [
        ({"emissivity": 0}, "emissivity"),
        ({"distance": np.nan}, "distance"),
        ({"distance": 9e4, "air": 320, "humidity": 1}, "atmosphere"),
        ({"r2": 0}, "calibration"),
    ],
)
def test_impossible_constants_are_refused(saved, camera, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(writer.fff(COUNTS, **camera)))


def test_content_wins_over_the_maker_and_over_a_range(saved):
    exif = Image.Exif()
    exif.update({271: "DJI", 272: "XT2"})
    frame = read(saved(writer.wrap(writer.fff(COUNTS, model=""), exif=exif.tobytes())), range=(0, 1))
    assert (frame.format, frame.camera) == ("FLIR JPEG", "DJI XT2")
    np.testing.assert_allclose(frame.temperature, SCENE, atol=0.01)


def test_data_behind_other_long_segments_is_found(saved):
    data, filler = writer.jpeg(SCENE), b"\xff\xe2\xff\xff" + bytes(65533)
    assert read(saved(data[:2] + 2 * filler + data[2:])).shape == SCENE.shape


@pytest.mark.parametrize("coding", ["raw", "png", "jpeg-ls"])
@pytest.mark.parametrize("padding", [0, 3])
def test_later_frames_are_neither_black_nor_shifted(saved, coding, padding):
    counts = [COUNTS + 100 * i for i in range(4)]
    counts[1][2, 2:4] = struct.unpack("<HH", b"FFF\0")
    blocks = [
        writer.fff(each, coding=coding, seconds=1000 + i) + bytes(padding) for i, each in enumerate(counts)
    ]
    recording = frames(saved(b"".join(blocks)))
    np.testing.assert_array_equal([frame.counts for frame in recording], counts)
    assert [int(frame.time.timestamp()) for frame in recording[1::2]] == [1001, 1003]


@settings(max_examples=80)
@given(coding=CODINGS, in_jpeg=st.booleans(), kept=st.floats(0, 1, exclude_max=True))
def test_a_truncated_file_never_looks_whole(saved, coding, in_jpeg, kept):
    block = writer.fff(COUNTS, coding=coding)
    whole, tail = (b"", writer.wrap(block, chunk=1000)) if in_jpeg else (block * 2, block)
    tail = tail[: max(1, int(kept * len(tail)))]
    with pytest.raises(InputError, match=r"camera\.dat"):
        read(saved(tail))
    if whole:
        recording = frames(saved(whole + tail))
        np.testing.assert_array_equal([frame.counts for frame in recording], [COUNTS, COUNTS])
        assert all("cut short: frame 2" in frame.notes[-1] for frame in recording)


@pytest.mark.parametrize("lost", [0, 200])
def test_zeros_where_a_recording_was_not_written_are_no_frame(saved, lost):
    data = writer.fff(COUNTS) * 3
    recording = frames(saved(data[: len(data) - lost] + bytes(100_000)))
    np.testing.assert_array_equal([frame.counts for frame in recording], [COUNTS] * (2 if lost else 3))


def test_a_frame_that_claims_too_much_does_not_end_a_recording(saved):
    block = writer.fff(COUNTS)
    wrong = block[:80] + b"\0\x7f\x7f\0" + block[84:]
    with pytest.raises(InputError, match="frame 1"):
        frames(saved(block + wrong + block))


@pytest.mark.parametrize("turns, orientation, more", [(1, 1, 0), (3, 1, 0), (0, 6, 3), (0, 3, 2), (1, 8, 1)])
@pytest.mark.parametrize("palette", ["gray_r", "nipy_spectral"])
def test_a_frame_stands_like_its_picture(saved, turns, orientation, more, palette):
    from matplotlib import colormaps

    scene = np.kron(SCENE, np.ones((8, 8)))
    counts = np.rint(writer.to_counts(scene))
    picture = colormaps[palette](np.rot90(scene, turns) / 100, bytes=True)[..., :3].copy()
    (tags := Image.Exif())[274] = orientation
    frame = read(saved(writer.wrap(writer.fff(counts), picture=picture, exif=tags.tobytes())))
    np.testing.assert_array_equal(frame.counts, np.rot90(counts, turns + more))
    np.testing.assert_allclose(frame.temperature, np.rot90(scene, turns + more), atol=0.05)


def test_bytes_lost_inside_a_file_are_noticed(saved):
    block = writer.fff(COUNTS)
    with pytest.raises(InputError, match=r"frame 1.*damaged"):
        frames(saved(block[:-10] + block))
    data = writer.wrap(block, chunk=1000)
    with pytest.raises(InputError, match="should have 3 parts"):
        read(saved(data[:1014] + data[2026:]))


@settings(max_examples=200)
@given(coding=CODINGS, order=ORDERS, at=st.integers(-180, 400), flip=st.integers(1, 255))
def test_a_corrupt_byte_gives_an_error_or_the_right_counts(saved, coding, order, at, flip):
    block = bytearray(writer.fff(COUNTS, coding=coding, order=order))
    block[at] ^= flip
    # Only PNG has checksums: elsewhere a changed sample is just another count.
    undetectable = coding != "png" and 32 - len(writer.pixel_record(COUNTS, order, coding)[1]) <= at < 0
    try:
        frame = read(saved(block))
    except InputError as error:
        assert "camera.dat" in str(error)
    else:
        assert frame.shape == COUNTS.shape
        assert undetectable or np.array_equal(frame.counts, COUNTS)


@pytest.mark.parametrize(
    "picture", [writer.png([bytes(range(16))] * 3, 8, 6), writer.png([bytes(8)] * 6, 8, 6, depth=8)]
)
def test_a_png_with_rows_missing_or_of_eight_bits_is_refused(saved, picture):
    with pytest.raises(InputError, match="PNG"):
        read(saved(writer.fff(COUNTS, coding="png", data=picture)))


@pytest.mark.parametrize("side", [7000, 65535])
@pytest.mark.parametrize("outer_too", [False, True])
@pytest.mark.parametrize("coding", ["raw", "png", "jpeg-ls"])
def test_a_huge_claimed_size_allocates_nothing(saved, coding, outer_too, side):
    data = writer.pixel_record(COUNTS, coding=coding)[1][32:]
    if coding == "png":
        data = writer.png([bytes(16)], side, side)
    elif coding == "jpeg-ls":
        data = data.replace(struct.pack(">BHH", 16, 6, 8), struct.pack(">BHH", 16, side, side), 1)
    size = (side, side) if outer_too or coding == "raw" else None
    read(saved(writer.fff(COUNTS, coding=coding)))  # so that imports are not counted
    path = saved(writer.fff(COUNTS, coding=coding, data=data, size=size))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"claims|sensor's 8 x 6"):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()
