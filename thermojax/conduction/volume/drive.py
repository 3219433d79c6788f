"""What the sound wall does at each step, which is all that drives a void's departure from it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from thermojax.conduction.compiling import compiled
from thermojax.conduction.exact import Exact
from thermojax.conduction.faces import Dirichlet, Face, Flux, Robin
from thermojax.conduction.finite_volume import FiniteVolume
from thermojax.conduction.finite_volume.boundary import knowing, linearised, signals_in
from thermojax.conduction.forcing import Forcing, average, evaluate
from thermojax.conduction.pytree import Number
from thermojax.conduction.slab import Slab
from thermojax.conduction.solution import Field
from thermojax.conduction.volume.column import Column
from thermojax.conduction.volume.timeline import Counts, Timeline, is_periodic, memory_of, timeline_of
from thermojax.conduction.weather.face import WeatherFace
from thermojax.errors import InputError

_HELD = 1e9  # W/m²K: a face that yields to nothing
_TOLERANCE = 0.02  # K, for the sound wall


class Sound(NamedTuple):
    """The wall with no void, solved at `moments`: the timeline's samples, its steps and the output times."""

    slab: Slab
    timeline: Timeline
    times: Number
    moments: Number
    field: Field
    status: Number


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


def sound_wall(slab: Slab, times: Number, counts: Counts) -> Sound:
    """Solved apart from the voids, so that every grid and every set of voids shares its compilation."""
    spin_up, timeline, moments = _moments(counts, slab, times)
    if is_periodic(slab):
        slab = slab.replace(spin_up=spin_up)
    solver = Exact() if Exact.applies(slab) else FiniteVolume(_TOLERANCE)
    solution = solver.solve(slab, moments, None)
    return Sound(slab, timeline, times, moments, solution.field, solution.status)


@compiled(0)
def _moments(counts: Counts, slab: Slab, times: Number) -> tuple[Number, Timeline, Number]:
    if is_periodic(slab):
        # The sound wall is the same however early it starts, and the voids need the time to fall in step.
        slab = slab.replace(spin_up=memory_of(slab))
    end = jax.lax.stop_gradient(jnp.maximum(times.max(), 1e-6 * slab.duration))
    timeline = timeline_of(slab, end, counts)
    moments = jnp.concatenate([timeline.samples.ravel(), timeline.times, times])
    return slab.spin_up, timeline, jnp.maximum(moments, slab.begin)


def drive_of(wall: Sound, column: Column, sunlit: bool) -> tuple[Drive, Number]:
    """The drive at the start and after each step, and the front's temperature at the output times."""
    slab, timeline, times, moments, field, _ = wall
    past, samples = timeline.samples.shape
    temperature = field.temperature(column.nodes, moments)
    flux = field.flux((column.nodes[1:] + column.nodes[:-1]) / 2, moments)

    forced = (slab.front, slab.back, [getattr(layer, "source", 0.0) for layer in slab.layers])
    means = [average(signal, slab.begin, slab.duration) for signal in signals_in(forced)]

    def forcing(t: Number, surfaces: Number) -> tuple[Number, Number, Number]:
        # Steps before the beginning belong to a steady start, where the forcing is at its average.
        values = [
            jnp.where(t <= slab.begin, mean, signal(t))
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

    drive = Drive(temperature, flux, *jax.vmap(forcing)(moments, temperature[:, [0, -1]]))
    return jax.tree.map(by_step, drive), temperature[-len(times) :, 0]
