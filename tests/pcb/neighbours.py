"""Boards with parts of known rise beside a much hotter one. They owe nothing to the simulator of `pcb`."""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage, optimize

SIZES = ((120, 160), (240, 320), (288, 384), (480, 640))


class Part(NamedTuple):
    """`rise` is the most that it adds to the noise-free frame, K. The others are in pixels."""

    row: float
    column: float
    width: float
    rise: float


def crowded_board(seed, apart=(1.5, 4)):
    """A frame and its parts: one of 20 to 150 K, then one to four of at least 5 K.

    Each is a Gaussian, a bare package, or a package that heats the board around it as a thin plate does.
    `apart` is the range of a centre's distance from the hottest's, in their summed widths.
    """
    rng = np.random.default_rng(seed)
    rows, columns = shape = SIZES[rng.integers(len(SIZES))]
    y, x = np.indices(shape)
    frame = rng.uniform(20, 45) + (rng.uniform(-4, 4) * x + rng.uniform(-4, 4) * y) / columns
    hottest, decay, blur = rng.uniform(20, 150), rng.uniform(0.02, 0.06) * columns, rng.uniform(0.5, 1.2)
    parts, wanted = [], rng.integers(2, 6)
    for _ in range(200):
        width = columns * 0.025 * 4 ** rng.random()
        if parts:
            away = rng.uniform(*apart) * (width + parts[0].width) * np.exp(2j * np.pi * rng.random())
            row, column = parts[0].row + away.imag, parts[0].column + away.real
        else:
            row, column = rng.uniform(0.2, 0.8, 2) * shape
        inside = width < row < rows - width and width < column < columns - width
        if not inside or any(
            np.hypot(row - p.row, column - p.column) < apart[0] * (width + p.width) for p in parts
        ):
            continue
        form, aspect = rng.integers(3), rng.uniform(0.7, 1.4)
        offset = (x - column + 1j * (y - row)) * np.exp(2j * np.pi * rng.random()) / (width / 2)
        along, across = offset.real * aspect, offset.imag / aspect
        heat = 1.0 * (np.maximum(abs(along), abs(across)) < 1) if form else 0.5 ** (along**2 + across**2)
        if form == 2:
            halo, coupling = _spread(heat, decay), rng.uniform(0.2, 0.7)
            heat = np.maximum(heat, coupling * halo / halo.max())
        heat = ndimage.gaussian_filter(heat, blur)
        parts.append(Part(row, column, width, 5 * (hottest / 5) ** rng.random() if parts else hottest))
        frame += parts[-1].rise * heat / heat.max()
        if len(parts) == wanted:
            break
    return (frame + rng.normal(0, rng.uniform(0.03, 0.1), shape)).astype(np.float32), parts


def _spread(source, decay):
    """θ − decay² ∇²θ = source, with insulated edges."""
    down, across = (np.pi * np.arange(side) / side for side in source.shape)
    return fft.idctn(fft.dctn(source) / (1 + decay**2 * (down[:, None] ** 2 + across**2)))


def listed_rises(parts, hotspots):
    """For each part, the rise of the hot spot that peaks on it, or NaN. A spot counts for one part."""
    away = [[np.hypot(s.row - p.row, s.column - p.column) / p.width for s in hotspots] for p in parts]
    rises = np.full(len(parts), np.nan)
    for part, spot in zip(*optimize.linear_sum_assignment(np.minimum(away, 1)), strict=True):
        if away[part][spot] < 1:
            rises[part] = hotspots[spot].rise_k
    return rises
