"""Masks and polygons that users draw, as pixels of a frame."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from PIL import Image

from thermojax.errors import InputError, naming
from thermojax.files.tables import read_text
from thermojax.imaging.maps import Georeference
from thermojax.imaging.regions import Polygon, Region

_EXPECTED = "a region must be a mask, or polygons of points (x, y)"


def read_mask(path: Path, shape: tuple[int, int] | None = None) -> np.ndarray:
    """A mask image, painted on black or on transparency. Anti-aliased edges are cut at half intensity."""
    try:
        with Image.open(path) as image:
            if shape and image.size != shape[::-1]:
                sizes = [f"{width} x {height}" for width, height in (image.size, shape[::-1])]
                raise InputError(f"{path}: the mask has {sizes[0]} pixels, but its thermogram has {sizes[1]}")
            intensity = _intensity(image)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot be read as a mask: {error}") from error
    # Small values are instance or class labels, not anti-aliasing.
    return intensity > (intensity.max() / 2 if intensity.max() >= 64 else 0)


def _intensity(image: Image.Image) -> np.ndarray:
    if image.mode[0] in "IF":
        return np.asarray(image)
    colours = np.asarray(image.convert("RGBA"), np.float32)
    brightness, opacity = colours[..., :3].max(axis=-1), colours[..., 3]
    return opacity if opacity.min() == 0 else brightness


def as_region(given: Any) -> np.ndarray | list[Any] | None:
    """A mask, or a list of shapes: from those, from points (x, y), or from a picture or a JSON file."""
    if given is None or (isinstance(given, np.ndarray) and given.dtype == bool):
        return given
    if not isinstance(given, str | os.PathLike):
        return _shapes(given)
    if Path(given).suffix.lower() not in (".json", ".geojson"):
        return read_mask(Path(given))
    text = read_text(given)
    with naming(given):
        try:
            return _shapes(json.loads(text))
        except (ValueError, TypeError, RecursionError, shapely.errors.GEOSException) as error:
            raise InputError(f"cannot be read as polygons: {error}") from None


def _shapes(given: Any) -> list[Any]:
    if isinstance(given, Region):
        return [given]
    if isinstance(given, dict) and isinstance(given.get("shapes"), list):
        return [_labelme(**one) for one in given["shapes"]]
    if isinstance(given, dict) and "type" in given:
        parts = shapely.get_parts(shapely.get_parts(shapely.from_geojson(json.dumps(given))))
        if not (areas := [one for one in parts if one.area > 0]):
            raise InputError("it has no polygon; points and lines enclose nothing")
        return areas
    if isinstance(given, str | dict):
        raise InputError(_EXPECTED)
    try:
        points = not isinstance(given[0], Region) and np.ndim(given[0]) == 1
    except (TypeError, IndexError, ValueError):
        raise InputError(_EXPECTED) from None
    return [Polygon(given)] if points else [shape for one in given for shape in _shapes(one)]


def _labelme(points: Any, shape_type: str | None = None, **_: Any) -> Polygon:
    if shape_type in ("rectangle", "circle") and len(points) == 2:
        one, other = map(shapely.Point, points)
        if shape_type == "circle":
            points = one.buffer(one.distance(other)).exterior.coords[1:]
        else:
            points = shapely.box(one.x, one.y, other.x, other.y).exterior.coords[1:]
    return Polygon(points)


def region_mask(
    region: np.ndarray | list[Any], shape: tuple[int, int], place: Georeference | None
) -> np.ndarray:
    """Of what `as_region` gave. GeoJSON is in degrees on a georeferenced frame, and else in pixels."""
    from rasterio import Affine
    from rasterio.features import geometry_mask

    if isinstance(region, np.ndarray):
        if region.shape != shape:
            sizes = [" x ".join(map(str, one[::-1])) for one in (shape, region.shape)]
            raise InputError(f"it has {sizes[0]} pixels, but the region's mask has {sizes[1]}")
        return region
    mask = np.zeros(shape, bool)
    for one in region:
        if isinstance(one, Region) and not isinstance(one, Polygon):
            mask |= one.mask(shape)
            continue
        if isinstance(one, Polygon):
            one = shapely.Polygon(one.points)
        elif place and place.on_earth and max(map(abs, one.bounds)) <= 180:
            one = shapely.transform(one, place.pixels, interleaved=False)
        mask |= geometry_mask([one], shape, Affine.translation(-0.5, -0.5), invert=True)
    return mask
