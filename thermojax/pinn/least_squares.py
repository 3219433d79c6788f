"""Damped least squares on a block-sparse Jacobian, by QR or, for wide networks, in the dual space.

The normal equations would square a condition number that is already near 1e10. Eliminating one block of
columns at a time keeps the cost linear in the number of subdomains along a chain.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

WIDE = 600  # columns of one block, up to which QR is cheap whatever the rows
SURPLUS = 1.5  # columns for each row, beyond which the dual form is worth its loss of accuracy


class BlockRows(NamedTuple):
    """The residuals `values` + Σ blocks[i] @ step[i]."""

    blocks: dict[int, jax.Array]
    values: jax.Array


class BlockQR(NamedTuple):
    """An upper triangular R, as a row of blocks for each block of columns, and the least loss."""

    pivots: list[BlockRows]
    minimum: jax.Array

    def step(self) -> list[jax.Array]:
        """The minimiser."""
        return self._substitute([-pivot.values for pivot in self.pivots])

    def precondition(self, gradient: list[jax.Array]) -> list[jax.Array]:
        """(RᵀR)⁻¹ gradient. It is less accurate than `step`, and meant for corrections to it."""
        forward = list(gradient)
        for i, (blocks, _) in enumerate(self.pivots):
            forward[i] = solve_triangular(blocks[i], forward[i], trans="T")
            for j in blocks.keys() - {i}:
                forward[j] -= forward[i] @ blocks[j]
        return self._substitute(forward)

    def _substitute(self, sides: list[jax.Array]) -> list[jax.Array]:
        found = list(sides)
        for i, (blocks, _) in reversed(list(enumerate(self.pivots))):
            rest = sum((block @ found[j] for j, block in blocks.items() if j != i), jnp.zeros(()))
            found[i] = solve_triangular(blocks[i], found[i] - rest)
        return found


def factor(rows: list[BlockRows], damping: list[jax.Array]) -> BlockQR:
    """Prepare to minimise |residuals|² + Σ |damping[i] × step[i]|²."""
    widths = [len(diagonal) for diagonal in damping]
    pending = rows + [BlockRows({i: jnp.diag(d)}, jnp.zeros_like(d)) for i, d in enumerate(damping)]
    pivots = []
    for i, width in enumerate(widths):
        involved = [part for part in pending if i in part.blocks]
        pending = [part for part in pending if i not in part.blocks]
        # Most rows involve this block alone, or with the last. They are reduced first, while still narrow.
        narrow = {i, len(widths) - 1} if all(len(widths) - 1 in part.blocks for part in rows) else {i}
        wide = [part for part in involved if part.blocks.keys() - narrow]
        reduced = _triangulate([part for part in involved if not part.blocks.keys() - narrow], widths)
        blocks, values = _triangulate([reduced, *wide], widths) if wide else reduced
        pivots.append(BlockRows({j: block[:width] for j, block in blocks.items()}, values[:width]))
        pending.append(BlockRows({j: block[width:] for j, block in blocks.items() if j != i}, values[width:]))
    return BlockQR(pivots, sum(((part.values**2).sum() for part in pending), jnp.zeros(())))


class DampedSolution(NamedTuple):
    """The minimiser of |residuals|² + damping² |step|², and that minimum.

    `correct(step, values)` is the minimiser for the same Jacobian if the residuals at `step` are `values`.
    """

    step: list[jax.Array]
    minimum: jax.Array
    correct: Callable[[list[jax.Array], list[jax.Array]], list[jax.Array]]


def solve_damped(rows: list[BlockRows], damping: float) -> DampedSolution:
    """By the form that suits the Jacobian's shape."""
    widths, height = block_widths(rows), sum(len(part.values) for part in rows)
    is_wide = max(widths) > WIDE and sum(widths) > SURPLUS * height
    return (solve_dual if is_wide else solve_primal)(rows, damping)


def solve_primal(rows: list[BlockRows], damping: float) -> DampedSolution:
    """step = -(JᵀJ + damping²)⁻¹ Jᵀr, by QR. The cost is linear in the rows."""
    factored = factor(rows, [jnp.full(width, damping) for width in block_widths(rows)])

    def correct(step: list[jax.Array], values: list[jax.Array]) -> list[jax.Array]:
        gradient = jax.tree.map(lambda g, s: g + damping**2 * s, _pull_back(rows, values), step)
        return jax.tree.map(jnp.subtract, step, factored.precondition(gradient))

    return DampedSolution(factored.step(), factored.minimum, correct)


def solve_dual(rows: list[BlockRows], damping: float) -> DampedSolution:
    """step = -Jᵀ(JJᵀ + damping²)⁻¹ r, by Cholesky. The cost is linear in the columns.

    It may give NaN if the damping is below about 1e-8 of the largest singular value.
    """
    pivots: list[BlockRows] = []
    for a, (blocks, values) in enumerate(rows):
        # Only rows that share a block of columns are coupled, so a chain of subdomains stays sparse.
        kernel = {a: damping**2 * jnp.eye(len(values))}
        for b, (others, _) in enumerate(rows[a:], a):
            for i in blocks.keys() & others.keys():
                kernel[b] = kernel.get(b, 0) + blocks[i] @ others[i].T
        for above, _ in pivots:
            for b in above:
                if a in above and b >= a:
                    kernel[b] = kernel.get(b, 0) - above[a].T @ above[b]
        diagonal = jnp.linalg.cholesky(kernel.pop(a), upper=True)
        beside = {b: solve_triangular(diagonal, block, trans="T") for b, block in kernel.items()}
        pivots.append(BlockRows({a: diagonal} | beside, values))
    solve = BlockQR(pivots, jnp.zeros(())).precondition

    def correct(step: list[jax.Array], values: list[jax.Array]) -> list[jax.Array]:
        return _pull_back(rows, solve(jax.tree.map(jnp.subtract, push_forward(rows, step), values)))

    multipliers = solve([-part.values for part in rows])
    minimum = -(damping**2) * jnp.stack([y @ r for y, (_, r) in zip(multipliers, rows, strict=True)]).sum()
    return DampedSolution(_pull_back(rows, multipliers), minimum, correct)


def block_widths(rows: list[BlockRows]) -> list[int]:
    widths = {i: block.shape[1] for part in rows for i, block in part.blocks.items()}
    return [widths[i] for i in range(len(widths))]


def push_forward(rows: list[BlockRows], step: list[jax.Array]) -> list[jax.Array]:
    """J step."""
    return [sum((block @ step[i] for i, block in blocks.items()), jnp.zeros(())) for blocks, _ in rows]


def _pull_back(rows: list[BlockRows], values: list[jax.Array]) -> list[jax.Array]:
    """Jᵀ values."""
    columns = [jnp.zeros(width) for width in block_widths(rows)]
    for (blocks, _), part in zip(rows, values, strict=True):
        for i, block in blocks.items():
            columns[i] += part @ block
    return columns


def _triangulate(parts: list[BlockRows], widths: list[int]) -> BlockRows:
    """Equivalent rows that are upper triangular."""
    keys = sorted({key for part in parts for key in part.blocks})
    matrix = jnp.block(
        [
            [*(blocks.get(key, jnp.zeros((len(values), widths[key]))) for key in keys), values[:, None]]
            for blocks, values in parts
        ]
    )
    triangle, blocks, start = jnp.linalg.qr(matrix, mode="r"), {}, 0
    for key in keys:
        blocks[key] = triangle[:, start : start + widths[key]]
        start += widths[key]
    return BlockRows(blocks, triangle[:, -1])
