"""`thermojax substation simulate`: a folder of simulated scenes, laid out as the other commands read it."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from thermojax import imaging
from thermojax.errors import InputError, check_count
from thermojax.files.atomic import PathLike, atomic_folder, write_json
from thermojax.files.tables import write_table
from thermojax.imaging.boxes.labels import write_labels
from thermojax.progress import Progress, silent
from thermojax.substation.scenes.report import write_report
from thermojax.substation.scenes.simulation import Scene, simulate_scene

MOST_SCENES = 100_000
TRUTH_TABLE = "truth.csv"
_FAULT_COLUMNS = ("kind", "rise_k", "part", "class", "position", "x", "y", "in_view")
_DRAWN = 6  # sound scenes in the report, and as many with a defect
_FIRST_SEED = 2**40  # far above the seeds of the scenes that shipped models learn from


def simulate_folder(
    out: PathLike,
    count: int = 100,
    seed: int = 0,
    defects: float = 0.0,
    progress: Progress | None = None,
    *,
    size: tuple[int, int] | None = None,
) -> dict[str, Any]:
    """Write scene_0000.tiff (°C), labels/scene_0000.txt (DOTA) and so on, and give results.json.

    `defects` is the share of scenes that have one, to the nearest scene. `size` is (rows, columns).
    """
    check_count("count", count, 1, MOST_SCENES)
    check_count("seed", seed, 0)
    if not 0 <= defects <= 1:
        raise InputError(f"defects must be a share from 0 to 1, not {defects}")
    stems = [f"scene_{number:04}" for number in range(count)]
    _check_unmixed(Path(out), stems)
    faulty = np.random.default_rng(seed).permutation(count) < int(count * defects + 0.5)
    images: list[dict[str, Any]] = []
    drawn: dict[str, Scene] = {}
    with atomic_folder(out) as folder:
        (folder / "labels").mkdir()
        for number, stem in enumerate(stems):
            (progress or silent)(f"Simulating scene {number + 1:,} of {count:,}", number / count)
            own = _FIRST_SEED + seed * MOST_SCENES + number
            scene = simulate_scene(own, defect=bool(faulty[number]), size=size)
            imaging.write(imaging.Thermogram(scene.temperature), folder / f"{stem}.tiff")
            write_labels(folder / "labels" / f"{stem}.txt", scene.labels, scene.temperature.shape)
            images.append({"file": f"{stem}.tiff", "seed": own} | _record(scene))
            if sum(other.defect == scene.defect for other in drawn.values()) < _DRAWN:
                drawn[stem] = scene
        results = {"seed": seed, "images": images}
        columns = {key: [image[key] for image in images] for key in ("file", "equipment", "phases", "defect")}
        columns |= {key: [(image["fault"] or {}).get(key) for image in images] for key in _FAULT_COLUMNS}
        write_table(folder / TRUTH_TABLE, columns)
        write_json(folder / "results.json", results)
        write_report(folder / "report.html", results, drawn)
    return results


def _record(scene: Scene) -> dict[str, Any]:
    fault: dict[str, Any] | None = None
    if scene.fault:
        fault = asdict(scene.fault) | {"class": scene.labels.names[scene.fault.part]}
        del fault["point"]
        fault["x"], fault["y"] = scene.fault.point
    return {
        "equipment": scene.equipment,
        "phases": scene.phases,
        "parts": len(scene.labels.names),
        "cut": any(scene.cut),
        "crossed": scene.crossed,
        "air_c": scene.weather.air_c,
        "defect": scene.defect,
        "fault": fault,
    }


def _check_unmixed(out: Path, stems: list[str]) -> None:
    """Scenes left over from another set would pass for part of this one, and other files may be typed."""
    present = {file.stem for file in out.glob("scene_*.tiff")}
    if left := sorted(present - set(stems)):
        raise InputError(f"{out}: holds a larger set, from {left[0]}.tiff on; choose another --out")
    if bool(present) != (out / TRUTH_TABLE).exists():
        name = f"{min(present)}.tiff" if present else TRUTH_TABLE
        raise InputError(
            f"{out / name}: is no part of a simulated set, and would be lost; choose another --out"
        )
