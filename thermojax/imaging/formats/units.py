"""Bare numbers, from a TIFF, an array or a table, as °C."""

import math

import numpy as np

from thermojax.constants import ABSOLUTE_ZERO
from thermojax.errors import InputError
from thermojax.files.cells import is_mark
from thermojax.files.units import known_unit, unit_named
from thermojax.imaging.formats import Options

# °C. Most of a frame is never outside these, and is seldom wholly above what a cold sky reads in kelvin.
COLDEST, HOTTEST, COLD_SKY_IN_KELVIN = -150.0, 3500.0, 180.0
BEYOND_ANY_CAMERA = -200.0

_USUAL_SCALES = (0.04, 0.01, 0.1)  # K a count
_COLDEST_SKY, _GLOWING, _ORDINARY = -70.0, 300.0, (-40.0, 80.0)  # °C


class IntegerScale(float):
    """A scale given for a batch. With its offset and unit, it passes over files that are not integers."""


def all_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or not (np.abs(np.ma.filled(np.modf(values)[0], 0)) > 0).any()


def known(celsius: np.ndarray) -> np.ndarray:
    """A float32 copy with NaN for the fillers for no data: absolute zero or less, and huge numbers."""
    with np.errstate(over="ignore", invalid="ignore"):
        celsius = np.array(celsius, np.float32)
        celsius[~((celsius > ABSOLUTE_ZERO + 0.06) & (celsius < 1e30))] = np.nan  # -273.1 is that zero too
    return celsius


def _scale_example(values: np.ndarray) -> str:
    """The usual scale that brings these counts nearest to room temperature."""
    counts = np.ma.compressed(values)[:: max(1, values.size // 10_000)]
    middle = float(np.median(counts[counts > 0])) if (counts > 0).any() else 0.0
    scale = min(_USUAL_SCALES, key=lambda scale: abs(middle * scale - 293))
    if not _ORDINARY[0] < middle * scale + ABSOLUTE_ZERO < _ORDINARY[1]:
        return (
            "--scale, --offset and --unit from its manual, since no usual scale makes an ordinary scene of it"
        )
    return f"for {scale} K a count, --scale {scale} --unit K (in Python, scale={scale}, unit='K')"


def to_celsius(
    source: object, values: np.ndarray, options: Options, stated: str | None = None, check: bool = True
) -> tuple[np.ndarray, tuple[str, ...]]:
    """`values * scale + offset` is a temperature in `options.unit`, or the unit the file `stated`, or °C.

    Integers need a scale. Masked values and those not `known` become NaN.
    Numbers that look like kelvin or like counts are refused, never taken for °C. The notes say what was done.
    Without `check` none is refused, which suits a part of a raster whose whole has passed.
    """
    notes: tuple[str, ...] = ()
    if isinstance(options.scale, IntegerScale) and not all_whole(values):
        options = options._replace(scale=None, offset=None, unit=None)
        notes = ("The file does not hold integers, so the batch's scale and unit were not applied.",)
    if options.unit and not unit_named(options.unit, "°C"):
        raise InputError(f"unit: {options.unit!r} is not one of C, F and K")
    given = known_unit(options.unit, "°C").symbol if options.unit else None
    if given and stated and given != stated:
        raise InputError(f"{source}: says that it is in {stated}, but the unit given is {given}")
    if values.dtype.kind != "f" and options.scale is None:
        raise InputError(
            f"{source}: holds integers, which have no standard scale; give the camera's: "
            + _scale_example(values)
        )
    scale, offset = 1.0 if options.scale is None else options.scale, options.offset or 0.0
    if not (0 < scale < math.inf and math.isfinite(offset)):
        raise InputError(f"{source}: scale must be above 0 and offset finite, not {scale} and {offset}")
    unit = given or stated
    convert = known_unit(unit or "°C", "°C")
    scale, offset = scale * convert.scale, convert(offset)
    with np.errstate(over="ignore", invalid="ignore"):
        celsius = known(values if (scale, offset) == (1, 0) else np.asarray(values, float) * scale + offset)
    celsius[np.ma.getmask(values)] = np.nan
    if options.scale is None and (beyond := celsius > HOTTEST).any():
        celsius[beyond & is_mark(np.asarray(values))] = np.nan
    try:
        if check:
            _check_plausible(source, celsius, unit, bool(given), values)
        if check and options.scale is not None:
            _check_scale(source, values, scale, offset, given == "K" and options.offset is None)
    except InputError as error:
        if not notes:
            raise
        raise InputError(f"{error}. A batch's scale is for integers, so read this file on its own") from None
    if unit in ("K", "°F"):
        notes += (f"Converted from {unit}, {'the unit given' if given else 'which the file names'}.",)
    return celsius, notes


def check_measurable(source: object, celsius: np.ndarray, advice: str) -> None:
    """Refuse a frame that no camera can have seen, whatever the user says of it."""
    finite = np.isfinite(celsius)
    if not finite.any():
        raise InputError(f"{source}: no pixel would have a temperature; {advice}")
    if 2 * np.count_nonzero(celsius < BEYOND_ANY_CAMERA) > np.count_nonzero(finite):
        middle = np.median(celsius[finite])
        raise InputError(f"{source}: would be about {middle:.0f} °C, which no camera reads; {advice}")


def _check_plausible(
    source: object, celsius: np.ndarray, unit: str | None, given: bool, values: np.ndarray
) -> None:
    check_measurable(source, celsius, "check the file, its scale and its unit")
    step = max(1, math.isqrt(celsius.size) // 128)
    sample = celsius[::step, ::step]
    # Mosaics are often padded with zeros.
    sample = np.sort(sample[np.isfinite(sample) & (sample != 0)])
    if not sample.size:
        return
    low, middle = sample[sample.size // 20], sample[sample.size // 2]
    if middle > HOTTEST:
        raise InputError(
            f"{source}: would be about {middle:.0f} °C, so it holds counts; give a scale: "
            + _scale_example(values)
        )
    if unit is None and low > COLD_SKY_IN_KELVIN:
        raise InputError(
            f"{source}: names no unit, and values near {middle:.0f} look like kelvin; "
            "say which with --unit K, C or F (in Python, unit='K')"
        )
    if middle < COLDEST and not given:
        raise InputError(
            f"{source}: would be about {middle:.0f} °C; if that is right, confirm it with --unit"
        )


def _check_scale(source: object, values: np.ndarray, scale: float, offset: float, guessed: bool) -> None:
    """Refuse a scale, in °C, that cannot be the camera's. With no offset it may have been `guessed`."""
    counts = np.ma.compressed(values)[:: max(1, values.size // 10_000)].astype(float)
    counts = counts[np.isfinite(counts) & (counts != 0)]
    celsius = counts * scale + offset
    beyond = celsius[(celsius < ABSOLUTE_ZERO) | (celsius > HOTTEST)]
    if len(set(beyond)) > 2 and beyond.size > celsius.size / 100:  # a mark for no data has one value
        raise InputError(
            f"{source}: would run from {celsius.min():.0f} to {celsius.max():.0f} °C, which no camera reads; "
            "check its scale, offset and unit"
        )
    if not (guessed and counts.size):
        return
    low, middle = np.percentile(celsius, [5, 50])
    others = np.median(counts) * np.array(_USUAL_SCALES) + ABSOLUTE_ZERO
    ordinary = ((others > _ORDINARY[0]) & (others < _ORDINARY[1])).any()
    if middle < _COLDEST_SKY or (low > _GLOWING and ordinary):
        better = f". A likelier one: {_scale_example(values)}" if ordinary else ""
        raise InputError(
            f"{source}: would be about {middle:.0f} °C, so {scale:g} K a count from absolute zero "
            f"is hardly its scale{better}. To keep yours, add --offset 0 (in Python, offset=0)"
        )
