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
    codes = np.zeros(len(columns[0].codes), int)
    for column in columns:
        codes = np.unique(codes * len(column.levels) + column.codes, return_inverse=True)[1]
    return codes


def determines(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether rows that agree in `a` always agree in `b`."""
    return len(np.unique(a * (b.max() + 1) + b)) == a.max() + 1


def slip(sheet: Sheet, column: Column, others: Sequence[Column]) -> InputError | None:
    """The fault, if `column` would be orthogonal to the others but for one row, one run or one swap."""
    codes, runs = column.codes, settings(others)
    over = sum(excess(codes, other.codes)[codes, other.codes] for other in others)
    _, firsts = np.unique(runs * len(column.levels) + codes, return_index=True)
    suspects = sorted(firsts, key=lambda row: (column.counts[codes[row]] > 1, -np.asarray(over)[row]))[:12]
    groups = [np.flatnonzero((runs == runs[row]) & (codes == codes[row])) for row in suspects]
    groups = [group[:1] for group in groups] + [group for group in groups if len(group) > 1]
    common = np.argsort(-column.counts)[:10]
    repairs = [[(rows, level)] for rows in groups for level in common]
    if not np.ptp(column.counts):
        repairs += [[(a, codes[b[0]]), (b, codes[a[0]])] for a, b in combinations(groups, 2)]
    for repair in repairs:
        mended = codes.copy()
        for rows, level in repair:
            mended[rows] = level
        kept, mended = np.unique(mended, return_inverse=True)
        if len(kept) < 2 or BLANK in [column.levels[level] for level in kept]:
            continue
        if all(orthogonal(mended, other.codes) for other in others):
            rows, level = repair[0]
            found = "empty" if column.at(rows[0]) == BLANK else repr(column.at(rows[0]))
            return sheet.fault(
                np.concatenate([rows for rows, _ in repair]),
                f"the table is unbalanced: {column.name} is {found} where the design calls for "
                f"{column.levels[level]!r}. Correct it or, if {column.name} is no factor, ignore that column",
            )
    return None


def check_balance(sheet: Sheet, factors: Sequence[Column]) -> None:
    """Raise, naming rows, unless each factor's effect can be told from every other's."""
    clashes = [(a, b) for a, b in combinations(factors, 2) if not orthogonal(a.codes, b.codes)]
    for column in factors:
        if len(column.levels) < 2:
            raise InputError(f"{sheet.table.path}: {column.name} has one level, so it is not a factor")
        if BLANK in column.levels:
            rows = np.flatnonzero(column.codes == column.levels.index(BLANK))
            raise sheet.fault(rows, f"the level of {column.name} is missing")
    if not clashes:
        return
    for column in sorted(factors, key=lambda column: column.counts.min()):
        to_blame = all(column in pair for pair in clashes)
        if to_blame and (fault := slip(sheet, column, [other for other in factors if other is not column])):
            raise fault
    runs = settings(factors)
    sizes = np.bincount(runs)
    usual = np.bincount(sizes).argmax()
    if (odd := np.flatnonzero(sizes != usual)).size:
        rows = np.flatnonzero(runs == odd[0])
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
