"""solution.h5 and sweep.h5: temperature fields with their axes and units."""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from thermojax.cases.grid import PeakSearch
from thermojax.conduction.solution import Status
from thermojax.errors import InputError
from thermojax.files import hdf5
from thermojax.files.atomic import PathLike
from thermojax.report import datasets

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

SOLUTION, SWEEP, VERSION = "thermojax solution", "thermojax sweep", 2  # a slab's files are still of version 1
STATUS_WORDS = np.array([status.name.lower().replace("_", " ") for status in Status])
# What a sweep keeps of each member's hydration and frost, by where results.json has it.
CHECKS = {
    "peak_c": ("hydration", "peak_c"),
    "difference_k": ("hydration", "difference_k"),
    "passes": ("hydration", "passes"),
    "frost_depth_m": ("frost", "depth_m"),
    "frost_cycles": ("frost", "most_cycles"),
}
UNITS = {"x": "m", "t": "s", "temperature": "degC"}


@dataclass(frozen=True, eq=False)
class StoredSolution:
    """What solution.h5 holds.

    Attributes:
        x: Depths in m; in a body, points [point, axis].
        t: Times in s.
        temperature: °C, as [t, x].
        method: "exact", "fv", "fe" or "pinn".
        start: The site's clock at t = 0, if the case has one.
    """

    x: np.ndarray
    t: np.ndarray
    temperature: np.ndarray
    method: str
    start: datetime | None = None

    @property
    def points(self) -> np.ndarray:
        """[point, axis], in m."""
        return self.x.reshape(len(self.x), -1)

    def to_xarray(self) -> "xr.Dataset":
        """`temperature` by `time` and `depth` or `point`, with units and any clock times."""
        dims, axes = datasets.axes_of(self.t, self.x)
        return datasets.dataset(
            {"temperature": (dims, self.temperature)}, axes, self.start, method=self.method
        )

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """The temperature: curves at a few places, or a map by time and depth.

        Args:
            ax: Where to draw. By default, in a new figure.
            **options: For xarray's plot.
        """
        return datasets.plot(self.to_xarray().temperature, ax, **options)

    def __repr__(self) -> str:
        size = f"{len(self.t):,} times at {len(self.x):,} places"
        return f"<StoredSolution by {self.method}: {size}, {datasets.span(self.temperature, '°C')}>"


def write_field(file: h5py.File, x: np.ndarray, t: np.ndarray, temperature: np.ndarray) -> None:
    """The three datasets, with the axes attached as dimension scales so that viewers label them."""
    for (name, unit), values in zip(UNITS.items(), (x, t, temperature), strict=True):
        file.create_dataset("points" if name == "x" and x.ndim > 1 else name, data=values).attrs["units"] = (
            unit
        )
    for name, axis in (("t", temperature.ndim - 2), ("x", temperature.ndim - 1))[: 3 - x.ndim]:
        file[name].make_scale(name)
        file["temperature"].dims[axis].attach_scale(file[name])


def _places(file: h5py.File) -> str:
    return "points" if "points" in file else "x"


def _start(file: h5py.File) -> datetime | None:
    return datetime.fromisoformat(file.attrs["start"]) if "start" in file.attrs else None


def write_solution(path: PathLike, solution: StoredSolution) -> None:
    with hdf5.create(path, SOLUTION, solution.x.ndim) as file:
        write_field(file, solution.x, solution.t, solution.temperature)
        file.attrs["method"] = solution.method
        if solution.start is not None:
            file.attrs["start"] = solution.start.isoformat()


def read_solution(path: PathLike) -> StoredSolution:
    """Read what `thermojax solve` wrote, in this or any earlier version.

    Args:
        path: A solution.h5.
    """
    with hdf5.open_checked(path, SOLUTION, VERSION) as file:
        x = _places(file)
        if missing := [name for name in (x, "t", "temperature") if name not in file]:
            raise InputError(f"{path}: the dataset {missing[0]} is missing")
        if file["temperature"].shape != file["t"].shape + file[x].shape[:1]:
            raise InputError(
                f"{path}: temperature has shape {file['temperature'].shape}, which is not [t, x]"
            )
        return StoredSolution(
            file[x][()], file["t"][()], file["temperature"][()], file.attrs["method"], _start(file)
        )


@dataclass(frozen=True, eq=False)
class Sweep:
    """The solved members of a sweep.

    Attributes:
        values: For each varied number, its value in each member.
        x: Depths in m; in a body, points [point, axis].
        t: Times in s.
        temperature: °C, as [member, t, x]. It is NaN where `status` is not OK.
        status: Each member's `Status`.
        method: "exact", "fv" or "fe".
        extremes: From `sweep_case`, each member's maximum and its time, and its minimum and its time, in °C
            and s. They are at the first depth, over the shortest run.
        search: The times among which the extremes were sought.
        checks: With finite elements, each member's peak temperature, greatest difference, whether it passes,
            frost depth and frost cycles. What the case lacks is NaN.
        start: The site's clock at t = 0, if the case has one.
    """

    values: dict[str, np.ndarray]
    x: np.ndarray
    t: np.ndarray
    temperature: np.ndarray
    status: np.ndarray
    method: str
    extremes: np.ndarray | None = None
    search: PeakSearch | None = None
    checks: np.ndarray | None = None
    start: datetime | None = None

    @property
    def ok(self) -> np.ndarray:
        return self.status == Status.OK

    def to_xarray(self) -> "xr.Dataset":
        """`temperature` by `member`, `time` and `depth` or `point`, with the varied numbers."""
        dims, axes = datasets.axes_of(self.t, self.x)
        axes |= {name: ("member", column) for name, column in self.values.items()}
        variables = {"temperature": (("member", *dims), self.temperature), "ok": ("member", self.ok)}
        return datasets.dataset(
            variables, axes | {"member": np.arange(len(self.status))}, self.start, method=self.method
        )

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """The temperature in time at the first place, of up to 200 members.

        Args:
            ax: Where to draw. By default, in a new figure.
            **options: For xarray's plot.
        """
        shown = self.to_xarray().temperature[:: -(-len(self.status) // 200), :, 0]
        return datasets.plot(
            shown.assign_coords(member=list(map(self.member_name, shown.member.values))), ax, **options
        )

    def __repr__(self) -> str:
        size = f"{self.ok.sum():,} of {len(self.status):,} members solved, {len(self.t):,} times"
        return f"<Sweep of {', '.join(self.values)} by {self.method}: {size}>"

    def member_name(self, member: int) -> str:
        return " ".join(f"{name}={column[member]:.10g}" for name, column in self.values.items())

    def failures(self) -> list[str]:
        """The first hundred members that were not solved, each with its cause."""
        return [
            f"member {member} ({self.member_name(member)}): {STATUS_WORDS[self.status[member]]}"
            for member in np.flatnonzero(~self.ok)[:100]
        ]


def write_sweep(path: PathLike, sweep: Sweep) -> None:
    with hdf5.create(path, SWEEP, sweep.x.ndim) as file:
        write_field(file, sweep.x, sweep.t, sweep.temperature)
        file["status"] = sweep.status
        file.attrs["method"] = sweep.method
        if sweep.start is not None:
            file.attrs["start"] = sweep.start.isoformat()
        values = file.create_group("values", track_order=True)
        for name, column in sweep.values.items():
            values[name] = column


def read_sweep(path: PathLike) -> Sweep:
    """Read what `thermojax sweep` wrote.

    Args:
        path: A sweep.h5.
    """
    with hdf5.open_checked(path, SWEEP, VERSION) as file:
        values = {name: column[()] for name, column in file["values"].items()}
        x, t, temperature, status = (file[name][()] for name in (_places(file), "t", "temperature", "status"))
        return Sweep(values, x, t, temperature, status, file.attrs["method"], start=_start(file))
