"""Observations as the arrays that the network takes, and the ways in which training spoils them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.errors import InputError
from thermojax.rack.layout import REGIONS
from thermojax.rack.observations import CROP, SAMPLES, Observation

_LARGEST_RISE, _LARGEST_SHARE = 150, 3  # beyond what it has seen, a network's answer is arbitrary


class Inputs(NamedTuple):
    """A row for each observation."""

    rises: Any  # K above the reference, [*CROP, region]
    shares: Any  # [SAMPLES]: power over the rated power, or over its own mean; NaN in gaps
    present: Any  # [3]: whether there is a picture, power, and a rated power

    def only(self, wanted: Any) -> "Inputs":
        return self._replace(present=self.present & np.asarray(wanted, bool))

    def rows(self, chosen: Any) -> "Inputs":
        return Inputs(*(part[chosen] for part in self))


def inputs_of(observations: Sequence[Observation]) -> Inputs:
    count = len(observations)
    rises = np.zeros((count, *CROP, len(REGIONS)), np.float16)
    shares, present = np.full((count, SAMPLES), np.nan, np.float32), np.zeros((count, 3), bool)
    for row, each in enumerate(observations):
        if each.crops is not None:
            if each.crops.shape != (len(REGIONS), *CROP) or each.reference is None:
                raise InputError(f"observation {row}: needs a reference and crops of {(len(REGIONS), *CROP)}")
            rise = each.crops - each.reference
            if not np.isfinite(rise).all():
                raise InputError(f"observation {row}: a temperature is not finite")
            rises[row], present[row, 0] = rise.clip(-10, _LARGEST_RISE).transpose(1, 2, 0), True
        if each.power is not None:
            if each.power.shape != (SAMPLES,):
                raise InputError(f"observation {row}: power has shape {each.power.shape}, not {(SAMPLES,)}")
            if (known := np.isfinite(each.power)).any():
                scale = each.rated_power or max(each.power[known].mean(), 1e-6)
                shares[row, known] = (each.power[known] / scale).clip(0, _LARGEST_SHARE)
                present[row, 1:] = True, each.rated_power is not None
    return Inputs(rises, shares, present)


def augmented(key: jax.Array, example: tuple[Inputs, Any]) -> tuple[Inputs, Any]:
    """Mirrored, with more noise, with slower or broken telemetry, and at times without a sensor."""
    (rises, shares, (picture, power, rated)), labels = example
    draws, noise, losses = jax.random.split(key, 3)
    up, left, noisy, drop, unrated, slow, period, phase, broken, start, length, lossy = jax.random.uniform(
        draws, (12,), jnp.float32
    )
    rises = jnp.where(up < 0.5, rises, rises[::-1]).astype(jnp.float32)
    rises = jnp.where(left < 0.5, rises, rises[:, ::-1])
    rises += 0.2 * noisy**3 * jax.random.normal(noise, rises.shape, jnp.float32)

    steps = jnp.arange(SAMPLES)
    stride = jnp.where(slow < 0.25, jnp.round(2 * (SAMPLES / 2) ** period**1.5), 1)
    lost = (steps + jnp.floor(phase * stride)) % stride != 0
    lost |= (broken < 0.2) & (abs(steps - start * SAMPLES) < length * SAMPLES / 3)
    lost |= jax.random.uniform(losses, (SAMPLES,), jnp.float32) < 3 * (lossy - 0.8)
    thinned = jnp.where(lost, jnp.nan, shares)
    shares = jnp.where(jnp.isnan(thinned).all(), shares, thinned)

    present = jnp.stack([picture & ~(power & (drop < 0.12)), power & ~(picture & (drop > 0.85)), rated])
    return Inputs(rises, shares, present.at[2].set(rated & (unrated > 0.15))), labels
