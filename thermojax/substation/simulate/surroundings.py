"""What stands round the equipment at a varied site, and the picture that a camera makes of it."""

from cmath import rect
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from thermojax.substation.simulate import rendering
from thermojax.substation.simulate.equipment import OrientedRectangle
from thermojax.substation.simulate.rendering import NO_PART, Canvas, SceneWeather


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def either_sign(rng: np.random.Generator, low: float, high: float, warm: float = 0.6) -> float:
    return log_uniform(rng, low, high) * (1 if rng.random() < warm else -1)


def point_in(rng: np.random.Generator, frame: complex, margin: float = 0.0) -> complex:
    x, y = rng.uniform(margin, 1 - margin, 2)
    return complex(x * frame.real, y * frame.imag)


def paint_bar(canvas: Canvas, place: OrientedRectangle, rise: float) -> None:
    canvas.paint(place, lambda _, across: (place.width / 2 - np.abs(across), rise + 0 * across), NO_PART)


def paint_slab(rng: np.random.Generator, canvas: Canvas, place: OrientedRectangle, rise: float) -> None:
    """A plate, a cabinet or a tank: unevenly warm, with a second face, and perhaps a radiator's fins."""
    slope, face, corner = rng.normal(0, 1.5), rng.normal(0, 1), place.length * rng.uniform(-0.5, 0.5)
    fins, pitch = rng.uniform(0.2, 1.5) * (rng.random() < 0.35), rng.uniform(3, 12)

    def shade(along: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        other = (along > corner) * (face + fins * np.cos(2 * np.pi / pitch * along))
        return place.width / 2 - np.abs(across), rise + slope * across / place.width + other

    canvas.paint(place, shade)


def add_objects(
    rng: np.random.Generator,
    canvas: Canvas,
    up: complex,
    weather: SceneWeather,
    level: float,
    count: int,
    largest: float = 0.7,
) -> None:
    """Steelwork, cabinets and lamps, which a detector must not take for parts."""
    frame = complex(*canvas.shape[::-1])
    for _ in range(count):
        axis = up * rect(1, rng.uniform(0, np.pi) if rng.random() < 0.4 else np.pi / 2 * rng.integers(2))
        size, kind = frame.imag * log_uniform(rng, 0.04, largest), rng.random()
        place = OrientedRectangle(point_in(rng, frame), axis, size, size * rng.uniform(0.3, 1))
        if kind < 0.35:
            paint_slab(rng, canvas, place, level + either_sign(rng, 0.5, 10))
        elif kind < 0.55 and largest > 0.5:
            rendering.paint_lattice(rng, canvas, replace(place, length=4 * size + 20), weather)
        else:
            beam = replace(place, length=3 * size, width=max(size * rng.uniform(0.05, 0.25), 1))
            rendering.paint_pipe(rng, canvas, beam, weather)


def add_cladding(rng: np.random.Generator, canvas: Canvas, up: complex) -> float:
    """A hall's wall of panels in perspective, with thermal bridges at the joints. Returns its level in K."""
    rows, columns = canvas.shape
    y, x = np.indices(canvas.shape, np.float32)
    local = (x - columns / 2 + 1j * (y - rows / 2)) / (max(rows, columns) * up)
    depth = 1 - rng.uniform(0, 0.5) * local.real + rng.uniform(-0.4, 0.4) * local.imag
    side = local.imag / depth
    height = local.real / depth + rng.uniform(-0.9, 0.9) * side
    level, stains = rng.uniform(-3, 4), rendering.patchy(rng, canvas.shape)
    wall = level + stains * log_uniform(rng, 0.05, 0.5) + rng.normal(0, 1.5) * height
    for position, count in ((side, log_uniform(rng, 8, 45)), (height, log_uniform(rng, 1, 5))):
        panels = position * count + rng.random()
        index = np.rint(panels).astype(int)
        joints = np.exp(-(((panels - index) * rows / count / rng.uniform(0.6, 2)) ** 2))
        leaks = either_sign(rng, 0.15, 2.5, 0.8) * rng.exponential(1, 64)[index % 64]
        wall += joints * leaks * np.clip(1 + 0.6 * rendering.patchy(rng, canvas.shape), 0, None)
        wall += rng.normal(0, log_uniform(rng, 0.02, 0.35), 64)[np.floor(panels).astype(int) % 64]
    inside = np.minimum(rng.uniform(0.1, 1.2) - height, rng.uniform(0.05, 1.2) + side * rng.choice((-1, 1)))
    canvas.reading += np.clip(inside * rows, 0, 1) * (wall - canvas.reading)
    return level


def add_hardware(
    rng: np.random.Generator, canvas: Canvas, up: complex, weather: SceneWeather, level: float
) -> None:
    """A pole with crossarms, a girder, a drum or a clamp, and the odd pieces that are fixed to it.

    Many are as slender as an insulator and end in a collar, so that a detector must look for more than that.
    """
    frame = complex(*canvas.shape[::-1])
    width, upright = frame.imag * log_uniform(rng, 0.015, 0.3), rng.random() < 0.5
    axis = up * rect(1, rng.normal(0, 0.15) if upright else rng.uniform(-np.pi, np.pi))
    places = [OrientedRectangle(point_in(rng, frame), axis, width * log_uniform(rng, 1.5, 30), width)]
    for _ in range(round(log_uniform(rng, 2, 30))):
        host = places[rng.integers(len(places)) * (rng.random() < 0.6)]
        turn = rng.choice((0, np.pi / 2, rng.uniform(0, np.pi))) + rng.normal(0, 0.1)
        thickness = max(host.width * log_uniform(rng, 0.12, 1.3), 1)
        length, axis = thickness * log_uniform(rng, 0.8, 12), host.axis * rect(1, turn)
        centre = host.at(rng.random()) + axis * length * rng.uniform(-0.5, 0.5)
        places.append(OrientedRectangle(centre, axis, length, thickness))
    level, spread = level + either_sign(rng, 0.3, 8), log_uniform(rng, 0.1, 3)
    for place in places:
        _paint_solid(rng, canvas, place, weather, level + spread * rng.laplace())


def _paint_solid(
    rng: np.random.Generator, canvas: Canvas, place: OrientedRectangle, weather: SceneWeather, rise: float
) -> None:
    """A tapered, mottled body, round or flat, with ends from square to elliptical."""
    taper, power, reflectance = rng.normal(0, 0.15), log_uniform(rng, 2, 60), rng.uniform(0, 0.15)
    rounded, mottling = rng.random() < 0.6, log_uniform(rng, 0.02, 0.4)
    waves, phases = rng.normal(0, 4 / place.width, (2, 5)), rng.uniform(0, 2 * np.pi, 5)

    def shade(along: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = np.clip(2 * along / place.length, -1, 1)
        edge = place.width / 2 * np.sqrt(1 - np.abs(x) ** power) * (1 + taper * x) / (1 + abs(taper))
        own = rise + mottling * np.cos(np.column_stack([along, across]) @ waves + phases).sum(1)
        return edge - np.abs(across), weather.reading(own, rounded * across / (edge + 0.5), reflectance)

    canvas.paint(place, shade)


def add_shadow(rng: np.random.Generator, canvas: Canvas, start: complex, end: complex, width: float) -> None:
    """A soft, cooler stripe on what is painted so far."""
    y, x = np.indices(canvas.shape, np.float32)
    local = (x + 1j * y - start) / (end - start)
    distance = np.abs(local - np.clip(local.real, 0, 1)) * abs(end - start)
    canvas.reading -= log_uniform(rng, 0.4, 5) * np.exp(-(((2 * distance / width) ** 2) ** rng.uniform(1, 3)))


def weathered(rng: np.random.Generator, reading: np.ndarray) -> np.ndarray:
    """With blotches of several sizes, as dirt, paint and an uncorrected sensor leave them."""
    for cells in (6, 24, 80):
        blotches = Image.fromarray(rng.standard_normal((cells, cells), np.float32))
        blotches = blotches.resize(reading.shape[::-1], Image.Resampling.BICUBIC)
        reading = reading + log_uniform(rng, 0.05, 1.2) / cells**0.5 * np.asarray(blotches)
    return reading


def as_picture(rng: np.random.Generator, frame: np.ndarray) -> np.ndarray:
    """A screenshot's lightness: a span that may saturate, a palette's curve, text, markers and a bar."""
    low, high = np.percentile(frame, (log_uniform(rng, 0.1, 20), 100 - log_uniform(rng, 0.02, 3)))
    margin = rng.uniform(0, 4, 2) * (rng.random() < 0.5)
    levels = np.clip((frame - low + margin[0]) / (high - low + margin.sum()), 0, 1) ** log_uniform(
        rng, 0.6, 1.6
    )
    if rng.random() < 0.25:  # partly equalised
        ranks = np.interp(frame, np.quantile(frame[::4, ::4], knots := np.linspace(0, 1, 17)), knots)
        levels += rng.uniform(0.1, 0.7) * (ranks - levels)
    picture = Image.fromarray(np.uint8(255 * levels))
    if rng.random() < 0.5:  # a camera's detail enhancement
        picture = picture.filter(ImageFilter.UnsharpMask(rng.uniform(0.7, 3), int(rng.integers(30, 200)), 0))
    draw, (columns, rows) = ImageDraw.Draw(picture), picture.size
    font, ink = ImageFont.load_default(rows * rng.uniform(0.03, 0.06)), int(rng.choice((0, 200, 255)))
    for x, y in ((0.01, 0.01), (0.01, 0.06), (0.01, 0.93), (0.85, 0.02), (0.85, 0.92), rng.random(2)):
        if rng.random() < 0.6:
            text = f"{rng.choice(('Max', 'Min', 'Sp1', 'Dist 10.0 Trefl', ''))} {rng.uniform(-20, 90):.1f}"
            draw.text((x * columns, y * rows), text, ink, font)
    for x, y in rng.random((rng.integers(4), 2)) * picture.size:
        draw.line([x - rows / 40, y, x + rows / 40, y, x, y, x, y - rows / 40, x, y + rows / 40], ink)
    bar = (
        Image.linear_gradient("L")
        .rotate(180)
        .resize((int(columns * rng.uniform(0.02, 0.05)), int(0.78 * rows)))
    )
    picture.paste(bar, (int(columns * rng.choice((0.02, 0.9, 0.94))), int(0.11 * rows)))
    return np.asarray(picture, np.float32)
