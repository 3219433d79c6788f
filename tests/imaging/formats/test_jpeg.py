import io
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from thermojax.errors import InputError
from thermojax.imaging.formats.exif import of_jpeg
from thermojax.imaging.formats.jpeg import APP1, segments


def exif(path, data):
    return tuple(of_jpeg(path, data).values())[:3]


def picture(tags):
    block, buffer = Image.Exif(), io.BytesIO()
    block.update(tags)
    Image.new("L", (8, 8)).save(buffer, "JPEG", exif=block)
    return buffer.getvalue()


TAGGED = picture(
    {
        271: "Acme Optics",
        272: "T1\0",
        306: "2020:01:01 00:00:00",
        0x8769: {36867: "2024:05:06 07:08:09", 36881: "-03:00"},
        0x8825: {1: "S", 2: (10.0, 30.0, 0.0), 3: "W", 4: (20.0, 0.0, 36.0), 5: b"\1", 6: 12.5},
    }
)


def test_camera_time_and_position():
    camera, time, position = exif("a.jpg", TAGGED)
    assert (camera, time) == ("Acme T1", datetime.fromisoformat("2024-05-06 07:08:09-03:00"))
    assert position == pytest.approx((-10.5, -20.01, -12.5))


@pytest.mark.parametrize("tags", [{}, {306: "0000:00:00 00:00:00", 0x8825: {2: (0.0,) * 3, 4: (0.0,) * 3}}])
def test_unset_tags_are_unknown(tags):
    assert exif("a.jpg", picture(tags)) == ("", None, None)


def test_segments_are_those_that_pillow_finds():
    ours = [body for marker, body in segments("a.jpg", TAGGED) if 0xE0 <= marker <= 0xEF]
    assert ours == [body for _, body in Image.open(io.BytesIO(TAGGED)).applist]
    with pytest.raises(InputError, match="truncated"):
        list(segments("a.jpg", TAGGED[:100]))


@settings(max_examples=150)
@given(data=st.data(), value=st.integers(0, 255))
def test_damaged_exif_never_stops_a_read(data, value):
    payload = dict(segments("a.jpg", TAGGED))[APP1]
    damaged = bytearray(TAGGED)
    damaged[TAGGED.index(payload) + data.draw(st.integers(0, len(payload) - 1))] = value
    camera, _, position = exif("a.jpg", bytes(damaged))
    assert isinstance(camera, str)
    assert position is None or abs(position.latitude) <= 90
