"""What the solvers for a box and for a disc share: the checks, the counts and one march."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from thermojax.conduction.forcing import Signal
from thermojax.conduction.pytree import Node, Number, Rule, check, enforce, is_traced, require_count, walk
from thermojax.conduction.slab import Slab
from thermojax.conduction.solution import Status, within
from thermojax.conduction.solve import refuse_arrays
from thermojax.conduction.volume.column import column_of, least_cells
from thermojax.conduction.volume.drive import Sound, drive_of
from thermojax.conduction.volume.march import march
from thermojax.conduction.volume.network import Axis, network_of
from thermojax.conduction.volume.timeline import Counts, counts_of, cycle_of, follows_waves
from thermojax.conduction.volume.void import Void
from thermojax.devices import floats
from thermojax.errors import ComputationError, InputError

MOST_BYTES = 16e9
MOST_CELL_STEPS = 2e11
_ARRAYS_HELD = 30
# The largest correction that a stable march makes, in 3-D with the default steps, and otherwise.
_STABLE, _STABLE_IF_COARSE = 0.04, 0.8


class Plan(NamedTuple):
    """Everything that is fixed at compilation."""

    cells: int
    counts: Counts
    heated: bool  # whether any layer has a source
    guessed: bool  # whether the steps were left to the defaults


class Outcome(Node):
    """Where `status` is not OK, the temperatures are NaN."""

    times: Number
    sound: Number  # [t]: the front face with no void, °C
    contrast: Number  # [t, ...]: what the voids add to it, K
    status: Number

    @property
    def ok(self) -> Number:
        return self.status == Status.OK

    @property
    def surface(self) -> Number:
        """The front face in °C, in the shape of `contrast`."""
        lateral = tuple(range(np.ndim(self.sound), np.ndim(self.contrast)))
        return jnp.expand_dims(self.sound, lateral) + self.contrast


def checked(slab: Slab, voids: Sequence[Void], times: Number, *rules: Rule) -> Number:
    """Raise for what is known to be wrong or unsupported, and return whether traced values are valid."""
    if not isinstance(slab, Slab):
        raise InputError(f"slab must be the sound wall as a Slab, not {type(slab).__name__}")
    refuse_arrays(slab)
    materials = [solid.material for solid in slab.solids] + [void.material for void in voids]
    if not all(material.is_linear for material in materials):
        raise InputError(
            "conductivity must be constant around voids: give its value at a typical temperature"
        )
    numbers = [(rule.name, rule.value) for rule in rules]
    for index, void in enumerate(voids):
        for prefix, node in walk(void, f"voids[{index}]."):
            numbers += [(prefix + name, value) for name, value in vars(node).items() if name != "footprint"]
    for name, value in numbers:
        if getattr(value, "ndim", 0):
            raise InputError(
                f"{name} must be one number, not of shape {value.shape}: use jax.vmap for a batch"
            )
    valid = check(slab) & enforce([within("times", times, slab.duration, "s"), *rules])
    for index, void in enumerate(voids):
        bottom = void.depth + void.thickness
        inside = Rule("depth + thickness", bottom, bottom < slab.thickness, "less than the wall's thickness")
        valid = valid & check(void) & enforce([inside], f"voids[{index}]: ")
    return valid


def plan_of(slab: Slab, voids: int, lateral: int, outputs: int, cells: int, steps: int | None) -> Plan:
    """The plan for so many voids, lateral cells and output times, unless it is too large."""
    require_count("cells", cells, least_cells(slab, voids))
    require_count("steps", steps, 8)
    counts = counts_of(slab, steps)
    size = (_ARRAYS_HELD * cells + 3 * outputs) * lateral * floats().bits / 8
    if size > MOST_BYTES or lateral * cells * sum(counts) > MOST_CELL_STEPS:
        raise InputError(
            f"{lateral} by {cells} cells, {sum(counts)} steps and {outputs} times are over the limits of "
            f"{MOST_BYTES / 1e9:g} GB and {MOST_CELL_STEPS:g} cell steps: use larger cells, or move the "
            "early part of the run into spin_up"
        )
    sources = [solid.source for solid in slab.solids]
    heated = is_traced(sources) or any(isinstance(source, Signal) or source != 0 for source in sources)
    return Plan(int(cells), counts, bool(heated), steps is None)


def run(
    plan: Plan,
    wall: Sound,
    voids: Sequence[Void],
    axes: Sequence[Axis],
    rim_cell: Number,
    finest: Number,
    absorbed: Number | None,
    valid: Number,
) -> tuple[Number, Number, Number]:
    """The sound front face, the contrast and the status.

    Lateral cells are `rim_cell` wide at the voids' rims, and cells in depth crowd within `finest` of them.
    """
    slab, timeline, times = wall.slab, wall.timeline, wall.times
    span = cycle_of(slab) if plan.counts.past else jnp.minimum(cycle_of(slab), 2 * timeline.times[-1])
    column = column_of(slab, voids, plan.cells, finest, span / (2 * math.pi))
    drive, sound = drive_of(wall, column, absorbed is not None)
    network = network_of(column, voids, axes, rim_cell)
    contrast, unrest = march(
        slab,
        column,
        network,
        axes,
        timeline,
        drive,
        times,
        run_steps=plan.counts.run,
        absorbed=absorbed,
        heated=plan.heated,
    )
    stable = unrest < (_STABLE if plan.guessed and len(axes) > 1 else _STABLE_IF_COARSE)
    status = jnp.where(stable & jnp.isfinite(contrast).all(), wall.status, int(Status.NOT_CONVERGED))
    if plan.guessed:
        followed = follows_waves(slab, timeline.times[-1], plan.counts)
        status = jnp.where(followed, status, int(Status.INACCURATE))
    status = jnp.where(valid, status, int(Status.INVALID_INPUT))
    ok = status == Status.OK
    return jnp.where(ok, sound, jnp.nan), jnp.where(ok, contrast, jnp.nan), status


def raised(status: Number) -> Number:
    """The status where it is traced. Otherwise anything but OK raises."""
    if is_traced(status):
        return status
    if int(status) == Status.INACCURATE:
        raise ComputationError("the run has too few steps for its forcing: pass steps=")
    if int(status) != Status.OK:
        raise ComputationError(
            f"the hollow wall could not be solved ({Status(int(status)).name}): check that solve handles the "
            "sound wall, and that each face's heat flux is finite and continuous; a ragged footprint on fine "
            "cells needs more steps"
        )
    return int(status)
