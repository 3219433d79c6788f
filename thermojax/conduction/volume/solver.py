"""Voids of any footprint on a grid of square cells, and the error control that discs share."""

import itertools
import math
from collections.abc import Callable, Sequence
from datetime import datetime
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.fft import idct

from thermojax.conduction.compiling import compiled
from thermojax.conduction.exact import Exact
from thermojax.conduction.finite_volume import FiniteVolume
from thermojax.conduction.finite_volume.grading import cycle_count, kink_count
from thermojax.conduction.laws import Melting
from thermojax.conduction.pytree import (
    Node,
    Number,
    ValueRule,
    as_float,
    check,
    enforce,
    is_traced,
    non_negative,
    positive,
    require_count,
    walk,
)
from thermojax.conduction.slab import Slab
from thermojax.conduction.solution import Solution, Status, as_axis, within
from thermojax.conduction.solve import refuse_arrays, solve
from thermojax.conduction.volume.mesh import (
    Column,
    LateralAxis,
    Void,
    VolumeMesh,
    columns_of,
    diffusivities,
    least_cells,
    outer_cells,
)
from thermojax.conduction.volume.time_grid import (
    StepSequence,
    TimeScales,
    constant,
    is_periodic,
    runs_of,
    scales_of,
)
from thermojax.conduction.volume.time_stepping import front_contrast, sun_on
from thermojax.devices import floats, is_float64
from thermojax.errors import ComputationError, InputError
from thermojax.programs import is_staging
from thermojax.report import datasets

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

TOLERANCE = 0.05  # K
MOST_BYTES = 16e9
MOST_CELL_STEPS = 2e11

_STEPS_PER_SCALE = 7.5  # at first: 47 in a sinusoid's period
_MARGIN = 1.25  # more cells and steps for a traced solve, which cannot try again
_MANY_TIMES = 16  # at fewer, the errors of steps and mesh may cancel at all of them, so each is found apart
_MOST_REFINEMENT = 64
_ARRAYS_HELD = 24


class SurfaceSolution(Node):
    """Where `status` is not OK, the temperatures are NaN.

    `statistics` has the `error_estimate` in K, and the counts that were used.
    """

    times: Number
    sound: Number  # [t]: the front face with no void, °C
    contrast: Number  # [t, ...]: what the voids add to it, K
    status: Number
    statistics: dict[str, Any]

    @property
    def ok(self) -> Number:
        return self.status == Status.OK

    @property
    def surface(self) -> Number:
        """The front face in °C, in the shape of `contrast`."""
        lateral = tuple(range(np.ndim(self.sound), np.ndim(self.contrast)))
        return jnp.expand_dims(self.sound, lateral) + self.contrast

    def to_xarray(self, start: datetime | str | None = None) -> "xr.Dataset":
        """The face's `temperature` and `contrast`, and the `sound` wall's temperature.

        Args:
            start: The site's clock at t = 0, such as "2023-07-15 07:00".
        """
        radii = {"r": np.asarray(self.r)} if hasattr(self, "r") else {}
        dims = "time", *(radii or ("row", "column"))
        fields = {"temperature": (dims, self.surface), "contrast": (dims, self.contrast)}
        axes = {"t": ("time", np.asarray(self.times))} | radii
        return datasets.dataset(fields | {"sound": ("time", self.sound)}, axes, start)

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """The contrast, at the time when it is greatest.

        Args:
            ax: Where to draw. By default, in a new figure.
            **options: For xarray's plot.
        """
        contrast = self.to_xarray().contrast
        peak = np.unravel_index(abs(contrast.values).argmax(), contrast.shape)[0]
        return datasets.plot(contrast[peak].drop_vars("time"), ax, **options)

    def __repr__(self) -> str:
        if is_traced(self.status, self.contrast) or np.ndim(self.status):
            return f"<{type(self).__name__}, a batch or traced>"
        facts = f"{np.shape(self.contrast)}, {datasets.span(self.contrast, 'K')}"
        return f"<{type(self).__name__}: contrast {facts}, {Status(int(self.status)).name}>"


class VolumeSolution(SurfaceSolution):
    """The front face of a wall with voids. `surface` is its temperature in °C, [t, row, column].

    Args:
        times: In s.
        sound: [t]: the front face with no void, in °C.
        contrast: [t, row, column]: what the voids add to it, in K.
        status: A `Status`. Where it is not OK, the temperatures are NaN.
        statistics: The `error_estimate` in K, and the counts that were used.
    """

    __repr__ = SurfaceSolution.__repr__


class Attempt(NamedTuple):
    """A solve at one resolution."""

    contrast: Number
    errors: Number  # K: in all, of the steps and of the mesh
    counts: dict[str, int]
    r: Number = None


def solve_volume(
    slab: Slab,
    voids: Void | Sequence[Void],
    cell_size: Number,
    times: Number,
    *,
    absorbed: Number | None = None,
    tolerance: float = TOLERANCE,
    cells: int | None = None,
    steps: int | None = None,
) -> VolumeSolution:
    """The front face of a wall with voids, by conduction in three dimensions.

    No heat crosses the grid's sides. The lateral grid is taken as given, so its error is not in the estimate.

    Args:
        slab: The sound wall.
        voids: One or several. Where they overlap, the later one counts.
        cell_size: The side of a square lateral cell, in m.
        times: In s.
        absorbed: [row, column]: a factor on the sunshine at the front face.
        tolerance: The largest error estimate accepted, in K. `math.inf` accepts any.
        cells: An even number of cells through the wall; by default refined until the tolerance is met.
        steps: An even number of time steps, likewise.
    """
    voids = (voids,) if isinstance(voids, Void) else tuple(voids)
    if not all(isinstance(void, Void) for void in voids):
        raise InputError("voids must be a Void or a list of them")
    times, cell_size = as_axis(times, "times"), as_float(cell_size, "cell_size")
    valid = checked(slab, voids, times, positive("cell_size", cell_size))
    shapes = [np.shape(void.footprint) for void in voids]
    if absorbed is not None:
        absorbed = as_float(absorbed, "absorbed")
        valid = valid & enforce([non_negative("absorbed", absorbed)])
        sun_on(slab.front)
        shapes.append(np.shape(absorbed))
    if not shapes:
        raise InputError("give a void or absorbed, whose shape is the grid's; a footprint may be all zeros")
    if len(set(shapes)) > 1 or len(shapes[0]) != 2 or 0 in shapes[0]:
        raise InputError(f"footprints and absorbed must share one shape (rows, columns), not {shapes}")
    voids = voids or (
        Void(np.zeros(shapes[0]), slab.thickness / 50, slab.thickness / 50, slab.solids[0].material),
    )
    problem = VolumeProblem.of(slab, voids, times, absorbed, tolerance, cells, steps, cell_size)

    def attempt(refinement: float, runs: StepSequence) -> Attempt:
        cells = problem.cells_at(refinement, shapes[0], runs)
        columns = columns_of(cells, slab, voids, cell_size, *problem.scales[-2:])
        modes = [idct(np.eye(count), norm="ortho", axis=0) for count in shapes[0]]
        outer = outer_cells(slab, voids, cells)
        return Attempt(
            *_on_grid(outer, slab, voids, absorbed, cell_size, modes, columns, runs), {"cells": cells}
        )

    return VolumeSolution(*problem.solved(attempt, cells is None, valid)[:-1])


@compiled(0)
def _on_grid(
    outer: int,
    slab: Slab,
    voids: Sequence[Void],
    absorbed: Number | None,
    cell_size: Number,
    modes: list[Number],
    columns: Column,
    runs: StepSequence,
) -> tuple[Number, Number]:
    axes = []
    for matrix in modes:
        waves = 2 * np.sin(np.pi / 2 * np.arange(len(matrix)) / len(matrix)) / cell_size
        axes.append(
            LateralAxis(cell_size, cell_size / 2, cell_size / 2, matrix / jnp.sqrt(cell_size), waves**2)
        )
    footprints = jnp.stack([void.footprint for void in voids])

    def solve_on(column: Column, run: StepSequence) -> Number:
        return front_contrast(
            outer, slab, voids, absorbed, VolumeMesh(column, axes, footprints, cell_size), run
        )

    return with_error(solve_on, columns, runs)


def with_error(
    solve_on: Callable[[Any, StepSequence], Number], meshes: Any, runs: StepSequence
) -> tuple[Number, Number]:
    """The contrast on the first of a fine and a coarse mesh, and its errors in K: all, of steps, of mesh.

    Each is 3/4 of the change on halving the resolution, which bounds it at any order of convergence from
    1.23. If the middle of the three `runs` is empty, both are halved at once and all is put down to the mesh.
    """
    meshes = jax.tree.map(lambda both: both[np.array([0, 0, 1])], meshes)
    fine, middle, coarse = jax.lax.map(lambda level: solve_on(*level), (meshes, runs))
    middle = jnp.where(runs.count[1] > 0, middle, fine)
    of_steps, of_mesh = 0.75 * abs(fine - middle), 0.75 * abs(middle - coarse)
    errors = jnp.array([(of_steps + of_mesh).max(), of_steps.max(), of_mesh.max()])
    return fine[0], jax.lax.stop_gradient(errors)


def _refuse_changes(slab: Slab, voids: Sequence[Void], times: Number) -> None:
    """Water and ice may fill a void only where the sound wall keeps their phase at the `times`."""
    for void in voids:
        for law in void.material.laws:
            if not isinstance(law, Melting):
                raise InputError(f"the solver of voids cannot solve {type(law).__name__} in a void")
            if is_traced(slab, void, times) or is_staging():
                continue
            found = np.asarray(solve(slab, times=times, depths=void.depth).temperature())
            if found.max() > law.range[0] + 1e-3 if law.is_ice else found.min() < law.range[1] - 1e-3:
                raise InputError(
                    "the solver of voids cannot freeze water or melt ice, and this wall would: "
                    "give the void material.with_laws() to keep one phase"
                )


def checked(slab: Slab, voids: Sequence[Void], times: Number, *rules: ValueRule) -> Number:
    """Raise for what is known to be wrong or unsupported, and return whether traced values are valid."""
    if not isinstance(slab, Slab):
        raise InputError(f"slab must be the sound wall as a Slab, not {type(slab).__name__}")
    refuse_arrays(slab)
    slab.refuse_laws("the solver of voids", "take it out of the wall")
    _refuse_changes(slab, voids, times)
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
        inside = ValueRule(
            "depth + thickness", bottom, bottom < slab.thickness, "less than the wall's thickness"
        )
        valid = valid & check(void) & enforce([inside], f"voids[{index}]: ")
    return valid


def sound_solution(slab: Slab, times: Number, tolerance: float = TOLERANCE) -> Solution:
    """The front face with no void, to a fifth of the tolerance."""
    solver = Exact() if Exact.applies(slab) else FiniteVolume(min(tolerance, TOLERANCE) / 5)
    return solve(slab, solver, times=times, depths=0.0)


class VolumeProblem(NamedTuple):
    """What stays the same while a solve is refined."""

    slab: Slab
    voids: Sequence[Void]
    times: Number
    scales: TimeScales
    tolerance: float
    cells: int | None
    steps: int | None
    traced: bool  # so that there is no second attempt

    @classmethod
    def of(
        cls,
        slab: Slab,
        voids: Sequence[Void],
        times: Number,
        absorbed: Number | None,
        tolerance: float,
        cells: int | None,
        steps: int | None,
        size: Number,
    ) -> "VolumeProblem":
        if not (isinstance(tolerance, Real) and tolerance > 0):
            raise InputError(f"tolerance must be a positive number of kelvin, not {tolerance!r}")
        require_count("cells", cells, least_cells(slab, voids))
        require_count("steps", steps, 8)
        wall, depths, moments = constant((slab, [void.depth for void in voids], times))
        delay = 0.0
        if absorbed is None and wall.front.linear_condition() is not None and not is_traced(wall, depths):
            # Then the contrast changes only as fast as heat crosses the cover.
            covers = np.diff(np.minimum(wall.edges, min(depths)))
            delay = (
                0.1 * (covers / np.sqrt(diffusivities(solid.material for solid in wall.solids))).sum() ** 2
            )
        traced = is_staging() or is_traced(constant((slab, voids, times, absorbed, size)))
        return cls(slab, voids, times, scales_of(wall, moments, delay), tolerance, cells, steps, traced)

    def cells_at(self, refinement: float, lateral: tuple[int, ...], runs: StepSequence) -> int:
        """The cells through the wall, unless they make the solve too large."""
        first = 20 + least_cells(self.slab, self.voids) + 4 * (len(self.voids) - 1)
        cells = self.cells or 2 * round(refinement * first / 2)
        count, rows, outputs = math.prod(lateral), runs.steps.time.shape[1], len(self.times)
        numbers = (_ARRAYS_HELD * cells + rows + 6 * outputs) * count + 4 * sum(side**2 for side in lateral)
        if numbers * floats().bits / 8 > MOST_BYTES or count * cells * rows > MOST_CELL_STEPS:
            raise _too_large(f"{count} by {cells} cells, {rows} steps and {outputs} times")
        return cells

    def first_steps(self) -> int:
        """In all: a spin-up takes its own, beyond those that were asked for."""
        slab, (t, _, need, *_) = self.slab, self.scales
        if not is_traced(need):
            total, before = need[-1], float(np.interp(0, t, need))
        else:
            before = 20.0 * (is_traced(slab.spin_up) or slab.spin_up > 0 or is_periodic(slab))
            cycles, kinks = cycle_count(slab), kink_count(slab)
            total = before + 10 + 8 * (1 if cycles is None else cycles) + 5 * min(kinks, 8) + kinks * 0.6
        if self.steps:
            return 2 * math.ceil(self.steps / 2 * total / max(total - before, 1))
        return 16 * max(round(total * _STEPS_PER_SCALE * (_MARGIN if self.traced else 1) / 16), 2)

    def refined(
        self, attempt: Callable[[float, StepSequence], Attempt], can_refine: bool, tolerance: Number
    ) -> Attempt:
        """`attempt(refinement, runs)`, with more steps or a finer mesh until it meets the tolerance."""
        steps, refinement, best = self.first_steps(), _MARGIN if self.traced else 1.0, math.inf
        if 300 * steps * floats().bits / 8 > MOST_BYTES:
            raise _too_large(f"{steps} steps")

        def solve_once(apart: bool) -> Attempt:
            found = attempt(refinement, runs_of(steps, self.slab, self.scales, self.times, apart))
            return found._replace(counts=found.counts | {"steps": steps})

        apart = len(self.times) < _MANY_TIMES
        found = solve_once(apart)
        if self.traced:
            return found
        if not apart and np.asarray(found.errors)[0] > tolerance:
            found = solve_once(True)
        for tries in itertools.count():
            error, of_steps, of_mesh = (np.asarray(found.errors, float) / tolerance).tolist()
            if error <= 1:
                break
            if not math.isfinite(error):
                raise ComputationError(
                    "the wall with voids did not converge: check that each face's heat flux is finite and "
                    "continuous"
                )
            missed = self.missed(found)
            more = 1 if self.steps else _factor(of_steps, 3, of_mesh > 0.5 and not can_refine)
            finer = _factor(of_mesh, 2, of_steps > 0.5 and more == 1) if can_refine else 1
            fixed = of_steps * bool(self.steps) + of_mesh * (not can_refine)
            stalled = tries > 2 and error > best / 1.5
            if more * finer == 1 or fixed > 1.5 or stalled or refinement * finer > _MOST_REFINEMENT:
                advice = "" if can_refine and not self.steps else ", or the counts that were fixed"
                advice += "" if is_float64() else ", or turn on float64"
                raise ComputationError(f"{missed}: raise the tolerance{advice}")
            steps, refinement, best = steps * more, refinement * finer, min(best, error)
            try:
                found = solve_once(True)
            except InputError as too_large:
                raise ComputationError(f"{missed}, and {too_large}") from None
        return found

    def missed(self, found: Attempt) -> str:
        counts = ", ".join(f"{count} {name}" for name, count in found.counts.items())
        return (
            f"the wall with voids reached {found.errors[0]:.2g} K with {counts}, not the tolerance of "
            f"{self.tolerance:.2g} K"
        )

    def solved(
        self, attempt: Callable[[float, StepSequence], Attempt], can_refine: bool, valid: Number
    ) -> tuple[Any, ...]:
        """The fields of an `SurfaceSolution`, and the attempt's `r`."""
        wall = sound_solution(self.slab, self.times, self.tolerance)
        sound, of_sound = wall.temperature()[:, 0], constant(wall.statistics.get("error_estimate", 0.0))
        contrast, errors, counts, r = self.refined(attempt, can_refine, self.tolerance - of_sound)
        if not self.traced:
            statistics = {"error_estimate": float(np.asarray(errors)[0] + of_sound)} | counts
            return self.times, sound, contrast, int(Status.OK), statistics, r
        error = errors[0] + of_sound
        status = jnp.where(error <= self.tolerance, wall.status, int(Status.INACCURATE))
        status = jnp.where(jnp.isfinite(error), status, int(Status.NOT_CONVERGED))
        status = jnp.where(valid, status, int(Status.INVALID_INPUT))
        sound, contrast = (jnp.where(status == Status.OK, values, jnp.nan) for values in (sound, contrast))
        return self.times, sound, contrast, status, {"error_estimate": error} | counts, r


def _factor(error: float, order: int, at_least_two: bool) -> int:
    """The refinement that takes an error, as a fraction of the tolerance, below a half."""
    return 4 if error > 0.75 * 2**order else 2 if error > 0.5 or at_least_two else 1


def _too_large(what: str) -> InputError:
    return InputError(
        f"{what} are over the limits of {MOST_BYTES / 1e9:g} GB and {MOST_CELL_STEPS:g} cell steps: "
        "use larger cells, or ask for fewer times"
    )
