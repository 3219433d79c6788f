"""Pictures that are read with no typing: figures, screenshots and insets."""

import io

import numpy as np
import pytest
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from PIL import Image

from thermojax import imaging
from thermojax.errors import InputError
from thermojax.imaging.pictures import text
from thermojax.imaging.pictures.inversion import read_colours
from thermojax.imaging.pictures.labels import UnreadError, read_labels
from thermojax.imaging.pictures.palettes import colours, resample
from thermojax.imaging.pictures.pixels import load_picture
from thermojax.imaging.pictures.scale_bar import BarBox
from thermojax.imaging.pictures.text import Line

Y, X = np.mgrid[:120, :160]
PLATEAU = 30 + 40 * np.exp(-((((X - 80) ** 2 + (Y - 60) ** 2) / 30**2) ** 3))


def figure(path, values, low, high, label=""):
    """Saves a plot, and returns the pixel of its middle."""
    page = Figure(figsize=(4.8, 3.6), dpi=100)
    axes = page.subplots()
    page.colorbar(axes.imshow(values, cmap="inferno", vmin=low, vmax=high), label=label)
    page.savefig(path)
    x, y = axes.transData.transform((80, 60))
    return 360 - int(y), int(x)


def test_a_figure_is_linear_and_its_page_is_not_read(tmp_path):
    middle = figure(path := tmp_path / "a.png", PLATEAU, 20, 120)
    found = imaging.read(path, range=(20, 120)).temperature
    assert found[middle] == pytest.approx(70, abs=0.5)
    assert np.nanmax(found) < 71
    assert np.nanpercentile(found, 1) > 29.2  # two colours of the palette
    with pytest.raises(InputError, match=r"thermojax\[ocr\].*--range"):
        imaging.read(path)


def test_uneven_ticks_give_the_curve_without_their_numbers():
    page = Figure(figsize=(4.8, 3.6), dpi=100)
    axes = page.subplots()
    bar = page.colorbar(axes.imshow(PLATEAU, norm=LogNorm(20, 120)), ticks=range(20, 121, 20))
    bar.minorticks_off()
    page.savefig(file := io.BytesIO())
    found = imaging.invert(Image.open(file), (20, 120))
    assert np.nanmax(found.temperature) == pytest.approx(70, abs=1.5)  # 90 if taken as linear


@pytest.mark.parametrize("ticks", [[20, 37, 85], [20, 30, 50, 85], [22, 30, 40, 50, 60, 70, 80, 83]])
def test_ticks_at_chosen_values_bend_no_scale(ticks):
    page = Figure(figsize=(4.8, 3.6), dpi=100)
    page.colorbar(page.subplots().imshow(PLATEAU, vmin=20, vmax=85), ticks=ticks)
    page.savefig(file := io.BytesIO())
    assert np.nanmax(imaging.invert(Image.open(file), (20, 85)).temperature) == pytest.approx(70, abs=1)


def test_tick_marks_are_no_minus_signs(ocr):
    page = Figure(figsize=(10, 8), dpi=100)
    page.colorbar(page.subplots().imshow(PLATEAU, "inferno", vmin=20, vmax=85))
    page.savefig(file := io.BytesIO())
    assert np.nanmax(imaging.invert(Image.open(file)).temperature) == pytest.approx(70, abs=1)


def test_a_page_with_two_bars_needs_one_chosen_and_gives_only_its_panel():
    page = np.full((140, 420, 3), 255, np.uint8)
    for left in 10, 220:
        page[10:130, left : left + 160] = imaging.colourise(PLATEAU, "rainbow", (20, 80))
        page[10:130, left + 170 : left + 180] = resample(colours("rainbow"), 120)[::-1, None]
    with pytest.raises(InputError, match=r"scale bars.*--bar"):
        imaging.invert(page, (20, 80))
    found = imaging.invert(page, (20, 80), bar=(180, 10, 190, 130)).temperature
    assert found[70, 90] == pytest.approx(70, abs=1) and np.isnan(found[:, 175:]).all()


def test_an_inverted_level_bar_is_read_by_its_own_ticks_and_not_the_axis(ocr):
    page = Figure(figsize=(4.8, 3.6), dpi=100, layout="constrained")
    axes = page.subplots()
    page.colorbar(axes.imshow(PLATEAU, vmin=25, vmax=75), location="bottom", pad=0.01).ax.invert_xaxis()
    page.savefig(file := io.BytesIO())
    assert np.nanmedian(imaging.invert(Image.open(file)).temperature) == pytest.approx(30, abs=0.7)


def test_a_figures_ticks_and_unit_give_its_scale(tmp_path, ocr):
    middle = figure(path := tmp_path / "a.png", 1.8 * PLATEAU + 32, -33, 187, "Temperature (°F)")
    assert imaging.read(path).temperature[middle] == pytest.approx(70, abs=0.6)


@pytest.mark.parametrize(
    ("low", "high", "cause"),
    [
        ("21.8", "48", "no scale"),
        ("40", "20", "no scale"),
        ("290°C", "310°F", "one unit"),
        ("20", "", "hot end"),
    ],
)
def test_doubtful_labels_are_refused(low, high, cause):
    lines = [Line(low, 1, 280, 205, 315, 225), Line(high, 1, 280, 15, 315, 35), Line("°C", 1, 0, 0, 20, 20)]
    with pytest.raises(UnreadError, match=cause):
        read_labels(np.zeros((240, 320, 3), np.uint8), BarBox(300, 40, 310, 200), lines, check=False)


def test_a_padlock_is_no_digit(real_data, ocr):
    assert read_colours(real_data / "pairs/c3x/FLIR2191.jpg").limits == (14.7, 300)


def test_printed_readings_undo_a_stretched_scale(real_data, ocr, tmp_path):
    Image.open(path := real_data / "cameras/state_grid.jpg").save(tmp_path / "a.png")
    bushing = np.s_[215:250, 295:335]
    found, true = imaging.read(tmp_path / "a.png"), imaging.read(path)
    assert np.nanmean(found.temperature[bushing]) == pytest.approx(true.temperature[bushing].mean(), abs=1)
    ours, theirs = (max(imaging.findings(frame), key=lambda spot: spot.peak_c) for frame in (found, true))
    assert ours.peak_c == pytest.approx(theirs.peak_c, abs=0.1)  # its marker hides it
    assert np.hypot(ours.x - theirs.x, ours.y - theirs.y) < 10


def test_a_photograph_around_an_inset_is_not_read(real_data):
    found = imaging.invert(load_picture(real_data / "cameras/Aqua_Tower_thermal_image.jpg"), (-12.8, 0.6))
    known = np.isfinite(found.temperature)
    assert known[47:193, 47:193].sum() == known.sum() > 0.7 * 144**2
    panel = imaging.invert(load_picture(real_data / "cameras/FLIR_E40.jpg"), (18.3, 23.9))
    assert not any("photograph" in note for note in panel.notes)


def screenshot(table, level):
    """`level` in these colours, with their bar at (150, 20, 158, 100)."""
    level = level.copy()
    level[20:100, 150:158] = np.linspace(1, 0, 80)[:, None]
    return table[(level * (len(table) - 1)).round().astype(int)].round().astype(np.uint8)


@pytest.mark.parametrize("photograph", [True, False])
def test_a_grey_inset_is_told_from_a_warm_plate(photograph):
    level = 0.3 + photograph * np.random.default_rng(0).uniform(-0.1, 0.1, X.shape)
    level[30:90, 40:120] = PLATEAU[30:90, 40:120] / 100 + 0.2
    known = np.isfinite(imaging.invert(screenshot(colours("grey"), level), (20, 40)).temperature)
    assert known[40:80, 50:110].all() and known[:, :30].any() != photograph


def test_a_label_in_the_palettes_colours_is_no_hot_spot(monkeypatch):
    table = resample(colours("rainbow"), 256)
    picture = screenshot(table, 0.1 + X / 1600)
    picture[40:56, 40:90], picture[44:52, 44:86:4] = table[190], table[20]
    monkeypatch.setattr(text, "installed", lambda: True)
    monkeypatch.setattr(text, "find_text", lambda rgb: [Line("Live", 1, 41, 41, 89, 55)])
    monkeypatch.setattr("thermojax.imaging.pictures.labels.find_text_in", lambda *given: [])
    found = imaging.invert(picture, (20, 40), bar=(150, 20, 158, 100))
    assert np.nanmax(found.temperature) < 24.5
    assert np.isfinite(found.temperature).mean() > 0.8


def test_an_area_in_the_colour_of_both_ends_takes_the_end_of_its_rim():
    table = resample(np.array([[40, 20, 30], [0, 0, 255], [0, 255, 0], [255, 0, 0], [50, 25, 30]]), 256)
    picture = screenshot(table, ((X - 60) / 200).clip(0))
    picture[:, :60] = table[-1]  # as JPEG may leave it
    found = imaging.invert(picture, (20, 40), bar=(150, 20, 158, 100), scale="linear")
    assert (found.temperature[:, :55] == 20).all()


def test_a_dark_plate_on_a_black_scene_is_not_warm():
    picture = screenshot(resample(colours("grey"), 256), np.full(X.shape, 1 / 255))
    picture[10:34, 10:70], picture[18:26, 20:60:4] = 8, 255
    found = imaging.invert(picture, (15, 300), bar=(150, 20, 158, 100), scale="radiance")
    assert np.nanmax(found.temperature) == found.temperature[80, 60]
