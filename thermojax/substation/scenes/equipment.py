"""The four types of equipment as stacks of pieces, and their phases set out before the camera."""

from cmath import rect
from dataclasses import dataclass, replace

import numpy as np

from thermojax.substation.parts import PARTS
from thermojax.substation.scenes.canvas import Rectangle, bounds

EQUIPMENT = ("current_transformer", "voltage_transformer", "surge_arrester", "circuit_breaker")
"""The types of equipment that are drawn."""
BUSHING, BELLOWS, RING, COUPLER, FLANGE, CHAMBER = PARTS
PIPE, TANK = "pipe", "tank"  # drawn, but not labelled
CUT_SHARE = 0.18
_LEAST_SIDE = 6 / 256  # of the frame's shorter side
# The ranges of (length, width), in diameters of the bushing.
_PROPORTIONS = {
    BELLOWS: ((0.8, 1.4), (0.95, 1.35)),
    RING: ((0.8, 1.3), (2.3, 3.2)),
    COUPLER: ((0.7, 1.05), (1.05, 1.3)),
    FLANGE: ((0.46, 0.62), (1.25, 1.6)),
    CHAMBER: ((3.6, 5.2), (1.3, 1.6)),
    TANK: ((1.1, 1.9), (1.7, 2.5)),
}


@dataclass(frozen=True)
class Piece:
    name: str
    place: Rectangle
    slot: int = 0  # the same for this piece's twins in the other phases
    phase: int = 0


def draw_equipment(
    rng: np.random.Generator, equipment: str, tilt: float, shape: tuple[int, int]
) -> list[Piece]:
    """Every piece of every phase in pixels, in the order of painting. `tilt` is from upright, in radians."""
    phases, frame = int(rng.choice((1, 2, 3), p=(0.3, 0.25, 0.45))), complex(shape[1], shape[0])
    best: tuple[float, list[Piece], complex, complex, float] | None = None
    for attempt in range(12):  # some stacks are too tall, or too many, for their flanges to be made out
        phases = max(1, phases - (attempt in (6, 9)))
        pieces = _side_by_side(rng, _stack(rng, equipment, phases), phases, tilt)
        parts = [piece.place for piece in pieces if piece.name in PARTS]
        middle, extent = bounds([corner for part in parts for corner in part.corners()])
        most = min(0.95 * frame.real / extent.real, 0.95 * frame.imag / extent.imag, min(shape) / 8)
        least = _LEAST_SIDE * min(shape) / min(min(part.length, part.width) for part in parts)
        if best is None or least / most < best[0]:
            best = least / most, pieces, middle, extent, most
        if least <= most:
            break
    assert best is not None
    smallest, pieces, middle, extent, most = best
    scale = most * rng.uniform(min(max(smallest, 0.55), 1), 1)
    room = frame * 0.96 - extent * scale
    centre = frame / 2 + complex(room.real * rng.uniform(-0.5, 0.5), room.imag * rng.uniform(-0.5, 0.5))
    if rng.random() < CUT_SHARE:
        way = (1j, -1j, 1j, -1j, 1, -1)[rng.integers(6)]
        edge = abs((frame / way).real) / 2 - abs((extent / way).real) * scale * rng.uniform(0.15, 0.42)
        centre += way * (edge - ((centre - frame / 2) / way).real)
    return [replace(piece, place=piece.place.moved(scale, centre - middle * scale)) for piece in pieces]


def _stack(rng: np.random.Generator, equipment: str, phases: int) -> list[Piece]:
    """One phase along the real axis, from its lowest flange at 0, in diameters of its bushing."""
    sizes = {name: (rng.uniform(*long), rng.uniform(*wide)) for name, (long, wide) in _PROPORTIONS.items()}
    sections = 1 + int(rng.choice(3, p=(0.4, 0.45, 0.15)))
    ringed = twin = False
    if equipment == "current_transformer":
        sections, top = 1, [FLANGE, TANK, BELLOWS] if rng.random() < 0.6 else [FLANGE, BELLOWS]
    elif equipment == "voltage_transformer":
        top = [BELLOWS] if rng.random() < 0.5 else [FLANGE]
        ringed = top == [FLANGE] and rng.random() < 0.5
    elif equipment == "surge_arrester":
        top, ringed = [FLANGE], rng.random() < 0.85
    else:
        sections, twin = 1 + (sections == 3), phases == 1 and rng.random() < 0.5
        top = [COUPLER, TANK] if twin else [COUPLER, CHAMBER, FLANGE]
    shortest, longest = ((4.5, 8.0), (3.6, 5.2), (3.2, 3.8))[sections - (CHAMBER not in top)]
    sizes[BUSHING] = rng.uniform(shortest, longest), 1.0

    def run(names: list[str], start: complex, way: complex) -> list[Piece]:
        ends = (start + way * np.cumsum([0] + [sizes[name][0] for name in names])).tolist()
        return [Piece(n, Rectangle.between(ends[i], ends[i + 1], sizes[n][1])) for i, n in enumerate(names)]

    column = run([FLANGE, *([BUSHING, COUPLER] * sections)[:-1], *top], 0j, 1)
    head = column[-1].place
    pieces = [Piece(PIPE, Rectangle.between(-25 + 0j, 0j, rng.uniform(0.6, 1.2)))]
    pieces += run([TANK], 0j, -1) * (equipment.endswith("transformer") or rng.random() < 0.25)
    pieces += [Piece(PIPE, Rectangle.between(head.centre, head.at(1) + rng.uniform(0.3, 0.8), 0.25)), *column]
    if twin:  # a T-shaped breaker, with a chamber to either side
        for way in (1j, -1j):
            pieces += run([CHAMBER, FLANGE], head.centre + way * head.width / 2, way)
    if ringed:
        centre = head.at(0) - sizes[RING][0] * rng.uniform(0.3, 0.8)
        pieces.append(Piece(RING, Rectangle(centre, 1, *sizes[RING])))
    return pieces


def _side_by_side(rng: np.random.Generator, stack: list[Piece], phases: int, tilt: float) -> list[Piece]:
    """Each phase stands further off than the last, so it is smaller and shifted, and uprights converge."""
    widest = max(piece.place.width for piece in stack)
    step = complex(rng.uniform(-0.9, 0.9), (widest + rng.uniform(0.9, 3.2)) * rng.choice((-1, 1)))
    shrink, converge = rng.uniform(0.88, 1), -np.sign(step.imag) * rng.uniform(0, 0.035)
    up, pieces = rect(1, tilt - np.pi / 2), []
    for phase in reversed(range(phases)):
        factor = up * rect(shrink**phase, converge * phase + rng.normal(0, 0.006))
        foot = up * step * sum(shrink**nearer for nearer in range(phase))
        pieces += [Piece(p.name, p.place.moved(factor, foot), slot, phase) for slot, p in enumerate(stack)]
    return pieces
