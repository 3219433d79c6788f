"""A pixel's size on the wall. A camera's distance setting is not used for it: that is seldom set."""

from pathlib import Path

import tifffile

from thermojax.errors import InputError

SMALLEST, LARGEST = 1e-4, 0.5  # m
_PROJECTED, _METRE = 1, 9001  # GeoTIFF's codes


def check_pixel_size(pixel_size: float) -> None:
    if not SMALLEST <= pixel_size <= LARGEST:
        raise InputError(
            f"pixel size must be in m on the wall, from {SMALLEST:g} to {LARGEST:g}, not {pixel_size:g}"
        )


def mapped_pixel_size(file: Path) -> float | None:
    """That of a mosaic in map coordinates, in m, or None for any other file."""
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
