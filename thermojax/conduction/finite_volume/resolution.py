"""How many cells and steps to try first, and how many are too many."""

import math

from thermojax.conduction.faces import Dirichlet
from thermojax.conduction.finite_volume.boundary import signals_in
from thermojax.conduction.finite_volume.mesh import corner_count
from thermojax.conduction.finite_volume.steps import cycle_count, kink_count
from thermojax.conduction.pytree import Number
from thermojax.conduction.slab import Slab
from thermojax.devices import floats

MOST_BYTES = 4e9
MOST_CELL_STEPS = 5e8

# The periods that a run is given steps for, where its duration or a period is traced.
_UNKNOWN_CYCLES = 12


def _rung(count: float) -> int:
    """The next on a ladder so coarse that a change of values seldom compiles anew: 32, 48, 64, 96, ...

    Its rungs are closer for long runs, where marching costs more than compiling.
    """
    spacing = 2 ** (math.floor(math.log2(count)) - (1 if count < 4096 else 2))
    return math.ceil(count / spacing) * spacing


def first_counts(slab: Slab, tolerance: float, traced: bool) -> tuple[int, int]:
    """Cells and steps. A traced solve cannot try again, so it starts with more."""
    kinks, cycles, corners = kink_count(slab), cycle_count(slab), corner_count(slab)
    cycles = _UNKNOWN_CYCLES if cycles is None else max(cycles, 1)
    # A held face passes a kink on to the wall unsoftened.
    held = any(isinstance(face, Dirichlet) and signals_in(face) for face in (slab.front, slab.back))
    per_kink = (12 if held else 3) * (2 if traced else 1)
    cells = 20 + 4 * max(len(slab.solids), 3) + 32 * held + 24 * min(corners, 8) + 2 * corners
    steps = 16 + 16 * cycles + 32 * (held or corners > 0) + 12 * min(kinks, 8)
    if traced:
        cells, steps = 2 * cells + 64, 2 * steps + 96
    factor = max(1e-3 / tolerance, 1) ** 0.25
    return _rung(cells * factor), _rung((steps + per_kink * kinks) * factor)


def refusal(slab: Slab, cells: int, steps: int, times: Number | None, depths: Number | None) -> str | None:
    """Why a run is too large, if it is."""
    kept_steps = steps if times is None else len(times)
    kept_cells = cells if depths is None else min(cells, 2 * len(depths))
    # The records of both runs and their comparison, then the steps' own tables.
    size = (28 * kept_steps * kept_cells + 100 * steps) * floats().bits / 8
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
