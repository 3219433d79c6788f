"""The corners of an initial profile, which are too sharp for a network until diffusion has rounded them.

Till then each layer's network is added to the profile as it would spread in an endless medium.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erf

from thermojax.conduction.pytree import Node, Number
from thermojax.conduction.slab import Profile, Slab
from thermojax.pinn.core.domain import Box

ROUNDED = 0.1  # of a layer's thickness: the diffusion length at which a network can take over


class Corners(Node):
    """At the time `begin`, level + slope x + Σ bends |x - depths|."""

    level: Number
    slope: Number
    depths: Number
    bends: Number
    diffusivity: Number
    begin: Number

    def __call__(self, x: Number, t: Number) -> jax.Array:
        width = 2 * jnp.sqrt(self.diffusivity * (t - self.begin) + 1e-24)
        z = (x - self.depths) / width
        rounded = width * (z * erf(z) + jnp.exp(-(z**2)) / np.sqrt(np.pi))
        return self.level + self.slope * x + (self.bends * rounded).sum()


class CorneredBox(Box):
    corners: Corners = None  # type: ignore[assignment]

    def base(self, *point: Number) -> Number:
        return self.offset + self.corners(*point)


def sharp_layers(slab: Slab, diffusivity: np.ndarray, time: float) -> np.ndarray:
    """For each layer, whether its network still needs `Corners` at a time."""
    young = np.sqrt(diffusivity * (time - slab.begin)) < ROUNDED * np.diff(slab.edges)
    return young & isinstance(slab.initial_temperature, Profile)


def corners_of(slab: Slab, diffusivity: np.ndarray, sharp: np.ndarray) -> Corners | None:
    """The profile's corners with a leading axis over the layers, and zero in those that are not `sharp`."""
    if not isinstance(profile := slab.initial_temperature, Profile):
        return None
    ends = np.stack([slab.edges[:-1], slab.edges[1:]])
    depths = profile.depths[1:-1]
    inside = (depths > ends[0, :, None]) & (depths < ends[1, :, None])
    bends = inside * np.diff(np.diff(profile.temperatures) / np.diff(profile.depths)) / 2
    line = np.interp(ends, profile.depths, profile.temperatures) - (
        bends * abs(ends[..., None] - depths)
    ).sum(-1)
    slope = (line[1] - line[0]) / (ends[1] - ends[0])
    return Corners(
        level=sharp * (line[0] - slope * ends[0]),
        slope=sharp * slope,
        depths=np.tile(depths, (len(sharp), 1)),
        bends=sharp[:, None] * bends,
        diffusivity=diffusivity,
        begin=np.full(len(sharp), slab.begin),
    )
