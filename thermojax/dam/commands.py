"""One function for each `thermojax dam` command. Each loads only the method that it needs."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from thermojax.cases.case import Case
from thermojax.dam import data, planning, report
from thermojax.dam.walls import When, check_pixel_size, parse_time, sound_wall
from thermojax.files.atomic import PathLike, write_text
from thermojax.imaging.folders import Inputs, distinct_stems, for_batch, listed
from thermojax.imaging.presentation import describe, describe_raster
from thermojax.imaging.rasters import Raster, is_large, open_raster
from thermojax.imaging.reading import Reading
from thermojax.imaging.thermogram import Thermogram
from thermojax.imaging.writing import MASK, write, write_mask
from thermojax.progress import Progress, silent
from thermojax.sharding import usable_devices
from thermojax.workflow import Batch, Done, Result, run_batch, run_once, run_simulation
from thermojax.workflow.result import Record

if TYPE_CHECKING:
    from thermojax.dam.depth.mapping import DepthMap
    from thermojax.dam.simulate.sets import SampledScene, Survey


def plan_survey(
    case: Case | PathLike | None = None,
    sensor: planning.Sensor | None = None,
    *,
    widths: Sequence[float] = planning.WIDTHS,
    drying: float = planning.DRYING,
    out: PathLike | None = None,
    progress: Progress = silent,
) -> planning.Plan:
    """Rank the hours of a sound wall's run by how deep a survey would see.

    Args:
        case: The sound wall, or its case file. By default, the built-in one.
        sensor: The camera's noise and pixel size, and the wall's clutter.
        widths: The diameters of the open cavities to plan for, in m.
        drying: How long the wall counts as wet after rain, in s.
        out: A folder for plan.csv, results.json and report.html.
        progress: Is told what is being done.
    """
    wall = sound_wall(case)
    return run_once(
        "dam plan",
        out,
        lambda _: planning.rank_hours(wall, sensor or planning.Sensor(), widths, drying, progress),
        report.plan_result,
        claims=["plan.csv"],
        inputs=wall.files,
        progress=progress,
    )


def simulate_set(
    case: Case | PathLike | None = None,
    *,
    out: PathLike,
    count: int = 12,
    seed: int = 0,
    survey: "Survey | None" = None,
    scenarios: Sequence[str] = (),
    onto: Thermogram | Inputs | Sequence[Thermogram] | None = None,
    reading: Reading | None = None,
    progress: Progress = silent,
) -> Result:
    """Write a set of simulated frames with their ground truth, in the place of any earlier set.

    Args:
        case: The sound wall, or its case file. By default, the built-in one.
        out: A folder for images/, masks/, labels.csv, voids.csv, the wall's case file, results.json and
            report.html.
        count: The number of frames.
        seed: The set's random seed.
        survey: How the scenes vary.
        scenarios: "A", "B" or both: the dam paper's scenarios for the built-in wall, in place of `case`.
        onto: Real frames of sound wall, or their files or folders. Each in turn has the voids added.
        reading: How those files are read.
        progress: Is told what is being done, and the finished fraction.
    """
    from thermojax.dam.simulate import sets

    folder, mix, cases = Path(out), survey or sets.Survey(), sets.named_walls(case, scenarios)
    real = [] if onto is None else sets.real_frames(onto, reading or Reading(), count, out)
    if real and mix.recipe.kind == sets.VARIED.kind:
        mix = replace(mix, recipe=replace(mix.recipe, kind="local"))
    devices = usable_devices(local=True)
    in_turn = cycle(devices)

    def make(number: int) -> "SampledScene":
        with jax.default_device(next(in_turn)):
            return mix.sample(cases, seed, number, real[number % len(real)] if real else None)

    def summarise(batch: Batch) -> Result:
        files = {
            f"{name}.toml": partial(write_text, text=wall.to_toml(folder))
            for name, wall in cases.items()
            # The user's own file keeps its comments.
            if (folder / f"{name}.toml").resolve() != Path(wall.source).resolve()
        }
        files["labels.csv"] = partial(sets.write_labels, batch.records)
        files["voids.csv"] = partial(sets.write_voids, batch.records)
        result = report.set_result(batch.records, cases, mix, seed, sets.named(real), batch.shown)
        return replace(result, files=files)

    return run_simulation(
        "dam simulate",
        count,
        seed,
        folder,
        make,
        sets.save_sample,
        summarise,
        settings=(cases, mix, real),
        shown=range(report.MOST_SCENES),
        claims=[
            "labels.csv",
            "voids.csv",
            "images/scene-*.tiff",
            *(f"{name}/scene-*{MASK}" for name in ("masks", "features")),
        ],
        inputs=[*(frame.source for frame in real), *(file for wall in cases.values() for file in wall.files)],
        threads=2 * len(devices) if len(devices) > 1 else None,
        progress=progress,
    )


def detect_files(
    inputs: Inputs,
    out: PathLike | None = None,
    *,
    case: Case | PathLike | None = None,
    time: When | None = None,
    pixel_size: float | None = None,
    reference: PathLike | None = None,
    camera_error: float = 2.0,
    expect: str | None = None,
    region: Any = None,
    flight: bool | None = None,
    reading: Reading | None = None,
    pictures: int = 40,
    progress: Progress | None = None,
) -> Result:
    """Find the voids and wet streaks in files and folders, and count once those that several frames show.

    A bad file is listed under `images` with its `error`. With no good one, `InputError` is raised and nothing
    is written.

    Args:
        inputs: Camera files, mosaics, folders or patterns.
        out: A folder for each frame's mask, findings.geojson, results.json and report.html.
        case: The sound wall, or its case file. It adds depths, and the verdicts "sound" and "global".
        time: When the frames were taken, as `at_time` takes it. By default, each file's own time.
        pixel_size: A pixel's side on the wall, in m. By default, each file's own.
        reference: A frame of sound wall from the same camera at the same hour.
        camera_error: The bound on the camera's systematic error, in K.
        expect: "warm" or "cool", as for a `Detector`.
        region: Where to look, as for a `Detector`.
        flight: Whether the files are overlapping frames of one survey. By default that is tried for all but
            those of handheld cameras.
        reading: How the files are read.
        pictures: How many of the most urgent frames the report draws.
        progress: Is told what is being done, and the finished fraction.
    """
    from thermojax.dam.model.detector import Detector, ground_size
    from thermojax.dam.survey_report import survey_result, thumbnail
    from thermojax.imaging.surveys import GEOJSON, find_groups

    given = listed(inputs)
    reader = for_batch(reading or Reading(), given)
    if pixel_size is not None:
        check_pixel_size(pixel_size)
    drawn = Path(region).resolve() if isinstance(region, str | os.PathLike) else None
    files = [file for file in data.find_frames(given, skip=out) if file.resolve() != drawn]
    stems = dict(zip(files, distinct_stems(files), strict=True))
    sound = None if reference is None else reader.one(reference, 0)
    detector = Detector(case, reference=sound, camera_error=camera_error, expect=expect, region=region)
    if time is not None:  # a bad time is no fault of any one file
        parse_time(time)
        if detector.case:
            (progress or silent)("Solving the wall with voids in it", None)
            detector.signatures(time)

    def frames(file: Path) -> Iterator[tuple[Record, Thermogram | Raster]]:
        if is_large(file):
            yield describe_raster(file, raster := open_raster(file, reader)), raster
        else:
            count, numbered = reader.frames(file)
            yield from ((describe(file, frame, number, count), frame) for number, frame in numbered)

    def process(file: Path, folder: Path | None) -> Done:
        """The record has each frame's entry of results.json, with the wall that the report draws."""
        record = []
        for image, frame in frames(file):
            found = detector(frame, time, pixel_size)
            size = pixel_size or (image["pixel_size_m"] if isinstance(frame, Raster) else ground_size(frame))
            image |= found.results() | {"pixel_size_m": size, "notes": [*image["notes"], *found.notes]}
            if folder:
                numbered = image["frames"] > 1 and reader.frame is None
                image["mask"] = stems[file] + f".{image['frame']:04d}" * numbered + MASK
                write_mask(folder / image["mask"], found.mask)
            record.append((image, thumbnail(found.wall)))
        return Done(record)

    def summarise(batch: Batch) -> Result:
        seen = [frame for record in batch.records for frame in record]
        return survey_result(
            seen,
            find_groups([image for image, _ in seen], reader, flight, progress),
            detector.case.title if detector.case else None,
            lambda image: open_raster(image["file"], replace(reader, frame=image["frame"])),
            pictures,
        )

    return run_batch(
        "dam detect",
        files,
        out,
        process,
        summarise,
        settings=(
            reader,
            detector.case,
            time,
            pixel_size,
            detector.reference,
            camera_error,
            expect,
            detector.region,
        ),
        pictures=pictures,
        claims=[GEOJSON],
        inputs=[reference, drawn, *(detector.case.files if detector.case else ())],
        doing="Classifying",
        progress=progress,
    )


def detect_example(out: PathLike, *, time: When | None = None, **options: Any) -> Result:
    """`detect_files` on a simulated scene with clutter, which is kept in `out` as simulated.tiff."""
    from thermojax.dam.simulate.scene import FIELD, simulate_scene

    time, case = "15:00" if time is None else time, sound_wall(options.pop("case", None))
    scene, name = simulate_scene(case, time, 1, clutter=FIELD, voids=3), "simulated.tiff"

    def save(_: int, folder: Any) -> Done:
        write(scene.thermogram, folder / name)
        return Done(name)

    # A batch of one, so that of several hosts only one writes it, and the others wait.
    run_batch(
        "dam detect", [0], out, save, lambda _: Result(name, {}, {}), settings=(case, time), report=False
    )
    options["pixel_size"] = scene.pixel_size
    result = detect_files(Path(out, name), out, case=case, time=time, **options)
    return replace(result, title="Hollowing survey of a simulated scene")


def map_depth(
    frames: PathLike | Iterable[PathLike | Thermogram | np.ndarray],
    case: Case | PathLike | None = None,
    *,
    pixel_size: float,
    times: PathLike | Sequence[When] | None = None,
    aligned: bool = False,
    reading: Reading | None = None,
    out: PathLike | None = None,
    progress: Progress = silent,
) -> "DepthMap":
    """Map the depth of voids from a series of frames.

    Args:
        frames: Files, a folder, thermograms or matrices in °C, in any order.
        case: The sound wall, or its case file. By default, the built-in one.
        pixel_size: A pixel's side on the wall, in m.
        times: Replaces the frames' stamps: a sequence, text with commas between, or a table's path.
            Numbers are seconds from the case's start.
        aligned: Whether the camera is known not to have moved. Otherwise each frame is aligned with the
            earliest, and one that cannot be is left out.
        reading: How files are read.
        out: A folder for depth.tiff, uncertainty.tiff, results.json and report.html.
        progress: Is told what is being done, and the finished fraction.
    """
    from thermojax.dam.depth.mapping import map_series
    from thermojax.dam.depth.series import bin_series

    wall = sound_wall(case)
    check_pixel_size(pixel_size)
    given = None if times is None else data.as_times(times)

    def compute(_: object) -> "DepthMap":
        timed = data.timed_frames(wall, frames, given, reading or Reading(), out, progress)
        return map_series(wall, bin_series(wall, timed, pixel_size, not aligned), pixel_size, progress)

    claims = ["depth.tiff", "uncertainty.tiff"]
    return run_once("dam depth", out, compute, report.depth_result, claims=claims, progress=progress)
