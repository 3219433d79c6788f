import io
import itertools

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from benchmarks.inversion import PRINTED, score, truth
from thermojax.errors import InputError
from thermojax.imaging import PALETTES, Criteria, Thermogram, findings, inpaint, invert, read, render, write
from thermojax.imaging.pictures.overlays import find_fringes, find_visible_edges
from thermojax.imaging.pictures.palettes import colours
from thermojax.imaging.pictures.pixels import load_picture
from thermojax.imaging.pictures.scale_bar import find_bar

Y, X = np.mgrid[:240, :320]
LEVEL = 0.45 + 0.35 * np.sin(X / 31) * np.cos(Y / 43)
BARS = {
    "right": (296, 40, 308, 200),
    "left": (8, 60, 16, 180),
    "top": (70, 6, 250, 16),
    "bottom": (50, 222, 270, 232),
}


def jpeg(pixels, quality=85):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=quality)
    return np.array(Image.open(buffer))


def camera_picture(name="inferno", side="right", outline=None, level=LEVEL):
    """A picture in one of matplotlib's palettes, with its bar over the scene."""
    palette = matplotlib.colormaps[name]
    pixels = palette(level, bytes=True)[..., :3].copy()
    if side:
        left, top, right, bottom = BARS[side]
        if outline is not None:
            pixels[top - 1 : bottom + 1, left - 1 : right + 1] = outline
        upright = side in ("left", "right")
        ramp = np.linspace(1, 0, bottom - top)[:, None] if upright else np.linspace(0, 1, right - left)
        pixels[top:bottom, left:right] = palette(ramp, bytes=True)[..., :3]
    return pixels


def annotate(pixels):
    """The picture with a logo, outlined text, a label on a plate and a cross, and where those are."""
    image = Image.fromarray(pixels)
    draw = ImageDraw.Draw(image)
    draw.text((30, 20), "ACME", "white", ImageFont.load_default(22), stroke_width=1)
    draw.text(
        (60, 195), "2020-01-02 e=0.95", "white", ImageFont.load_default(14), stroke_width=1, stroke_fill=0
    )
    draw.rectangle((200, 30, 250, 50), "black")
    draw.text((206, 32), "31.4", "white", ImageFont.load_default(15))
    draw.line((150, 120, 170, 120), "white")
    draw.line((160, 110, 160, 130), "white")
    drawn = np.array(image)
    return drawn, np.abs(drawn - pixels.astype(int)).max(axis=2) > 40


@pytest.mark.parametrize("outline", [None, 0, 255])
@pytest.mark.parametrize("side", BARS)
@pytest.mark.parametrize("name", ["inferno", "jet", "viridis", "gray", "gray_r"])
def test_any_bar_is_found_and_read(name, side, outline):
    found = invert(jpeg(camera_picture(name, side, outline)), (20, 40), scale="linear")
    left, top, right, bottom = BARS[side]
    assert not found.valid[top:bottom, left:right].any()
    assert found.valid.mean() > 0.92
    assert np.nanmean(np.abs(found.temperature - (20 + 20 * LEVEL))) < 0.2


def test_a_cameras_bar_is_taken_as_linear_in_radiance():
    low, high = 1 / np.expm1(1430 / np.array([293.15, 393.15]))
    true = 1430 / np.log(1 + 1 / (low + LEVEL * (high - low))) - 273.15
    assert np.nanmax(np.abs(invert(camera_picture(outline=128), (20, 120)).temperature - true)) < 1


@pytest.mark.parametrize("name", ["inferno", "jet", "gray"])
def test_overlays_are_masked_and_filled(name):
    pixels, drawn = annotate(camera_picture(name))
    found = invert(jpeg(pixels), (20, 40), scale="linear")
    assert found.valid[drawn].mean() < 0.02
    assert found.valid.mean() > 0.82
    filled = inpaint(found)
    assert np.array_equal(filled.valid, found.valid)
    assert np.sqrt(np.mean((filled.temperature - (20 + 20 * LEVEL)) ** 2)) < 0.5


@pytest.mark.parametrize("palette", PALETTES)
@pytest.mark.parametrize("shape", [(240, 320), (61, 83)])
def test_our_pictures_survive_jpeg(palette, shape):
    frame = Thermogram(20 + 20 * LEVEL[: shape[0], : shape[1]])
    found = invert(jpeg(render(frame, palette, (20, 40))), (20, 40))
    assert found.shape == shape
    assert found.valid.mean() > 0.95
    assert np.nanmean(np.abs(found.temperature - frame.temperature)) < 0.15


@pytest.mark.parametrize("damage", [np.asarray, jpeg])
def test_notes_on_our_pictures_are_masked(damage):
    pixels, drawn = annotate(render(Thermogram(20 + 20 * LEVEL), "rainbow", (20, 40)))
    assert invert(damage(pixels), (20, 40)).valid[drawn[:, :320]].mean() < 0.02


# JPEG halves the resolution of hue, so in jet the narrowest spot has no colour of the palette left.
@pytest.mark.parametrize(
    ("name", "width"), [*itertools.product(["inferno", "hot", "gray"], [1.5, 3, 6]), ("jet", 3), ("jet", 6)]
)
def test_a_small_hot_spot_is_no_overlay(name, width):
    level = 0.2 + 0.78 * np.exp(-((X - 100) ** 2 + (Y - 90) ** 2) / (2 * width**2))
    found = invert(jpeg(camera_picture(name, outline=128, level=level), 92), (20, 40), scale="linear")
    assert found.temperature[90, 100] > 37


@pytest.mark.parametrize("name", ["hot", "gray"])
def test_white_icons_are_masked_and_white_hot_spots_are_not(name):
    spots = [(60, 18), (200, 170)]
    level = 0.2 + 0.05 * LEVEL + sum(4 * np.exp(-((X - x) ** 2 + (Y - y) ** 2) / 12) for x, y in spots)
    image = Image.fromarray(camera_picture(name, outline=255, level=level))
    draw = ImageDraw.Draw(image)
    draw.rectangle((220, 8, 256, 28), outline="white")
    draw.rectangle((223, 11, 247, 25), "white")
    draw.polygon([(4, 120), (22, 104), (22, 114), (49, 114), (49, 126), (22, 126), (22, 136)], "white")
    found = findings(invert(jpeg(np.array(image)), (20, 60)))
    assert np.abs(np.subtract(sorted((one.x, one.y) for one in found), spots)).max() <= 4


@pytest.mark.parametrize(("name", "blur"), [("hot", 0.8), ("gray", 1.2)])
def test_a_saturated_part_in_mid_scene_is_no_icon(name, blur):
    part = ((abs(X - 150) < 16) & (abs(Y - 110) < 3)) | ((abs(X - 163) < 3) & (abs(Y - 117) < 9))
    level = 0.2 + 1.4 * ndimage.gaussian_filter(1.0 * part, blur)
    (found,) = findings(invert(jpeg(camera_picture(name, outline=255, level=level)), (20, 60)))
    assert found.clipped and part[found.y, found.x]


@pytest.mark.parametrize("name", ["hot", "gray"])
def test_a_sharp_spot_far_above_the_scale_is_no_ink(name):
    level = 0.2 + 4 * ndimage.gaussian_filter(1.0 * (np.hypot(X - 150, Y - 110) < 5), 0.5)
    (found,) = findings(invert(jpeg(camera_picture(name, outline=255, level=level)), (20, 60)))
    assert found.clipped and np.hypot(found.x - 150, found.y - 110) < 7


def test_a_hot_cell_of_a_solar_array_is_no_visible_edge():
    cells = 0.3 + 0.22 * ((X % 12 > 1) & (Y % 18 > 1)) + 0.42 * ((abs(X - 163) < 2) & (abs(Y - 118) < 3))
    level = ndimage.gaussian_filter(cells, 0.7)
    assert not find_visible_edges(camera_picture("hot", level=level), level)[118, 163]


def test_visible_edges_are_no_hot_spots(real_data, ocr):
    found = invert(load_picture(path := real_data / "pairs/e5xt/FLIR0053.jpg"), (30.9, 37.1))
    true = ndimage.maximum_filter(truth(path, found.shape, 0), 7)
    assert all(one.peak_c < true[one.y, one.x] + 2 for one in findings(found))


def test_saturated_pixels_are_invalid_and_hold_the_limit():
    true = 20 + 20 * LEVEL
    found = invert(render(Thermogram(true), range=(25, 33)), (25, 33))
    assert (found.temperature[true > 33] == 33).all() and (found.temperature[true < 25] == 25).all()
    assert not found.valid[(true > 33) | (true < 25)].any()
    assert "may be hotter than 33 °C" in found.notes[-1]


def test_a_matrix_has_no_value_beyond_the_scale(tmp_path):
    true = 20 + 20 * LEVEL
    write(invert(render(Thermogram(true), range=(25, 33)), (25, 33)), tmp_path / "a.npy")
    assert np.isnan(np.load(tmp_path / "a.npy")[(true > 33) | (true < 25)]).all()


@pytest.mark.parametrize("name", ["gray", "inferno", "jet"])
def test_ripple_on_a_wide_scale_is_no_spot(name):
    level = 0.05 + np.random.default_rng(0).normal(0, 0.002, X.shape)
    spot = 0.15 * np.exp(-((X - 100) ** 2 + (Y - 90) ** 2) / 50)
    for scene, places in ((level, 0), (level + spot, 1)):
        pixels = jpeg(annotate(camera_picture(name, outline=128, level=scene))[0], 75)
        found = invert(pixels, (0, 500), scale="linear")
        assert [np.hypot(f.x - 100, f.y - 90) < 4 for f in findings(found)] == [True] * places
    assert len(findings(found, Criteria(ambient=25))) == 1


@pytest.mark.parametrize("name", ["inferno", "gray", "jet"])
def test_a_small_spot_beside_text_is_found(name):
    level = 0.2 + 0.75 * np.exp(-((X - 101) ** 2 + (Y - 91) ** 2) / (2 * 1.6**2))
    image = Image.fromarray(camera_picture(name, outline=128, level=level))
    font = ImageFont.load_default(13)
    ImageDraw.Draw(image).text((104, 84), "Sp1 31.4", "white", font, stroke_width=1, stroke_fill=0)
    worst = findings(invert(jpeg(np.array(image)), (20, 70), scale="linear"))[0]
    assert np.hypot(worst.x - 101, worst.y - 91) < 2 and worst.peak_c > 55


def test_a_strip_of_a_real_scene_is_no_bar(real_data):
    for name in ("facade/22-19-06-615-radiometric.tiff", "more-cameras/IMG_ROI.bmp"):
        celsius = read(real_data / name).temperature
        level = np.interp(celsius, np.percentile(celsius, [1, 99]), [0, 1])
        assert find_bar(jpeg(camera_picture("jet", None, level=level), 88)) is None


def test_a_real_peak_in_the_bar_s_ringing_is_clipped(real_data):
    assert findings(invert(real_data / "pairs/c3x/FLIR2191.jpg", (14.7, 300), ocr=False))[0].clipped


def test_a_given_bar_is_used_and_a_file_is_named(tmp_path):
    path = tmp_path / "picture.png"
    Image.fromarray(camera_picture()).save(path)
    found = invert(path, (20, 40), bar=BARS["right"], scale="linear")
    assert found.source == str(path)
    assert np.nanmax(np.abs(found.temperature - (20 + 20 * LEVEL))) < 0.2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"range": None}, "without a range"),
        ({"range": (40, 20)}, "low to high"),
        ({"range": (20, 20)}, "low to high"),
        ({"range": (20, np.nan)}, "finite"),
        ({"range": (-300, 20)}, "absolute zero"),
        ({"range": (1, 2, 3)}, "two temperatures"),
        ({"scale": "log"}, "scale must be"),
        ({"bar": (300, 0, 330, 100)}, "within 320 x 240"),
        ({"bar": (0, 0, 1, 3)}, "one colour"),
        ({"bar": BARS["right"], "palette": "iron"}, "not both"),
        ({"picture": camera_picture(side=None)}, "no scale bar"),
        ({"picture": camera_picture("gray", side=None)}, "no scale bar"),
        ({"picture": np.zeros((3, 2), np.uint8)}, "no scale bar"),
        ({"picture": camera_picture("viridis", side=None), "palette": "iron"}, "not in the colours"),
        ({"picture": LEVEL}, "8-bit"),
        ({"picture": __file__}, "cannot be read as a picture"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        invert(**{"picture": camera_picture(), "range": (20, 40)} | arguments)


def test_inpainting_restores_a_plane_and_needs_something_to_start_from():
    plane = 20 + 0.1 * X - 0.05 * Y
    holes = ndimage.binary_dilation((X % 50 == 25) & (Y % 60 == 30), iterations=12)
    assert np.abs(inpaint(Thermogram(np.where(holes, np.nan, plane))).temperature - plane).max() < 0.05
    with pytest.raises(InputError, match="no temperature"):
        inpaint(Thermogram(np.full((3, 3), np.nan)))


def test_a_real_sky_below_the_scale_is_invalid(real_data):
    found = invert(real_data / "cameras" / "Thermographie_photovoltaique.jpg", (-5.5, 12.6))
    assert found.valid[100:500, 620:700].mean() < 0.05


def test_real_frames_match_their_radiometric_data(real_data):
    figures = score(real_data, "pcb")
    assert figures["refused"] == 0
    assert figures["off_overlays_mae_k"] <= 0.3
    assert figures["overlay_share"] + figures["saturated_share"] < 0.15
    assert figures["top_findings_5_k_too_hot"] == 0
    assert figures["findings_5_k_too_hot"] <= 0.08 * figures["findings"]


def test_a_real_peak_above_the_scale_is_clipped(real_data):
    found = invert(real_data / "pcb" / "IR_6357.jpg", PRINTED["pcb"][8])  # 99 °C on a scale to 90
    top = findings(found)[0]
    assert top.clipped and top.peak_c == 90


def test_blended_hues_at_a_steep_edge_are_no_hot_spots():
    level = 0.12 + 0.58 * ndimage.gaussian_filter(1.0 * (np.sin(X / 19 + Y / 60) * np.cos(Y / 17) > 0.4), 1)
    found = invert(jpeg(colours("rainbow")[np.rint(511 * level).astype(int)]), (0, 100), palette="rainbow")
    assert np.nanmax(found.temperature) < 85
    assert found.valid.mean() > 0.9


@pytest.mark.parametrize("hot", [1, 0.25])
def test_only_thin_hot_patches_beside_an_overlay_are_fringes(hot):
    level, overlays = np.full((60, 60), 0.2), np.zeros((60, 60), bool)
    overlays[20:30, 5:55] = True
    level[19, 10:16] = level[30:40, 30:40] = level[50, 10:16] = hot
    assert np.argwhere(find_fringes(level, overlays)).tolist() == [[19, x] for x in range(10, 16)]


@pytest.mark.parametrize(
    ("name", "box"),
    [
        ("cameras/200_deg_neutral.jpg", (51, 225, 189, 233)),
        ("cameras/ax8.jpg", (626, 30, 634, 450)),
        ("cameras/state_grid.jpg", (610, 82, 630, 406)),
        ("pairs/c3x/FLIR2185.jpg", (20, 62, 28, 416)),
        ("pairs/e5xt/FLIR0039.jpg", (306, 30, 314, 210)),
        ("transformers/T1_faulty_013.jpg", (20, 160, 28, 554)),
        ("cameras/DJI_XT2.jpg", None),
        ("cameras/M3T_DJI_0001_R.JPG", None),
        ("pairs/e5xt/FLIR0059.jpg", None),  # an alarm colour covers the whole bar
    ],
)
def test_real_bars(real_data, name, box):
    found = find_bar(load_picture(real_data / name))
    assert found is None if box is None else found == pytest.approx(box, abs=3)
