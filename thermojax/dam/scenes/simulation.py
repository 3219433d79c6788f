"""Draw a scene from a recipe, and solve it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from thermojax.cases.case import Case
from thermojax.conduction.materials import MATERIALS
from thermojax.dam import walls
from thermojax.dam.scenes import heat, outlines
from thermojax.dam.scenes.recipe import Recipe, between, ends, one_of
from thermojax.dam.scenes.scene import Scene, TrueVoid, pixel_centres
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.imaging.thermogram import Thermogram

_WIDEST = 0.55  # of the frame's shorter side, so that the longest outline still fits


def simulate_scene(
    case: Case | PathLike | None = None,
    when: walls.When | Sequence[walls.When] = "15:00",
    seed: int | tuple[int, ...] = 0,
    recipe: Recipe | None = None,
    **changes: Any,
) -> Scene:
    """A scene on the sound wall of `case`, at a time or a list of times. The keywords are `Recipe`'s.

    The same seed gives the same voids whatever the case, the time, the clutter and the mismatch.
    """
    case, recipe = walls.sound_wall(case), replace(recipe or Recipe(), **changes)
    whens: list[Any] = list(when) if np.ndim(when) else [when]  # type: ignore[arg-type]
    slab, seconds = walls.at_times(case, whens)
    seeds = tuple(np.atleast_1d(seed).tolist())
    if not all(isinstance(part, int) and part >= 0 for part in seeds):
        raise InputError(f"seed must be a whole number, 0 or more, not {seed}")
    rng, wall_rng = np.random.default_rng(seeds).spawn(2)
    kind, pixel_size = one_of(recipe.kind, rng), between(recipe.pixel_size, rng)
    if kind != "sound" and (deepest := ends(recipe.depth)[1] + ends(recipe.gap)[1]) >= slab.thickness:
        raise InputError(
            f"{case.source}: the wall is {slab.thickness:g} m thick, but depth and gap let a void reach "
            f"{deepest:g} m; make them smaller"
        )
    slab = heat.perturbed(slab, recipe.mismatch, wall_rng)
    background = sound = heat.surface(slab, seconds)
    x, y = pixel_centres(recipe.shape, pixel_size)
    mask = np.full(recipe.shape, kind == "global")
    voids, patches = [], []
    if kind == "global":
        depth, gap, fill = _cavity(recipe, rng)
        background = heat.surface(heat.hollowed(slab, depth, gap, MATERIALS[fill]), seconds)
        area, contrast = mask.size * pixel_size**2, float(background[0] - sound[0])
        voids.append(TrueVoid("all", fill, depth, gap, np.inf, area, contrast, mask))
    for outline in _outlines(recipe, pixel_size, rng) if kind == "local" else ():
        depth, gap, fill = _cavity(recipe, rng)
        if not (own := outline.contains(x, y)).any():
            raise InputError(f"a void {outline.width:.3g} m wide falls between pixels of {pixel_size:.3g} m")
        patches.append(heat.patch(slab, outline, depth, gap, MATERIALS[fill], seconds))
        over = patches[-1].on_pixels(0, x, y)[own]
        area, contrast = len(over) * pixel_size**2, float(over[abs(over).argmax()])
        voids.append(TrueVoid(outline.name, fill, depth, gap, outline.width, area, contrast, own))
        mask |= own
    stamps = tuple(walls.clock(case, moment) for moment in whens)
    solved = (slab, seconds, stamps, sound, background, tuple(patches))
    return Scene(kind, pixel_size, tuple(voids), mask, *solved, recipe.clutter, seeds)


def add_void(
    thermogram: Thermogram,
    pixel_size: float,
    case: Case | PathLike | None = None,
    when: walls.When | None = None,
    seed: int | tuple[int, ...] = 0,
    recipe: Recipe | None = None,
    **changes: Any,
) -> Scene:
    """A real frame of sound wall with simulated voids added. `when` is by default the frame's own time."""
    if when is None and (when := thermogram.time) is None:
        raise InputError(f"{thermogram.name}: the file does not say when it was taken; give the time")
    changes |= {"shape": thermogram.shape, "pixel_size": pixel_size}
    return replace(simulate_scene(case, when, seed, recipe, **changes), onto=thermogram)


def _cavity(recipe: Recipe, rng: np.random.Generator) -> tuple[float, float, str]:
    return between(recipe.depth, rng), between(recipe.gap, rng), one_of(recipe.fill, rng)


def _outlines(recipe: Recipe, pixel_size: float, rng: np.random.Generator) -> list[outlines.Outline]:
    frame = complex(*recipe.shape[::-1]) * pixel_size
    if recipe.cover is not None:
        outline = outlines.draw(one_of(recipe.outline, rng), 1.0, rng)
        return [outlines.cover(outline, frame, between(recipe.cover, rng), rng)]
    (least, most), side = ends(recipe.width), min(frame.real, frame.imag)
    if least >= side:
        raise InputError(
            f"a void {least:g} m wide does not fit a frame of {frame.real:.3g} x {frame.imag:.3g} m; make "
            "the width smaller or the pixels larger"
        )
    placed: list[outlines.Outline] = []
    fewest, count = map(int, ends(recipe.voids))
    count = int(rng.integers(fewest, count + 1))
    widths = least, float(np.clip(_WIDEST * side / count**0.75, least, most))
    for _ in range(20 * count):
        outline = outlines.draw(one_of(recipe.outline, rng), between(widths, rng), rng)
        if spot := outlines.place(outline, frame, placed, rng):
            placed.append(spot)
        if len(placed) == count:
            break
    return placed
