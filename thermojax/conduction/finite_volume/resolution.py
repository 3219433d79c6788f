"""How many cells and steps to try first, and how many are too many."""

import math

import jax.numpy as jnp

from thermojax.conduction.finite_volume.mesh import corner_count
from thermojax.conduction.finite_volume.steps import cycle_count, kink_count
from thermojax.conduction.pytree import Number
from thermojax.conduction.slab import Slab

MOST_BYTES = 4e9
MOST_CELL_STEPS = 4e9

# The periods that a run is given steps for, where its duration or a period is traced.
_UNKNOWN_CYCLES = 8


def _rung(count: float) -> int:
    """The next of 8, 12, 16, 24, 32, ...: so few counts that a change of values seldom compiles anew."""
    power = 2 ** math.ceil(math.log2(max(count, 8)))
    return power * 3 // 4 if count <= power * 3 // 4 and power > 8 else power


def first_counts(slab: Slab, tolerance: float, traced: bool) -> tuple[int, int]:
    """Cells and steps. A traced solve cannot try again, so it starts with more."""
    kinks, cycles = kink_count(slab), cycle_count(slab)
    cycles = _UNKNOWN_CYCLES if cycles is None else max(cycles, 1)
    corners = corner_count(slab)
    cells = 20 + 4 * max(len(slab.solids), 3) + 16 * min(corners, 8) + 2 * corners
    steps = 16 + 16 * cycles + 12 * min(kinks, 8) + 4 * kinks
    factor = max(1e-3 / tolerance, 1) ** 0.25
    return _rung(cells * factor * (3 if traced else 1)), _rung(steps * factor * (3 if traced else 1))


def refusal(slab: Slab, cells: int, steps: int, times: Number | None, depths: Number | None) -> str | None:
    """Why a run is too large, if it is."""
    kept_steps = steps if times is None else len(times)
    kept_cells = cells if depths is None else min(cells, 2 * len(depths))
    # The records of both runs and their comparison, then the steps' own tables.
    size = (28 * kept_steps * kept_cells + 100 * steps) * jnp.finfo(float).bits / 8
    if size > MOST_BYTES:
        return (
            f"{cells} cells and {steps} steps would take {size / 1e9:.3g} GB, over the limit of "
            f"{MOST_BYTES / 1e9:g} GB: pass solve only the times= and depths= that matter, or shorten the run"
        )
    if cells * steps > MOST_CELL_STEPS:
        return (
            f"{cells} cells times {steps} steps is over the limit of {MOST_CELL_STEPS:g}: "
            "shorten the run, thin out its forcing or raise the tolerance"
        )
    return None
