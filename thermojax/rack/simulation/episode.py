"""Some minutes in the life of one rack."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from thermojax.errors import InputError
from thermojax.rack.layout import DEFAULT, SHAPE, Layout
from thermojax.rack.observations import INTERVAL, SAMPLES, Observation, Series, observe
from thermojax.rack.simulation.camera import Camera, draw_camera
from thermojax.rack.simulation.faults import HISTORY, draw_faults
from thermojax.rack.simulation.thermal import DESIGNS, run_rack
from thermojax.rack.simulation.workloads import wander
from thermojax.rack.states import NO_FAULT, NORMAL

SPACING = 300.0  # s between frames
SETTLE = 90.0  # s before a frame in which no state changes


@dataclass(frozen=True, eq=False)
class Episode:
    """A simulated stretch of a rack's life, with its true states.

    Times are seconds from the first frame. Devices are in the layout's order.
    """

    layout: Layout
    times: np.ndarray  # [frame]
    power_times: np.ndarray  # [reading], from five minutes before the first frame
    watts: np.ndarray  # [reading, device]
    states: np.ndarray  # [frame, device], indices into STATES
    faults: np.ndarray  # [frame, device], indices into FAULTS
    onsets: np.ndarray  # [device, 2], when Warning and Critical begin; infinite for never
    camera: Camera

    @property
    def power(self) -> dict[str, Series]:
        """As `observe` takes it."""
        return {each.name: (self.power_times, self.watts[:, i]) for i, each in enumerate(self.layout.devices)}

    def frame(self, index: int) -> np.ndarray:
        """°C, [row, column]."""
        return self.camera.picture(_step(self.times[index]))[:, :]

    def observations(self, layout: Layout | None = None) -> list[Observation]:
        """In the order of `states.ravel()`, without making whole frames. `layout` may be an inexact one."""
        pictures = ((self.camera.picture(_step(time)), time) for time in self.times)
        return [each for pair in pictures for each in observe(*pair, layout or self.layout, self.power)]


def simulate_episode(
    seed: int | Sequence[int],
    frames: int = 3,
    *,
    layout: Layout | None = None,
    shape: tuple[int, int] = SHAPE,
    settle: float = SETTLE,
    every: float | None = None,
) -> Episode:
    """`frames` frames five minutes apart, whose states together are in the paper's mix of 4:3:2.

    `layout` is the `layout` of another episode of the usual `shape`, whose rated powers this one then shares.
    With `every`, the same span is filmed at that interval in seconds, changes of state included.
    """
    if frames < 1 or not 0 <= settle < SPACING or np.min(seed) < 0:
        raise InputError(f"frames must be at least 1, settle 0 to {SPACING:g} s, and the seed not negative")
    if every is not None and (every <= 0 or every % INTERVAL):
        raise InputError(f"every must be a multiple of {INTERVAL:g} s, not {every}")
    rng, layout = np.random.default_rng(seed), layout or DEFAULT
    designs = [DESIGNS[device.kind] for device in layout.devices]
    drawn = [float(round(rng.uniform(*design.watts), -1)) for design in designs]
    rated = [device.rated_power or watts for device, watts in zip(layout.devices, drawn, strict=True)]
    devices = (replace(each, rated_power=watts) for each, watts in zip(layout.devices, rated, strict=True))
    layout = replace(layout, devices=tuple(devices))

    times = SPACING * np.arange(frames)
    clock = np.arange(-HISTORY, times[-1] + 1, INTERVAL)
    faults = draw_faults(rng, len(designs), times, settle)
    room = rng.uniform(16, 32) + 0.4 * wander(rng, (len(clock), 1), 900)[:, 0]
    course = run_rack(rng, designs, room, faults.kinds, faults.severity(clock))
    meter = rng.normal(1, 0.015, len(designs)) + rng.normal(0, 0.005, course.draw.shape)
    watts, kept = (course.draw * meter * rated).round(1), clock > -SAMPLES * INTERVAL
    camera = draw_camera(rng, layout, shape, room, course)

    times = times if every is None else np.arange(0.0, times[-1] + 1, every)
    states = faults.states(times)
    if shape != SHAPE:
        layout = layout.scaled(shape[1] / SHAPE[1], shape[0] / SHAPE[0])
    named = np.where(states == NORMAL, NO_FAULT, faults.kinds)
    return Episode(layout, times, clock[kept], watts[kept], states, named, faults.onsets, camera)


def _step(time: float) -> int:
    return round((time + HISTORY) / INTERVAL)
