import subprocess
import sys
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from thermojax.errors import InputError
from thermojax.imaging import Position, Settings, Thermogram, read, render, write

FRAME = Thermogram(
    [[20.1234, np.nan, -5], [310.5, 21, 22]],
    valid=[[1, 1, 1], [0, 1, 1]],
    camera='Küche "1"',
    time=datetime(2024, 5, 6, 7, 8, 9, 10, timezone(timedelta(hours=2))),
    position=Position(45.5, -8.25),
    settings=Settings(emissivity=np.float32(0.5), distance=3),
    notes=("a note",),
)
PLAIN_READERS = {
    "a.csv": lambda path: np.loadtxt(path, delimiter=","),
    "a.NPY": np.load,
    "a.tif": tifffile.imread,
    "a.tiff": lambda path: np.asarray(Image.open(path)),
}


@pytest.mark.parametrize("name", PLAIN_READERS)
def test_other_programs_read_it(tmp_path, name):
    write(FRAME, tmp_path / name)
    np.testing.assert_allclose(PLAIN_READERS[name](tmp_path / name), FRAME.temperature, atol=5e-4, rtol=0)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", ["a.csv", "a.npy", "a.tif"])
@given(
    arrays(
        np.float32,
        st.tuples(st.integers(2, 12), st.integers(2, 12)),
        elements=st.floats(-100, 150, width=32) | st.just(np.nan),
    ).filter(lambda values: np.isfinite(values).any())
)
def test_round_trip(tmp_path, name, values):
    write(Thermogram(values), tmp_path / name)
    np.testing.assert_allclose(read(tmp_path / name).temperature, values, atol=5.2e-4, rtol=0)


def test_tiff_keeps_everything_and_ignores_options(tmp_path):
    write(FRAME, tmp_path / "a.tif")
    back = read(tmp_path / "a.tif", scale=0.04, unit="K")
    for field in ("temperature", "valid", "camera", "time", "position", "settings", "notes"):
        np.testing.assert_equal(getattr(back, field), getattr(FRAME, field))


def test_tiff_of_a_furnace_with_emissivity_by_pixel(tmp_path):
    write(Thermogram(np.full((2, 2), 300), settings=Settings(np.ones((2, 2)))), tmp_path / "a.tif")
    back = read(tmp_path / "a.tif")
    assert (back.temperature == 300).all() and back.settings is None


def test_png_is_the_rendering(tmp_path):
    write(FRAME, tmp_path / "a.png", palette="grey", bar=False)
    np.testing.assert_array_equal(Image.open(tmp_path / "a.png"), render(FRAME, "grey", bar=False))


@pytest.mark.parametrize("name, cause", [("a.png", "palette"), ("a.csv", "png"), ("a.xls", "one of .csv")])
def test_a_failure_leaves_the_earlier_file(tmp_path, name, cause):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(InputError, match=cause):
        write(FRAME, tmp_path / name, palette="plaid")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_no_heavy_imports(tmp_path):
    script = (
        "import sys; from thermojax.imaging import Thermogram, read, write\n"
        "for name in 'a.csv', 'a.npy', 'a.tif': write(Thermogram([[1, 2], [3, 4]]), name); read(name)\n"
        "print({'jax', 'pandas', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "set()\n"


def test_a_tiff_keeps_a_pictures_ripple(tmp_path):
    write(FRAME.replace(ripple=np.array([[0, 0.1, 1], [3, 20, 300]])), tmp_path / "a.tiff")
    np.testing.assert_allclose(read(tmp_path / "a.tiff").ripple, [[0, 0.1, 1], [3, 20, 300]], rtol=1e-3)
    write(read(tmp_path / "a.tiff"), tmp_path / "a.npy")
    assert np.isnan(np.load(tmp_path / "a.npy")[1, 0])  # beyond the scale
