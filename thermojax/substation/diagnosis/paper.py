"""Profiles as the paper takes them (Energies 2023, 16(24), 8036, section 4.2.1)."""

import numpy as np

from thermojax.substation.diagnosis.phases import stacks_of
from thermojax.substation.diagnosis.profiles import PLACES, Profile
from thermojax.substation.diagnosis.strips import axes_of, inside, points_of, sample


def phase_profiles(temperature: np.ndarray, sections: list[Profile]) -> list[Profile]:
    """One profile for each phase: the bare centreline, less what lies outside its bushings and chambers."""
    return [_joined(temperature, [sections[i] for i in stack]) for stack in stacks_of(sections)]


def _joined(temperature: np.ndarray, stack: list[Profile]) -> Profile:
    first, last = stack[0].box, stack[-1].box
    axis, other = axes_of(first)[0], axes_of(last)[0]
    start, end = first[:2] - axis * first[2] / 2, last[:2] + np.sign(other @ axis) * other * last[2] / 2
    dx, dy = end - start
    box = np.array([*(start + end) / 2, np.hypot(dx, dy), first[3], np.arctan2(dy, dx)])
    points = points_of(box, (PLACES - 0.5) * box[2], np.zeros(1))[:, 0]
    own = np.any([inside(section.box, points) for section in stack], axis=0)
    celsius = np.where(own, sample(temperature, points), np.nan)
    return Profile(stack[0].name, box, celsius, (stack[0].cut[0], stack[-1].cut[1]))
