"""Outlines: closed rings of points in m, down and right. Those of voids at a frame's side close beyond it."""

from collections.abc import Sequence

import numpy as np
from skimage.measure import find_contours

from thermojax.dam.detection.grid import Grid

_POINTS = 64  # shared among a void's rings, by length
_FEWEST, _MOST = 12, 160  # in a ring
_SPACINGS = 0.02, 0.15  # m


def overhang(frame: Grid) -> float:
    """How far beyond the frame rings close, in m."""
    return float(max(frame.size.max() / 8, 2 * frame.cell))


def trace(region: np.ndarray, frame: Grid) -> list[np.ndarray]:
    """The rings around a region of cells and around its larger holes."""
    pad = round(overhang(frame) / frame.cell)
    padded = np.pad(np.pad(region, pad, "edge"), 1)
    rings = [(ring[:-1] - pad - 0.5) * frame.cell for ring in find_contours(padded, 0.5)]
    lengths = np.array([_along(ring)[-1] for ring in rings])
    kept = [
        (ring, length) for ring, length in zip(rings, lengths, strict=True) if length > lengths.max() / 20
    ]
    spacing = min(np.clip(sum(length for _, length in kept) / _POINTS, *_SPACINGS), overhang(frame) / 2)
    kept = sorted(kept, key=lambda pair: -pair[1])[:4]
    return [respaced(ring, int(np.clip(length / spacing, _FEWEST, _MOST))) for ring, length in kept]


def respaced(ring: np.ndarray, count: int) -> np.ndarray:
    """So many points, evenly spaced along a ring."""
    along = _along(ring)
    places = np.linspace(0, along[-1], count, endpoint=False)
    return np.stack([np.interp(places, along, np.append(axis, axis[0])) for axis in ring.T], axis=1)


def edges(ring: np.ndarray) -> np.ndarray:
    """From each point to the next."""
    return np.roll(ring, -1, axis=0) - ring


def outwards(ring: np.ndarray) -> np.ndarray:
    """At each point, the outward normal times the length of outline that the point stands for."""
    chord = (np.roll(ring, -1, axis=0) - np.roll(ring, 1, axis=0)) / 2
    return np.stack([-chord[:, 1], chord[:, 0]], axis=1)


def covered(rings: Sequence[np.ndarray], grid: Grid) -> np.ndarray:
    """The share of each cell that is inside: where a ring crosses a row, it steps that row up or down."""
    rows, columns = grid.values.shape
    steps = np.zeros((rows + 2) * (columns + 2))
    for ring in rings:
        points, sides = (ring - grid.origin) / grid.cell, edges(ring) / grid.cell
        parts = int(2 * np.abs(sides).max()) + 2
        ends = (points[:, None] + sides[:, None] * (np.arange(parts) / parts)[:, None]).reshape(-1, 2)
        start, end = ends[:, 0], np.roll(ends[:, 0], -1)
        across = np.clip(ends[:, 1] + edges(ends)[:, 1] / 2, 0, columns)
        column, beyond = np.divmod(across, 1)
        # A piece is shorter than a cell, so it lies in two rows at most.
        border = np.clip(np.floor(np.maximum(start, end)), np.minimum(start, end), None)
        for a, b in ((start, border), (border, end)):
            index = ((np.clip((a + b) // 2, -1, rows) + 1) * (columns + 2) + column).astype(int)
            steps += np.bincount(index, (a - b) * (1 - beyond), steps.size)
            steps += np.bincount(index + 1, (a - b) * beyond, steps.size)
    return steps.reshape(rows + 2, -1)[1:-1, :-2].cumsum(axis=1).clip(0, 1)


def area(rings: Sequence[np.ndarray], grid: Grid) -> float:
    """The m² inside both the rings and the grid."""
    return float(covered(rings, grid).sum() * grid.cell**2)


def bending(ring: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The angle that a ring turns through at each point, and its derivative by each point's outward move."""
    sides, normals = edges(ring), outwards(ring)
    normals /= np.maximum(np.hypot(*normals.T), 1e-9)[:, None]
    heading = np.arctan2(sides[:, 1], sides[:, 0])
    turn = (heading - np.roll(heading, 1) + np.pi) % (2 * np.pi) - np.pi
    swing = np.stack([-sides[:, 1], sides[:, 0]], axis=1) / np.maximum((sides**2).sum(1), 1e-12)[:, None]
    by_next = np.roll(np.diag((swing * np.roll(normals, -1, axis=0)).sum(1)), 1, axis=1)
    by_move = by_next - np.diag((swing * normals).sum(1))
    return turn, by_move - np.roll(by_move, 1, axis=0)


def _along(ring: np.ndarray) -> np.ndarray:
    return np.append(0, np.hypot(*edges(ring).T).cumsum())
