"""sweep.h5: the temperatures of every member, with the values that made them."""

from thermojax.cases.solution_file import write_field
from thermojax.cases.sweep import Sweep
from thermojax.files import hdf5
from thermojax.files.atomic import PathLike

KIND, VERSION = "thermojax sweep", 1


def write_sweep(path: PathLike, sweep: Sweep) -> None:
    with hdf5.create(path, KIND, VERSION) as file:
        write_field(file, sweep.x, sweep.t, sweep.temperature)
        file["status"] = sweep.status
        file.attrs["method"] = sweep.method
        values = file.create_group("values", track_order=True)
        for name, column in sweep.values.items():
            values[name] = column


def read_sweep(path: PathLike) -> Sweep:
    """Read what `thermojax sweep` wrote."""
    with hdf5.open_checked(path, KIND, VERSION) as file:
        values = {name: column[()] for name, column in file["values"].items()}
        x, t, temperature, status = (file[name][()] for name in ("x", "t", "temperature", "status"))
        return Sweep(values, x, t, temperature, status, file.attrs["method"])
