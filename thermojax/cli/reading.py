"""The options of every command that reads camera files."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from thermojax.cli.bundles import bundle
from thermojax.cli.options import option

if TYPE_CHECKING:
    from thermojax.imaging.reading import Reading

_OPTIONS = {
    "emissivity": Annotated[float | None, option("E", "The surface's emissivity, above 0 and up to 1.")],
    "reflected": Annotated[float | None, option("C", "The reflected temperature, °C.")],
    "air": Annotated[float | None, option("C", "The air temperature, °C.")],
    "distance": Annotated[float | None, option("M", "The distance to the object, m.")],
    "humidity": Annotated[float | None, option("RH", "The relative humidity, 0 to 1.")],
    "window_transmission": Annotated[
        float | None, option("T", "The transmission of a window, above 0 and up to 1.")
    ],
    "window_temperature": Annotated[float | None, option("C", "That window's temperature, °C.")],
    "range": Annotated[
        tuple[float, float] | None, option("LO HI", "The °C at the ends of a picture's scale bar.")
    ],
    "bar": Annotated[
        tuple[int, int, int, int] | None,
        option("L T R B", "That bar's left, top, right and bottom pixels, if not found."),
    ],
    "bar_palette": Annotated[str | None, option("NAME", "For a picture with no bar: iron, rainbow or grey.")],
    "bar_scale": Annotated[
        str | None, option("radiance|linear", "Whether that bar is linear in radiance or in °C.")
    ],
    "ocr": Annotated[
        bool | None,
        typer.Option("--ocr/--no-ocr", help="Read a picture's printed limits and readings, as by default."),
    ],
    "scale": Annotated[float | None, option("S", "For a file of integers: degrees a count.")],
    "offset": Annotated[float | None, option("T0", "For a file of integers: the temperature of count 0.")],
    "unit": Annotated[str | None, option("C|F|K", "The unit of a file that does not state its own.")],
    "band": Annotated[
        str | None, option("N|NAME", "For a TIFF of several bands: the one with temperatures.")
    ],
    "frame": Annotated[int | None, option("N", "One frame of a sequence, from 0.")],
}


def _reading(ocr: bool | None = None, **given: Any) -> "Reading":
    from thermojax.imaging.reading import Reading

    return Reading(ocr=ocr is not False, **given)


with_reading = bundle("reading", _OPTIONS, _reading)
with_picture_reading = bundle(
    "reading",
    {
        name: _OPTIONS[name]
        for name in ("range", "bar", "bar_palette", "bar_scale", "ocr", "scale", "offset", "unit")
    },
    _reading,
)
