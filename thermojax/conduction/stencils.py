"""Finite differences on regular grids."""

from typing import TypeVar

import jax
import numpy as np

Field = TypeVar("Field", np.ndarray, jax.Array)


def laplacian(field: Field, spacing: float | jax.Array = 1.0) -> Field:
    """The five-point ∇² over the last two axes, on interior pixels: [..., h, w] gives [..., h - 2, w - 2]."""
    field = field * 1.0  # whole numbers, such as a camera's counts, would wrap round
    centre = field[..., 1:-1, 1:-1]
    # Differences first, so that float32 keeps the curvature of a field far from zero.
    down = (field[..., 2:, 1:-1] - centre) + (field[..., :-2, 1:-1] - centre)
    across = (field[..., 1:-1, 2:] - centre) + (field[..., 1:-1, :-2] - centre)
    return (down + across) / spacing**2
