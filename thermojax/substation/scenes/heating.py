"""How warm the pieces are along their length, when sound and when not."""

import numpy as np
from scipy.linalg import solve_banded

from thermojax.substation.parts import DIAGNOSED
from thermojax.substation.scenes.equipment import BUSHING, CHAMBER, Piece

CELLS = 128
SHARES = (np.arange(CELLS) + 0.5) / CELLS  # of the way from a piece's base to its top
PHASE_SPREAD = 0.2  # K: the most that a sound phase lies from the common level


def fin(source: np.ndarray, decay: float, end_loss: float) -> np.ndarray:
    """The rise θ of a shell that conducts along its length and loses heat to the air.

    Solves θ - decay² θ'' = source on 0 < x < 1 in equal cells, with θ' = ±end_loss θ / decay into the
    fittings at the two ends. `decay` is √(k t / h) over the length, for a wall of thickness t.
    """
    cell = 1 / (len(source) * decay)
    bands = np.outer((-1, 2, -1), np.full(len(source), cell**-2))
    bands[1] += 1
    bands[1, [0, -1]] += (end_loss * cell / (1 + end_loss * cell / 2) - 1) / cell**2
    return solve_banded((1, 1), bands, source, check_finite=False)


def sound_rises(rng: np.random.Generator, pieces: list[Piece]) -> list[np.ndarray]:
    """Each piece's rise over the air at `SHARES`, in K. The phases carry the same load, so they are alike."""
    level, gradient = rng.uniform(0.2, 2.0), rng.uniform(-0.2, 0.7)
    levels = {BUSHING: level, CHAMBER: level + rng.uniform(0.2, 1.5)}
    fittings, arch = level + rng.uniform(-0.5, 1.0), rng.uniform(-0.1, 0.25)
    offsets = rng.uniform(-PHASE_SPREAD, PHASE_SPREAD, 3)
    slots = rng.uniform(-1, 1, len(pieces))
    rises = []
    for piece in pieces:
        if piece.name in DIAGNOSED:
            rise = levels[piece.name] + 0.15 * slots[piece.slot] + arch * np.sin(np.pi * SHARES)
            rise += (gradient + rng.normal(0, 0.06)) * (SHARES - 0.5)
            rise += rng.normal(0, 0.03, 3) @ np.cos(np.pi * np.outer((2, 3, 4), SHARES))  # dirt and draughts
        else:
            rise = np.full(CELLS, fittings + 0.6 * slots[piece.slot] + rng.normal(0, 0.15))
        rises.append(rise + offsets[piece.phase])
    return rises


def fault_rise(rng: np.random.Generator, piece: Piece, position: float | None, peak: float) -> np.ndarray:
    """What dielectric loss adds, in a band at `position` or all along the piece, scaled to `peak` kelvin."""
    diameter = piece.place.width / piece.place.length
    source = np.ones(CELLS)
    if position is not None:
        source *= np.abs(SHARES - position) < diameter * rng.uniform(0.2, 0.6)
    rise = fin(source, diameter * rng.uniform(0.2, 0.45), rng.uniform(0.1, 0.6))
    return rise * (peak / rise.max())
