"""What the sound wall does at each step, which is all that drives a void's departure from it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from thermojax.conduction.faces import Dirichlet, Face, Flux, Robin
from thermojax.conduction.finite_volume.boundary import knowing, linearised, signals_in
from thermojax.conduction.forcing import Forcing, average, evaluate
from thermojax.conduction.pytree import Number
from thermojax.conduction.slab import Slab
from thermojax.conduction.solution import Solution, Solver
from thermojax.conduction.volume.column import Column
from thermojax.conduction.volume.timeline import Timeline
from thermojax.conduction.weather.face import WeatherFace
from thermojax.errors import InputError

_HELD = 1e9  # W/m²K: a face that yields to nothing


class Drive(NamedTuple):
    """The sound wall at the end of a step, or averaged over a step of the distant past."""

    temperature: Number  # at each node, °C
    flux: Number  # at the middle of each cell, W/m²
    transfer: Number  # the slope of the front and of the back face's loss with temperature, W/m²K
    source: Number  # in each cell, W/m³
    sun: Number  # absorbed by the front face, W/m²


def sun_on(face: Face) -> tuple[Number, Forcing]:
    """The absorptance of a face, and what shines on it."""
    if isinstance(face, WeatherFace):
        return face.absorptance, face.sun
    if isinstance(face, Robin | Flux):
        return 1.0, face.absorbed_flux if isinstance(face, Robin) else face.flux
    raise InputError("absorbed needs a front face that takes sun: a weather face, Robin or Flux")


def drive_of(
    slab: Slab, solver: Solver, column: Column, timeline: Timeline, times: Number, sunlit: bool
) -> tuple[Drive, Number, Solution]:
    """The drive at the start and after each step, the front's temperature at `times`, and their solution."""
    past, samples = timeline.samples.shape
    moments = jnp.concatenate([timeline.samples.ravel(), timeline.times, times])
    clipped = jnp.maximum(moments, slab.begin)
    solution = solver.solve(slab, clipped, None)
    temperature = solution.field.temperature(column.nodes, clipped)
    flux = solution.field.flux((column.nodes[1:] + column.nodes[:-1]) / 2, clipped)

    forced = (slab.front, slab.back, [getattr(layer, "source", 0.0) for layer in slab.layers])
    means = [average(signal, slab.begin, slab.duration) for signal in signals_in(forced)]

    def forcing(moment: Number, t: Number, surfaces: Number) -> tuple[Number, Number, Number]:
        # Only a steady start reaches back before its beginning, where the forcing is at its average.
        values = [
            jnp.where(moment < slab.begin, mean, signal(t))
            for mean, signal in zip(means, signals_in(forced), strict=True)
        ]
        *faces, sources = knowing(forced, t, values)
        transfer = [
            _HELD if isinstance(face, Dirichlet) else linearised(face, surface, 0.0, t)[1]
            for face, surface in zip(faces, surfaces, strict=True)
        ]
        absorptance, sun = sun_on(faces[0]) if sunlit else (0.0, 0.0)
        source = jnp.array([evaluate(one, t) for one in sources])[column.layer]
        return jnp.array(transfer), source, absorptance * evaluate(sun, t)

    def by_step(values: Number) -> Number:
        stepped = values[past * samples : -len(times)]
        averaged = values[: past * samples].reshape(past, samples, *values.shape[1:]).mean(1)
        return jnp.concatenate([averaged[:1] if past else stepped[:1], averaged, stepped[past + 1 :]])

    drive = Drive(temperature, flux, *jax.vmap(forcing)(moments, clipped, temperature[:, [0, -1]]))
    return jax.tree.map(by_step, drive), temperature[-len(times) :, 0], solution
