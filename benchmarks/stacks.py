"""Random walls, on which no solver has been tuned."""

import numpy as np

import thermojax as tj


def random_stack(seed: int) -> tj.Slab:
    """1-6 layers of 1 mm to 2 m, from still air to steel, with any face at either end.

    The faces seldom agree with the initial temperature, so most runs start with a jump.
    """
    random = np.random.default_rng(seed)

    def spread(low: float, high: float) -> float:
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    def material() -> tj.Material:
        if random.random() < 0.2:
            return tj.STILL_AIR
        return tj.Material(spread(0.03, 50), spread(30, 8000), random.uniform(450, 1500))

    def face(kind: int) -> tj.Face:
        wave = tj.Sinusoid(random.uniform(5, 35), random.uniform(5, 40), 86400, random.uniform(0, 2 * np.pi))
        return [tj.Robin(spread(2, 100), wave), tj.Dirichlet(wave), tj.Flux(wave)][kind]

    layers = [tj.Layer(spread(1e-3, 2), material()) for _ in range(random.integers(1, 7))]
    return tj.Slab(
        layers, face(random.integers(2)), face(random.integers(3)), 20, random.choice([43200, 86400])
    )


def grid(slab: tj.Slab) -> tuple[np.ndarray, np.ndarray]:
    """41 depths a layer and 49 times, as for the dam."""
    edges = slab.edges
    return np.linspace(edges[:-1], edges[1:], 41, axis=1).ravel(), np.linspace(0, slab.duration, 49)
