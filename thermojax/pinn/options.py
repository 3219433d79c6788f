"""The check that the swappable parts share on their sizes."""

from numbers import Integral

from thermojax.errors import InputError


def check_counts(least: int = 1, /, **counts: object) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or count < least:
            raise InputError(f"{name} must be a whole number of at least {least}, not {count!r}")
