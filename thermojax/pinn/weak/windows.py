"""The output weights through time: a polynomial in each window, whose residual vanishes at Radau's points."""

import math
import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre
from scipy.sparse import csc_array, diags_array, eye_array
from scipy.sparse.linalg import norm, splu

from thermojax.errors import ComputationError, InputError
from thermojax.pinn.weak.galerkin import System
from thermojax.pinn.weak.physics import Physics

STAGES = 4
MOST_VALUES = 250_000_000  # of the weights of all windows, which then take 2 GB

_NEWTON_STEPS = 20
_SLOW = 7  # iterations in a window
_MOST_WINDOWS = 200_000  # beyond eight for each knot
_NODES = np.r_[-1, legendre.legroots([0] * (STAGES - 1) + [-1, 1])[:-1], 1]
_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, STAGES))  # from the values at the nodes
_SLOPES = 2 * chebyshev.chebval(_NODES[1:], chebyshev.chebder(_COEFFICIENTS)).T
_SHIFTS, _VECTORS = np.linalg.eig(_SLOPES[:, 1:])
_UPPER = _SHIFTS.imag > 0  # the others are their conjugates
_INVERSE = np.linalg.inv(_VECTORS)[_UPPER]

Guide = Callable[[np.ndarray], np.ndarray]  # from times to rough weights, whose changes start the iteration


class History(NamedTuple):
    """The output weights at any time."""

    edges: np.ndarray  # of the windows
    coefficients: np.ndarray  # [window, Chebyshev degree, weight or mode]
    modes: np.ndarray | None = None  # [mode, weight]

    def reduced(self, t: np.ndarray) -> Any:
        window = (np.searchsorted(self.edges, t) - 1).clip(0, len(self.coefficients) - 1)
        within = 2 * (t - self.edges[window]) / np.diff(self.edges)[window] - 1
        basis = chebyshev.chebvander(within, self.coefficients.shape[1] - 1)
        return sum(own[:, None] * self.coefficients[window, degree] for degree, own in enumerate(basis.T))

    def part(self, weights: slice) -> "History":
        if self.modes is None:
            return self._replace(coefficients=self.coefficients[..., weights])
        return self._replace(modes=self.modes[:, weights])

    def __call__(self, t: np.ndarray) -> np.ndarray:
        return self.reduced(t) if self.modes is None else self.reduced(t) @ self.modes


def solve(
    physics: Physics, system: System, start: np.ndarray, tolerance: float, scale: float, guide: Guide | None
) -> History:
    """To a tolerance relative to the largest norm of the weights, which is at least `scale`."""
    if physics.knots is None:
        return History(np.arange(2.0), _steady(system, start, np.zeros(STAGES))[None, None])
    if physics.initial == "periodic":
        start = _periodic(system, physics.periods, physics.knots[0])
    elif physics.initial == "steady":
        start = _steady(system, start, None)
    if not physics.invariant:
        with ThreadPoolExecutor(STAGES // 2) as pool:  # a thread for each conjugate pair of stages
            return _integrated(physics, system, start, tolerance, scale, pool.map, guide)
    reduced = _Reduced.of(physics, system, start, tolerance)
    history = _integrated(physics, reduced, reduced.modes @ start, tolerance, scale, map)
    return history._replace(modes=reduced.modes)


def in_stages(function: Callable[[np.ndarray], np.ndarray], t: np.ndarray) -> np.ndarray:
    """A function's rows at any number of times, from calls with the number that is compiled."""
    return np.concatenate([function(own) for own in np.resize(t, (-(-len(t) // STAGES), STAGES))])[: len(t)]


def _factorised(matrix: csc_array) -> Callable[[np.ndarray], np.ndarray]:
    try:
        return splu(csc_array(matrix), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}).solve
    except RuntimeError:
        raise ComputationError("the weak form is singular or not finite") from None


def _forcing(system: System, t: np.ndarray) -> np.ndarray:
    return in_stages(partial(system.rate, np.zeros((STAGES, math.prod(system.shape)))), t)


def _anderson(
    step: Callable[[np.ndarray], np.ndarray], x: np.ndarray, small: Callable[[np.ndarray], float]
) -> tuple[np.ndarray, float]:
    """Accelerates x += step(x), until the step is `small(x)`. With the iterations, or infinity."""
    steps, images = list[np.ndarray](), list[np.ndarray]()
    for count in range(16):
        if not np.isfinite(size := np.linalg.norm(change := step(x))):
            break
        if size <= small(x + change):
            return x + change, count
        steps, images = [*steps, change.ravel()], [*images, (x + change).ravel()]
        differences = np.diff(steps, axis=0)
        mixing = np.linalg.lstsq(differences @ differences.T, differences @ steps[-1], 1e-12)[0]
        x = (images[-1] - mixing @ np.diff(images, axis=0)).reshape(x.shape)
    return x, math.inf


def _steady(system: System, guess: np.ndarray, t: Any) -> np.ndarray:
    """By Newton's method, each of whose factorisations is first tried to the end."""

    def stages(weights: np.ndarray) -> np.ndarray:
        return np.tile(weights, (STAGES, 1))

    def held(weights: np.ndarray) -> bool:
        return any(one.any() for one in [system.penalty, *(s for _, s in system.inputs(stages(weights), t))])

    def step(weights: np.ndarray) -> np.ndarray:
        return inverse(system.rate(stages(weights), t).mean(0))

    if not (held(guess) or held(guess := guess + system.constant)):  # as u⁴ has no slope at zero
        raise InputError(
            "a steady problem needs a Dirichlet condition, or an inflow or source that depends on u"
        )
    for _ in range(_NEWTON_STEPS):
        inverse = _factorised(system.jacobian(stages(guess), t))
        weights, iterations = _anderson(step, guess, lambda w: 1e-7 * float(np.linalg.norm(w)))
        if iterations < math.inf:
            return weights
        guess = guess + step(guess)
    raise ComputationError("Newton's method did not converge from the initial value")


def _periodic(system: System, periods: tuple[float, ...], begin: float) -> Any:
    rates = np.r_[0, 2 * np.pi / np.array(periods)]
    t = np.random.default_rng(0).uniform(0, max(periods, default=1), 8 * len(rates))
    waves = np.exp(1j * np.outer(t, rates))
    parts = np.linalg.lstsq(np.c_[waves.real, waves.imag], _forcing(system, begin + t))[0]
    matrix = system.jacobian(np.zeros((STAGES, parts.shape[1])), t[:STAGES])
    return sum(
        _factorised(matrix + 1j * rate * eye_array(len(cosine)))(cosine - 1j * sine).real
        for rate, cosine, sine in zip(rates, *np.split(parts, 2), strict=True)
    )


@dataclass(frozen=True, eq=False)
class _Reduced:
    """A linear system with constant coefficients, on the eigenvectors of its rational Krylov space."""

    system: System
    modes: np.ndarray
    decays: np.ndarray
    tests: list[np.ndarray]

    @classmethod
    def of(cls, physics: Physics, system: System, start: np.ndarray, tolerance: float) -> "_Reduced":
        assert physics.knots is not None
        # Irrational steps meet every phase of a periodic forcing.
        instants = physics.knots[0] + np.ptp(physics.knots) * (np.arange(1, 49) * (math.sqrt(5) - 1) / 2 % 1)
        middles = (physics.knots[1:] + physics.knots[:-1]) / 2
        loads = _forcing(system, np.r_[instants, middles[:: len(middles) // 200 + 1]])
        sizes, patterns = np.linalg.svd(loads, full_matrices=False)[1:]
        patterns = np.r_[patterns[sizes > 1e-6 * sizes[0]][:40], start[None]]
        matrix = system.jacobian(np.zeros((STAGES, len(start))), instants[:STAGES])
        slowest = 4 / np.ptp(physics.knots)
        quickest = 8 / min(physics.onset, physics.longest, np.diff(physics.knots).min())
        basis = _extended(np.zeros((0, len(start))), start[None])
        for shift in np.geomspace(slowest, quickest, 1 + round(math.log(quickest / slowest, 30))):
            inverse, block = _factorised(matrix + shift * eye_array(len(start))), patterns
            for _ in range(max(math.ceil(-2.5 * math.log10(tolerance)), 8)):
                block = _extended(basis, inverse(block.T).T) if len(block) else block
                basis = np.r_[basis, block]
        decays, vectors = np.linalg.eigh(basis @ (matrix @ basis.T))
        modes = vectors.T @ basis
        tests = [load.test(modes.reshape(-1, *system.shape)) * load.weights for load in system.loads]
        return cls(system, modes, decays, tests)

    def rate(self, weights: np.ndarray, t: np.ndarray) -> np.ndarray:
        return self._gained(*t) - self.decays * weights

    @lru_cache(1)  # noqa: B019
    def _gained(self, *t: float) -> Any:
        return sum(
            load.input(np.zeros((len(t), load.trial.size)), np.array(t))[0] @ test.T
            for load, test in zip(self.system.loads, self.tests, strict=True)
        )

    def jacobian(self, weights: np.ndarray, t: np.ndarray) -> csc_array:
        return diags_array(self.decays, shape=(len(self.decays),) * 2)


def _extended(basis: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Orthonormal rows for what `rows` add to an orthonormal `basis`."""
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-300)
    for least in (1e-9, 0.5):  # twice, against rounding
        sizes, rows = np.linalg.svd(rows - rows @ basis.T @ basis, full_matrices=False)[1:]
        rows = rows[sizes > least]
    return rows


class _Collocation:
    """Fits a window's weights [stage, weight] by iteration, with the Jacobian of an earlier window.

    That is factorised for lengths that are `unit` times a power of two. `each` is a `map`.
    """

    def __init__(self, system: System | _Reduced, unit: float, each: Any) -> None:
        self.system, self.unit, self.each = system, unit, each

    def linearise(self, start: np.ndarray, t: np.ndarray) -> None:
        self._use(self.system.jacobian(np.tile(start, (STAGES, 1)), t))

    def forget(self, weights: np.ndarray, t: np.ndarray) -> None:
        """Conduction alone is nearer than an old Jacobian once the slopes of the heat inputs change sign."""
        if isinstance(self.system, System) and self.matrix is not (bare := self.system.stiffness):
            now = self.system.jacobian(weights, t)
            if norm(now - bare) < norm(now - self.matrix):
                self._use(bare)

    def _use(self, matrix: csc_array) -> None:
        self.matrix, each = matrix, self.each

        def factorised(length: float, shift: complex) -> Callable[[np.ndarray], np.ndarray]:
            return _factorised(matrix + shift / length * eye_array(matrix.shape[0]))

        self.inverses = lru_cache(4)(lambda length: list(each(partial(factorised, length), _SHIFTS[_UPPER])))

    def fit(
        self,
        start: np.ndarray,
        guess: np.ndarray,
        t: np.ndarray,
        length: float,
        allowed: Callable[[np.ndarray], float],
    ) -> tuple[np.ndarray, float]:
        """With the iterations, or infinity."""
        inverses = self.inverses(self.unit * 2.0 ** round(math.log2(length / self.unit)))

        def step(weights: np.ndarray) -> np.ndarray:
            residual = self.system.rate(weights, t) - _SLOPES @ np.r_[start[None], weights] / length
            solved = list(self.each(operator.call, inverses, _INVERSE @ residual))
            return 2 * (_VECTORS[:, _UPPER] @ solved).real

        return _anderson(step, guess, lambda weights: 0.1 * allowed(weights))


def _integrated(
    physics: Physics,
    system: System | _Reduced,
    start: np.ndarray,
    tolerance: float,
    scale: float,
    each: Any,
    guide: Guide | None = None,
) -> History:
    """Windows are halved and doubled between the knots, so that few lengths need a factorisation."""
    assert physics.knots is not None
    knots, counts = physics.knots, np.ceil(np.diff(physics.knots) / physics.longest - 1e-9).clip(1)
    knots = np.interp(np.arange(counts.sum() + 1), np.r_[0, np.cumsum(counts)], knots)
    if not len(start):
        return History(knots[[0, -1]], np.zeros((1, 1, 0)))
    edges, found = [knots[0]], list[np.ndarray]()
    collocation = _Collocation(system, float(np.median(np.diff(knots))), each)
    collocation.linearise(start, np.full(STAGES, knots[0] + 1e-9 * collocation.unit))
    # Whether the Jacobian is this window's, and the longest window that it has served.
    fresh, served = True, 0.0
    wanted, margin = min(physics.onset, collocation.unit), 1e-14 * abs(knots).max()

    def allowed(weights: np.ndarray) -> float:
        """Looser before the onset."""
        late = min((t[-1] + margin - knots[0]) / physics.onset, 1)
        return max(tolerance * max(scale / 3, float(np.linalg.norm(weights[-1]))) / late, 1e-300)

    for begin, end in pairwise(knots):
        done, level = 0.0, max(math.ceil(math.log2((end - begin) / wanted) - 1e-6), 0)
        while done < 1:
            length = (end - begin) / 2**level
            t = np.minimum(edges[-1] + length * (_NODES[1:] + 1) / 2, end - margin)  # before any jump there
            rough = guide(np.r_[edges[-1], t]) if guide else np.zeros((STAGES + 1, 1))
            weights, iterations = collocation.fit(start, start + rough[1:] - rough[0], t, length, allowed)
            coefficients, converged = _COEFFICIENTS @ np.r_[start[None], weights], iterations < math.inf
            if not (converged or fresh) and 16 * length <= served:
                collocation.linearise(start, t)
                fresh, served = True, length
                continue
            error = np.linalg.norm(coefficients[-1]) / allowed(weights) if converged else math.inf
            # After a jump of the forcing the quickest modes never look smooth, but they are damped.
            damped = converged and done == 0 and length < 1e-3 * min(physics.onset, end - begin)
            if error > 1 and not damped:
                if (level := level + 1) > 40:
                    raise ComputationError(f"the solution diverges or is not finite at t = {edges[-1]:g}")
                continue
            found.append(coefficients)
            if len(found) * coefficients.size > MOST_VALUES or len(found) > _MOST_WINDOWS + 8 * len(knots):
                raise ComputationError(f"it took {len(found):,} time windows to reach t = {edges[-1]:g}")
            done, start, fresh, served = done + 2.0**-level, weights[-1], False, max(served, length)
            edges.append(begin + done * (end - begin))
            scale = max(scale, float(np.linalg.norm(start)))
            wanted = length * (2 if error < 0.08 and iterations < _SLOW else 1)
            if iterations >= _SLOW and len(found) % 4 == 0:
                collocation.forget(weights, t)
            if wanted > length and level > 0 and done % 2.0 ** (1 - level) == 0:
                level -= 1
    return History(np.array(edges), np.array(found))
