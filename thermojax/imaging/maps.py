"""Where pixels lie on a map, and outlines in pixels as GeoJSON."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike, atomic_write

_LONLAT, _EARTH_CENTRED = "EPSG:4326", "EPSG:4978"  # both on WGS 84
_DIGITS = 9  # of a degree: 0.1 mm


@dataclass(frozen=True)
class Georeference:
    """A raster's place on a map. In its methods, pixel (0, 0) is the centre of the top left pixel.

    Attributes:
        crs: The coordinate reference system, as "EPSG:32633" or WKT. It is empty if the file names none.
        transform: (a, b, c, d, e, f), as in rasterio: the point i pixels right of the raster's top left
            corner and j below it has the map coordinates (a i + b j + c, d i + e j + f).
    """

    crs: str
    transform: tuple[float, ...]

    def __post_init__(self) -> None:
        transform = tuple(map(float, self.transform))[:6]
        if len(transform) != 6 or not np.isfinite(transform).all():
            raise InputError(f"transform must be six finite numbers, not {transform}")
        if transform[0] * transform[4] == transform[1] * transform[3]:
            raise InputError(f"transform {transform} gives pixels no area")
        self.__dict__.update(crs=str(self.crs or ""), transform=transform)

    @property
    def on_earth(self) -> bool:
        """Whether points have a longitude and latitude, which those of a site's local grid have not."""
        from rasterio.crs import CRS

        crs = CRS.from_user_input(self.crs) if self.crs else CRS()
        return bool(crs.is_projected or crs.is_geographic)

    def coordinates(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Easting and northing, in the units of `crs`.

        Args:
            x: Pixel columns.
            y: Pixel rows.
        """
        a, b, c, d, e, f = self.transform
        i, j = np.add(x, 0.5, dtype=float), np.add(y, 0.5, dtype=float)
        return a * i + b * j + c, d * i + e * j + f

    def lonlat(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Longitude and latitude on WGS 84, in degrees.

        Args:
            x: Pixel columns.
            y: Pixel rows.
        """
        lon, lat = _reproject(self.crs, _LONLAT, *self.coordinates(x, y))
        return lon, lat

    def pixels(self, lon: ArrayLike, lat: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Pixel columns and rows: the inverse of `lonlat`.

        Args:
            lon: Degrees east.
            lat: Degrees north.
        """
        a, b, c, d, e, f = self.transform
        east, north = _reproject(_LONLAT, self.crs, lon, lat)
        east, north, area = east - c, north - f, a * e - b * d
        return (e * east - b * north) / area - 0.5, (a * north - d * east) / area - 0.5

    def window(self, left: float, top: float, across: float = 1, down: float = 1) -> Self:
        """The georeference of a part of the raster, or of a coarser copy.

        Args:
            left: The part's first column.
            top: Its first row.
            across: The width of its pixels, in ours.
            down: Their height.
        """
        a, b, _, d, e, _ = self.transform
        c, f = self.coordinates(left - 0.5, top - 0.5)
        return type(self)(self.crs, (a * across, b * down, float(c), d * across, e * down, float(f)))

    def ground_size(self, x: float, y: float) -> tuple[float, float] | None:
        """A pixel's true width and height in m, free of the projection's scale. None if the unit is unknown.

        Args:
            x: The pixel's column.
            y: Its row.
        """
        from rasterio.crs import CRS

        if not self.crs:
            return None
        a, b, _, d, e, _ = self.transform
        if not self.on_earth:
            unit, metres = CRS.from_user_input(self.crs).units_factor
            return None if unit == "unknown" else (metres * math.hypot(a, d), metres * math.hypot(b, e))
        lon, lat = self.lonlat(x + np.array([-1, 1, 0, 0]), y + np.array([0, 0, -1, 1]))
        left, right, up, down = _reproject(_LONLAT, _EARTH_CENTRED, lon, lat, 0).T
        return math.dist(left, right) / 2, math.dist(up, down) / 2


def utm(lon: float, lat: float) -> str:
    """The name of the UTM zone that holds a point, such as "EPSG:32633"."""
    return f"EPSG:{(32601 if lat >= 0 else 32701) + int((lon + 180) // 6) % 60}"


def _reproject(source: str, target: str, *axes: ArrayLike) -> np.ndarray:
    import rasterio.warp

    points = np.array(np.broadcast_arrays(*axes), float)
    try:
        with rasterio.Env():
            moved = rasterio.warp.transform(source, target, *points.reshape(len(axes), -1))
        if not np.isfinite(moved).all():
            raise ValueError("they lie outside it")
    except Exception as error:  # GDAL's errors have no public base class
        name = (target if source == _LONLAT else source)[:60] or "no named system"
        raise InputError(f"coordinates in {name} have no longitude and latitude: {error}") from error
    return np.reshape(moved, points.shape)


def geojson(
    features: Iterable[tuple[Any, Mapping[str, Any]]], georeference: Georeference | None
) -> dict[str, Any]:
    """A GeoJSON FeatureCollection (RFC 7946) of outlines in pixels.

    Args:
        features: Pairs of an outline and its properties. An outline is a polygon's corners
            `[corner, (x, y)]`, any Shapely geometry, or None for a feature with no place.
        georeference: Where those pixels lie. If that is not on the Earth, the coordinates stay pixels,
            and the collection says so in `"units": "pixels"`.
    """
    import shapely

    located = georeference if georeference and georeference.on_earth else None
    pairs = list(features)
    shapes = np.array(
        [s if s is None or isinstance(s, shapely.Geometry) else shapely.Polygon(s) for s, _ in pairs], object
    )

    def place(points: np.ndarray) -> np.ndarray:
        return np.column_stack(located.lonlat(*points.T)).round(_DIGITS) if located else points.round(2)

    shapes = shapely.orient_polygons(shapely.transform(shapes, place)) if pairs else shapes
    return {
        "type": "FeatureCollection",
        **({} if located else {"units": "pixels"}),
        "features": [
            {"type": "Feature", "geometry": shape and shape.__geo_interface__, "properties": dict(properties)}
            for shape, (_, properties) in zip(shapes, pairs, strict=True)
        ],
    }


def write_geojson(collection: Mapping[str, Any], path: PathLike) -> None:
    """Save the result of `geojson`, atomically.

    Args:
        collection: The features.
        path: The file.
    """
    text = json.dumps(collection, ensure_ascii=False, allow_nan=False, default=lambda value: value.tolist())
    with atomic_write(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")
