"""A board drawn at random: its copper, parts and faults, and what a camera would see of it."""

from dataclasses import dataclass

import numpy as np

from thermojax.conduction.plate import Plate
from thermojax.pcb.boards.faults import Fault, draw_fault, draw_kinds
from thermojax.pcb.boards.shapes import Grid, View, log_uniform
from thermojax.pcb.boards.truth import Cause, ordinary_rise
from thermojax.pcb.kinds import ASYMMETRIC, DIFFUSED, UNIFORM

WIDTH = 0.1  # m, of the frame
COOLING = 20.0  # W/m²K, from both faces
CELLS = 3000
PACKAGE_LAG = 12.0  # s, in which a package takes up its rise over the board


@dataclass(frozen=True)
class Part:
    outline: np.ndarray
    centre: complex
    follows: float  # the share of the board's rise that reaches its top
    own: float  # K, what its own dissipation adds


@dataclass(frozen=True)
class Layout:
    frame: Grid
    cells: Grid
    plate: Plate
    source: np.ndarray  # W/m²
    settled: np.ndarray  # K, the plate's steady rise
    warmth: float  # K, the part of it that is even over the board
    on_board: np.ndarray
    bench: np.ndarray  # K over the air
    emissivity: np.ndarray  # as a share of the solder mask's
    parts: list[Part]
    causes: list[Cause]

    def rise(self, time: float = np.inf, board: np.ndarray | None = None) -> np.ndarray:
        """The apparent rise over the air at each pixel, with the plate's rise at `board`."""
        board = self.settled if board is None else board
        started = -np.expm1(-time / PACKAGE_LAG)
        # Shiny metal shows the room in place of itself.
        flat = np.where(self.on_board, self.frame.enlarged(board) * self.emissivity, self.bench)
        tops = [
            (p.outline, p.follows * board[self.cells.index(p.centre)] + p.own * started) for p in self.parts
        ]
        return self.frame.painted(flat, tops)

    def rises(self, times: np.ndarray) -> list[np.ndarray]:
        return list(map(self.rise, times, self.plate.transient(self.source, times, steps=4)))


def draw_layout(rng: np.random.Generator, kind: str, frame: Grid, rise: float) -> Layout:
    """A board whose worst fault is of `kind` and rises by about `rise` K."""
    shrink = np.sqrt(CELLS / np.prod(frame.shape))
    cells = Grid((round(frame.shape[0] * shrink), round(frame.shape[1] * shrink)))
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.3 else rng.normal(0, 0.08)
    view = View(np.exp(1j * angle), complex(*rng.normal(0, 0.22, 2)))
    extent = 3.0 if rng.random() < 0.35 else rng.uniform(0.6, 1.15)
    edge = View(view.turn, view.tilt * (extent < 2)).outline(
        frame.point(*rng.uniform(0.42, 0.58, 2)), extent, extent * rng.uniform(0.7, 1)
    )
    inside = cells.painted(0, [(edge, 1)]) > 0
    spread = log_uniform(rng, 0.022, {ASYMMETRIC: 0.04, DIFFUSED: 0.12}.get(kind, 0.14))
    grained = kind == ASYMMETRIC and rng.random() < 0.25
    faults = [] if kind == UNIFORM else _faults(rng, kind, cells, inside, view, spread, grained)
    plate = _plate(rng, cells, view, spread, [fault for fault, _ in faults], grained)

    if kind == UNIFORM:
        warmth = rng.uniform(0, 45) * (rng.random() < 0.85)
    else:
        warm = rng.random() < (0.35 if inside.mean() > 0.7 else 0.1)
        warmth = min(rise * rng.uniform(0, 1.2 if warm else 0.08), 35)
    mild = ordinary_rise(0 if kind == UNIFORM else rise) * rng.uniform(0.2, 1)
    parts, source = _ordinary_parts(rng, cells, inside, view, [fault for fault, _ in faults], mild)
    settled = plate.steady(source)
    gain = 0.5 * mild / max(settled.max(), 1e-9)
    source, settled = source * gain + warmth * COOLING, settled * gain + warmth
    if rng.random() < 0.6:  # inner planes carry some of the heat far and wide
        middle = (
            faults[0][0].centre + complex(*rng.normal(0, 0.08, 2)) if faults else cells.point(*rng.random(2))
        )
        haze = np.exp(
            -0.5 * (np.abs(cells.points - middle) / rng.uniform(0.14 if faults else 0.3, 0.45)) ** 2
        )
        haze *= rng.uniform(0.3, 1) * (0.3 * rise if faults else min(1 + 0.1 * warmth, 3))
        source, settled = source + COOLING * haze, settled + plate.steady(COOLING * haze)
    for fault, share in faults:
        heat = fault.source(cells)
        field = plate.steady(heat)
        gain = fault.coupling * share * rise / field.max()
        source, settled = source + gain * heat, settled + gain * field
        if fault.package is not None:
            own = share * rise - gain * field[cells.index(fault.centre)]
            parts.append(Part(fault.package, fault.centre, 1, own))
            if fault.size > 0.05 and rng.random() < 0.5:  # the die, or the transistor on a heat sink
                middle = fault.centre + (fault.package[0] - fault.centre) * rng.uniform(0, 0.5)
                die = middle + (fault.package - fault.centre) * rng.uniform(0.3, 0.5)
                parts.append(Part(die, fault.centre, 1, own + share * rise * rng.uniform(0.02, 0.16)))
            if fault.kind != ASYMMETRIC and fault.size > 0.05 and rng.random() < 0.4:
                parts += _neighbours(rng, fault, view, share * rise)

    def anywhere(longest: float) -> np.ndarray:
        return view.outline(frame.point(*rng.random(2)), *(log_uniform(rng, 0.015, longest) for _ in "xy"))

    clutter = [(anywhere(0.6), mild * rng.uniform(-0.4, 0.7)) for _ in range(rng.integers(12))]
    return Layout(
        frame,
        cells,
        plate,
        source,
        settled,
        warmth,
        frame.painted(0, [(edge, 1)]) > 0,
        frame.painted(0, clutter),
        frame.painted(1, _bare_metal(rng, frame, view)),
        parts,
        [Cause(fault.kind, fault.centre, fault.size) for fault, _ in faults],
    )


def _faults(
    rng: np.random.Generator,
    kind: str,
    cells: Grid,
    inside: np.ndarray,
    view: View,
    spread: float,
    grained: bool,
) -> list[tuple[Fault, float]]:
    room = inside.copy()
    if kind == ASYMMETRIC or rng.random() < 0.75:
        middle = np.zeros_like(room)
        middle[7:-7, 9:-9] = True
        room &= (
            middle & np.roll(room, 5, 0) & np.roll(room, -5, 0) & np.roll(room, 5, 1) & np.roll(room, -5, 1)
        )
    places = cells.points[room if room.any() else inside]
    placed: list[tuple[Fault, float]] = []
    for wanted, share in draw_kinds(rng, kind):
        for _ in range(6):
            centre = complex(rng.choice(places))
            fault = draw_fault(rng, kind if grained else wanted, centre, view, spread)
            if all(abs(centre - other.centre) > fault.reach + other.reach for other, _ in placed):
                placed.append((fault, share))
                break
    return placed


def _plate(
    rng: np.random.Generator, cells: Grid, view: View, spread: float, faults: list[Fault], grained: bool
) -> Plate:
    """`grained` boards have their traces all one way, in place of pours beside the faults."""
    laminate = COOLING * (spread * WIDTH) ** 2
    copper = [
        (view.outline(cells.point(*rng.random(2)), *rng.uniform(0.03, 0.4, 2)), rng.uniform(1, 2))
        for _ in range(rng.integers(6))
    ]
    if not grained:
        copper += [(f.pour, rng.uniform(0.18, 0.4) ** 2 / spread**2) for f in faults if f.pour is not None]
    conductances = [laminate * cells.painted(1, copper)] * 2
    if grained:
        way = rng.integers(2)
        conductances[way] = conductances[way] * rng.uniform(14, 40)
    return Plate(WIDTH / cells.scale, conductances[0], conductances[1], COOLING)


def _ordinary_parts(
    rng: np.random.Generator, cells: Grid, inside: np.ndarray, view: View, faults: list[Fault], mild: float
) -> tuple[list[Part], np.ndarray]:
    """Mildly warm chips, idle parts and tall cans, and the heat they give the board, to any scale."""
    parts, heated = [], []
    for centre in rng.choice(cells.points[inside], rng.integers(3, 36)).tolist():
        size, role = log_uniform(rng, 0.015, 0.14), rng.random()
        if any(abs(centre - fault.centre) < 0.6 * (fault.reach + size) for fault in faults):
            continue
        if role < 0.2:
            can = view.outline(centre, 0.7 * size, 0.7 * size, oval=True)
            parts.append(Part(can, centre, rng.uniform(0.1, 0.7), 0))
            continue
        outline = view.outline(centre, size, size * rng.uniform(0.35, 1))
        power = rng.random() * (role > 0.5)
        parts.append(Part(outline, centre, rng.uniform(0.8, 1), 0.5 * mild * power))
        heated.append((outline, power))
    return parts, cells.painted(0, heated).astype(float)


def _neighbours(rng: np.random.Generator, fault: Fault, view: View, rise: float) -> list[Part]:
    """Tabs and small parts on the rim of a package or heat sink, some of them hotter than it is."""
    assert fault.package is not None
    parts = []
    for corner in rng.integers(len(fault.package), size=rng.integers(1, 4)):
        rim = fault.package[corner] + rng.random() * (fault.package[corner - 1] - fault.package[corner])
        outline = view.outline(rim, *(fault.size * rng.uniform(0.12, 0.5, 2)))
        parts.append(Part(outline, fault.centre, 1, rise * (rng.uniform(0.8, 1.25) - fault.coupling)))
    return parts


def _bare_metal(rng: np.random.Generator, frame: Grid, view: View) -> list[tuple[np.ndarray, float]]:
    """Rows of pads and pins, and lengths of trace."""
    shapes = []
    for _ in range(rng.integers(14)):
        start, size, shine = frame.point(*rng.random(2)), rng.uniform(0.004, 0.014), rng.uniform(0.3, 0.9)
        if rng.random() < 0.35:
            sides = rng.permutation([rng.uniform(0.04, 0.25), size / 3])
            shapes.append((view.outline(start, *sides), max(shine, 0.7)))
        else:
            pitch = view.turn * 1j ** int(rng.integers(2)) * size * rng.uniform(2, 4)
            pad = view.outline(start, size, size * rng.uniform(0.6, 2))
            shapes += [(pad + pitch * index, shine) for index in range(rng.integers(1, 8))]
    return shapes
