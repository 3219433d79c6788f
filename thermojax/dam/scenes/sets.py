"""The mix of scenes in a set. Each depends only on the seed and its number."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from typing import NamedTuple

import numpy as np

from thermojax.cases.case import Case
from thermojax.dam import walls
from thermojax.dam.scenes.recipe import FIELD, Recipe, Span, between, check_span, ends, one_of
from thermojax.dam.scenes.scene import Scene
from thermojax.dam.scenes.simulation import add_void, simulate_scene
from thermojax.errors import InputError
from thermojax.imaging.camera import pixel_size_at
from thermojax.imaging.thermogram import Thermogram

# A name that is repeated is drawn that much more often.
VARIED = Recipe(
    kind=("local",) * 7 + ("global",) + ("sound",) * 2,
    clutter=FIELD,
    voids=(1, 3),
    fill=("air_gap",) * 5 + ("water",),
    width=(0.3, 2.0),
    depth=(0.03, 0.20),
    gap=(0.01, 0.20),
)
_LARGE_COVER = (0.55, 0.85)
_LARGE_FRAME = 7.0  # m: a void over most of a wider frame would be larger than a dam's slabs
_DAYTIME, _NIGHT = (11, 18), (22, 29)  # hours


class Sample(NamedTuple):
    """A scene, the name of its wall, and the camera's distance in m, if that set the pixel size."""

    scene: Scene
    wall: str
    height: float | None


@dataclass(frozen=True, kw_only=True)
class Survey:
    """How the scenes of a set vary, beyond what their `recipe` draws.

    The pixel size comes from a flying `height` in m and the horizontal `field_of_view` in degrees, unless
    `pixel_size` is given. Without `times` to choose from, the share `night` is taken from 22:00 to 05:00, and
    the rest from 11:00 to 18:00. In the share `large` of local scenes, one void covers most of the frame.
    """

    recipe: Recipe = VARIED
    height: Span = (3.0, 20.0)
    field_of_view: float = 45.0
    pixel_size: float | None = None
    times: tuple[walls.When, ...] = ()
    night: float = 0.25
    large: float = 0.1

    def __post_init__(self) -> None:
        check_span("height", self.height, 0.2, 500, " m")
        check_span("night", self.night, 0, 1)
        check_span("large", self.large, 0, 1)

    def sample(
        self, cases: Mapping[str, Case], seed: int, index: int, onto: Thermogram | None = None
    ) -> Sample:
        """Scene `index` of the set, on one of the named walls or, with `onto`, added to that real frame."""
        rng, seeds = np.random.default_rng([seed, index, 2]), (seed, index, 3)
        wall, recipe, heights = one_of(tuple(cases), rng), self.recipe, ends(self.height)
        shape = recipe.shape if onto is None else onto.shape
        per_metre = pixel_size_at(1.0, self.field_of_view, shape[1])
        if rng.random() < self.large:
            recipe = replace(recipe, cover=recipe.cover or _LARGE_COVER)
            heights = heights[0], float(np.clip(_LARGE_FRAME / (per_metre * shape[1]), *heights))
        height, when = between(heights, rng), self._time(rng)
        if onto is not None:
            if self.pixel_size is None:
                raise InputError(f"{onto.name}: give the pixel size, the m of wall that one pixel covers")
            own = _on_its_date(when, onto) if self.times else None
            return Sample(add_void(onto, self.pixel_size, cases[wall], own, seeds, recipe), wall, None)
        pixel_size = height * per_metre if self.pixel_size is None else self.pixel_size
        scene = simulate_scene(cases[wall], when, seeds, recipe, pixel_size=pixel_size)
        return Sample(scene, wall, height if self.pixel_size is None else None)

    def _time(self, rng: np.random.Generator) -> walls.When:
        if self.times:
            return self.times[rng.integers(len(self.times))]
        hours = between(_NIGHT if rng.random() < self.night else _DAYTIME, rng)
        return (datetime.min + timedelta(minutes=round(60 * hours))).time()


def _on_its_date(when: walls.When, frame: Thermogram) -> walls.When:
    """A time of day corrects a real frame's clock, and leaves it its date."""
    if frame.time and isinstance(moment := walls.parse_time(when), time):
        return datetime.combine(frame.time.date(), moment)
    return when
