"""Jumps and corners of the temperature, which are too sharp for a network until diffusion has rounded them.

Until then each layer's network is added to the short-time solution: the initial profile diffusing in an
infinite medium, its mirror images in the layer's two sides, and the similarity solution of each jump.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import jax.scipy.special
import numpy as np
import scipy  # which loads its parts on first use

from thermojax.conduction.pytree import Node, Number, namespace
from thermojax.conduction.slab import Layer, Profile, Slab
from thermojax.pinn.domain import Box
from thermojax.pinn.slab.scales import is_dirichlet
from thermojax.pinn.slab.windows import TimeWindow

NARROW = 1e-9  # of a layer's thickness: a ramp under this width is a step, as its two bends would cancel
SIMILARITY = np.linspace(0, 6, 3001)  # x / 2√(αt), for the largest diffusivity α on that side of a jump
SPACING, WIDTH = 0.125, 0.25  # in those units, of the error functions that are fitted under k(T)


class ErfTerms(Node):
    """Terms in z = (x - depth) / 2√(diffusivity (t - begin)) - shift."""

    size: Number
    depth: Number
    diffusivity: Number
    begin: Number
    shift: Number = 0.0

    def at(self, x: Number, t: Number) -> tuple[Number, Number, Number]:
        """The diffusion width, z and erf(z), each with a last axis over the terms."""
        xp = namespace(self, x, t)
        width = 2 * xp.sqrt(self.diffusivity * (xp.asarray(t)[..., None] - self.begin) + 1e-40)
        z = (xp.asarray(x)[..., None] - self.depth) / width - self.shift
        return width, z, (scipy.special if xp is np else jax.scipy.special).erf(z)


class ShortTimeSolution(Node):
    """Σ size sign(x - depth) over the `steps` and Σ size |x - depth| over the `bends`, as they diffuse."""

    steps: ErfTerms | None
    bends: ErfTerms | None

    def __call__(self, x: Number, t: Number) -> Number:
        total = 0.0
        if self.steps is not None:
            total += (self.steps.size * self.steps.at(x, t)[2]).sum(-1)
        if self.bends is not None:
            width, z, erf = self.bends.at(x, t)
            rounded = width * (z * erf + namespace(z).exp(-(z**2)) / np.sqrt(np.pi))
            total += (self.bends.size * rounded).sum(-1)
        return total


class EnrichedBox(Box):
    corners: ShortTimeSolution = None  # type: ignore[assignment]

    def base(self, *point: Number) -> Number:
        return self.offset + self.corners(*point)


class Jump(NamedTuple):
    """The temperature jumps at a depth and time. A layer of None is a Dirichlet boundary condition."""

    depth: float
    time: float
    layers: tuple[int | None, int | None]  # in front and behind
    temperatures: tuple[float, float]


@dataclass(frozen=True)
class Singularities:
    """The terms of a whole run's `ShortTimeSolution`. A row is a layer's index, then the fields of
    `ErfTerms`.
    """

    steps: np.ndarray
    bends: np.ndarray
    crossing: np.ndarray  # [layer], the diffusion time d²/α in s
    begin: float

    @classmethod
    def of(cls, slab: Slab, diffusivity: np.ndarray, sides: np.ndarray, jumps: list[Jump]) -> "Singularities":
        """`sides` are depths [layer, 2] just inside each layer, and `jumps` are those on its sides."""
        steps, bends = list[tuple[float, ...]](), list[tuple[float, ...]]()
        for layer, low, high, height in _ramps(slab, diffusivity, sides):
            terms = diffusivity[layer], slab.begin, 0.0
            if abs(high - low) > NARROW * slab.solids[layer].thickness:
                bend = height / abs(high - low) / 2
                bends += [(layer, bend, min(low, high), *terms), (layer, -bend, max(low, high), *terms)]
            else:
                steps.append((layer, height / 2, (low + high) / 2, *terms))
        steps += [row for jump in jumps for row in _similarity_terms(slab, jump)]
        crossing = np.diff(slab.edges) ** 2 / diffusivity
        return cls(_merged(steps), _merged(bends), crossing, slab.begin)

    def longest_window(self, kink: float) -> float:
        """How long the terms that begin at a kink stay clear of their layers' far sides, in s."""
        rows = np.r_[self.steps, self.bends]
        return self.crossing[rows[rows[:, 4] == kink, 0].astype(int)].min(initial=np.inf) / 16

    def corners(self, window: TimeWindow, layers: np.ndarray) -> ShortTimeSolution | None:
        """With a leading axis over `layers`, and padded to one shape for all windows."""
        steps, bends = (self._active_terms(rows, window, layers) for rows in (self.steps, self.bends))
        return None if steps is None and bends is None else ShortTimeSolution(steps, bends)

    def _active_terms(self, rows: np.ndarray, window: TimeWindow, layers: np.ndarray) -> ErfTerms | None:
        if not len(rows):
            return None
        owner, begin = rows[:, 0].astype(int), rows[:, 4]
        initial = begin == self.begin
        later = np.unique(rows[~initial][:, [0, 4]], axis=0, return_counts=True)[1]
        size = np.bincount(owner[initial]).max(initial=0) + later.max(initial=0)
        recent = (initial | (begin == window.origin)) & (window.start - begin < self.crossing[owner])
        table = np.tile([0.0, 0.0, 1.0, self.begin - 1, 0.0], (len(layers), size, 1))
        for padded, layer in zip(table, layers, strict=True):
            chosen = rows[recent & (owner == layer), 1:]
            padded[: len(chosen)] = chosen
        return ErfTerms(*np.moveaxis(table, -1, 0))


def _merged(rows: list[tuple[float, ...]]) -> np.ndarray:
    """Terms that differ only in size, as one."""
    table = np.reshape(rows, (-1, 6))
    keys, index = np.unique(np.delete(table, 1, axis=1), axis=0, return_inverse=True)
    sizes = np.bincount(index.ravel(), table[:, 1], len(keys))
    return np.insert(keys, 1, sizes, axis=1)[sizes != 0]


def _ramps(
    slab: Slab, diffusivity: np.ndarray, sides: np.ndarray
) -> Iterator[tuple[int, float, float, float]]:
    """Each segment of the initial profile and its images: a layer, two depths and the height.

    The reflection coefficient is 1 at a Neumann or Robin boundary condition or a contact resistance, -1 at
    a Dirichlet boundary condition, and follows from the two thermal effusivities at an interface.
    """
    if not isinstance(profile := slab.initial_temperature, Profile):
        return
    depths, values = profile.depths, profile.temperatures
    effusivity = np.sqrt(diffusivity) * [layer.material.heat_capacity for layer in slab.solids]
    front, back = (1e100 * is_dirichlet(slab, side) for side in (0, -1))
    around = np.r_[front, effusivity, back]
    for layer, inside in enumerate(sides):
        lows, highs = np.clip(depths[:-1], *inside), np.clip(depths[1:], *inside)
        is_step = np.diff(depths) == 0
        fractions = np.where(is_step, lows == depths[:-1], (highs - lows) / (np.diff(depths) + is_step))
        for low, high, height in zip(lows, highs, fractions * np.diff(values), strict=True):
            if not height:
                continue
            yield layer, low, high, height
            for index, other in ((layer, layer - 1), (layer + 1, layer + 1)):
                edge, beyond = slab.edges[index], around[other + 1] * (slab.contacts[index] == 0)
                reflected = (effusivity[layer] - beyond) / (effusivity[layer] + beyond)
                yield layer, 2 * edge - low, 2 * edge - high, -reflected * height
                if beyond and 0 <= other < len(sides):
                    stretch = np.sqrt(diffusivity[other] / diffusivity[layer])
                    ends = edge + (low - edge) * stretch, edge + (high - edge) * stretch
                    yield other, *ends, (1 + reflected) * height


def _similarity_terms(slab: Slab, jump: Jump) -> Iterator[tuple[float, ...]]:
    """Steps whose sum is a jump's similarity solution, in each layer that it touches."""
    solids = [None if layer is None else slab.solids[layer] for layer in jump.layers]
    for side, (diffusivity, values) in _similarity(solids, jump.temperatures).items():
        layer, direction = jump.layers[side] or 0, 2 * side - 1
        if slab.solids[layer].material.is_linear:
            yield layer, direction * (values[-1] - values[0]), jump.depth, diffusivity, jump.time, 0.0
            continue
        centres = direction * np.arange(-0.5, 4, SPACING)
        basis = np.c_[
            scipy.special.erf((direction * SIMILARITY[:, None] - centres) / WIDTH), np.ones(len(values))
        ]
        sizes = np.linalg.lstsq(basis[::5], values[::5], rcond=1e-9)[0]
        for size, centre in zip(sizes[:-1], centres, strict=True):
            yield layer, size, jump.depth, diffusivity * WIDTH**2, jump.time, centre / WIDTH


def _similarity(solids: list[Layer | None], far: tuple[float, float]) -> dict[int, tuple[float, np.ndarray]]:
    """For each solid side of a jump, its largest diffusivity and its temperatures along `SIMILARITY`.

    With Boltzmann's variable η = x/√t, the heat equation is (k T')' = -ρc η T'/2, which is solved by
    integrating twice with the last iterate's k.
    """

    def integral(values: np.ndarray) -> np.ndarray:
        return np.r_[0, np.cumsum(values[1:] + values[:-1])] * SIMILARITY[1] / 2

    table = np.linspace(min(far), max(far), 1025)
    tables = {
        side: (np.asarray(solid.conductivity(table)) + 0 * table, solid.material.heat_capacity)
        for side, solid in enumerate(solids)
        if solid is not None
    }
    temperatures, resistance = np.outer(far, np.ones_like(SIMILARITY)), np.zeros((2, len(SIMILARITY)))
    for _ in range(100):
        for side, (conductivities, capacity) in tables.items():
            k, largest = np.interp(temperatures[side], table, conductivities), conductivities.max()
            flux = np.exp(-integral(2 * SIMILARITY * largest / k))
            resistance[side] = integral(flux / k) * np.sqrt(largest / capacity)
        drop = (far[1] - far[0]) / resistance[:, -1].sum()
        last, temperatures = temperatures, far[0] + drop * (resistance[0, -1] + resistance * [[-1], [1]])
        if abs(temperatures - last).max() < 1e-10 * np.ptp(far):
            break
    return {side: (k.max() / capacity, temperatures[side]) for side, (k, capacity) in tables.items()}
