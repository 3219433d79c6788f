"""`FiniteElement`: refines the mesh and the time steps until the error estimate meets the tolerance."""

import math
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import jax
import numpy as np

from thermojax.conduction.body import Body
from thermojax.conduction.compiling import widened
from thermojax.conduction.finite_element.attempt import Attempt
from thermojax.conduction.finite_element.discretisation import (
    Resolution,
    grading_of,
    meshed,
)
from thermojax.conduction.finite_element.elements import lattice
from thermojax.conduction.finite_element.line import LineField, as_body
from thermojax.conduction.finite_element.solution import (
    BodySolution,
    Outputs,
    as_places,
)
from thermojax.conduction.finite_element.time_grid import MOST_STEPS, time_grid
from thermojax.conduction.geometry.simplices import edges_of, place
from thermojax.conduction.pytree import Number, constant, is_traced
from thermojax.conduction.slab import Slab
from thermojax.conduction.solution import Solution
from thermojax.errors import ComputationError, InputError
from thermojax.programs import is_staging
from thermojax.progress import Progress, silent

_MOST_LEVELS, _MOST_HALVINGS = 6, 8
_WORK, _WORK_GROWTH = 3e8, 30  # a run may take so many unknowns times steps, or so many times the first
_ENTRIES = 5_000_000  # of the elements' matrices, up to which a given mesh takes a higher order


@dataclass(frozen=True)
class FiniteElement:
    """Finite elements and TR-BDF2 time stepping for a `Body` or a slab with laws, to a `tolerance` in K.

    Args:
        tolerance: The largest error estimate accepted at the points asked for, in K. `math.inf` runs once,
            with no
            estimate.
        order: Of the elements, from 2 to 4. By default 4 in a section and 3 in a solid or with laws, but less
            on a large
            mesh.
        step: The time step to begin with, in s. By default it follows the forcing.
        resolution: That of an earlier solution of a similar body. Under `jit` and `vmap`, which cannot
            refine,
            it makes a solve as quick and as accurate as that one.
        progress: Is told what is being done, and its fraction done.
    """

    tolerance: float = 0.05
    order: int | None = None
    step: float | None = None
    resolution: Resolution | None = field(default=None, repr=False)
    progress: Progress = field(default=silent, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.tolerance, Real) and self.tolerance > 0):
            raise InputError(f"tolerance must be a positive number of kelvin, not {self.tolerance!r}")
        if self.order not in (None, 2, 3, 4):
            raise InputError(f"order must be from 2 to 4, not {self.order!r}")
        if not (self.step is None or (isinstance(self.step, Real) and 0 < self.step < math.inf)):
            raise InputError(f"step must be a positive number of seconds, not {self.step!r}")

    def solve(
        self,
        body: Body,
        times: Number | None = None,
        points: Any = None,
        lines: Any = None,
        unchecked: Any = (),
    ) -> BodySolution:
        """As `solve`. At the `unchecked` times, such as those of pictures, the tolerance need not hold."""
        outputs = Outputs(
            as_places(points, "points", body.dimensions), as_places(lines, "lines", 2, body.dimensions)
        )
        if (np.diff(outputs.lines, axis=1) == 0).all((1, 2)).any():
            raise InputError("each of lines needs two different ends")
        plain, plain_times = constant((body, times))
        if is_traced(plain, plain_times) or is_staging():
            with jax.ensure_compile_time_eval():
                resolution = self._first(plain, plain_times, outputs, blind=True)
            return Attempt(self, resolution, outputs, times).solution(body)
        with widened():
            solution = self._refined(plain, plain_times, outputs, unchecked)
        if not is_traced(body, times):
            return solution
        # Under `grad` the values are known, so only the answer's own run needs derivatives.
        return Attempt(self, solution.resolution, outputs, times).solution(body, solution)

    def solve_slab(
        self, slab: Slab, times: Number | None, depths: Number | None, unchecked: Any = ()
    ) -> Solution:
        """As a body of one dimension."""
        solved = self.solve(
            as_body(slab), times, None if depths is None else depths[:, None], None, unchecked
        )
        return Solution(
            slab, LineField(solved, slab.contacts[0]), "fe", solved.status, solved.statistics, times, depths
        )

    def _first(self, body: Body, times: Number | None, outputs: Outputs, blind: bool) -> Resolution:
        """A `blind` solve cannot refine, and so starts finer."""
        if (given := self.resolution) is not None:
            span = () if given.grid is None else (given.grid.edges[0], given.grid.edges[-1])
            if len(given.spaces) == 1 and self.tolerance < math.inf:
                raise InputError(
                    "resolution is from a solve with no error estimate, so it serves only another such"
                )
            if (
                given.geometry is not body.geometry
                or (given.placed != body.placed).any()
                or span != (() if body.is_steady else (body.begin, body.end))
            ):
                raise InputError("resolution is that of a body with another shape, schedule or duration")
            return given
        grid = None if body.is_steady else time_grid(body, None if is_traced(times) else times, self.step)
        solid, checked = body.dimensions == 3, self.tolerance < math.inf
        sizes = {
            order: len(lattice(body.dimensions, order)) ** 2 for order in (3, 4 - (solid or bool(body.laws)))
        }
        order = self.order or max(
            [2, *(one for one in sizes if sizes[one] * len(body.geometry.cells) <= _ENTRIES)]
        )
        level = 0 if solid or not checked else (not body.geometry.polygons and body.dimensions == 2) + blind
        resolution = meshed(
            body, grading_of(body, grid, *outputs), level, (order - 1, order)[not checked :], grid
        )
        return replace(resolution, halvings=2 * (blind and checked and self.step is None))

    def _refined(
        self, body: Body, times: np.ndarray | None, outputs: Outputs, unchecked: Any
    ) -> BodySolution:
        attempt = Attempt(self, self._first(body, times, outputs, blind=False), outputs, times, unchecked)
        most = max(_WORK, _WORK_GROWTH * _work(attempt.resolution))
        while True:
            runs, now = attempt.runs(body, give_up=True), attempt.resolution
            in_time, in_space = attempt.errors(runs)
            if not all(np.isfinite(run.ledger).all() for run in runs):
                if body.is_steady or now.halvings >= 3:
                    raise ComputationError(
                        "the finite elements did not converge; check that each conductivity stays positive"
                    )
                in_time, in_space = np.full_like(in_time, self.tolerance), np.zeros_like(in_space)
            elif len(runs) == len(attempt.settings) and (in_time + in_space).max() <= self.tolerance:
                return attempt.solution(body)
            error = in_time + in_space
            # Shorter steps are cheaper than a new mesh, so they are tried wherever they can be enough.
            if in_time.max() > 0 and (
                in_space.max() < 0.9 * self.tolerance or in_time.max() > in_space.max()
            ):
                excess = (in_time / np.maximum(self.tolerance - in_space, 0.3 * self.tolerance)).max()
                finer = replace(now, halvings=now.halvings + min(math.ceil(math.log(max(excess, 2), 4)), 3))
            else:
                failing = (error > 0.8 * self.tolerance).any(0)[: len(outputs.places)]
                finer = self._finer_mesh(body, now, outputs.places[failing]) or now
            exhausted = (
                finer.level > _MOST_LEVELS or finer.halvings > _MOST_HALVINGS or finer.steps > MOST_STEPS
            )
            if finer is now or exhausted or _work(finer) > most:
                raise _missed(attempt, error)
            attempt = Attempt(
                self, finer, outputs, times, unchecked, attempt if finer.spaces is now.spaces else None
            )

    def _finer_mesh(self, body: Body, now: Resolution, failing: np.ndarray) -> Resolution | None:
        """Finer everywhere, and the more so at the points that missed the tolerance."""
        mesh, spots = now.mesh, [[*spot[:-1], 0.7 * spot[-1]] for spot in now.grading.spots]
        if 0 < len(failing) <= 200 and mesh.dimensions > 1:
            ends = mesh.points[edges_of(mesh.cells[mesh.locate(failing)[0]])]
            spots += np.c_[failing, np.linalg.norm(np.diff(ends, axis=2), axis=3).max((1, 2)) / 3].tolist()
        orders = tuple(space.order for space in now.spaces)
        try:
            finer = meshed(body, now.grading._replace(spots=spots), now.level + 1, orders, now.grid)
        except InputError:  # too large
            return None
        return replace(finer, halvings=now.halvings)


def _work(resolution: Resolution) -> float:
    return resolution.spaces[-1].count * max(resolution.steps, 200) / (30 if resolution.bases else 1)


def _missed(attempt: Attempt, error: np.ndarray) -> ComputationError:
    now, places = attempt.resolution, attempt.outputs.places
    row, column = np.unravel_index(error.argmax(), error.shape)
    where = f" at {place(places[column])}" if len(places) else ""
    when = f" at {attempt.times[attempt.checked][row]:.10g} s" if now.grid and len(places) else ""
    return ComputationError(
        f"the finite elements' error estimate is {error.max():.2g} K{where}{when}, over the tolerance of "
        f"{attempt.solver.tolerance:g} K, with {now.spaces[-1].count:,} unknowns and {now.steps:,} steps. "
        "Loosen it, or keep the points off sharp corners, waterlines and the instants after a jump"
    )
