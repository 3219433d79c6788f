"""A solved piece of wall, which can be photographed any number of times."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

import numpy as np

from thermojax.conduction.slab import Slab
from thermojax.dam.scenes.heat import Patch, sunshine
from thermojax.imaging.camera import Camera
from thermojax.imaging.thermogram import Thermogram


@dataclass(frozen=True, eq=False)
class TrueVoid:
    """One void of a simulated scene.

    Lengths are in m. `mask` marks the pixels whose centres lie over it, and `area` is theirs, in m². `width`
    is its narrowest. `contrast` is the largest over it in the scene's first frame, in K, negative if it is
    cool.
    """

    outline: str
    fill: str
    depth: float
    thickness: float
    width: float
    area: float
    contrast: float
    mask: np.ndarray = field(repr=False)


@dataclass(frozen=True, eq=False)
class Scene:
    """A solved piece of wall, with the truth about its voids.

    `slab` is the true sound wall, and `sound` its surface in °C at each of `seconds` into its run.
    `background` is the surface far from any local void. `onto` is the real frame that stands for it, if any.
    """

    kind: str
    pixel_size: float
    voids: tuple[TrueVoid, ...]
    mask: np.ndarray = field(repr=False)
    slab: Slab = field(repr=False)
    seconds: np.ndarray
    stamps: tuple[datetime | None, ...] = field(repr=False)
    sound: np.ndarray
    background: np.ndarray = field(repr=False)
    patches: tuple[Patch, ...] = field(repr=False)
    clutter: Camera = field(repr=False)
    seed: tuple[int, ...]
    onto: Thermogram | None = field(default=None, repr=False)

    @cached_property
    def thermogram(self) -> Thermogram:
        """The scene's own frame, at its first time."""
        return self.observe()

    def contrast(self, index: int = 0) -> np.ndarray:
        """K above the sound wall at each pixel, at one of the scene's times and with no camera."""
        contrast = np.full(self.mask.shape, self.background[index] - self.sound[index], np.float32)
        for patch in self.patches:
            contrast += patch.on_pixels(index, *pixel_centres(self.mask.shape, self.pixel_size))
        return contrast

    def observe(self, seed: int | None = None, clutter: Camera | None = None, index: int = 0) -> Thermogram:
        """A frame at one of the scene's times. Each `seed` gives new clutter, with no new solve."""
        camera, index = clutter or self.clutter, range(len(self.seconds))[index]
        if self.onto is not None:
            return self._added(self.onto, camera, index)
        if camera.uneven_sun:
            camera = camera.replace(uneven_sun=camera.uneven_sun * sunshine(self.slab, self.seconds)[index])
        view = (*self.seed, 1, 0 if seed is None else seed + 1)
        truth = self.contrast(index) + float(self.sound[index])
        frame = camera.observe(truth, (*view, index + 1), self.pixel_size, surface_seed=view)
        return Thermogram(
            frame, camera="thermojax simulation", time=self.stamps[index], pixel_size=self.pixel_size
        )

    def series(self, seed: int | None = None, clutter: Camera | None = None) -> Iterator[Thermogram]:
        """Aligned frames at all its times. The wall keeps its marks; bias, gradient and noise change."""
        return (self.observe(seed, clutter, index) for index in range(len(self.seconds)))

    def _added(self, real: Thermogram, camera: Camera, index: int) -> Thermogram:
        """A real frame has its own clutter, so the void only passes through the optics."""
        return real.replace(
            temperature=real.temperature + camera.blurred(self.contrast(index)),
            time=self.stamps[index],
            pixel_size=self.pixel_size,
            counts=None,
            calibration=None,
            notes=(*real.notes, "a simulated void has been added to this frame"),
        )


def pixel_centres(shape: tuple[int, ...], pixel_size: float) -> tuple[np.ndarray, np.ndarray]:
    """x and y in m from the frame's top left corner."""
    y, x = ((np.arange(count) + 0.5) * pixel_size for count in shape)
    return x, y
