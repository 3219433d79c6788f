"""What a scene may hold: the ranges that its voids are drawn from, and the camera that sees it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from thermojax.dam.scenes.outlines import OUTLINES
from thermojax.errors import InputError
from thermojax.imaging.camera import Camera
from thermojax.imaging.thermogram import MAX_PIXELS

# A number, or the ends of a range to draw it evenly from. Likewise a name, or names to choose among.
Span: TypeAlias = float | tuple[float, float]
Choice: TypeAlias = str | tuple[str, ...]

KINDS = ("local", "global", "sound")
FILLS = ("air_gap", "water", "still_air")

CLEAN = Camera(blur=0.7, noise=0.05)
"""A camera with blur and noise alone."""
FIELD = CLEAN.replace(bias=2.0, gradient=1.0, texture=0.25)
"""`CLEAN` with a bias, a gradient and the wall's texture."""
WEATHERED = FIELD.replace(stains=1.0, uneven_sun=1.0)
"""`FIELD` with stains and uneven sun."""
CLUTTERS = {"clean": CLEAN, "field": FIELD, "weathered": WEATHERED}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The ranges that a scene's voids are drawn from, and its camera.

    Lengths are in m, and `shape` is the frame's rows and columns. A local scene has up to `voids` voids, as
    many as there is room for. Each has its own `outline`, `fill`, `width` (its narrowest), `depth` (of its
    front) and `gap` (its thickness). With `cover`, it has one void instead, over that share of the frame.

    `mismatch` is the share by which the true wall's conductivity, heat capacity, h and absorptance each
    differ from the case's, up or down at random.
    """

    kind: Choice = "local"
    clutter: Camera = CLEAN
    shape: tuple[int, int] = (512, 640)
    pixel_size: Span = 0.01
    voids: int | tuple[int, int] = 1
    outline: Choice = ("ellipse", "polygon", "blob")
    fill: Choice = "air_gap"
    width: Span = (0.4, 1.5)
    depth: Span = (0.03, 0.10)
    gap: Span = (0.02, 0.10)
    cover: Span | None = None
    mismatch: Span = 0.0

    def __post_init__(self) -> None:
        for name, known in (("kind", KINDS), ("outline", OUTLINES), ("fill", FILLS)):
            _check_among(name, getattr(self, name), known)
        check_span("pixel_size", self.pixel_size, 1e-4, 1, " m")
        check_span("voids", self.voids, 1, 50)
        check_span("width", self.width, 0.02, 50, " m")
        check_span("depth", self.depth, 0.002, 2, " m")
        check_span("gap", self.gap, 1e-4, 1, " m")
        check_span("mismatch", self.mismatch, 0, 0.5)
        if self.cover is not None:
            check_span("cover", self.cover, 0.01, 0.95)
        if np.shape(self.shape) != (2,):
            raise InputError(f"shape must be (rows, columns), not {self.shape}")
        if min(self.shape) < 8 or math.prod(self.shape) > MAX_PIXELS:
            raise InputError(
                f"the frame must be at least 8 pixels a side and at most {MAX_PIXELS:,} in all, "
                f"not {self.shape[1]} wide and {self.shape[0]} high"
            )


def ends(span: Span) -> tuple[float, float]:
    low, high = np.broadcast_to(span, 2).tolist()
    return low, high


def between(span: Span, rng: np.random.Generator) -> float:
    return float(rng.uniform(*ends(span)))


def one_of(choice: Choice, rng: np.random.Generator) -> str:
    names = np.atleast_1d(choice)
    return str(names[int(rng.random() * len(names))])


def check_span(name: str, span: Span, least: float, most: float, unit: str = "") -> None:
    if np.shape(span) not in ((), (2,)) or not least <= ends(span)[0] <= ends(span)[1] <= most:
        raise InputError(
            f"{name} must be a number or a range, the lower end first, within {least:g} to {most:g}{unit}, "
            f"not {span}"
        )


def _check_among(name: str, choice: Choice, known: Iterable[str]) -> None:
    if not np.size(choice) or not set(np.atleast_1d(choice)) <= set(known):
        raise InputError(f"{name} must be among {', '.join(known)}, not {choice!r}")
