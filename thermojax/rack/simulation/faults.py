"""The hidden faults. Each comes in two stages, Warning and then Critical, and worsens within a stage."""

from dataclasses import dataclass

import numpy as np

from thermojax.rack.states import CRITICAL, FAULTS, MIX, NO_FAULT, WARNING

HISTORY = 900.0  # s that the rack has run before its first frame
# A fault's severity is 0 when healthy. It enters each stage in the lower part of the stage's range.
WARNING_SEVERITY, CRITICAL_SEVERITY = (0.36, 0.54), (0.80, 1.0)


@dataclass(frozen=True, eq=False)
class Faults:
    kinds: np.ndarray  # [device], indices into FAULTS
    onsets: np.ndarray  # [device, stage] in s; infinite for a stage that never comes
    entries: np.ndarray  # [device, stage], the severity with which it begins
    creep: np.ndarray  # [device], the s in which severity nears the top of its stage

    def states(self, times: np.ndarray) -> np.ndarray:
        """[time, device]"""
        return np.sum(times[:, None, None] >= self.onsets, axis=2)

    def severity(self, times: np.ndarray) -> np.ndarray:
        """[time, device]"""
        ages = times[:, None, None] - self.onsets
        tops = np.array([WARNING_SEVERITY[1], CRITICAL_SEVERITY[1]])
        levels = tops - (tops - self.entries) * np.exp(-ages.clip(0) / self.creep[:, None])
        return np.where(ages >= 0, levels, 0).max(2)


def draw_faults(rng: np.random.Generator, devices: int, times: np.ndarray, settle: float) -> Faults:
    """Faults whose states at `times` are in the paper's mix. None changes in the `settle` s before one."""
    states = np.resize(np.repeat(range(len(MIX)), MIX), devices * len(times))
    states = np.sort(rng.permutation(states).reshape(devices, -1))
    seen = np.stack([np.sum(states < stage, axis=1) for stage in (WARNING, CRITICAL)], axis=1)
    earliest, latest = np.r_[-HISTORY, times][seen], np.r_[times - settle, np.inf][seen]
    onsets = np.sort(latest - rng.random(seen.shape) * np.where(seen < len(times), latest - earliest, 0))
    kinds = np.where(np.isfinite(onsets[:, 0]), rng.integers(1, len(FAULTS), devices), NO_FAULT)
    low, high = np.transpose([WARNING_SEVERITY, CRITICAL_SEVERITY])
    entries = low + (high - low) * rng.uniform(0, 0.6, seen.shape)
    return Faults(kinds, onsets, entries, rng.uniform(300, 1500, devices))
