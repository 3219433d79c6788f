"""A labelled set of scenes: their mix, and their files. Each depends only on the seed and its number."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from thermojax.cases.case import Case
from thermojax.dam import walls
from thermojax.dam.data import find_frames
from thermojax.dam.simulate.scene import (
    FIELD,
    Recipe,
    Scene,
    Span,
    add_void,
    between,
    check_span,
    ends,
    one_of,
    simulate_scene,
)
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.files.tables import write_table
from thermojax.imaging.camera import pixel_size_at
from thermojax.imaging.folders import for_batch, listed
from thermojax.imaging.reading import Reading
from thermojax.imaging.thermogram import Thermogram
from thermojax.imaging.writing import MASK, write, write_mask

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
THIN = Recipe(width=(0.1, 0.6), depth=(0.02, 0.08), gap=(0.0005, 0.003))
"""One small delamination."""
_MOST_REAL_PIXELS = 200_000_000
_FEWEST_PIXELS = 4  # across a thin void
_LARGE_COVER = (0.55, 0.85)
_LARGE_FRAME = 7.0  # m: a void over most of a wider frame would be larger than a dam's slabs
_DAYTIME, _NIGHT = (11, 18), (22, 29)  # hours
_SITE_KEYS = ("features", "homography")
_VOID_KEYS = ("outline", "fill", "depth_m", "thickness_m", "width_m", "area_m2", "contrast_k")


class SampledScene(NamedTuple):
    """A scene, the name of its wall, and the camera's distance in m, if that set the pixel size."""

    scene: Scene
    wall: str
    height: float | None


@dataclass(frozen=True, kw_only=True)
class Survey:
    """How the scenes of a set vary, beyond what their `recipe` draws.

    Attributes:
        recipe: The ranges that each scene is drawn from.
        height: The camera's distance from the wall in m, or its range. It sets the pixel size.
        field_of_view: The camera's horizontal field of view, in degrees.
        pixel_size: A pixel's side on the wall in m, in place of those two.
        times: The times to choose from, as `at_time` takes them.
        night: Without `times`, the fraction of scenes from 22:00 to 05:00. The rest are from 11:00 to 18:00.
        large: The fraction of local scenes in which one void covers most of the frame.
        thin: The fraction of the others whose voids have the width, depth and gap of `THIN`.
    """

    recipe: Recipe = VARIED
    height: Span = (3.0, 20.0)
    field_of_view: float = 45.0
    pixel_size: float | None = None
    times: tuple[walls.When, ...] = ()
    night: float = 0.25
    large: float = 0.1
    thin: float = 0.0

    def __post_init__(self) -> None:
        check_span("height", self.height, 0.2, 500, " m")
        check_span("night", self.night, 0, 1)
        check_span("large", self.large, 0, 1)
        check_span("thin", self.thin, 0, 1)

    def sample(
        self, cases: Mapping[str, Case], seed: int, index: int, onto: Thermogram | None = None
    ) -> SampledScene:
        """Scene `index` of the set, on one of the named walls or, with `onto`, added to that real frame."""
        rng, seeds = np.random.default_rng([seed, index, 2]), (seed, index, 3)
        wall, recipe, heights = one_of(tuple(cases), rng), self.recipe, ends(self.height)
        shape = recipe.shape if onto is None else onto.shape
        per_metre = pixel_size_at(1.0, self.field_of_view, shape[1])
        if rng.random() < self.large:
            recipe = replace(recipe, cover=recipe.cover or _LARGE_COVER)
            heights = heights[0], float(np.clip(_LARGE_FRAME / (per_metre * shape[1]), *heights))
        height, when = between(heights, rng), self._time(rng)
        pixel_size = height * per_metre if self.pixel_size is None else self.pixel_size
        if onto is not None and self.pixel_size is None:
            raise InputError(f"{onto.name}: give the pixel size, the m of wall that one pixel covers")
        if rng.random() < self.thin and recipe.cover is None:
            least, most = (max(width, _FEWEST_PIXELS * pixel_size) for width in ends(THIN.width))
            recipe = replace(recipe, width=(least, most), depth=THIN.depth, gap=THIN.gap)
        if onto is not None:
            own = _on_its_date(when, onto) if self.times or onto.time is None else None
            return SampledScene(add_void(onto, pixel_size, cases[wall], own, seeds, recipe), wall, None)
        scene = simulate_scene(cases[wall], when, seeds, recipe, pixel_size=pixel_size)
        return SampledScene(scene, wall, height if self.pixel_size is None else None)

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


def named_walls(case: Case | PathLike | None, scenarios: Sequence[str]) -> dict[str, Case]:
    """The sound walls of a set, by the stem of the case file that is written for each."""
    if not scenarios:
        return {"simulated-wall": walls.sound_wall(case)}
    if case is not None:
        raise InputError("scenarios belong to the built-in wall: give a case or scenarios, not both")
    chosen = {name.strip().upper(): walls.scenario(name) for name in scenarios}
    return {"simulated-wall" + f"-{name}" * (len(chosen) > 1): chosen[name] for name in sorted(chosen)}


def real_frames(given: Any, reading: Reading, most: int, skip: PathLike) -> list[Thermogram]:
    """Up to `most` frames: thermograms as they are, or the chosen or first frame of each file."""
    items: list[Any] = [given] if isinstance(given, Thermogram | str | os.PathLike) else list(given)
    if all(isinstance(item, Thermogram) for item in items):
        return items[:most]
    files = find_frames(listed(items), skip)[:most]
    reader, frames, pixels = for_batch(reading, listed(items)), [], 0
    for file in files:
        frames.append(reader.one(file))
        if (pixels := pixels + frames[-1].valid.size) > _MOST_REAL_PIXELS:
            raise InputError(f"{file}: the real frames pass {_MOST_REAL_PIXELS:,} pixels in all; give fewer")
    return frames


def named(frames: Sequence[Thermogram]) -> str | None:
    return frames[0].name + f" and {len(frames) - 1} more" * (len(frames) > 1) if frames else None


def save_sample(sample: SampledScene, number: int, folder: Path) -> dict[str, Any]:
    """Write a scene's frame and mask, and give its entry of results.json."""
    scene, stem = sample.scene, sample.wall.replace("simulated-wall", f"scene-{number:05d}")
    frame, file, mask = scene.thermogram, f"images/{stem}.tiff", f"masks/{stem}{MASK}"
    write(frame, folder / file)
    write_mask(folder / mask, scene.mask)
    for name, feature in scene.features.items():
        write_mask(folder / f"features/{stem}.{name}{MASK}", feature)
    facts = [(v.outline, v.fill, v.depth, v.thickness, v.width, v.area, v.contrast) for v in scene.voids]
    real = {"onto": scene.onto.name} if scene.onto is not None else {}
    return {
        "file": file,
        "mask": mask,
        "kind": scene.kind,
        "case": f"{sample.wall}.toml",
        "time": frame.time and frame.time.isoformat(),
        "pixel_size_m": scene.pixel_size,
        "height_m": sample.height,
        "sound_c": float(scene.sound[0]),
        "area_m2": sum(void.area for void in scene.voids),
        "voids": [dict(zip(_VOID_KEYS, void, strict=True)) for void in facts],
        **real,
    } | ({"features": list(scene.features), "homography": scene.views[0].tolist()} if scene.site else {})


def write_labels(images: list[dict[str, Any]], path: Path) -> None:
    """labels.csv, with a row for each frame."""
    labels = {key: [image[key] for image in images] for key in images[0] if key not in _SITE_KEYS}
    write_table(path, labels | {"voids": map(len, labels["voids"])})


def write_voids(images: list[dict[str, Any]], path: Path) -> None:
    """voids.csv, with a row for each void."""
    voids = [void | {"file": image["file"]} for image in images for void in image["voids"]]
    write_table(path, {key: [void[key] for void in voids] for key in ("file", *_VOID_KEYS)})
