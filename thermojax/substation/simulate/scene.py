"""A seed gives a scene, its thermogram and its ground truth."""

from cmath import phase, rect
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage

from thermojax.imaging.boxes.labels import Labels
from thermojax.imaging.camera import frame_shape, generator
from thermojax.substation.data import DIAGNOSED, PARTS
from thermojax.substation.simulate.equipment import (
    EQUIPMENT,
    FRACTIONS,
    PIPE,
    OrientedRectangle,
    Piece,
    draw_equipment,
    fault_rise,
    sound_rises,
)
from thermojax.substation.simulate.rendering import (
    NO_PART,
    Canvas,
    SceneWeather,
    add_clutter,
    add_conductor,
    draw_backdrop,
    draw_design,
    draw_weather,
    shader,
)

SIZE = (256, 320)
"""The default frame, as (rows, columns)."""
SIDES = (64, 2048)
BAND, WARM_PHASE = "band", "warm_phase"
DEFECT_FRACTION = 0.25  # where the caller leaves it open
ANY_ANGLE_FRACTION = 0.15
CROSSED_FRACTION = 0.15


@dataclass(frozen=True)
class Fault:
    """The ground truth of a simulated defect.

    Attributes:
        kind: "band" or "warm_phase".
        rise_k: The peak temperature rise over the same part when sound, K.
        part: An index into the scene's labels. In a warm phase, one of its parts.
        position: From the whole part's base (0) to its top (1). For a warm phase, 0.5.
        point: The (x, y) of that position, in pixels.
        in_view: Whether the band's centre is visible, or half of the warm part and half of a counterpart.
    """

    kind: str
    rise_k: float
    part: int
    position: float
    point: tuple[float, float]
    in_view: bool


@dataclass(frozen=True)
class Scene:
    """A simulated thermogram of equipment, with its ground truth.

    Attributes:
        temperature: The frame as the camera reads it, float32 °C.
        labels: The parts' boxes in pixels. Each one's first side runs from the part's base to its top.
        defect: Whether there is one.
        fault: Its details, or None.
        equipment: One of `EQUIPMENT`.
        phases: How many phases there are, in the frame or not.
        part_phases: Each label's phase. Phase 0 is the nearest.
        cut: For each label, whether the frame cuts the part.
        crossed: Whether an unlabelled conductor passes in front of a bushing or chamber.
        weather: The air temperature in °C, and the effects of sky and sun in K.
    """

    temperature: np.ndarray
    labels: Labels
    defect: bool
    fault: Fault | None
    equipment: str
    phases: int
    part_phases: tuple[int, ...]
    cut: tuple[bool, ...]
    crossed: bool
    weather: SceneWeather

    def record(self) -> dict[str, Any]:
        """The ground truth as results.json has it."""
        fault: dict[str, Any] | None = None
        if self.fault:
            fault = asdict(self.fault) | {"class": self.labels.names[self.fault.part]}
            fault["x"], fault["y"] = fault.pop("point")
        return {
            "equipment": self.equipment,
            "phases": self.phases,
            "parts": len(self.labels.names),
            "cut": any(self.cut),
            "crossed": self.crossed,
            "air_c": self.weather.air_c,
            "defect": self.defect,
            "fault": fault,
        }


def simulate_scene(
    seed: int, *, defect: bool | None = None, size: tuple[int, int] | None = None, any_angle: bool = False
) -> Scene:
    """Simulate a thermogram of one piece of equipment, with its ground truth.

    Args:
        seed: The random seed. It gives the same scene with and without its defect, noise included.
        defect: Whether the scene has one. By default a quarter of the scenes do.
        size: (rows, columns) in pixels, each from 64 to 2048. By default, `SIZE`.
        any_angle: Whether the equipment always stands at any angle. Otherwise 85% is within 25° of upright.
    """
    shape = frame_shape(SIZE if size is None else size, SIDES)
    rng, fault_rng = generator(seed).spawn(2)
    equipment = EQUIPMENT[rng.integers(len(EQUIPMENT))]
    any_angle |= rng.random() < ANY_ANGLE_FRACTION
    tilt = rng.uniform(-np.pi, np.pi) if any_angle else np.radians(rng.triangular(-25, 0, 25))
    pieces = draw_equipment(rng, equipment, tilt, shape)
    shown = visible_parts(pieces, shape)
    while not (diagnosed := [i for i in shown if pieces[i].name in DIAGNOSED]):
        pieces = draw_equipment(rng, equipment, tilt, shape)
        shown = visible_parts(pieces, shape)
    weather, design, rises = draw_weather(rng), draw_design(rng), sound_rises(rng, pieces)
    drawn = fault_rng.random() < DEFECT_FRACTION
    fault = (
        _add_defect(fault_rng, pieces, diagnosed, rises) if (drawn if defect is None else defect) else None
    )

    up = rect(1, (rng.normal(0, 0.1) if any_angle else tilt) - np.pi / 2)
    canvas = draw_backdrop(rng, shape, up, weather, walled=any_angle and rng.random() < 0.7)
    add_clutter(rng, canvas, up, weather)
    _add_leads(rng, canvas, pieces, weather)
    for index, piece in enumerate(pieces):
        canvas.paint(
            piece.place, shader(piece, rises[index], design, weather), index if index in shown else NO_PART
        )
    if crossed := bool(rng.random() < CROSSED_FRACTION):
        place = shown[diagnosed[rng.integers(len(diagnosed))]]
        direction = place.axis * rect(1, rng.uniform(0.6, np.pi - 0.6))
        add_conductor(rng, canvas, place.at(rng.uniform(0.1, 0.9)), direction, weather, ends=False)
    if fault:
        fault = replace(fault, part=list(shown).index(fault.part), in_view=_in_view(fault, pieces, canvas))
    return Scene(
        through_camera(rng, canvas.reading, weather.air_c),
        part_labels(pieces, shown),
        fault is not None,
        fault,
        equipment,
        pieces[0].phase + 1,
        tuple(pieces[i].phase for i in shown),
        tuple(place is not pieces[i].place for i, place in shown.items()),
        crossed,
        weather,
    )


def visible_parts(pieces: list[Piece], shape: tuple[int, int]) -> dict[int, OrientedRectangle]:
    """What the frame holds of each part, by its index among the pieces; slivers are left out."""
    places = {i: piece.place.clipped(shape) for i, piece in enumerate(pieces) if piece.name in PARTS}
    return {i: p for i, p in places.items() if p and min(p.length, p.width) > min(shape) / 128}


def part_labels(pieces: list[Piece], shown: dict[int, OrientedRectangle]) -> Labels:
    boxes = np.array(
        [[p.centre.real, p.centre.imag, p.length, p.width, phase(p.axis)] for p in shown.values()]
    ).reshape(-1, 5)
    whole = np.array([[pieces[i].place.length, pieces[i].place.width] for i in shown]).reshape(-1, 2)
    difficult = (boxes[:, 2:4] / whole).prod(axis=1) < 0.35
    return Labels(boxes, tuple(pieces[i].name for i in shown), difficult=difficult)


def _add_defect(
    rng: np.random.Generator, pieces: list[Piece], diagnosed: list[int], rises: list[np.ndarray]
) -> Fault:
    """Add a defect to `rises`. The fault's `part` counts pieces, and `in_view` is not yet known."""
    index = diagnosed[rng.integers(len(diagnosed))]
    chosen, peak = pieces[index], rng.uniform(1, 3)
    if sum(pieces[i].slot == chosen.slot for i in diagnosed) > 1 and rng.random() < 0.5:
        kind, position = WARM_PHASE, 0.5
        for i, piece in enumerate(pieces):
            if (piece.phase, piece.name) == (chosen.phase, chosen.name):
                rises[i] += fault_rise(rng, piece, None, peak)
    else:
        kind, position = BAND, rng.uniform(0.1, 0.9)
        rises[index] += fault_rise(rng, chosen, position, peak)
    point = chosen.place.at(position)
    return Fault(kind, peak, index, position, (float(point.real), float(point.imag)), in_view=False)


def _in_view(fault: Fault, pieces: list[Piece], canvas: Canvas) -> bool:
    def showing(index: int) -> np.ndarray:
        place = pieces[index].place
        return canvas.owners(place.at(0) + place.axis * place.length * FRACTIONS) == index

    if fault.kind == BAND:
        return bool(showing(fault.part)[int(fault.position * len(FRACTIONS))])
    counterparts = [
        i for i, p in enumerate(pieces) if p.slot == pieces[fault.part].slot and showing(i).mean() > 0.5
    ]
    return fault.part in counterparts and len(counterparts) > 1


def _add_leads(rng: np.random.Generator, canvas: Canvas, pieces: list[Piece], weather: SceneWeather) -> None:
    """A conductor from each phase's terminal, which is the last of its pipes."""
    turn = rect(1, rng.uniform(-1.5, 1.5))
    for terminal in {piece.phase: piece.place for piece in pieces if piece.name == PIPE}.values():
        add_conductor(rng, canvas, terminal.at(1), terminal.axis * turn, weather, ends=True)


def through_camera(rng: np.random.Generator, reading: np.ndarray, air_c: float) -> np.ndarray:
    """The lens's blur; the sensor's bias, shading towards its corners, column stripes and noise."""
    rows, columns = reading.shape
    frame = ndimage.gaussian_filter(reading, rng.uniform(0.45, 0.7 + min(rows, columns) / 1280), truncate=3)
    noise, shading = rng.uniform(0.03, 0.1), rng.uniform(-0.1, 0.1)
    stripes = rng.normal(0, noise * rng.uniform(0, 0.4), columns)
    frame += (stripes + shading * np.linspace(-1, 1, columns) ** 2).astype(np.float32)
    frame += (air_c + rng.uniform(-2, 2) + shading * np.linspace(-1, 1, rows)[:, None] ** 2).astype(
        np.float32
    )
    return frame + noise * rng.standard_normal(frame.shape, np.float32)
