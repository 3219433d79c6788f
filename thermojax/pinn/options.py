"""Checks on the swappable parts and their sizes."""

from collections.abc import Sequence
from numbers import Integral

from thermojax.errors import InputError


def check_counts(least: int = 1, /, **counts: object) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or count < least:
            raise InputError(f"{name} must be a whole number of at least {least}, not {count!r}")


def has_method(part: object, method: str) -> bool:
    """A class has its methods too, but is no part until it is called."""
    return hasattr(part, method) and not isinstance(part, type)


def check_parts(weighting: object, sampler: object, callbacks: object, residuals: object = ()) -> None:
    for name, part, method, example in [
        ("weighting", weighting, "update", "pinn.NTK()"),
        ("sampler", sampler, "draw", "pinn.QuasiRandom()"),
    ]:
        if part is not None and not has_method(part, method):
            raise InputError(f"{name} must be an object such as {example}, not {part!r}")
    for name, items, method, kind in [
        ("callbacks", callbacks, "__call__", "functions"),
        ("residuals", residuals, "within", "pinn.Residual or pinn.Measurements"),
    ]:
        if not (isinstance(items, Sequence) and all(has_method(item, method) for item in items)):
            raise InputError(f"{name} must be a list of {kind}")
