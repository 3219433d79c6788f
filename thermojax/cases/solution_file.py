"""solution.h5: a temperature field with its axes and units."""

from dataclasses import dataclass
from datetime import datetime

import h5py
import numpy as np

from thermojax.errors import InputError
from thermojax.files import hdf5
from thermojax.files.atomic import PathLike

KIND, VERSION = "thermojax solution", 1
UNITS = {"x": "m", "t": "s", "temperature": "degC"}


@dataclass(frozen=True, eq=False)
class StoredSolution:
    """What solution.h5 holds.

    `temperature[t, x]` in °C at depths `x` in m and times `t` in s. `start` is the clock at t = 0.
    """

    x: np.ndarray
    t: np.ndarray
    temperature: np.ndarray
    method: str
    start: datetime | None = None


def write_field(file: h5py.File, x: np.ndarray, t: np.ndarray, temperature: np.ndarray) -> None:
    """The three datasets, with the axes attached as dimension scales so that viewers label them."""
    for name, values in zip(UNITS, (x, t, temperature), strict=True):
        file.create_dataset(name, data=values).attrs["units"] = UNITS[name]
    for name, axis in (("t", temperature.ndim - 2), ("x", temperature.ndim - 1)):
        file[name].make_scale(name)
        file["temperature"].dims[axis].attach_scale(file[name])


def write_solution(path: PathLike, solution: StoredSolution) -> None:
    with hdf5.create(path, KIND, VERSION) as file:
        write_field(file, solution.x, solution.t, solution.temperature)
        file.attrs["method"] = solution.method
        if solution.start is not None:
            file.attrs["start"] = solution.start.isoformat()


def read_solution(path: PathLike) -> StoredSolution:
    """Read what `thermojax solve` wrote, in this or any earlier version."""
    with hdf5.open_checked(path, KIND, VERSION) as file:
        if missing := [name for name in UNITS if name not in file]:
            raise InputError(f"{path}: the dataset {missing[0]} is missing")
        if file["temperature"].shape != file["t"].shape + file["x"].shape:
            raise InputError(
                f"{path}: temperature has shape {file['temperature'].shape}, which is not [t, x]"
            )
        start = datetime.fromisoformat(file.attrs["start"]) if "start" in file.attrs else None
        return StoredSolution(
            file["x"][()], file["t"][()], file["temperature"][()], file.attrs["method"], start
        )
