"""Temperatures from the colours of a picture and the limits of its scale."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from thermojax.errors import InputError
from thermojax.imaging.pictures import text
from thermojax.imaging.pictures.curve import (
    BROAD,
    LEVELS,
    LIMIT_STD,
    PARTIAL,
    Curve,
    Evidence,
    Maker,
    infer_curve,
    known_curve,
    rounding_step,
)
from thermojax.imaging.pictures.labels import Labels, UnreadError, interpolated, read_labels
from thermojax.imaging.pictures.overlays import (
    FOREIGN,
    find_fringes,
    find_icons,
    find_labels,
    find_letters,
    find_overlays,
    find_summits,
    find_visible_edges,
    small_marks,
)
from thermojax.imaging.pictures.palettes import (
    INVALID,
    Range,
    Scale,
    check_range,
    colours,
    from_level,
    luma_chroma,
    match,
    rematch,
    resample,
    resolve_ends,
)
from thermojax.imaging.pictures.pixels import Picture, from_nearest, load_picture
from thermojax.imaging.pictures.readings import Spot, corner_reading, find_spots, maxima
from thermojax.imaging.pictures.rendering import margin_bar, split_margin
from thermojax.imaging.pictures.scale_bar import BarBox, find_bar, find_ticks, read_bar, without_ticks
from thermojax.imaging.pictures.scene import find_page, find_photograph
from thermojax.imaging.thermogram import Thermogram

OTHER_LIMITS = "The picture shows other limits"
_OTHER_MAKERS = "JENOPTIK|InfraTec|testo|FLUKE|HIKMICRO|UNI-T|optris|Guide|Seek|Workswell"
_RIPPLE, _RINGING = 5, 20  # of 255 in brightness: JPEG's crest to trough on a flat area, and beside a stroke
_FLAT = 16  # a clipped area is of one colour to within this, in each channel
_PLATE = 40  # the grey of a usual label's plate


class NoLimitsError(InputError):
    """No range was given, and none can be read from the picture."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause


class InvertedPicture(NamedTuple):
    """An inverted picture, with the palette and matches that it came from.

    `thermogram` and `temperatures` are nominal: they take the bar as linear in `scale` between its limits.
    `corrected` moves such values onto the `curve` that the picture shows.
    """

    thermogram: Thermogram
    rgb: np.ndarray  # the picture, less any margin of ours
    table: np.ndarray  # the palette, from cold to hot
    temperatures: np.ndarray  # °C of each entry of the palette
    entry: np.ndarray  # each pixel's place in the palette, on overlays too
    bar: BarBox | None
    scale: Scale
    ours: bool  # `render` made it
    lossless: bool
    limits: tuple[float, float]
    bounds: tuple[float, float]  # °C that what is below the scale is under, and what is above it is over
    curve: Curve
    outside: np.ndarray  # the page or the photograph around the scene
    peaks: np.ndarray  # the °C printed for each marked maximum, at its marker; NaN elsewhere
    evidence: Evidence | None  # what the curve was inferred from, if it had to be

    def corrected(self, nominal: np.ndarray) -> np.ndarray:
        """On the curve, and with the printed maxima, whose own colours their markers hide."""
        return np.where(np.isnan(self.peaks), self.on_curve(nominal), self.peaks)

    def on_curve(self, nominal: np.ndarray) -> np.ndarray:
        temperature = nominal + self.along(nominal, self.curve.temperatures - self._nominal)
        return np.minimum(temperature, self.limits[1]) if self.curve.ceiling else temperature

    def uncorrected(self, temperature: np.ndarray) -> np.ndarray:
        """From the curve back to the nominal scale."""
        curve = self.curve.temperatures
        return temperature - np.interp(temperature, curve, curve - self._nominal).astype(np.float32)

    def along(self, nominal: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`values`, which has one for each of the curve's levels, at these nominal temperatures."""
        return np.interp(nominal, self._nominal, values).astype(np.float32)

    def ripple(self, nominal: bool = False) -> np.ndarray:
        """The rise in K that quantisation, JPEG and stray ink alone could give each pixel."""
        points, hidden = luma_chroma(self.table), np.isnan(self.thermogram.temperature)
        path = _path(self.table)
        place, damage = path.take(self.entry), 1.5
        if not self.lossless:
            misfit = np.linalg.norm(luma_chroma(self.rgb) - points.take(self.entry, axis=0), axis=2)
            ringing = ndimage.maximum_filter(hidden & ~self.outside, 17)  # it fills JPEG's blocks of 8 pixels
            thin = ndimage.white_tophat(np.where(hidden, path[-1], place), 2)  # no lens draws so fine a line
            blends = ndimage.maximum_filter(np.where(hidden, 0, misfit), 3)
            stray = np.maximum(3 * blends, thin) * ~find_summits(
                self.entry / np.float32(len(points)), ~hidden
            )
            damage = _RIPPLE + _RINGING * ringing + stray
        celsius = self.temperatures if nominal else self.on_curve(self.temperatures)
        # Below the foot of the palette, it goes on as it began.
        slope = (np.interp(_RINGING, path, celsius) - celsius[0]) / _RINGING
        least = np.interp(place - damage, path, celsius) + slope * np.minimum(place - damage, 0)
        return (celsius.take(self.entry) - least).astype(np.float32)

    @property
    def _nominal(self) -> np.ndarray:
        return from_level(LEVELS, self.limits, self.scale)


def invert(
    picture: Picture,
    range: Range | None = None,
    source: str = "",
    *,
    bar: Sequence[int] | None = None,
    palette: str | None = None,
    scale: Scale | None = None,
    ocr: bool = True,
) -> Thermogram:
    """Estimate temperatures from the colours of a picture and its scale bar.

    Args:
        picture: A file's path, a Pillow image or a uint8 array.
        range: The °C at the two ends of the scale bar, the lower first. By default they are read from the
            picture, which needs the extra `ocr`.
        source: What messages call the picture. By default, its path.
        bar: The bar's (left, top, right, bottom) in pixels. By default it is searched for. Its hot end is the
            top or the right.
        palette: One of `PALETTES`, in place of a bar.
        scale: Whether the bar is linear in "radiance", or "linear" in °C as `PALETTES` are. By default its
            curve is inferred from the picture's ticks, printed readings and histogram.
        ocr: Whether to read the picture's text, if the extra `ocr` is installed.

    Returns:
        A frame of the picture's size, less any margin that `render` added. Overlays, and a page or photograph
        around the scene, are invalid and NaN. Saturated pixels are invalid, and hold the limit that they
        reach or pass.
    """
    found = read_colours(picture, range, source, bar=bar, palette=palette, scale=scale, ocr=ocr)
    nominal, printed = found.thermogram, np.isfinite(found.peaks)
    return nominal.replace(
        temperature=found.corrected(nominal.temperature),
        valid=nominal.valid | printed,
        ripple=np.where(printed, 0, found.ripple()),
    )


def read_colours(
    picture: Picture,
    range: Range | None = None,
    source: str = "",
    *,
    bar: Sequence[int] | None = None,
    palette: str | None = None,
    scale: Scale | None = None,
    ocr: bool = True,
) -> InvertedPicture:
    """As `invert`, with the intermediate results that reconstruction refines."""
    if isinstance(picture, str | os.PathLike):
        source = source or os.fspath(picture)
    name = source or "picture"
    typed = None if range is None else check_range(range, name)
    if bar is not None and palette is not None:
        raise InputError(f"{name}: give bar or palette, not both")
    whole = rgb = load_picture(picture, name)
    if ours := split_margin(rgb) if bar is None else None:
        rgb, palette = ours[0], palette or ours[1]
    if typed is None and (palette and not ours):
        raise _no_limits(name, "")
    lines: list[text.Line] | None = None
    labels, chosen = None, bar is not None
    if typed is None:
        box = (
            margin_bar(whole.shape, rgb.shape)
            if ours
            else find_bar(rgb)
            if bar is None
            else _check_box(bar, rgb.shape, name)
        )
        lines, labels = _printed(whole, box, name, ocr)
        bar = None if ours else box
    box, table = (None, colours(palette)) if palette else _bar_and_palette(rgb, bar, name)
    limits = labels.limits if labels else check_range(typed)
    step = labels.step if labels else rounding_step(limits)
    notes: list[str] = []
    if box and not scale and lines is None and ocr and text.installed():
        lines = text.find_text(without_ticks(rgb, box))
        labels = _compared(rgb, box, lines, limits, notes)
    if labels and labels.inverted:
        table = table[::-1]

    index, distance = match(rgb, table)
    page = find_page(rgb, distance, box, name, chosen) if box else None
    outside = page if page is not None or not box else find_photograph(rgb, distance, box)
    if outside is not None:
        notes.append(f"The {'photograph' if page is None else 'page'} around the scene is not read.")
    outside = np.zeros(index.shape, bool) if outside is None else outside
    unexplained = (distance[::2, ::2] > FOREIGN) & (rgb[::2, ::2] != INVALID).any(axis=2)
    if not ours and unexplained[~outside[::2, ::2]].mean() > 0.6:
        origin = f"the bar at {tuple(box)}" if box else f"the {palette} palette"
        raise InputError(f"{name}: most of the picture is not in the colours of {origin}")
    # A lossless rendering needs no edge detection: its overlays are just the colours not in the palette.
    foreign = distance > 0.01
    lossless = palette and (foreign & (distance < FOREIGN)).sum() <= 0.1 * (~foreign).sum()
    overlays = foreign if lossless else outside | find_overlays(*_within(outside, rgb, distance), box)
    if box and lines and (plates := find_labels(rgb, lines) & ~outside).any():
        overlays, rgb = overlays | plates, np.where(plates[..., None], np.uint8(_PLATE), rgb)
        index, distance = match(rgb, table)

    levels = np.linspace(0, 1, len(table))
    if lossless:
        cold, hot = (table == table[0]).all(axis=1), (table == table[-1]).all(axis=1)
    else:
        index = resolve_ends(table, rematch(rgb, table, index, distance, overlays), overlays)
        level = index / np.float32(len(table) - 1)
        icons, cores = find_icons(rgb, level, distance, overlays)
        overlays |= find_letters(level, overlays, lines or ())
        if not ours:
            if (solid := np.argwhere(icons & ~overlays)).size:
                place = tuple(solid[0, ::-1].tolist())
                notes.append(f"White shapes with sharp edges, such as that at {place}, are taken as icons.")
            overlays |= icons
        overlays |= find_fringes(level, overlays)
        if _is_flir(lines or ()) and not outside.any() and (edges := find_visible_edges(rgb, level)).any():
            notes.append("Thin bright lines are taken as visible-light edges (MSX), and are not read.")
            overlays |= edges
        overlays &= ~find_summits(level, overlays & ~outside)
        if box:
            cores[box.slices(4)] = False
        overlays &= outside | ~cores
        counts = np.bincount(index[~overlays], minlength=len(table))
        cold, hot = _clipped(table, counts), _clipped(table[::-1], counts[::-1])[::-1]
        if box and np.median(distance[::3, ::3][~outside[::3, ::3]]) > 1:
            # JPEG mixes the hue of the bar's last two pixels with what lies beyond, so the true top colour
            # is matched that far short of the end.
            hot |= levels >= 1 - min(2 / box.length, 0.02)
        # What is above the scale piles up on one colour, which ringing may move a little way down the bar.
        pile = len(counts) - 5 + int(counts[-5:].argmax())
        if box and counts[pile] > 30 + 4 * np.median(counts[-24:]):
            hot[pile:] = True
    levels[cold], levels[hot] = 0, 1

    nominal = scale or ("linear" if palette or page is not None else "radiance")
    spots: list[Spot] = []
    evidence = None
    if box is None or scale:
        exact = ours or lossless
        curve = known_curve(limits, nominal, 0 if exact else max(step / 12**0.5, LIMIT_STD if box else 0))
    else:
        level = np.where(distance > FOREIGN, np.nan, levels.astype(np.float32).take(index))
        if lines and labels:  # without the labels, the readings' unit is not known
            spots = find_spots(rgb, level, overlays, lines, labels.unit)
        if page is not None or (labels and len(labels.temperatures) > 2):
            curve = _drawn_curve(limits, labels, find_ticks(rgb, box)[1], box.length, name)
        else:
            evidence = _evidence(rgb, np.where(overlays, np.nan, level), limits, step, lines, labels, spots)
            curve = infer_curve(evidence)
    if box and not curve.ceiling:
        curve = _with_bar_error(
            curve, table, max(float(np.median(distance[~overlays][::7])), 0.5), box.length
        )
    foot = rgb[cold.take(index) & ~overlays]
    if len(foot) > 0.05 * index.size and np.ptp(np.percentile(foot, [25, 75], axis=0), axis=0).max() > _FLAT:
        curve = Curve(curve.temperatures, np.hypot(curve.std, (limits[1] - limits[0]) / 4), PARTIAL)
        evidence = None
    temperatures = from_level(levels, limits, nominal).astype(np.float32)
    temperature = temperatures.take(index)
    temperature[overlays] = np.nan

    notes.insert(
        0,
        f"Temperatures are estimated from colours, on a scale from {limits[0]:g} to {limits[1]:g} °C "
        f"taken as {curve.form}.",
    )
    if box and not scale:
        worst, doubt = int(curve.std.argmax()), f"{1.645 * curve.std.max():.1f} K (90%)"
        note = f"That is uncertain by up to {doubt}, at {curve.temperatures[worst]:z.0f} °C."
        if evidence and evidence.maker == "unread" and evidence.counts[0] > BROAD * evidence.counts.sum():
            note = (
                f"{text.ROUGH}, uncertain by up to {doubt}: the scale may be stretched, which only the "
                f"picture's text can show. Use OCR ({text.INSTALL}), or give --bar-scale."
            )
        notes.insert(1, note)
    if labels and typed is None:
        unit = {None: ", which shows no unit, as °C", "C": "", "F": " in °F", "K": " in kelvin"}[labels.unit]
        notes.append(f"The limits were read from the picture{unit}.")
    if box:
        notes.append(f"The palette was read from the bar at (left, top, right, bottom) = {tuple(box)}.")
    if not lossless and (marks := small_marks(overlays, distance)):
        notes.append(
            f"Small marks are not read, such as that at {marks[0]}: {len(marks):,} in all. Each is an "
            "overlay, or a spot too small for JPEG to keep its colour."
        )
    # The bounds of what is clipped: the first and last colours that can be told from the ends.
    inner = np.array([cold.sum() + 1, len(hot) - 2 - hot.sum()]) / (len(table) - 1)
    bounds = np.interp(inner, LEVELS, curve.temperatures) + np.interp(inner, LEVELS, curve.std) * [
        1.645,
        -1.645,
    ]
    if (too_cold := len(foot) / index.size) > 0.01 and not curve.bounded:
        notes.append(
            f"{too_cold:.0%} of the picture is at the foot of the scale: anything below {bounds[0]:z.1f} °C."
        )
    if (too_hot := (hot.take(index) & ~overlays).sum()) > 0:
        top = round(float(curve.temperatures[-1]), 1)
        notes.append(f"{too_hot:,} pixels are at the top of the scale, and may be hotter than {top:g} °C.")
    if luma_chroma(table[0] - table[-1].astype(float))[0] > 100:
        notes.append("The bar's dark end is taken as hot. If the picture was rotated, turn it upright first.")
    thermogram = Thermogram(temperature, ~(cold | hot).take(index), source, "picture", notes=tuple(notes))
    return InvertedPicture(
        thermogram,
        rgb,
        table,
        temperatures,
        index,
        box,
        nominal,
        bool(ours),
        bool(lossless),
        limits,
        (float(bounds[0]), float(bounds[1])),
        curve,
        outside,
        _peaks(spots, index.shape, limits),
        evidence,
    )


def _path(table: np.ndarray) -> np.ndarray:
    """The distance in colour along a palette. Damage has one size there, however many kelvin that is."""
    points = ndimage.gaussian_filter1d(luma_chroma(table), 2, axis=0)
    return np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()].astype(np.float32)


def _with_bar_error(curve: Curve, table: np.ndarray, shift: float, length: int) -> Curve:
    """JPEG gives a narrow bar and a broad area colours that differ by `shift`, and blurs the bar's ends."""
    path = _path(table)
    levels = np.interp(path + shift, path, LEVELS) - np.interp(path - shift, path, LEVELS)
    slope = np.gradient(ndimage.gaussian_filter1d(curve.temperatures, 2, mode="nearest"), LEVELS)
    return curve._replace(std=np.maximum(curve.std, slope * np.hypot(levels / 2, 0.5 / length)))


def _peaks(spots: Sequence[Spot], shape: tuple[int, ...], limits: tuple[float, float]) -> np.ndarray:
    """Each printed maximum in the middle of its marker. One off the scale may have been misread."""
    peaks = np.full(shape, np.nan, np.float32)
    for spot in spots:
        if spot.marker and limits[0] < spot.celsius < limits[1] + 0.06:
            x, y = map(int, spot.marker)
            peaks[y - 1 : y + 2, x - 1 : x + 2] = spot.celsius
    return peaks


def _no_limits(name: str, cause: str) -> NoLimitsError:
    return NoLimitsError(
        f"{name}: colours are not temperatures without a range{cause and f', and {cause}'}; "
        "give the limits printed on the scale bar, in °C (--range LO HI)",
        cause,
    )


def _printed(rgb: np.ndarray, bar: BarBox | None, name: str, ocr: bool) -> tuple[list[text.Line], Labels]:
    """The picture's text and its bar's labels, or the reason why the limits must be typed."""
    if not ocr:
        raise _no_limits(name, "")
    if bar is None:
        raise _no_limits(name, "no scale bar was found")
    if not text.installed():
        raise _no_limits(name, f"reading its printed limits needs OCR: {text.INSTALL}")
    lines = text.find_text(without_ticks(rgb, bar))
    try:
        return lines, read_labels(rgb, bar, lines)
    except UnreadError as error:
        raise _no_limits(name, f"the limits of the bar at {tuple(bar)} cannot be read: {error}") from None


def _compared(
    rgb: np.ndarray, bar: BarBox, lines: list[text.Line], limits: Range, notes: list[str]
) -> Labels | None:
    """The bar's labels if they are the typed limits. If they surely are not, `notes` is told."""
    for check in (False, True):
        try:
            labels = read_labels(rgb, bar, lines, check=check)
        except UnreadError:
            continue
        if np.allclose(labels.limits, limits, 0, 0.06 + 0.02 * (limits[1] - limits[0])):
            return labels
        if check:
            notes.append("{}: {:.1f} to {:.1f} °C.".format(OTHER_LIMITS, *labels.limits))
            if len(labels.temperatures) > 2:  # ticks still show the curve, and which end is hot
                return labels
    return None


def _drawn_curve(limits: Range, labels: Labels | None, marks: np.ndarray, length: int, name: str) -> Curve:
    """The curve of a bar that has ticks, or else stands on a figure's page. `marks` are the ticks' levels."""
    span, gaps = limits[1] - limits[0], np.diff(marks) * length
    linear, radiance = (from_level(LEVELS, limits, scale) for scale in ("linear", "radiance"))
    if labels and len(labels.temperatures) > 2:
        shape, form, error = labels.temperatures, "its ticks show it", 0.2
    elif gaps.size and not _even(gaps):
        # Gaps that change steadily are equal steps on a curved scale. Others are ticks at chosen values.
        shape, form, error = interpolated(marks, np.arange(len(marks))), "its uneven ticks show it", 0.4
        changes = np.diff(np.log(gaps))
        if (np.abs(changes) > 0.1).sum() > 5 and np.abs(changes).max() > np.log(3):  # as over decades
            raise InputError(
                f"{name}: the ticks of its scale bar are too uneven to give the temperatures between them; "
                "if it is linear, give --bar-scale linear"
            )
        if len(gaps) < 4 or np.abs(changes).max() > np.log(1.8) or min(changes.max(), -changes.min()) > 0.05:
            bent = limits[0] + span * (shape - shape[0]) / (shape[-1] - shape[0])
            return known_curve(limits, "linear")._replace(std=np.hypot(0.004 * span, error * (bent - linear)))
    else:  # plotting programs draw it linear, but a camera's software may not
        std = np.hypot(0.004 * span, 0.4 * (radiance - linear) * (not gaps.size))
        return known_curve(limits, "linear")._replace(std=std)
    curve = limits[0] + span * (shape - shape[0]) / (shape[-1] - shape[0])
    # The less it is like either usual scale, the less is known between the ticks and beyond them.
    bend = min(np.abs(curve - usual).max() for usual in (linear, radiance))
    return Curve(curve, np.full(len(curve), np.hypot(0.004 * span, error * bend)), form)


def _even(gaps: np.ndarray) -> bool:
    """Whether ticks so many pixels apart are evenly spaced, though some faint ones may have been missed."""
    steps = np.round(gaps / gaps.min())
    return steps.max() <= 5 and np.abs(gaps - steps * gaps.sum() / steps.sum()).max() < 1.6


def _evidence(
    rgb: np.ndarray,
    level: np.ndarray,
    limits: Range,
    step: float,
    lines: list[text.Line] | None,
    labels: Labels | None,
    spots: Sequence[Spot],
) -> Evidence:
    """`level` is NaN on overlays and off the palette."""
    counts = np.histogram(level[np.isfinite(level)], len(LEVELS), (0, 1))[0]
    if lines is None:
        return Evidence(limits, step, counts, "unread")
    words = "\n".join(line.text for line in lines)
    maximum = max((top for top, _ in maxima(lines, labels.unit)), default=None) if labels else None
    maker: Maker = "unknown"
    if _is_flir(lines):
        reading = corner_reading(lines, *level.shape)  # unless it is the bar's own label
        measures = maximum is not None or (reading is not None and abs(reading - limits[1]) > 0.01)
        maker = "FLIR camera" if measures else "FLIR"
    elif re.search(_OTHER_MAKERS, words, re.IGNORECASE) or _indexed(rgb, level):
        maker = "other"
    return Evidence(limits, step, counts, maker, spots, maximum, bool(re.search(r"(?m)^~\s?-?\d", words)))


def _is_flir(lines: Sequence[text.Line]) -> bool:
    return any(re.search("FLI|LIR", line.text) for line in lines)  # the logo is hard to read


def _indexed(rgb: np.ndarray, level: np.ndarray) -> bool:
    """Whether the scene has just a few colours a level, and so was never a JPEG as FLIR's pictures are."""
    inside = (level > 0.02) & (level < 0.98)
    pixels, used = rgb[inside][::3], np.histogram(level[inside], len(LEVELS), (0, 1))[0]
    counts = np.sort(np.unique(pixels @ [1 << 16, 1 << 8, 1], return_counts=True)[1])[::-1]
    few = counts[: 5 * (used > 0.001 * used.sum()).sum()].sum() > 0.93 * counts.sum()
    return bool(few and np.ptp(pixels, axis=1).mean() > 20)  # JPEG leaves grey as it is


def _within(outside: np.ndarray, rgb: np.ndarray, distance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Colours and distances with the scene continued outwards, or its border would be an overlay."""
    if not outside.any():
        return rgb, distance
    return np.moveaxis(from_nearest(np.moveaxis(rgb, 2, 0), ~outside), 0, 2), from_nearest(distance, ~outside)


def _bar_and_palette(rgb: np.ndarray, bar: Sequence[int] | None, name: str) -> tuple[BarBox, np.ndarray]:
    box = find_bar(rgb) if bar is None else _check_box(bar, rgb.shape, name)
    if box is None:
        raise InputError(
            f"{name}: no scale bar was found, so its colours cannot be read as temperatures; "
            "give its box with --bar LEFT TOP RIGHT BOTTOM, or --bar-palette NAME for a picture that "
            "thermojax rendered (in Python, bar= or bar_palette=, which is palette= in invert)"
        )
    table = resample(read_bar(rgb, box), 256)
    if np.ptp(table, axis=0).max() < 32:
        raise InputError(f"{name}: the bar at {tuple(box)} is all of one colour")
    return box, table


def _check_box(bar: Sequence[int], shape: tuple[int, ...], name: str) -> BarBox:
    try:
        box = BarBox(*map(int, bar))
    except (TypeError, ValueError, OverflowError):
        box = BarBox(0, 0, 0, 0)
    if not (0 <= box.left < box.right <= shape[1] and 0 <= box.top < box.bottom <= shape[0]):
        raise InputError(
            f"{name}: bar must be (left, top, right, bottom) within {shape[1]} x {shape[0]} pixels, "
            f"not {bar!r}"
        )
    return box


def _clipped(table: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Which entries of a palette stand for its first colour, given how many pixels matched each."""
    points = luma_chroma(table)
    # JPEG keeps a flat grey, but shifts the colours of a narrow bar. Then a clipped area, such as the sky,
    # shows as a histogram peak on one entry just short of the end.
    grey = np.abs(points[:, 1:]).max() < 2
    mode = int(counts[: len(table) // 32].argmax())
    end = mode if not grey and counts[mode] > max(0.02 * counts.sum(), 3 * counts[:mode].sum()) else 0
    alike = np.linalg.norm(points - points[end], axis=1) <= (0.5 if grey else 1.5)
    alike[:end] = True
    return np.logical_and.accumulate(alike)
