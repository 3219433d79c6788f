"""A figure as the page writes it. Its unit is the end of its name."""

import math

UNITS = {"_k": " K", "_mb": " MB", "_pct": "%", "_percent": "%", "_%": "%"}
SECONDS = {"_s": 1.0, "_ms": 1e-3, "_us": 1e-6}


def number(value: float, digits: int = 3) -> str:
    """Whole counts stay whole. Below 0.01 there are two digits, and below 0.001 a power of ten."""
    if isinstance(value, int) or value == 0:
        text = f"{value:,.0f}"
    elif abs(value) < 1e-3:
        mantissa, power = f"{abs(value):.1e}".split("e")
        return f"{'−' * (value < 0)}{mantissa.removesuffix('.0')}e{int(power)}"
    else:
        digits = 2 if abs(value) < 0.01 else digits
        rounded = float(f"{value:.{digits}g}")
        places = max(digits - 1 - math.floor(math.log10(abs(rounded))), 0)
        # Zeros at the end would claim digits that a round figure never had.
        text = f"{rounded:,.10g}" if math.isclose(rounded, value) else f"{rounded:,.{places}f}"
    return text.replace("-", "−")


def duration(seconds: float) -> str:
    units = (("s", 1.0, 0.1), ("ms", 1e-3, 1e-4), ("µs", 1e-6, 0))
    unit, size = next((unit, size) for unit, size, least in units if seconds >= least or not seconds)
    return f"{number(seconds / size, 2 if seconds / size < 100 else 3)} {unit}"


def in_seconds(name: str, value: float) -> float | None:
    """The time that a figure stands for, if any. For a rate, that is the time of one item."""
    if name.endswith("_per_s"):
        return 1 / value
    return next((value * size for ending, size in SECONDS.items() if name.endswith(ending)), None)


def written(name: str, value: float | None, digits: int = 3, percent: bool = False) -> str:
    """None is what JSON makes of a figure that is not finite. `percent` is for fractions of 1."""
    if value is None:
        return "never" if name.endswith("_s") else "none"
    if percent:
        return f"{number(100.0 * value, digits)}%"
    if not name.endswith("_per_s") and (seconds := in_seconds(name, value)) is not None:
        return duration(seconds)
    return number(value, digits) + next((unit for ending, unit in UNITS.items() if name.endswith(ending)), "")
