"""The pixel size that a file states: that of a mosaic in map coordinates, or of a simulated frame."""

import json
from contextlib import suppress
from functools import cache
from pathlib import Path

import tifffile

from thermojax.errors import InputError

_PROJECTED, _METRE = 1, 9001  # GeoTIFF's codes


class StatedPixelSizes:
    """Gives a file's pixel size in m, or None. A simulated set's results.json is read once.

    A camera's distance setting is not used: it is seldom changed from its default.
    """

    def __init__(self) -> None:
        self._listed = cache(_simulated)

    def __call__(self, file: Path) -> float | None:
        file = file.resolve()
        return self._listed(file.parent.parent).get(file) or _mapped(file)


def _simulated(folder: Path) -> dict[Path, float]:
    with suppress(OSError, ValueError, KeyError, TypeError):
        results = json.loads((folder / "results.json").read_bytes())
        if results["simulated"]:
            return {folder / image["file"]: float(image["pixel_size_m"]) for image in results["images"]}
    return {}


def _mapped(file: Path) -> float | None:
    try:
        with tifffile.TiffFile(file) as tiff:
            keys = tiff.geotiff_metadata or {}
        across, down = map(float, keys["ModelPixelScale"][:2])
    except (OSError, ValueError, KeyError, TypeError, IndexError):
        return None
    if keys.get("GTModelTypeGeoKey") != _PROJECTED or keys.get("ProjLinearUnitsGeoKey") != _METRE:
        return None
    if abs(across - down) > 0.01 * across:
        raise InputError(f"{file}: its pixels are {across:g} by {down:g} m; resample it to square ones")
    return across
