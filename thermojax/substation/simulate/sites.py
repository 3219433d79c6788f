"""Widely varied scenes for training a detector. They have boxes, but no ground truth for a diagnosis."""

from cmath import rect
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import ndimage

from thermojax.imaging.boxes.labels import Labels
from thermojax.imaging.camera import frame_shape, generator
from thermojax.substation.simulate import rendering
from thermojax.substation.simulate.equipment import (
    BUSHING,
    COUPLER,
    EQUIPMENT,
    FLANGE,
    FRACTIONS,
    PIPE,
    RING,
    TANK,
    OrientedRectangle,
    Piece,
    draw_equipment,
)
from thermojax.substation.simulate.rendering import Canvas, EquipmentDesign, SceneWeather
from thermojax.substation.simulate.scene import SIDES, SIZE, part_labels, through_camera, visible_parts
from thermojax.substation.simulate.surroundings import (
    add_cladding,
    add_hardware,
    add_objects,
    add_shadow,
    as_picture,
    either_sign,
    log_uniform,
    paint_bar,
    paint_slab,
    point_in,
    weathered,
)

ROLLED_FRACTION = 0.25  # of scenes, which are turned through any angle
PICTURE_FRACTION = 0.45
_LEAST_SHOWING = 0.3  # of a part's centreline; one that is more hidden has no label

# Pieces that share a design and a temperature, in the order of painting.
Group = list[Piece]


def simulate_site(seed: int, size: tuple[int, int] = SIZE) -> tuple[np.ndarray, Labels]:
    """Simulate a cluttered view of wall bushings, transformer bushings, posts or stacks, at any angle.

    Args:
        seed: The random seed.
        size: (rows, columns) in pixels, each from 64 to 2048.

    Returns:
        A frame in °C, or the grey levels of a camera's picture with its overlay; and the parts' boxes.
    """
    shape, rng = frame_shape(size, SIDES), generator(seed)
    frame, weather = complex(shape[1], shape[0]), rendering.draw_weather(rng)
    roll = rng.uniform(-np.pi, np.pi) if rng.random() < ROLLED_FRACTION else rng.normal(0, 0.12)
    up = rect(1, roll - np.pi / 2)
    canvas = rendering.draw_backdrop(rng, shape, up, weather, walled=False)
    layout = rng.choice(5, p=(0.38, 0.17, 0.19, 0.12, 0.14))  # the last has no equipment
    for _ in range(rng.integers(3)):
        rendering.add_clutter(rng, canvas, up * rect(1, rng.normal(0, 0.3)), weather)
    level = rng.uniform(-1, 3)
    if layout == 0 or rng.random() < 0.2:
        level = add_cladding(rng, canvas, up)
    add_objects(rng, canvas, up, weather, level, int(rng.integers(3 if layout == 0 else 14)))
    for _ in range(rng.integers(2) if layout == 0 else rng.integers(layout == 4, 6)):
        add_hardware(rng, canvas, up, weather, level)
    groups: list[Group] = []
    if layout == 0:
        groups = _wall_bushing(rng, canvas, frame, up, level)
    elif layout == 1:
        groups = _transformer(rng, canvas, frame, up, level)
    elif layout == 2:
        groups = [_posts(rng, frame, up) for _ in range(rng.integers(1, 3))]
    elif layout == 3:
        stacks = draw_equipment(rng, EQUIPMENT[rng.integers(len(EQUIPMENT))], roll, shape)
        zoom = log_uniform(rng, 0.7, 2.2)
        groups = [[replace(p, place=p.place.moved(zoom, frame / 2 * (1 - zoom))) for p in stacks]]
    pieces = [piece for group in groups for piece in group]
    shown, first = visible_parts(pieces, shape), 0
    for group in groups:
        _paint(rng, canvas, group, first, weather, level)
        first += len(group)
    if rng.random() < 0.25:
        add_objects(rng, canvas, up, weather, level, 2, largest=0.15)
    for index, place in list(shown.items()):
        owners = canvas.owners(place.at(0) + place.axis * place.length * FRACTIONS)
        if pieces[index].name != RING and np.mean(owners == index) < _LEAST_SHOWING:
            del shown[index]
    reading = weathered(rng, canvas.reading)
    if rng.random() < 0.15:  # out of focus, or a small sensor's frame enlarged
        reading = ndimage.gaussian_filter(reading, rng.uniform(0.5, 1.6) * min(shape) / 256)
    image = through_camera(rng, reading, weather.air_c)
    return as_picture(rng, image) if rng.random() < PICTURE_FRACTION else image, part_labels(pieces, shown)


def _column(
    rng: np.random.Generator, foot: complex, axis: complex, slenderness: float, sections: int = 1
) -> Group:
    """Sections of insulator between fittings. `axis` is one diameter long, and points from the `foot`."""

    def fitting() -> tuple[str, float, float]:
        if rng.random() < 0.45:
            return FLANGE, rng.uniform(0.35, 0.7), rng.uniform(1.1, 1.6)
        return TANK, rng.uniform(0.25, 1.1), rng.uniform(0.55, 1.25)  # a plain cap or sleeve

    joint = COUPLER, rng.uniform(0.6, 1.1), rng.uniform(1.0, 1.3)
    terminal = PIPE, rng.uniform(0.2, 1.0), rng.uniform(0.12, 0.45)
    sizes = [fitting(), *([(BUSHING, slenderness, 1.0), joint] * sections)[:-1], fitting(), terminal]
    ends = np.cumsum([0, *(length for _, length, _ in sizes)]).tolist()
    return [
        Piece(name, OrientedRectangle.between(ends[i] + 0j, ends[i + 1] + 0j, width).moved(axis, foot))
        for i, (name, _, width) in enumerate(sizes)
    ]


def _ring(rng: np.random.Generator, head: OrientedRectangle, diameter: float) -> Piece:
    """A corona ring or a solid shield."""
    length, width = diameter * rng.uniform((0.8, 1.8), (1.7, 3.2))
    return Piece(
        RING if rng.random() < 0.6 else TANK, OrientedRectangle(head.at(1), head.axis, length, width)
    )


def _wall_bushing(
    rng: np.random.Generator, canvas: Canvas, frame: complex, up: complex, level: float
) -> list[Group]:
    """A bushing at any angle, with its plate in the wall, and the posts that carry its busbar."""
    length = frame.imag * log_uniform(rng, 0.11, 1.1)
    slenderness = np.clip(12 * (length / frame.imag) ** 0.55 * log_uniform(rng, 0.7, 1.4), 2.5, 16)
    diameter, axis = float(length / slenderness), rect(1, rng.uniform(-np.pi, np.pi))
    foot = point_in(rng, frame, 0.25) - axis * length / 2
    if rng.random() < 0.3:
        add_shadow(rng, canvas, foot, foot - up * rect(length * rng.uniform(1, 3), rng.normal()), diameter)
    plate = OrientedRectangle(foot, up * rect(1, rng.normal(0, 0.2)), *diameter * rng.uniform(1.3, 3.2, 2))
    for scale in (1, 0.75)[: rng.integers(3) or 1]:
        paint_slab(rng, canvas, plate.moved(scale, foot * (1 - scale)), level + either_sign(rng, 0.7, 8))
    bushing = _column(rng, foot, axis * diameter, slenderness)
    if rng.random() < 0.4 and slenderness > 6:
        bushing += [_ring(rng, piece.place, diameter) for piece in bushing[-2:][: rng.integers(1, 3)]]
    posts: list[Group] = []
    for _ in range(rng.integers(3)):
        top = foot + axis * (length + diameter * rng.uniform(2, 8)) if not posts else point_in(rng, frame)
        down = -up * rect(diameter * rng.uniform(0.7, 1.4), rng.normal(0, 0.1))
        post = _column(rng, top, down, log_uniform(rng, 4, 11), int(rng.integers(1, 3)))
        end = post[-2].place.at(1)
        support = Piece(
            PIPE, OrientedRectangle.between(end, end + 40 * down, abs(down) * rng.uniform(0.7, 1.3))
        )
        posts.append([support, *post])
    return [*posts, bushing]


def _transformer(
    rng: np.random.Generator, canvas: Canvas, frame: complex, up: complex, level: float
) -> list[Group]:
    """Rows of bushings that fan out from the lid of a tank."""
    groups = []
    lid = frame / 2 + up * frame.imag * complex(rng.uniform(-0.4, 0.05), rng.uniform(-0.25, 0.25))
    across = up * rect(1, np.pi / 2 + rng.normal(0, 0.2))
    width = frame.imag * rng.uniform(0.35, 1.2)
    tank = OrientedRectangle(lid - across / 1j * width / 2, across, width, width)
    paint_slab(rng, canvas, tank, level + log_uniform(rng, 0.5, 25))
    for _ in range(rng.integers(1, 3)):
        count, fan, slenderness = rng.integers(2, 5), rng.uniform(0, 0.6), log_uniform(rng, 1.6, 7)
        diameter = min(width * rng.uniform(0.07, 0.16), 0.6 * frame.imag / slenderness)
        shift, design, group = across * width * rng.uniform(-0.15, 0.15), rng.integers(2**32), []
        for place in np.linspace(-1, 1, count).tolist():
            foot = lid + shift + across * place * width * 0.33 - up * diameter * 0.5
            axis = up * rect(diameter * (1 + 0.08 * place), fan * place)
            group += _column(generator(int(design)), foot, axis, slenderness)
        groups.append(group)
    return groups


def _posts(rng: np.random.Generator, frame: complex, up: complex) -> Group:
    """Like insulators in a receding row, from distant and slender ones to a squat one that fills the view."""
    slenderness = log_uniform(rng, 1.2, 9)
    diameter = frame.imag * min(log_uniform(rng, 0.18, 0.85) / slenderness, 0.35)
    axis = up * diameter * (1 if rng.random() < 0.8 else rect(1, rng.uniform(-np.pi, np.pi)))
    foot = point_in(rng, frame, 0.25) - axis * slenderness / 2
    step = axis * complex(rng.uniform(-1, 1), rng.choice((-1, 1)) * rng.uniform(1.4, 5))
    column, shrink = _column(rng, 0j, axis, slenderness), rng.uniform(0.75, 1)
    column.insert(0, Piece(PIPE, OrientedRectangle.between(-30 * axis, 0j, diameter * rng.uniform(0.3, 1.3))))
    return [
        replace(piece, place=piece.place.moved(shrink**n, foot + n * step))
        for n in reversed(range(rng.integers(1, 4)))
        for piece in column
    ]


def _design(rng: np.random.Generator, diameter: float) -> EquipmentDesign:
    pitch = log_uniform(rng, 0.055, 0.55)
    # Finer sheds would alias, where a lens blurs them.
    resolved = float(np.clip(pitch * diameter - 1.6, 0, 1))
    return replace(
        rendering.draw_design(rng),
        pitch=pitch,
        overhang=resolved * min(pitch * rng.uniform(0.5, 1.8), 0.65),
        ripple=resolved * either_sign(rng, 0.15, 2, warm=0.8),
        taper=rng.uniform(0, 0.4) * (rng.random() < 0.4),
        bow=rng.uniform(-0.5, 0.5),
        skew=rng.uniform(-1, 1),
        alternation=rng.uniform(0.2, 0.6) * (rng.random() < 0.3),
    )


def _paint(
    rng: np.random.Generator, canvas: Canvas, group: Group, first: int, weather: SceneWeather, level: float
) -> None:
    """Equipment that is warmer or colder than `level`, with its leads and perhaps a hot joint."""
    diameter = next(piece.place.width for piece in group if piece.name == BUSHING)
    design, own, metal = (
        _design(rng, diameter),
        level + either_sign(rng, 0.4, 6, 0.7),
        log_uniform(rng, 0.3, 4),
    )
    if rng.random() < 0.5:  # among buildings, metal reflects little sky
        weather = replace(weather, sky=weather.sky / 5, sun=weather.sun / 2)
    for index, piece in enumerate(group, first):
        rise = own + rng.normal(0, 0.4) * (FRACTIONS - 0.5)
        if piece.name != BUSHING:
            rise += metal * rng.normal(0.3, 1)
        elif rng.random() < 0.2:
            rise += log_uniform(rng, 1, 8) * np.exp(
                -(((FRACTIONS - rng.random()) / rng.uniform(0.05, 0.3)) ** 2)
            )
        if piece.name == PIPE and piece.place.length < 2 * diameter:
            rise += log_uniform(rng, 5, 40) * (rng.random() < 0.1)
            _add_lead(rng, canvas, piece.place, diameter, own + metal * rng.normal(0.3, 1))
        canvas.paint(piece.place, rendering.shader(piece, rise, design, weather), index)


def _add_lead(
    rng: np.random.Generator, canvas: Canvas, terminal: OrientedRectangle, diameter: float, rise: float
) -> None:
    """A curved conductor or a bundle of them, which may end on a tubular busbar."""
    direction, bend = terminal.axis * rect(1, rng.normal(0, 0.5)), rng.normal(0, 0.25)
    steps = direction * diameter * rng.uniform(0.8, 2.5) * np.exp(1j * bend * np.arange(5))
    points = terminal.at(0.8) + np.cumsum([0, *steps])
    width = max(diameter * rng.uniform(0.06, 0.2), 0.7)
    for offset in (0,) if rng.random() < 0.6 else (-0.35, 0, 0.35):
        strand = (points + 1j * direction * diameter * offset).tolist()
        for start, end in pairwise(strand):
            paint_bar(canvas, OrientedRectangle.between(start, end, width), rise)
    width = diameter * rng.uniform(0.4, 0.9) if rng.random() < 0.4 else width
    paint_bar(canvas, OrientedRectangle.between(points[-1], points[-1] + 40 * steps[-1], width), rise)
