"""Each device as a network of heat capacities and conductances, driven by its load and its fault.

    chip -- heat sink -- air        supply -- air        air -> exhaust -> the inlets of its neighbours

Powers are shares of the device's rated power, so a resistance is in kelvin per rated power.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from thermojax.rack.observations import INTERVAL
from thermojax.rack.simulation.workloads import draw_loads, wander
from thermojax.rack.states import CPU_STRESS, FAN_FAILURE, SUPPLY_OVERLOAD


class Design(NamedTuple):
    watts: tuple[float, float]  # the range of the rated power
    idle: float  # the share of it drawn with no load
    sink: float  # K above the inlet at rated power
    supply: float
    chips: int


DESIGNS = {
    "switch": Design((120, 350), 0.55, 20, 12, 1),
    "router": Design((200, 500), 0.50, 22, 13, 3),
    "server": Design((300, 800), 0.40, 24, 14, 2),
}
_CHIP_RISE, _CHIP_TIME = 22.0, 6.0  # K above the sink at rated power; s
_EXHAUST_RISE, _EXHAUST_TIME = 8.0, 15.0
_STILL = 0.12  # the share of a sink's conductance that needs no fan
_LEAKAGE = 0.001  # more power for each K of the chip above 60 °C
_FROM_BELOW, _FROM_ABOVE = 0.06, 0.02  # the shares of the neighbours' exhaust in the inlet air


@dataclass(frozen=True, eq=False)
class Course:
    """[step, device]: temperatures in °C, and the draw as a share of the rated power."""

    inlet: np.ndarray
    sink: np.ndarray
    supply: np.ndarray
    exhaust: np.ndarray
    draw: np.ndarray


def run_rack(
    rng: np.random.Generator, designs: list[Design], room: np.ndarray, kinds: np.ndarray, severity: np.ndarray
) -> Course:
    """From a steady start, with the devices top to bottom. `room` is [step] and `severity` [step, device]."""
    shape, count = (len(room), len(designs)), len(designs)
    fan, overload, stress = (severity * (kinds == k) for k in (FAN_FAILURE, SUPPLY_OVERLOAD, CPU_STRESS))
    idle, sink_rise, supply_rise = np.transpose([(each.idle, each.sink, each.supply) for each in designs])
    demand = idle + (1 - idle) * draw_loads(rng, shape)
    # A runaway process holds the chip above the power that its cooling was designed for.
    demand = np.where(stress > 0, 0.88 + 0.72 * stress + 0.012 * wander(rng, shape, 15), demand)
    flow = (1 - 0.95 * fan) * (1 + 0.02 * wander(rng, shape, 120))
    cooling = _STILL + (1 - _STILL) * flow**0.8  # forced convection goes with Re^0.8
    # An overloaded supply feeds a leaking rail, loses efficiency, ripples, and at last drops out for moments.
    leak = overload * (0.3 + 0.04 * rng.standard_normal(shape))
    running = np.where(rng.random(shape) < 0.25 * (overload - 0.7), rng.uniform(0.3, 0.7, shape), 1)
    sink_r = sink_rise * rng.lognormal(0, 0.05, count) / cooling
    supply_r = supply_rise * rng.lognormal(0, 0.06, count) * (1 + 1.1 * overload) / np.sqrt(cooling)
    exhaust_r = _EXHAUST_RISE / np.sqrt(cooling)
    # The share of the way to its steady temperature that a node goes in a step: exact for a steady source.
    sink_k = -np.expm1(-INTERVAL * cooling / rng.uniform(20, 40, count))
    supply_k = -np.expm1(-INTERVAL * np.sqrt(cooling) / rng.uniform(25, 50, count))
    chip_k, exhaust_k = -np.expm1(-INTERVAL / np.array([_CHIP_TIME, _EXHAUST_TIME]))
    air = room[:, None] + np.linspace(rng.uniform(0, 2.5), 0, count)  # warm air gathers at the top
    mixing = _FROM_BELOW * np.eye(count, k=1) + _FROM_ABOVE * np.eye(count, k=-1)
    limit, clock = rng.uniform(100, 112, count), np.ones(count)

    sink, supply, exhaust = (air[0] + r[0] * demand[0] for r in (sink_r, supply_r, exhaust_r))
    chip, nodes = sink + _CHIP_RISE * demand[0], np.empty((5, *shape))
    for step in range(len(room)):
        inlet = air[step] + mixing @ (exhaust - room[step])
        clock = np.where(chip > limit, np.maximum(clock - 0.08, 0.5), np.minimum(clock + 0.02, 1))
        heat = demand[step] * running[step] * clock * (1 + _LEAKAGE * (chip - 60))
        draw = heat + leak[step] * running[step]
        chip = chip + chip_k * (sink + _CHIP_RISE * heat - chip)
        sink = sink + sink_k[step] * (inlet + sink_r[step] * heat - sink)
        supply = supply + supply_k[step] * (inlet + supply_r[step] * draw - supply)
        exhaust = exhaust + exhaust_k * (inlet + exhaust_r[step] * draw - exhaust)
        nodes[:, step] = inlet, sink, supply, exhaust, draw
    return Course(*nodes)
