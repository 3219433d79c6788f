"""The two-column tables that a case file names: forcing over time, and temperature over depth."""

import re
from pathlib import Path

import numpy as np

from thermojax.conduction.forcing import Sampled
from thermojax.conduction.slab import Profile
from thermojax.constants import SECONDS
from thermojax.errors import InputError
from thermojax.files.marks import stray_marks
from thermojax.files.tables import Table, read_table

METRES = {"m": 1.0, "metres": 1.0, "meters": 1.0, "cm": 0.01, "mm": 0.001}


def read_forcing(path: Path) -> Sampled:
    return Sampled(*_read(path, "time", SECONDS))


def read_profile(path: Path) -> Profile:
    return Profile(*_read(path, "depth", METRES))


def _read(path: Path, axis: str, units: dict[str, float]) -> tuple[np.ndarray, np.ndarray]:
    table = read_table(path).without_notes()
    if len(table.columns) != 2:
        found = f"{len(table.columns)}: {', '.join(table.columns[:8])}"
        raise InputError(f"{path}: needs two columns, {axis} and value, but has {found}")
    named = [name.lower().startswith(axis) for name in table.columns]
    first = int(named == [False, True])
    unit = table.unit(first).lower().strip("-") or _suffix(table.columns[first])
    if table.unit(first).strip("-") and unit not in units:
        raise InputError(f"{path}: {axis} is in {unit!r}; give it in {next(iter(units))}")
    if re.fullmatch(r"(°|º|\ufffd|deg\.? ?)?(f|k)|fahrenheit|kelvin|kw.*", table.unit(1 - first).lower()):
        raise InputError(f"{path}: {table.columns[1 - first]} must be converted to °C or W")
    knots, values = table.numbers(first) * units.get(unit, 1), table.numbers(1 - first)
    if (marks := np.flatnonzero(stray_marks(values))).size:
        mark = values[marks[0]]
        raise InputError(
            f"{table.where(marks[0], 1 - first)}: {mark:g} looks like a mark for a missing value; "
            f"delete such rows or, if it is meant, write {mark + np.sign(mark) / 1000:.3f}"
        )
    return _in_order(table, first, knots, values)


def _suffix(name: str) -> str:
    """The unit in a name such as time_h."""
    return re.split(r"[\s_/]+", name.lower())[-1]


def _in_order(
    table: Table, column: int, knots: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Rows may run up or down, and repeat. Any other order is more likely a typing error than meant."""
    rows = np.flatnonzero(np.r_[True, (np.diff(knots) != 0) | (np.diff(values) != 0)])
    if len(rows) < 2:
        raise InputError(f"{table.path}: needs at least two rows")
    direction = 1 if knots[-1] > knots[0] else -1
    if (wrong := np.flatnonzero(np.diff(knots[rows]) * direction <= 0)).size:
        row = rows[wrong[0] + 1]
        raise InputError(f"{table.where(row, column)}: {table.text(column)[row]} is repeated or out of order")
    return knots[rows[::direction]], values[rows[::direction]]
