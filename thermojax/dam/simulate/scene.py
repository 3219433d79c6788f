"""One simulated piece of wall with its ground truth: drawn from a recipe, solved, and seen by a camera."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import ndimage

from thermojax.cases.case import Case
from thermojax.cases.names import numbers, with_numbers
from thermojax.conduction.materials import STILL_AIR, AirGap, Material
from thermojax.conduction.slab import Slab
from thermojax.dam import walls
from thermojax.dam.simulate.contrast import (
    OUTLINES,
    ContrastPatch,
    PolarOutline,
    cover,
    draw,
    place,
    solve_patch,
    surface,
)
from thermojax.dam.simulate.site import FEATURES, Site, Surroundings, surroundings
from thermojax.dam.voids import ICE, WATER, cavity, hollowed
from thermojax.dam.walls import sunshine
from thermojax.errors import InputError, naming
from thermojax.files.atomic import PathLike
from thermojax.imaging.camera import Camera
from thermojax.imaging.thermogram import MAX_PIXELS, Thermogram

# A number, or the ends of a range to draw it uniformly from. Likewise a name, or names to choose among.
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
SITE = Site(**vars(FIELD), tilt=30.0, drift=0.15).replace(**dict.fromkeys(FEATURES, 0.4))
"""`FIELD` with things that are not sound wall, in an oblique view that drifts."""
CLUTTERS = {"clean": CLEAN, "field": FIELD, "weathered": WEATHERED, "site": SITE}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The ranges that a scene's voids are drawn from, and its camera.

    A pair of numbers is a range to draw from uniformly, and a tuple of names a list to choose from. Each void
    has its own outline, fill, width, depth and gap.

    Attributes:
        kind: "local" voids, "global" hollowing under the whole frame, or a "sound" wall.
        clutter: The camera model, with the marks on the wall. A `Site` also sets the view.
        shape: The frame's rows and columns.
        pixel_size: A pixel's side on the wall, in m.
        voids: The number of voids in a local scene. There are fewer if they do not fit.
        outline: "ellipse", "polygon", "blob" or "disc".
        fill: "air_gap", "water" (ice in a frozen wall) or "still_air".
        width: A void's narrowest width, in m.
        depth: The cover over it, in m.
        gap: Its thickness, in m.
        cover: If given, a local scene has one void, over this fraction of the frame.
        contrast: If given, each local void's solved contrast is scaled to this peak at the first time, in K;
            negative for a cool one. Its depth and gap then only set the shape.
        mismatch: The fraction by which the true wall's conductivity, heat capacity, heat transfer coefficient
            and absorptance each differ from the case's, up or down at random.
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
    contrast: Span | None = None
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
        if self.contrast is not None:
            check_span("contrast", self.contrast, -50, 50, " K")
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


@dataclass(frozen=True, eq=False)
class TrueVoid:
    """The ground truth of one void in a simulated scene.

    Attributes:
        outline: The name of its shape, or "all" for global hollowing.
        fill: The name of what fills it.
        depth: The cover over it, in m.
        thickness: Its gap, in m.
        width: Its narrowest width, in m.
        area: That of `mask`, in m².
        contrast: The peak contrast over it at the scene's first time, in K; negative if it is cool.
        mask: True [row, column] where a pixel's centre lies over it.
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
    """A solved piece of wall, with the ground truth of its voids.

    Attributes:
        kind: "local", "global" or "sound".
        pixel_size: A pixel's side on the wall, in m.
        voids: The ground truth of each void.
        mask: True [row, column] over any void that the first frame has in view.
        slab: The true sound wall, after any mismatch.
        seconds: The scene's times, in s into the slab's run.
        stamps: The same on the site's clock.
        sound: The sound wall's surface temperature at each time, in °C.
        background: The surface temperature far from any local void, in °C.
        patches: The solved contrast around each local void.
        clutter: The camera model.
        seed: The random seed.
        onto: The real frame that serves as the background, if any.
        site: The features and views that a `Site` drew, if any.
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
    patches: tuple[ContrastPatch, ...] = field(repr=False)
    clutter: Camera = field(repr=False)
    seed: tuple[int, ...]
    onto: Thermogram | None = field(default=None, repr=False)
    site: Surroundings | None = field(default=None, repr=False)

    @cached_property
    def features(self) -> dict[str, np.ndarray]:
        """For each feature of a `Site` that the first frame shows, by name: True [row, column] on it."""
        if self.site is None:
            return {}
        return {name: mask for name, on in self.site.covers.items() if (mask := self.site.seen(on)).any()}

    @property
    def wall(self) -> np.ndarray:
        """True [row, column] where the first frame shows the wall, be it shaded, wet, jointed or hollow."""
        hiding = [mask for name, mask in self.features.items() if FEATURES[name].opaque]
        return ~np.any([np.zeros_like(self.mask), *hiding], axis=0)

    @property
    def views(self) -> np.ndarray:
        """Homographies [t, 3, 3] from each frame's pixel (x, y) to the wall, in m."""
        square_on = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1 / self.pixel_size]]) * self.pixel_size
        return self.site.views if self.site else np.tile(square_on, (len(self.seconds), 1, 1))

    @cached_property
    def thermogram(self) -> Thermogram:
        """The scene's own frame, at its first time."""
        return self.observe()

    def contrast(self, index: int = 0) -> np.ndarray:
        """K above the sound wall at each pixel, at one of the scene's times and with no camera."""
        if self.site:
            return self.site.seen(self.site.bare * self._on_wall(index), index)
        return self._on_wall(index)

    def _on_wall(self, index: int) -> np.ndarray:
        x, y = self.site.canvas[:2] if self.site else pixel_centres(self.mask.shape, self.pixel_size)
        contrast = np.full((len(y), len(x)), self.background[index] - self.sound[index], np.float32)
        for patch in self.patches:
            contrast += patch.on_pixels(index, x, y)
        return contrast

    def observe(self, seed: int | None = None, clutter: Camera | None = None, index: int = 0) -> Thermogram:
        """A frame of the scene, with no new solve.

        Args:
            seed: Each seed gives new clutter and noise.
            clutter: A camera model in place of the scene's own. The scene keeps its features and views.
            index: Which of the scene's times.
        """
        camera, index = clutter or self.clutter, range(len(self.seconds))[index]
        if self.onto is not None:
            return self._added(self.onto, camera, index)
        if camera.uneven_sun:
            camera = camera.replace(uneven_sun=camera.uneven_sun * sunshine(self.slab, self.seconds)[index])
        view = (*self.seed, 1, 0 if seed is None else seed + 1)
        truth = self._on_wall(index)
        if self.site:
            # The wall's marks lie under the features, and move with the view.
            marks = camera.replace(blur=0, noise=0, bias=0, gradient=0)
            truth = marks.observe(truth, view, self.pixel_size, surface_seed=view)
            truth = self.site.seen(self.site.painted(truth, sunshine(self.slab, self.seconds)[index]), index)
            camera = camera.replace(texture=0, stains=0, uneven_sun=0)
        elif isinstance(camera, Site):
            raise InputError("a site is drawn with its scene: give it to simulate_scene as the clutter")
        truth = truth + float(self.sound[index])
        frame = camera.observe(truth, (*view, index + 1), self.pixel_size, surface_seed=view)
        return Thermogram(
            frame, camera="thermojax simulation", time=self.stamps[index], pixel_size=self.pixel_size
        )

    def series(self, seed: int | None = None, clutter: Camera | None = None) -> Iterator[Thermogram]:
        """Frames at all its times. The wall keeps its marks; bias, gradient, noise and any drift change."""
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


_LIKE_WALL = 3.0  # K from a real frame's median
_ROUGHNESS = 11  # pixels over which it is judged to be plain
_FAINTEST = 0.01  # K: the shape of a fainter contrast is the solver's error
_WIDEST = 0.55  # of the frame's shorter side, so that the longest outline still fits
# The constants that are never known well, by the ends of their names.
_UNCERTAIN = (
    ("conductivity", "conductivity.value"),
    ("density",),
    ("front.h", "front.h.mean", "front.h.amplitude", "front.convection.still", "front.convection.per_wind"),
    ("front.absorptance",),
)


def simulate_scene(
    case: Case | PathLike | None = None,
    when: walls.When | Sequence[walls.When] = "15:00",
    seed: int | tuple[int, ...] = 0,
    recipe: Recipe | None = None,
    **changes: Any,
) -> Scene:
    """Draw a scene's voids at random, and solve the wall with them.

    The same seed gives the same voids whatever the case, the time, the clutter and the mismatch.

    Args:
        case: The sound wall, or its case file. By default, the built-in one.
        when: A time as `at_time` takes it, or a list of times for a series.
        seed: The random seed: one whole number, or several.
        recipe: The ranges that the scene is drawn from.
        **changes: Fields of `recipe` to replace.
    """
    return _scene(walls.sound_wall(case), when, seed, replace(recipe or Recipe(), **changes))


def _scene(
    case: Case,
    when: walls.When | Sequence[walls.When],
    seed: int | tuple[int, ...],
    recipe: Recipe,
    wall: np.ndarray | None = None,
) -> Scene:
    whens: list[Any] = list(when) if np.ndim(when) else [when]  # type: ignore[arg-type]
    slab, seconds = walls.at_times(case, whens)
    seeds = tuple(np.atleast_1d(seed).tolist())
    if not all(isinstance(part, int) and part >= 0 for part in seeds):
        raise InputError(f"seed must be a whole number, 0 or more, not {seed}")
    rng, wall_rng, site_rng, contrast_rng = np.random.default_rng(seeds).spawn(4)
    kind, pixel_size = one_of(recipe.kind, rng), between(recipe.pixel_size, rng)
    if kind != "sound" and (deepest := ends(recipe.depth)[1] + ends(recipe.gap)[1]) >= slab.thickness:
        raise InputError(
            f"{case.source}: the wall is {slab.thickness:g} m thick, but depth and gap let a void reach "
            f"{deepest:g} m; make them smaller"
        )
    slab = _perturbed(slab, recipe.mismatch, wall_rng)
    background = sound = surface(slab, seconds)
    x, y = pixel_centres(recipe.shape, pixel_size)
    mask = np.full(recipe.shape, kind == "global")
    voids, patches = [], []
    if kind == "global":
        depth, gap, fill = _cavity(recipe, rng)
        background = surface(hollowed(slab, depth, gap, _filling(fill, slab, seconds, depth, 0.0)), seconds)
        area, contrast = mask.size * pixel_size**2, float(background[0] - sound[0])
        voids.append(TrueVoid("all", fill, depth, gap, np.inf, area, contrast, mask))
    outlines = _outlines(recipe, pixel_size, rng, wall) if kind == "local" else []
    for outline in outlines:
        depth, gap, fill = _cavity(recipe, rng)
        if not (own := outline.contains(x, y)).any():
            raise InputError(f"a void {outline.width:.3g} m wide falls between pixels of {pixel_size:.3g} m")
        filling = _filling(fill, slab, seconds, depth, gap / outline.width)
        patches.append(solve_patch(slab, outline, depth, gap, filling, seconds))
        over = patches[-1].on_pixels(0, x, y)[own]
        area, contrast = len(over) * pixel_size**2, float(over[abs(over).argmax()])
        if recipe.contrast is not None:
            solved_peak, contrast = contrast, between(recipe.contrast, contrast_rng)
            if abs(solved_peak) < _FAINTEST:
                raise InputError(f"at {whens[0]} a void has no contrast to scale; choose another time")
            patches[-1] = patches[-1]._replace(contrast=patches[-1].contrast * (contrast / solved_peak))
        voids.append(TrueVoid(outline.name, fill, depth, gap, outline.width, area, contrast, own))
        mask |= own
    stamps = tuple(walls.clock(case, moment) for moment in whens)
    solved = (slab, seconds, stamps, sound, background, tuple(patches))
    scene = Scene(kind, pixel_size, tuple(voids), mask, *solved, recipe.clutter, seeds)
    return _on_site(scene, recipe.clutter, outlines, site_rng) if isinstance(recipe.clutter, Site) else scene


def _on_site(scene: Scene, site: Site, outlines: list[PolarOutline], rng: np.random.Generator) -> Scene:
    """The scene among a site's features, with its ground truth as the first frame shows it."""

    def hollow(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.any([np.zeros((len(y), len(x)), bool), *(one.contains(x, y) for one in outlines)], axis=0)

    sun = sunshine(scene.slab, scene.seconds)
    around = surroundings(site, scene.mask.shape, scene.pixel_size, sun, hollow, rng)
    scene, areas = replace(scene, site=around), around.pixel_areas()
    masks = [around.seen(one.contains(*around.canvas[:2])) for one in outlines] or [scene.mask]
    voids = [
        replace(void, mask=own, area=float(areas[own].sum()))
        for void, mask in zip(scene.voids, masks, strict=False)
        if (own := mask & scene.wall).any()
    ]
    return replace(scene, voids=tuple(voids), mask=np.any(masks, axis=0) & scene.wall)


def add_void(
    thermogram: Thermogram,
    pixel_size: float,
    case: Case | PathLike | None = None,
    when: walls.When | None = None,
    seed: int | tuple[int, ...] = 0,
    recipe: Recipe | None = None,
    **changes: Any,
) -> Scene:
    """A real frame of sound wall with simulated voids added.

    They lie where it is smooth and within 3 K of its median, and so not on sky, plants or windows.

    Args:
        thermogram: The real frame, seen square on.
        pixel_size: A pixel's side on the wall, in m.
        case: The sound wall, or its case file. By default, the built-in one.
        when: A time as `at_time` takes it. By default, the frame's own.
        seed: The random seed: one whole number, or several.
        recipe: The ranges that the scene is drawn from.
        **changes: Fields of `recipe` to replace.
    """
    if when is None and (when := thermogram.time) is None:
        raise InputError(f"{thermogram.name}: the file does not say when it was taken; give the time")
    # A real frame has its own surroundings and view.
    blur = changes.get("clutter", (recipe or Recipe()).clutter).blur
    changes |= {"shape": thermogram.shape, "pixel_size": pixel_size, "clutter": Camera(blur=blur)}
    case, recipe = walls.sound_wall(case), replace(recipe or Recipe(), **changes)
    with naming(thermogram.name):
        return replace(_scene(case, when, seed, recipe, _plain(thermogram)), onto=thermogram)


def _plain(frame: Thermogram) -> np.ndarray:
    """The large parts of a real frame near its median, and little rougher than its smoothest third."""
    if not frame.valid.any():
        raise InputError("none of its pixels is a measurement")
    excess = np.where(frame.valid, frame.temperature - np.median(frame.temperature[frame.valid]), 0.0)
    detail = excess - ndimage.uniform_filter(excess, _ROUGHNESS)
    power, like = ndimage.uniform_filter(detail**2, _ROUGHNESS), frame.valid & (abs(excess) <= _LIKE_WALL)
    if not like.any():
        return like
    parts = ndimage.label(like & (power <= 3 * np.quantile(power[like], 1 / 3) + 0.05**2))[0]
    sizes = np.bincount(parts.ravel())[1:]
    return np.r_[False, sizes >= sizes.max() / 2][parts]


def _perturbed(slab: Slab, mismatch: Span, rng: np.random.Generator) -> Slab:
    """The true wall: each uncertain constant is off by the fraction `mismatch`, up or down."""
    known = numbers(slab)
    changes: dict[str, float] = {}
    for endings in _UNCERTAIN:
        factor = 1 + float(rng.choice([-1, 1])) * between(mismatch, rng)
        changes |= {name: value * factor for name, value in known.items() if name.endswith(endings)}
    if "front.absorptance" in changes:
        changes["front.absorptance"] = min(changes["front.absorptance"], 1.0)
    return with_numbers(slab, changes)


def _cavity(recipe: Recipe, rng: np.random.Generator) -> tuple[float, float, str]:
    return between(recipe.depth, rng), between(recipe.gap, rng), one_of(recipe.fill, rng)


def _outlines(
    recipe: Recipe, pixel_size: float, rng: np.random.Generator, wall: np.ndarray | None
) -> list[PolarOutline]:
    frame = complex(*recipe.shape[::-1]) * pixel_size
    if recipe.cover is not None:
        outline = draw(one_of(recipe.outline, rng), 1.0, rng)
        return [cover(outline, frame, between(recipe.cover, rng), rng)]
    (least, most), side = ends(recipe.width), min(frame.real, frame.imag)
    if least >= side:
        raise InputError(
            f"a void {least:g} m wide does not fit a frame of {frame.real:.3g} x {frame.imag:.3g} m; make "
            "the width smaller or the pixels larger"
        )
    placed: list[PolarOutline] = []
    fewest, count = map(int, ends(recipe.voids))
    count = int(rng.integers(fewest, count + 1))
    widths = least, float(np.clip(_WIDEST * side / count**0.75, least, most))
    for _ in range(20 * count):
        outline = draw(one_of(recipe.outline, rng), between(widths, rng), rng)
        if spot := place(outline, frame, placed, rng, wall):
            placed.append(spot)
        if len(placed) == count:
            break
    if not placed:
        raise InputError(
            f"it has no stretch of wall that holds a void {least:g} m wide; make the width smaller"
        )
    return placed


def _filling(name: str, slab: Slab, seconds: np.ndarray, depth: float, aspect: float) -> Material | AirGap:
    """A cavity in a series has the mean of its temperatures at the frames' times."""
    if name == "still_air":
        return STILL_AIR
    air = cavity(slab, seconds, depth, aspect)
    if name == "air_gap":
        return air.replace(mean_temperature=np.mean(air.mean_temperature))
    frozen = air.mean_temperature < 0
    if frozen.any() and not frozen.all():
        raise InputError(
            f"water {depth:.2g} m deep would freeze or thaw between the frames: choose another fill"
        )
    return ICE if frozen.all() else WATER
