"""A frame as results and reports show it: its metadata as JSON and text, and a small picture."""

import io
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from thermojax.errors import InputError, check_count
from thermojax.files.atomic import PathLike
from thermojax.imaging.photographs import photograph
from thermojax.imaging.pictures.palettes import INVALID, colours
from thermojax.imaging.rasters import Raster, is_large, open_raster
from thermojax.imaging.reading import Reading
from thermojax.imaging.thermogram import Thermogram

if TYPE_CHECKING:
    from thermojax.report.page import Scale

_LONGEST_SIDE = 640  # pixels
_SHARP_SIDE = 320  # a smaller picture is enlarged first, so that JPEG's blocks are smaller than its pixels
_SETTINGS = {
    "emissivity": ("emissivity", "Emissivity", "{:.3g}"),
    "distance": ("distance_m", "Distance", "{:.4g} m"),
    "reflected": ("reflected_c", "Reflected", "{:.1f} °C"),
    "air": ("air_c", "Air setting", "{:.1f} °C"),
    "humidity": ("humidity", "Humidity", "{:.0%}"),
    "window_transmission": ("window_transmission", "Window transmission", "{:.3g}"),
    "window_temperature": ("window_temperature_c", "Window", "{:.1f} °C"),
}


def describe_file(path: PathLike, reading: Reading | None = None) -> dict[str, Any]:
    """A file's metadata and temperature range, as `thermojax image info --json` prints them.

    Args:
        path: A camera file.
        reading: How it is read. A sequence is described by `reading.frame`, or else by its first frame.
    """
    reading = reading or Reading()
    if is_large(path):
        return describe_raster(Path(path), open_raster(path, reading))
    count, frames = replace(reading, frame=reading.frame or 0).frames(path)
    number, thermogram = next(frames)
    return describe(Path(path), thermogram, number, count)


def describe(file: Path, thermogram: Thermogram, frame: int = 0, frames: int = 1) -> dict[str, Any]:
    """An entry of `images` in results.json. Only `max_c` counts pixels beyond the camera's range."""
    values = thermogram.temperature[thermogram.valid]
    settings, position, place = thermogram.settings, thermogram.position, thermogram.georeference
    statistics: dict[str, Any] = {"min_c": np.min, "mean_c": np.mean}
    highest = np.nanmax(thermogram.temperature) if values.size else None
    return {
        "file": str(file),
        "format": thermogram.format,
        "camera": thermogram.camera or None,
        "width": thermogram.shape[1],
        "height": thermogram.shape[0],
        "frames": frames,
        "frame": frame,
        "time": thermogram.time and thermogram.time.isoformat(),
        "position": position and position._asdict(),
        "pose": thermogram.pose and thermogram.pose._asdict(),
        "georeference": place and {"crs": place.crs, "transform": list(place.transform)},
        "pixel_size_m": thermogram.pixel_size,
        **{key: rounded(of(values.astype(float))) if values.size else None for key, of in statistics.items()},
        "min_clipped": bool(values.size and np.nanmin(thermogram.temperature) < values.min()),
        "max_c": rounded(highest),
        "max_clipped": bool(values.size and highest > values.max()),
        "invalid_pixels": thermogram.valid.size - values.size,
        "settings": settings
        and {key: rounded(getattr(settings, name)) for name, (key, *_) in _SETTINGS.items()},
        "notes": list(thermogram.notes),
    }


def describe_raster(file: Path, raster: Raster) -> dict[str, Any]:
    """What `describe` gives, of a mosaic that is read a window at a time."""
    image = describe(file, raster.part(0, 0, 1, 1))
    parts = [describe(file, window.frame) for window in raster.windows(overlap=0)]
    counts = [part["width"] * part["height"] - part["invalid_pixels"] for part in parts]
    rows, columns = raster.shape
    image |= {"width": columns, "height": rows, "invalid_pixels": rows * columns - sum(counts)}
    if measured := [part for part, count in zip(parts, counts, strict=True) if count]:
        hottest = max(measured, key=lambda part: part["max_c"])
        image |= {key: hottest[key] for key in ("max_c", "max_clipped")}
        image["min_c"] = min(part["min_c"] for part in measured)
        image["min_clipped"] = any(part["min_clipped"] for part in measured)
        image["mean_c"] = rounded(np.average([part["mean_c"] or 0 for part in parts], weights=counts))
    return image


def rounded(value: Any) -> float | None:
    """Without the digits that single precision invents."""
    return round(float(value), 4) if value is not None and np.isfinite(value) else None


def facts(image: dict[str, Any]) -> dict[str, str]:
    """The result of `describe` as labelled text, without what the file does not state."""
    pose = image.get("pose") or {}
    lines = {
        "Format": image["format"],
        "Camera": image["camera"],
        "Size": f"{image['width']} x {image['height']} pixels",
        "Frame": image["frames"] > 1 and f"{image['frame']}, of {image['frames']:,} numbered from 0",
        "Time": image["time"] and datetime.fromisoformat(image["time"]).isoformat(" ", "seconds"),
        "Position": image["position"] and _place(**image["position"]),
        "Map": image.get("georeference") and _map_name(image["georeference"]["crs"]),
        "Pixel size": image.get("pixel_size_m") and f"{image['pixel_size_m']:.3g} m",
        "Gimbal": pose.get("pitch") is not None
        and ", ".join(
            f"{axis} {pose[axis]:z.0f}°" for axis in ("yaw", "pitch", "roll") if pose[axis] is not None
        ),
        "Above take-off": pose.get("height") is not None and f"{pose['height']:z.1f} m",
        "Rangefinder": pose.get("distance") and f"{pose['distance']:.1f} m",
        "Temperature": image["max_c"] is not None
        and "{1}{min_c:.1f} to {0}{max_c:.1f} °C, mean {mean_c:.1f}".format(
            "≥ " * image["max_clipped"], "≤ " * image.get("min_clipped", False), **image
        ),
        "Not measured": image["invalid_pixels"] and f"{image['invalid_pixels']:,} pixels",
    }
    settings = image["settings"] or {}
    windowless = settings.get("window_transmission") in (1, None)
    for key, label, style in _SETTINGS.values():
        if settings.get(key) is not None and not (windowless and key.startswith("window")):
            lines[label] = style.format(settings[key])
    return {label: text for label, text in lines.items() if text}


def _map_name(crs: str) -> str:
    """An authority's code as it is, and of WKT the name."""
    return crs.split('"')[1] if '"' in crs else crs or "Unnamed coordinates"


def _place(latitude: float, longitude: float, altitude: float | None) -> str:
    north, east = "S" if latitude < 0 else "N", "W" if longitude < 0 else "E"
    place = f"{abs(latitude):.6f}° {north}, {abs(longitude):.6f}° {east}"
    return place if altitude is None else f"{place}, {altitude:.0f} m"


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The title, notes and pictures of an inspection report.

    Attributes:
        title: The report's heading.
        notes: Text that opens it, such as the site, load and weather.
        palette: One of `PALETTES`.
        pictures: How many images are drawn, the worst first.
    """

    title: str = "Thermal inspection"
    notes: str = ""
    palette: str = "iron"
    pictures: int = 100

    def __post_init__(self) -> None:
        colours(self.palette)  # an unknown palette is no fault of any one file
        check_count("pictures", self.pictures, 0)


class FrameView(NamedTuple):
    """The arguments of `Page.plate` that show a frame."""

    jpeg: bytes
    aspect: float
    scale: "Scale"


def small_photograph(file: PathLike) -> bytes | None:
    """A file's visible photograph as a JPEG for a report. A damaged one is no reason to fail."""
    from PIL import Image

    try:
        pixels = photograph(file, _LONGEST_SIDE)
    except InputError:
        return None
    if pixels is None:
        return None
    Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG", quality=70)
    return jpeg.getvalue()


def view(
    thermogram: Thermogram,
    layout: Layout,
    side: int = _LONGEST_SIDE,
    limits: tuple[float, float] | None = None,
) -> FrameView:
    """A frame as a JPEG of at most `side` pixels in the layout's palette, with its temperature scale."""
    from PIL import Image

    from thermojax.imaging.pictures.rendering import colourise, full_range
    from thermojax.report.page import Scale

    low, high = limits or full_range(thermogram.temperature)
    picture = Image.fromarray(colourise(thermogram.temperature, layout.palette, (low, high)))
    if (times := _SHARP_SIDE // max(picture.size)) > 1:
        picture = picture.resize((times * picture.width, times * picture.height), Image.Resampling.BILINEAR)
    picture.thumbnail((side, side))
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=80, subsampling=0)
    ramp = colourise(np.linspace(low, high, 33)[None], layout.palette, (low, high))[0].tolist()
    labels = [f"{tick:z.{1 if high - low > 1 else 2}f} °C" for tick in np.linspace(low, high, 5)]
    unknown = None if np.isfinite(thermogram.temperature).all() else INVALID
    return FrameView(jpeg.getvalue(), thermogram.shape[1] / thermogram.shape[0], Scale(ramp, labels, unknown))
