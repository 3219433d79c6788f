"""Orthogonal arrays, and the choice of an array and its columns for some factors."""

import math
import re
from collections.abc import Sequence

import numpy as np

from thermojax.errors import InputError

# pyDOE3's L64(2^31) is left out, since it is not orthogonal.
ARRAYS = (
    "L4(2^3)",
    "L8(2^7)",
    "L8(4^1 2^4)",
    "L9(3^4)",
    "L12(2^11)",
    "L16(2^15)",
    "L16(4^1 2^12)",
    "L16(4^2 2^9)",
    "L16(4^3 2^6)",
    "L16(4^4 2^3)",
    "L16(4^5)",
    "L18(2^1 3^7)",
    "L18(6^1 3^6)",
    "L25(5^6)",
    "L27(3^13)",
    "L32(2^31)",
    "L32(2^1 4^9)",
    "L36(2^11 3^12)",
    "L50(2^1 5^11)",
    "L54(2^1 3^25)",
    "L64(4^21)",
    "L81(3^40)",
)
"""The names of the orthogonal arrays."""
_MISNAMED = {"L27(3^13)": "L27(2^1 3^12)", "L36(2^11 3^12)": "L36(3^23)"}  # in pyDOE3


def orthogonal_array(name: str) -> np.ndarray:
    """Levels `[run, column]`, counted from 0. A short name such as "L16" means the first of that size."""
    from pyDOE3 import get_orthogonal_array

    name = _named(name)[0]
    if name == "L8(4^1 2^4)":
        two = orthogonal_array("L8")
        return np.column_stack([2 * two[:, 0] + two[:, 1], two[:, 3:]])  # the third column is their sum
    if name == "L18(2^1 3^7)":
        six = orthogonal_array("L18(6^1 3^6)")
        return np.column_stack([*np.divmod(six[:, 0], 3), six[:, 1:]])
    if mixed := re.fullmatch(r"L16\(4\^(\d) 2.*", name):
        kept, split = np.hsplit(orthogonal_array("L16(4^5)"), [int(mixed[1])])
        return np.hstack([kept, split // 2, split % 2, (split // 2 + split) % 2])
    return np.array(get_orthogonal_array(_MISNAMED.get(name, name)))


def lay_out(counts: Sequence[int], array: str | None = None) -> tuple[str, np.ndarray]:
    """An array's name, and levels `[run, factor]` for factors with these numbers of levels.

    A factor with fewer levels than its column repeats its first ones (dummy levels). That costs precision,
    so an array without them wins up to twice the runs.
    """
    costs = {}
    for name in ARRAYS if array is None else _named(array):
        if widths := _widths(name, counts):
            costs[name] = (_runs(name) * (1 if widths == list(counts) else 2), sum(widths))
    best = min(costs, key=costs.__getitem__, default=None)
    if array is None and math.prod(counts) < (costs[best][0] if best else _runs(ARRAYS[-1])):
        return "full factorial", np.indices(counts).reshape(len(counts), -1).T
    if best is None:
        subject = f"{array} does not hold" if array else "no array holds"
        raise InputError(f"{subject} factors of {list(counts)} levels; the arrays are {', '.join(ARRAYS)}")
    return best, _least_aliased(orthogonal_array(best), _widths(best, counts)) % np.array(counts)


def _named(name: str) -> list[str]:
    wanted = "".join(name.upper().split())
    found = [full for full in ARRAYS if wanted in (full.replace(" ", ""), full.partition("(")[0])]
    if not found:
        raise InputError(f"no array is called {name!r}; the arrays are {', '.join(ARRAYS)}")
    return found


def _runs(name: str) -> int:
    return int(name[1 : name.index("(")])


def _widths(name: str, counts: Sequence[int]) -> list[int]:
    """The levels of the column that each factor gets, or nothing if the factors do not fit."""
    free = [int(levels) for levels, times in re.findall(r"(\d+)\^(\d+)", name) for _ in range(int(times))]
    widths = [0] * len(counts)
    for factor in sorted(range(len(counts)), key=lambda factor: -counts[factor]):
        widths[factor] = min((width for width in free if width >= counts[factor]), default=0)
        if not widths[factor]:
            return []
        free.remove(widths[factor])
    return widths


def _least_aliased(array: np.ndarray, widths: Sequence[int]) -> np.ndarray:
    """Columns of these widths, each as free as can be of the interactions of those before it."""
    base = array.max() + 1
    aliasing = np.zeros(array.shape[1])
    chosen: list[int] = []
    for width in widths:
        free = [c for c in np.flatnonzero(array.max(axis=0) + 1 == width) if c not in chosen]
        new = int(min(free, key=aliasing.__getitem__))
        for old in chosen:
            pair = (array[:, old] * base + array[:, new]) * base
            aliasing += [np.square(np.bincount(pair + column)).sum() for column in array.T]
        chosen.append(new)
    return array[:, chosen]
