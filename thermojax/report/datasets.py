"""Results in a notebook: as xarray datasets with units and clock times, and as one line or one plot."""

from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

_ATTRIBUTES = {
    "temperature": ("Temperature", "degC"),
    "fitted": ("Fitted temperature", "degC"),
    "sound": ("Temperature with no void", "degC"),
    "contrast": ("Contrast", "K"),
    "flux": ("Heat flux", "W m-2"),
    "fitted_flux": ("Fitted heat flux", "W m-2"),
    "t": ("Time", "s"),
    "depth": ("Depth", "m"),
    "plate": ("Depth", "m"),
    **{axis: (axis, "m") for axis in "xyzr"},
}
_MOST_LINES = 8


def dataset(
    variables: Mapping[str, Any],
    coordinates: Mapping[str, Any],
    start: datetime | str | None = None,
    **about: Any,
) -> "xr.Dataset":
    """With `t` in s along the dimension `time`, which is the clock if `start` is known, or else `t`."""
    import pandas as pd
    import xarray as xr

    data = xr.Dataset(
        {name: (dims, np.asarray(values)) for name, (dims, values) in variables.items()}, coordinates, about
    )
    for name in data.variables.keys() & _ATTRIBUTES.keys():
        data[name].attrs.update(zip(("long_name", "units"), _ATTRIBUTES[name], strict=True))
    if "t" not in data.coords:
        return data
    if start is None:
        return data.assign_coords(time=data.t.variable)
    return data.assign_coords(
        time=pd.Timestamp(start).tz_localize(None) + pd.to_timedelta(data.t.values, "s")
    )


def axes_of(t: Any, places: Any) -> tuple[tuple[str, str], dict[str, Any]]:
    """The dimensions and coordinates of values [t, place], at depths or at points [point, axis]."""
    times = {"t": ("time", np.asarray(t))}
    if np.ndim(places) == 1:
        return ("time", "depth"), times | {"depth": np.asarray(places)}
    along = {axis: ("point", own) for axis, own in zip("xyz", np.transpose(places), strict=False)}
    return ("time", "point"), times | {"point": np.arange(len(places))} | along


def plot(values: "xr.DataArray", ax: "Axes | None" = None, **options: Any) -> "Axes":
    """Curves in time, or with many depths their map. Pixels are a picture, and a body's nodes are dots."""
    import matplotlib.pyplot as plt

    ax = ax or plt.subplots(layout="constrained")[1]
    values = values.squeeze([name for name, size in values.sizes.items() if size == 1][: values.ndim - 1])
    colours = {"cmap": "inferno", "center": False} | options
    if "row" in values.dims:
        values.plot.imshow(ax=ax, yincrease=False, **colours).axes.set_aspect("equal")
    elif values.dims == ("point",):
        up, dots = "z" if "z" in values.coords else "y", {"linewidths": 0} | colours
        values.to_dataset().plot.scatter(x="x", y=up, hue=values.name, ax=ax, **dots)
        ax.set_aspect("equal")
    elif values.ndim == 1:
        values.plot.line(ax=ax, **options)
    elif values.sizes.get("depth", 0) > _MOST_LINES and "time" in values.dims:
        values.plot.pcolormesh(x="time", ax=ax, yincrease=False, **colours)
    else:
        across = "time" if "time" in values.dims else values.dims[-1]
        values.plot.line(
            x=across, ax=ax, **{"add_legend": values.size <= _MOST_LINES * values.sizes[across]} | options
        )
    return ax


def span(values: Any, unit: str) -> str:
    """The range of the finite values."""
    finite = np.asarray(values)[np.isfinite(values)]
    return f"{finite.min():.4g} to {finite.max():.4g} {unit}" if finite.size else "no values"
