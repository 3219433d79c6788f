"""The physical causes of hot spots, each of which is one class."""

from dataclasses import dataclass

import numpy as np

from thermojax.pcb.boards.shapes import Grid, View, log_uniform
from thermojax.pcb.kinds import ASYMMETRIC, DIFFUSED, LOCALIZED


@dataclass(frozen=True)
class Fault:
    kind: str
    centre: complex
    size: float  # the source's width
    reach: float  # the room it needs around its centre
    package: np.ndarray | None  # its outline; without one the heat arises in the board or behind it
    coupling: float  # the board's rise under the package, as a share of the package's
    pour: np.ndarray | None = None  # the outline of copper that leads its heat away

    def source(self, cells: Grid) -> np.ndarray:
        """Where the heat enters the board, to any scale."""
        if self.package is not None and self.size > 0.06:
            return cells.painted(0, [(self.package, 1)]).astype(float)
        width = max(self.size / 2.355, 0.45 / cells.scale)
        return np.exp(-0.5 * (np.abs(cells.points - self.centre).astype(float) / width) ** 2)


def draw_fault(rng: np.random.Generator, kind: str, centre: complex, view: View, spread: float) -> Fault:
    """A cause of `kind` on a laminate that carries heat over the distance `spread`."""

    def package(size: float, longest: float) -> np.ndarray:
        aspect = log_uniform(rng, 1 / longest, longest) ** 0.5
        return view.outline(centre, size * aspect, size / aspect, oval=rng.random() < 0.15)

    if kind == LOCALIZED:  # a small part that dissipates
        size = log_uniform(rng, 0.01, 0.1) if rng.random() < 0.75 else rng.uniform(0.05, 0.1)
        if size < 0.045 and spread < 0.05 and rng.random() < 0.35:
            return Fault(kind, centre, size, 0.08, None, 1.0)
        coupling = rng.uniform(0.2, 0.8 if spread < 0.05 else 0.55)
        return Fault(kind, centre, size, 0.05 + size, package(size, 2.5), coupling)
    if kind == DIFFUSED:  # a heat sink or large package, or losses spread over a region
        if rng.random() < 0.6:
            size = log_uniform(rng, 0.13, 0.29)
            return Fault(kind, centre, size, 0.04 + 0.75 * size, package(size, 2.0), rng.uniform(0.2, 0.75))
        size = rng.uniform(0.13, 0.23)
        return Fault(kind, centre, size, 0.05 + size, None, 1.0)
    assert kind == ASYMMETRIC  # a part at one end of a copper pour
    size, length, width = rng.uniform(0.02, 0.06), rng.uniform(0.2, 0.36), rng.uniform(0.05, 0.1)
    inward = (0.5 + 0.375j - centre) * np.exp(1j * rng.uniform(-1.2, 1.2))
    way = view.turn * 1j ** round(np.angle(inward / view.turn) / (np.pi / 2))
    pour = View(way, 0j).outline(centre + way * (length / 2 - 0.02), length, width)
    outline = package(size, 1.6) if rng.random() < 0.6 else None
    return Fault(
        kind, centre, size, 0.22, outline, rng.uniform(0.78, 0.95) if outline is not None else 1, pour
    )


def draw_kinds(rng: np.random.Generator, kind: str) -> list[tuple[str, float]]:
    """The kinds of a frame's hot spots and their rises as shares of the first, which is of `kind`."""
    wanted = [(kind, 1.0)]
    for _ in range(rng.choice(5, p=(0.42, 0.28, 0.16, 0.08, 0.06))):
        other = str(rng.choice([kind, LOCALIZED, DIFFUSED], p=(0.5, 0.4, 0.1)))
        wanted.append((other, rng.uniform(0.38, 1.0 if other == kind else 0.8)))
    return wanted
