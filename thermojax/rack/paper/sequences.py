"""The paper's examples: a device's thermal image, with the power it drew up to that moment."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from thermojax.errors import InputError


@dataclass(frozen=True, eq=False)
class Sequences:
    """The CNN-LSTM's examples. A row for each example. The input of a branch that is off may be left out.

    Examples with the same name in `devices` share what counts as normal. Without names, all do.
    """

    images: ArrayLike | None = None  # [example, row, column] in °C, from `crop`
    power: ArrayLike | None = None  # [example, reading] in W, oldest first
    states: Sequence[str] | None = None  # needed for training only
    devices: Sequence[str] | None = None

    def __len__(self) -> int:
        counts = {name: len(np.atleast_1d(rows)) for name, rows in vars(self).items() if rows is not None}
        if len(set(counts.values())) > 1:
            listed = ", ".join(f"{count} of {name}" for name, count in counts.items())
            raise InputError(f"sequences need a row of each kind for every example; there are {listed}")
        return max(counts.values(), default=0)

    def __getitem__(self, rows: np.ndarray | slice) -> "Sequences":
        return Sequences(**{k: np.asarray(v)[rows] for k, v in vars(self).items() if v is not None})  # type: ignore[arg-type]

    def measured(self, name: str, shape: tuple[int | None, ...]) -> np.ndarray:
        """`images` or `power`, checked against the `shape` of one example. None stands for any length."""
        if (given := getattr(self, name)) is None:
            raise InputError(f"the sequences have no {name}, which this model needs")
        values = np.asarray(given, np.float32)
        found = values.shape[1:]
        if len(found) != len(shape) or any(n != (m or n) or not n for n, m in zip(found, shape, strict=True)):
            wanted = ", ".join(str(length or "reading") for length in shape)
            raise InputError(f"{name} must have shape [example, {wanted}], not {values.shape}")
        if not (finite := np.isfinite(values)).all():
            raise InputError(f"{name}[{np.argwhere(~finite)[0, 0]}] holds a value that is not finite")
        return values

    def indices(self, name: str, known: Sequence[str]) -> np.ndarray:
        """The place in `known` of each of the `states` or `devices`, in any letter case."""
        if (given := getattr(self, name)) is None:
            raise InputError(f"the sequences have no {name}, which this model needs")
        places = {word.casefold(): place for place, word in enumerate(known)}
        for row, word in enumerate(map(str, given)):
            if word.casefold() not in places:
                raise InputError(f"{name}[{row}] must be one of {', '.join(known)}, not {word!r}")
        return np.array([places[str(word).casefold()] for word in given], np.int32)
