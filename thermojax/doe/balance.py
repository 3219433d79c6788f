"""Whether columns are orthogonal and, where they are not, which rows are to blame."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from thermojax.doe.sheet import BLANK, Column, Sheet
from thermojax.errors import InputError


def excess(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """How many more rows have each pair of levels than would if the columns were orthogonal."""
    width = b.max() + 1
    seen = np.bincount(a * width + b, minlength=(a.max() + 1) * width).reshape(-1, width)
    return seen - np.outer(seen.sum(axis=1), seen.sum(axis=0)) / len(a)


def orthogonal(a: np.ndarray, b: np.ndarray) -> bool:
    """Frequencies in proportion, which dummy levels keep too."""
    return bool((a.max() + 1) * (b.max() + 1) <= len(a) and not excess(a, b).any())


def settings(columns: Sequence[Column]) -> np.ndarray:
    """For each row, the number of its combination of levels."""
    codes = np.zeros(len(columns[0].codes), np.int64)
    for column in columns:
        if codes.max() > 2**40:  # renumber before it overflows
            codes = np.unique(codes, return_inverse=True)[1]
        codes = codes * len(column.levels) + column.codes
    return np.unique(codes, return_inverse=True)[1]


def determines(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether rows that agree in `a` always agree in `b`."""
    last = np.empty(len(a), int)
    last[a] = b
    return bool((last[a] == b).all())


def slip(sheet: Sheet, column: Column, others: Sequence[Column]) -> InputError | None:
    """The fault, if `column` would be orthogonal to the others but for one row, one run or one swap."""
    codes, runs = column.codes, settings(others)
    over = sum(excess(codes, other.codes)[codes, other.codes] for other in others)
    _, firsts = np.unique(runs * len(column.levels) + codes, return_index=True)
    suspects = sorted(firsts, key=lambda row: (column.counts[codes[row]] > 1, -np.asarray(over)[row]))[:12]
    groups = [np.flatnonzero((runs == runs[row]) & (codes == codes[row])) for row in suspects]
    # A slip can make rows look like others, and then any of that group may be the wrong one.
    moves = [
        (group, group[:size]) for group in groups for size in sorted({1, len(group) // 2, len(group)} - {0})
    ]
    repairs = [[(*move, level)] for move in moves for level in np.argsort(-column.counts)[:10]]
    if not np.ptp(column.counts):
        repairs += [[(*a, codes[b[0][0]]), (*b, codes[a[0][0]])] for a, b in combinations(moves, 2)]
    sound = []
    for repair in repairs:
        mended = codes.copy()
        for _, rows, level in repair:
            mended[rows] = level
        counts = np.bincount(mended)
        blank = any(column.levels[level] == BLANK for level in np.flatnonzero(counts))
        counts = counts[counts > 0]
        if _planned(counts) and not blank and all(not excess(mended, o.codes).any() for o in others):
            sound.append(((np.ptp(counts), column.counts[repair[0][2]] == 1), repair))
    if not sound:
        return None
    repair = min(sound, key=lambda found: found[0])[1]
    group, rows, level = repair[0]
    found = "empty" if column.at(rows[0]) == BLANK else repr(column.at(rows[0]))
    return sheet.fault(
        np.concatenate([group for group, _, _ in repair]),
        f"the table is unbalanced: {column.name} is {found} where the design calls for "
        f"{column.levels[level]!r}{' in one or more of these' * (len(rows) < len(group))}. "
        f"Correct it or, if {column.name} is no factor, ignore that column",
    )


def _planned(counts: np.ndarray) -> bool:
    """Whether levels are equally frequent, but for dummy levels, which come twice as often."""
    return len(counts) > 1 and set(counts) <= {counts.min(), 2 * counts.min()}


def check_balance(sheet: Sheet, factors: Sequence[Column]) -> None:
    """Raise, naming rows, unless each factor's effect can be told from every other's."""
    clashes = [(a, b) for a, b in combinations(factors, 2) if not orthogonal(a.codes, b.codes)]
    for column in factors:
        if len(column.levels) < 2:
            raise InputError(f"{sheet.table.path}: {column.name} has one level, so it is not a factor")
        if BLANK in column.levels:
            rows = np.flatnonzero(column.codes == column.levels.index(BLANK))
            raise sheet.fault(rows, f"the level of {column.name} is missing")
    if not clashes and (len(factors) > 1 or _planned(factors[0].counts)):
        return
    for column in sorted(factors, key=lambda column: column.counts.min()):
        to_blame = clashes and all(column in pair for pair in clashes)
        if to_blame and (fault := slip(sheet, column, [other for other in factors if other is not column])):
            raise fault
    runs = settings(factors)
    sizes = np.bincount(runs)
    usual = np.bincount(sizes).argmax()
    if (odd := np.flatnonzero(sizes != usual)).size:
        rows = np.flatnonzero(runs == odd[sizes[odd].argmin()])
        levels = ", ".join(f"{column.name} = {column.at(rows[0])}" for column in factors)
        problem = f"the run with {levels} has {len(rows)} row(s), and most have {usual}"
        raise sheet.fault(rows, f"the table is unbalanced: {problem}")
    rarest = [np.append(column.codes, [column.counts.argmin()] * usual) for column in factors]
    a, b = clashes[0]
    if all(orthogonal(*pair) for pair in combinations(rarest, 2)):
        level = a.counts.argmin()
        levels = ", ".join(f"{column.name} = {column.levels[column.counts.argmin()]}" for column in factors)
        problem = f"the row with {levels} is missing"
    else:
        level, other = divmod(excess(a.codes, b.codes).argmin(), len(b.levels))
        problem = (
            f"too few have {b.name} = {b.levels[other]}. Complete the design or, if not all of "
            f"{', '.join(column.name for column in factors)} are factors, name those that are"
        )
    raise sheet.fault(
        np.flatnonzero(a.codes == level),
        f"the table is unbalanced: only these have {a.name} = {a.levels[level]}, and {problem}",
    )
