"""The start of a run, and its stages in blocks of one compiled shape."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.body import Body
from thermojax.conduction.compiling import compiled
from thermojax.conduction.finite_element.surface import Loads
from thermojax.conduction.finite_element.system import SOLVED, Solved, Stage, System, conjugate_gradients, dot
from thermojax.conduction.finite_element.time_grid import (
    Stages,
    TimeGrid,
    interpolation,
    restricted,
    stages_of,
)
from thermojax.conduction.forcing import Sinusoid, knowing, signals_in, terms
from thermojax.conduction.piecewise import as_seconds
from thermojax.conduction.pytree import Number, is_traced, namespace
from thermojax.devices import floats
from thermojax.programs import is_staging

_BLOCK_VALUES, _BLOCK_STAGES, _LARGE = 4_000_000, 1024, 5000


class Level(NamedTuple):
    """What the stages integrate, or its rate of change."""

    heat: Number  # at the unknowns, J
    gained: Number  # through each boundary, and last from the sources, J
    states: Any  # of the laws


class RunState(NamedTuple):
    solved: Solved
    solved_before: Solved
    level: Level
    level_before: Level
    rate: Level
    memory: Any
    first_heat: Number
    t: Number


def _row(system: System, state: RunState) -> Number:
    """All that is stored of a moment: the unknowns, the heat flows, their integrals and the heat held."""
    held = dot(system.unit, state.level.heat) - state.first_heat
    return namespace(state).concatenate(
        [state.solved.rise, state.rate.gained, state.level.gained, held * np.ones(1, held.dtype)]
    )


def _flows(system: System, loads: Loads, flux: Number, t: Number, reacted: Number) -> Number:
    generated = dot(loads.heating(t), dot(system.heated, system.unit)) + jnp.sum(reacted)
    return jnp.array([*(part.sum() for part in loads.split(loads.areas * flux)), generated])


def _at_rest(system: System, loads: Loads, solved: Solved, t: Number) -> RunState:
    held, reacted, _ = system.reaction(solved.rise, Stage(loads, t, 0.0, 0.0, system.states()))
    flows = _flows(system, loads, solved.flux, t, reacted)
    level = Level(system.heat(solved.rise) + held, jnp.zeros_like(flows), system.states())
    rate = Level(jnp.zeros_like(level.heat), flows, system.states())
    return RunState(
        solved,
        solved,
        level,
        level,
        rate,
        system.memory(),
        dot(system.unit, level.heat),
        jnp.asarray(t, float),
    )


@compiled(0)
def start(kind: str, system: System, loads: Loads, begin: Number, end: Number, tolerance: Number) -> RunState:
    """The state at the beginning: "uniform", "steady" or "periodic"."""
    zero, system = jnp.zeros_like(system.unit), system.at(begin, begin)[0]
    if kind == "uniform":
        surface = system.trace(system.initial)
        return _at_rest(system, loads, Solved(system.initial, surface, loads.flux(surface, begin)[0]), begin)
    means = loads.means(begin, end)
    stage = Stage(knowing(loads, begin, means), begin, 0.0, zero, system.states())
    reduction = max(1e-8, 100 * floats().eps)
    solved = system.solve(zero, stage, tolerance, reduction)
    if kind == "steady":
        return _at_rest(system, stage.loads, solved, begin)

    def residual(rise: Number, values: list[Number]) -> Number:
        now = knowing(loads, begin, values)
        return system.residual(rise, stage._replace(loads=now), now.flux(system.trace(rise), begin)[0])

    # Each sinusoid drives a wave z exp(iωt), where (iωM + K) z is its load.
    conductance = loads.areas * stage.loads.flux(solved.surface, begin)[1]
    at_zero, stiffness = jax.linearize(lambda rise: residual(rise, means), zero)
    rise = solved.rise
    for index, signal in enumerate(signals_in(loads)):
        for wave in (term for term in terms(signal) if isinstance(term, Sinusoid)):
            load = at_zero - residual(zero, [mean + (i == index) for i, mean in enumerate(means)])
            rate = 2j * np.pi / wave.period

            def matrix(z: Number, rate: Number = rate) -> Number:
                return stiffness(z.real) + 1j * stiffness(z.imag) + rate * system.heat(z)

            diagonal = jax.lax.stop_gradient(system.jacobian(zero, stage._replace(rate=rate), conductance)[1])
            solver = partial(conjugate_gradients, diagonal=diagonal, reduction=reduction)
            z = jax.lax.custom_linear_solve(matrix, load + 0j, solver, solver)
            rise += wave.amplitude * (z * jnp.exp(1j * wave.angle(begin))).imag
    surface = system.trace(rise)
    return _at_rest(system, loads, Solved(rise, surface, loads.flux(surface, begin)[0]), begin)


def _block(
    system: System, loads: Loads, state: RunState, stages: Stages, tolerance: Number
) -> tuple[RunState, Number]:
    """The state after some stages, and a row for each."""

    def advance(state: RunState, one: Stages, values: list[Number]) -> RunState:
        t = as_seconds(one.instant)
        now = knowing(loads, t, values)
        built, brought = system.at(t, state.t)
        last = state.level._replace(
            heat=state.level.heat + brought, gained=state.level.gained.at[-1].add(jnp.sum(brought))
        )
        known = jax.tree.map(
            lambda level, before, rate: level + one.slope * rate + one.momentum * (level - before),
            *(last, state.level_before, state.rate),
        )
        guess = jax.tree.map(lambda last, before: last + one.extrapolation * (last - before), *state[:2])
        stage = Stage(now, t, 1 / one.length, known.heat, known.states)
        solved, memory = built.advance(guess, stage, tolerance, state.memory)
        held, reacted, states = built.reaction(solved.rise, stage)
        flows = _flows(system, now, solved.flux, t, reacted)
        level = Level(built.heat(solved.rise) + held, known.gained + one.length * flows, states)
        rate = jax.tree.map(lambda new, old: (new - old) / one.length, level, known)._replace(gained=flows)
        return RunState(solved, state.solved, level, last, rate, memory, state.first_heat, t)

    @partial(jax.checkpoint, prevent_cse=False, policy=jax.checkpoint_policies.save_only_these_names(SOLVED))
    def step(state: RunState, inputs: tuple[Stages, list[Number]]) -> tuple[RunState, Number]:
        state = jax.lax.cond(inputs[0].length > 0, advance, lambda state, *_: state, state, *inputs)
        return state, _row(system, state)

    return jax.lax.scan(step, state, (stages, loads.values(stages.instant)))


# The quicker compilation gives slower sparse products, which only a small system can afford.
_small_block, _large_block = compiled()(_block), jax.jit(_block)


def rows_at(
    body: Body,
    system: System,
    loads: Loads,
    grid: TimeGrid | None,
    times: Number,
    tolerance: float,
    advanced: Callable[[float], None],
) -> Iterator[tuple[Any, Number]]:
    """Runs, and yields which `times` it has passed and their rows. `advanced` is told the fraction done."""
    state = start(body.start, system, loads, body.begin, body.end, tolerance)
    traced = is_traced(state, times) or is_staging()
    last = _row(system, state if traced else jax.device_get(state))[None]
    if grid is None:
        yield np.arange(1), last
        return
    stages, (index, weights) = stages_of(grid), interpolation(grid.times, times)
    count, loads = len(stages.length), restricted(loads, grid.edges)
    size = 2 * max(min(_BLOCK_STAGES, _BLOCK_VALUES // last.size, count if traced else _BLOCK_STAGES) // 2, 1)
    block = _large_block if last.size > _LARGE else _small_block
    padding = -count % size
    blocks = Stages(
        *(
            np.pad(one, (0, padding), "edge" if one is stages.instant else "constant").reshape(-1, size)
            for one in stages
        )
    )
    block_of, index = index[:, 0] // size, index - index[:, :1] // size * size

    def between(rows: Number, chosen: Any) -> Number:
        return sum(rows[index[chosen, i]] * weights[chosen, i, None] for i in range(3))

    if traced:

        @partial(jax.checkpoint, policy=jax.checkpoint_policies.save_only_these_names(SOLVED))
        def step(carry: tuple, inputs: tuple[Number, Stages]) -> tuple[tuple, None]:
            state, rows = block(system, loads, carry[0], inputs[1], tolerance)
            found = between(jnp.concatenate([carry[1], rows]), slice(None))
            return (state, rows[-1:], jnp.where((block_of == inputs[0])[:, None], found, carry[2])), None

        first = state, last, jnp.zeros((len(times), last.size))
        yield slice(None), jax.lax.scan(step, first, (np.arange(len(blocks.length)), blocks))[0][2]
        return
    system, loads = jax.device_put((system, loads))
    for number in range(block_of.max() + 1):
        state, rows = block(system, loads, state, Stages(*(one[number] for one in blocks)), tolerance)
        rows, (chosen,) = np.asarray(rows), np.nonzero(block_of == number)
        if chosen.size:
            yield chosen, between(np.concatenate([last, rows]), chosen)
        last = rows[-1:]
        advanced((number + 1) / (block_of.max() + 1))
