"""Walls that differ in the depth and thickness of their void."""

import numpy as np

from thermojax.conduction.pytree import Node, Number
from thermojax.conduction.slab import Layer, Slab
from thermojax.pinn.core.domain import namespace


class Range(Node):
    """Lengths in m, over which a network's weights are polynomials in the logarithm."""

    low: Number
    high: Number

    def nodes(self, count: int) -> np.ndarray:
        """Chebyshev points, which leave out the ends."""
        return self.low * (self.high / self.low) ** ((np.polynomial.chebyshev.chebpts1(count) + 1) / 2)

    def shares(self, value: Number, count: int) -> Number:
        """How much each of the `nodes` counts at a value: Lagrange's polynomials."""
        xp, nodes, same = namespace(self, value), np.polynomial.chebyshev.chebpts1(count), np.eye(count)
        scaled = 2 * xp.log(value / self.low) / xp.log(self.high / self.low) - 1
        return xp.where(same > 0, 1.0, (scaled - nodes) / (nodes[:, None] - nodes + same)).prod(1)


def resized(slab: Slab, void: int, depth: Number, thickness: Number) -> Slab:
    """The wall with its void moved. The layers on either side make room, and all others stay put."""
    edges, layers = slab.edges, list(slab.layers)
    places = [i for i, layer in enumerate(layers) if isinstance(layer, Layer)][void - 1 : void + 2]
    sizes = depth - edges[void - 1], thickness, edges[void + 2] - depth - thickness
    for place, size in zip(places, sizes, strict=True):
        layers[place] = layers[place].replace(thickness=size)
    return slab.replace(layers=layers)


def carry(x: Number, layer: Number, source: Slab, target: Slab) -> Number:
    """The depth in `target` that lies as far through a layer as `x` does in `source`."""
    xp = namespace(x, layer, source, target)
    old, new = xp.array(source.edges), xp.array(target.edges)
    return new[layer] + (x - old[layer]) * (new[layer + 1] - new[layer]) / (old[layer + 1] - old[layer])
