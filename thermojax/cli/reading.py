"""The options of every command that reads camera files."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer


def _option(kind: Any, metavar: str, help: str, *spellings: str) -> Any:
    return Annotated[kind | None, typer.Option(*spellings, metavar=metavar, help=help)]


_OPTIONS = {
    "emissivity": _option(float, "E", "The surface's emissivity, above 0 and up to 1."),
    "reflected": _option(float, "C", "The reflected temperature, °C."),
    "air": _option(float, "C", "The air temperature, °C."),
    "distance": _option(float, "M", "The distance to the object, m."),
    "humidity": _option(float, "RH", "The relative humidity, 0 to 1."),
    "window_transmission": _option(float, "T", "The transmission of a window, above 0 and up to 1."),
    "window_temperature": _option(float, "C", "That window's temperature, °C."),
    "range": _option(
        tuple[float, float], "LO HI", "The ends of the scale bar, °C, in a picture with no radiometric data."
    ),
    "bar": _option(
        tuple[int, int, int, int], "L T R B", "That bar's left, top, right and bottom pixels, if not found."
    ),
    "bar_palette": _option(str, "NAME", "For a picture of ours with no bar: iron, rainbow or grey."),
    "bar_scale": _option(str, "radiance|linear", "Whether that bar is linear in radiance or in °C."),
    "scale": _option(float, "S", "For a file of integers: degrees a count."),
    "offset": _option(float, "T0", "For a file of integers: the temperature of count 0."),
    "unit": _option(str, "C|F|K", "The unit of a file that does not state its own."),
    "frame": _option(int, "N", "One frame of a sequence, from 0."),
}


def with_reading(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `reading` parameter by these options, which it then receives as one `Reading`."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        from thermojax.imaging.workflows.options import Reading

        command(reading=Reading(**{name: arguments.pop(name) for name in _OPTIONS}), **arguments)

    own = [item for name, item in inspect.signature(command).parameters.items() if name != "reading"]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _OPTIONS.items()
    ]
    run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    run.__annotations__ = {item.name: item.annotation for item in (*own, *added)}
    return run
