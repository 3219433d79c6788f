"""What stands in for the air's temperature in a thermogram, when none is measured."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from thermojax.imaging import sky
from thermojax.imaging.hot_spots import TOUCHING, long_patches
from thermojax.imaging.measuring import out_of_range
from thermojax.imaging.pictures.pixels import from_nearest
from thermojax.imaging.sky import CLEAR_SKY, COLDEST_ROOM, HOTTEST_WALL, WARMEST_AIR, WARMEST_CLOUD
from thermojax.imaging.thermogram import Thermogram

COOL, AIR = "cool level", "warmest air"
LEAST_BROAD_RISE = 10.0  # K over the cool level; ordinary scenes vary by less
SUN_RISE = 30.0  # K by which sun can warm a surface over one in shade
_COLDEST_HALL = 0.0  # °C of an unheated hall with running plant
_SKY_CONTRAST, _CELLS = 5.0, 160  # K, and the cells along a frame in which sky is looked for


class Scene(NamedTuple):
    """What a frame itself shows of the air's temperature. All is in °C."""

    cool: float
    sky: float | None  # what is colder is sky
    outdoors: bool
    sunlit: float  # what is hotter is not so by sun alone

    def level(self, peak: float) -> tuple[str, float]:
        """What stands in for the air beside a peak, and its name."""
        cool = min(self.cool, WARMEST_AIR) if peak > self.sunlit else self.cool
        return AIR if cool == WARMEST_AIR else COOL, cool

    @property
    def ordinary(self) -> float:
        """The highest temperature that needs no fault to explain it."""
        return min(self.cool + (SUN_RISE if self.outdoors else LEAST_BROAD_RISE), self.sunlit)


class Setting(NamedTuple):
    """A frame read in two ways where it cannot tell sky from a wall. Otherwise they are the same."""

    likelier: Scene
    mild: Scene  # with the background as sky
    severe: Scene  # and as a wall
    solid: np.ndarray | None = None  # cells that are no sky either way
    quiet: bool = False  # the doubt is too slight for a finding
    sunless: bool = False  # as sky, the background would be an overcast

    @classmethod
    def of(cls, thermogram: Thermogram) -> Self:
        step = cell_size(thermogram)
        known, under = np.isfinite(thermogram.temperature), out_of_range(thermogram)[0]
        cool = float(np.percentile(thermogram.temperature[known], 10))
        if sky.looks_down(thermogram):
            ground = Scene(cool, None, True, sky.HOTTEST_ROOF)
            return cls(ground, ground, ground)
        flying = thermogram.pose is not None and thermogram.pose.pitch is not None
        wall = Scene(cool, None, flying, HOTTEST_WALL)
        cells = from_nearest(thermogram.temperature, known)[::step, ::step]

        def before_sky(split: float | None) -> Scene | None:
            # Other patches alone are spots on a cold wall.
            if split is None or not (
                long_patches(cells > split, min(cells.shape) / 3)[1]
                or np.isfinite(sky.small_bodies(cells, split)).any()
            ):
                return None
            solid = cells[ndimage.binary_erosion(cells > split, TOUCHING, 2)]  # edges read partly sky
            level = float(np.median(solid)) if solid.size > cells.size / 500 else WARMEST_AIR
            return Scene(level, split, True, HOTTEST_WALL)

        split, clouds = sky.sky_limit(cells, _SKY_CONTRAST), sky.possible_clouds(cells)
        if clouds.any() and (split is None or cells.max() < WARMEST_CLOUD):
            cloudy = Scene(WARMEST_AIR, WARMEST_CLOUD, True, HOTTEST_WALL)
            on_wall = ~clouds & ~sky.held_patches(~clouds) & (cool > CLEAR_SKY)  # and not a wire
            if split is not None:
                on_wall &= np.isnan(sky.small_bodies(cells, split))
            return cls(wall, cloudy, wall, on_wall, cool < COLDEST_ROOM and bool(clouds.all()))
        if split is not None and (found := before_sky(split)) and not sky.surely_wall(cells, split):
            if sky.like_sky(cells, split):
                sure = np.median(cells[cells <= split]) < _COLDEST_HALL
                return cls(found, found, found if sure else wall, quiet=True)
            even, cold = sky.featureless(cells, split), cool < COLDEST_ROOM
            return cls(found, found, wall, sky.wall_spots(cells, split), even and cold, even and not cold)
        split = sky.overcast_limit(cells, _SKY_CONTRAST)
        if split is not None and (found := before_sky(split)):
            return cls(wall, found, wall, sky.wall_spots(cells, split), sunless=True)
        if sky.overhead(ndimage.minimum_filter(under[::step, ::step], 5)):
            # What is below the scale may be sky however warm the limit, and hides whatever holds things up.
            split = float(thermogram.temperature[under].max()) + 1
            found = before_sky(split) or Scene(WARMEST_AIR, split, True, HOTTEST_WALL)
            return cls(wall, found, wall, sky.wall_spots(cells, split))
        if cool < CLEAR_SKY:
            found = Scene(WARMEST_AIR, CLEAR_SKY, True, HOTTEST_WALL)
            return cls(found, found, found if cool < sky.COLDEST_STORE else wall)
        return cls(wall, wall, wall)

    @property
    def notes(self) -> list[str]:
        scene = self.likelier
        unseen = f"An evenly warm part is a finding only above {scene.ordinary:.0f} °C; give --ambient."
        if scene.sky is not None:
            return [
                f"What is below {scene.sky:z.0f} °C is taken for sky, and is no basis for a grade. {unseen}"
            ]
        return [f"Nothing in the image is as cool as air. {unseen}"] if scene.cool > WARMEST_AIR else []


def cell_size(thermogram: Thermogram) -> int:
    return math.ceil(max(thermogram.shape) / _CELLS)
