"""labels.csv: the true state of observations, and their fault where it is known."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.files.cells import is_missing
from thermojax.files.tables import Table, read_table
from thermojax.rack.states import FAULTS, NO_FAULT, NORMAL, STATES
from thermojax.rack.telemetry import name_key


class Label(NamedTuple):
    state: int
    fault: int  # none also where the labels do not say which


def read_labels(path: PathLike) -> dict[str, Label]:
    """By `id`, from the columns `id`, `state` and optionally `fault`. Rows with no state are left out."""
    table = read_table(path, header=True)
    ids, labels = table.text("id"), dict[str, Label]()
    states = _indices(table, "state", STATES, {name[0].lower(): i for i, name in enumerate(STATES)})
    faults = _indices(table, "fault", FAULTS, {}) if table.find("fault") else [None] * len(table)
    for row, (name, state, fault) in enumerate(zip(ids, states, faults, strict=True)):
        if state is None:
            continue
        if not name:
            raise InputError(f"{table.where(row, 'id')}: the id is missing")
        if state == NORMAL and fault:
            raise InputError(f"{table.where(row, 'fault')}: {name} is Normal, yet has a fault")
        label = Label(state, fault or NO_FAULT)
        if labels.setdefault(name, label) != label:
            raise InputError(f"{table.where(row, 'id')}: {name} is labelled twice, and differently")
    return labels


def _indices(table: Table, column: str, names: Sequence[str], short: Mapping[str, int]) -> list[int | None]:
    known = {name_key(name): index for index, name in enumerate(names)} | dict(short)
    for row, cell in enumerate(cells := table.text(column)):
        if name_key(cell) not in known and not is_missing(cell) and cell.lower() != "unknown":
            raise InputError(f"{table.where(row, column)}: {cell[:60]!r} is none of {', '.join(names)}")
    return [known.get(name_key(cell)) for cell in cells]
