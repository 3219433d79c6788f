"""Every command with its Python call. Both run in the folder of their input, and write to `OUT`."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import commands_inputs as inputs

OUT = "../out"


class Job(NamedTuple):
    unit: str
    sizes: tuple[int, int]  # a small one, and ten times what is usual
    make: Callable[[Path, int], None]
    arguments: str  # {n} is the size
    package: str
    call: Callable[[Any, int], Any]  # of the package and the size

    def python(self, n: int) -> Any:
        return self.call(import_module(f"thermojax.{self.package}"), n)


def _solving(method: str, make: Callable[[Path, int], None] = inputs.wall, days: int = 10) -> Job:
    return Job(
        "days", (1, days), make, "wall.toml", "cases", lambda p, n: p.solve_case("wall.toml", method, out=OUT)
    )


def _sweeping(method: str, sizes: tuple[int, int]) -> Job:
    return Job(
        "members",
        sizes,
        inputs.one_wall,
        "wall.toml --vary layers.0.thickness=0.02:0.25:{n}",
        "cases",
        lambda p, n: p.sweep_case(
            "wall.toml", {"layers.0.thickness": np.linspace(0.02, 0.25, n)}, method, out=OUT
        ),
    )


def _simulating(package: str, unit: str, sizes: tuple[int, int], function: str = "simulate_folder") -> Job:
    return Job(
        unit,
        sizes,
        inputs.nothing,
        "--count {n}",
        package,
        lambda p, n: getattr(p, function)(out=OUT, count=n),
    )


def _training(package: str, unit: str, sizes: tuple[int, int], make: Callable[[Path, int], None]) -> Job:
    return Job(unit, sizes, make, ".", package, lambda p, n: p.train_folder(".", OUT, epochs=1))


JOBS = {
    "solve": _solving("auto"),
    "solve --method fv": _solving("fv", inputs.outdoors, 30),
    "solve --method pinn": _solving("pinn", days=3),
    "solve section.toml": Job(
        "years", (1, 50), inputs.section, "", "cases", lambda p, n: p.solve_case("section.toml", out=OUT)
    ),
    "solve lifts.toml": Job(
        "lifts", (2, 10), inputs.lifts, "", "cases", lambda p, n: p.solve_case("lifts.toml", out=OUT)
    ),
    "sweep": _sweeping("auto", (10, 100_000)),
    "sweep --method fv": _sweeping("fv", (10, 1000)),
    "fit": Job(
        "readings",
        (100, 14_400),
        inputs.readings,
        "wall.toml --measured measured.csv --unknown depth",
        "cases",
        lambda p, n: p.fit_case("wall.toml", "measured.csv", "depth", out=OUT),
    ),
    "image convert": Job(
        "files", (1, 200), inputs.camera_files, ".", "imaging", lambda p, n: p.convert_files(".", OUT)
    ),
    "image report": Job(
        "files", (1, 200), inputs.camera_files, ".", "imaging", lambda p, n: p.inspect_files(".", OUT)
    ),
    "image mosaic": Job(
        "frames", (4, 100), inputs.flight, ".", "imaging", lambda p, n: p.mosaic_files(".", OUT)
    ),
    "dam simulate": _simulating("dam", "frames", (2, 40), "simulate_set"),
    "dam detect": Job(
        "frames", (1, 40), inputs.dam_frames, "images", "dam", lambda p, n: p.detect_files("images", OUT)
    ),
    "dam plan": Job(
        "days", (1, 10), inputs.outdoors, "wall.toml", "dam", lambda p, n: p.plan_survey("wall.toml", out=OUT)
    ),
    "dam depth": Job(
        "frames",
        (6, 120),
        inputs.dam_series,
        "stack.npy --pixel-size 0.005 --times times.txt",
        "dam",
        lambda p, n: p.map_depth("stack.npy", pixel_size=0.005, times="times.txt", out=OUT),
    ),
    "reconstruction predict": Job(
        "pictures", (1, 100), inputs.pairs, ".", "reconstruction", lambda p, n: p.predict_files(".", OUT)
    ),
    "reconstruction train --epochs 1": _training("reconstruction", "pairs", (6, 60), inputs.pairs),
    "pcb simulate": _simulating("pcb", "boards", (2, 200)),
    "pcb inspect": Job("frames", (1, 120), inputs.boards, ".", "pcb", lambda p, n: p.inspect_files(".", OUT)),
    "pcb train --epochs 1": _training("pcb", "boards", (12, 120), inputs.boards),
    "rack simulate": _simulating("rack", "observations", (9, 2700)),
    "rack classify": Job(
        "observations", (9, 2700), inputs.racks, ".", "rack", lambda p, n: p.classify_folder(".", OUT)
    ),
    "rack train --epochs 1": _training("rack", "observations", (90, 900), inputs.racks),
    "substation simulate": _simulating("substation", "scenes", (2, 200)),
    "substation detect": Job(
        "frames", (1, 200), inputs.substations, ".", "substation", lambda p, n: p.detect_files(".", OUT)
    ),
    "substation train --epochs 1": Job(
        "frames",
        (8, 80),
        inputs.substations,
        ". --labels labels",
        "substation",
        lambda p, n: p.train_files(".", "labels", OUT, epochs=1),
    ),
    "substation learn-normal": Job(
        "frames",
        (30, 300),
        inputs.substations,
        ". --parts labels",
        "substation",
        lambda p, n: p.learn_files(".", OUT, parts="labels"),
    ),
    "substation diagnose": Job(
        "frames",
        (1, 200),
        inputs.substations_and_model,
        "survey --model normal.h5 --parts survey/labels",
        "substation",
        lambda p, n: p.diagnose_files("survey", OUT, model="normal.h5", parts="survey/labels"),
    ),
    "doe analyze": Job(
        "rows",
        (54, 2700),
        inputs.run_sheet,
        "runs.csv --response y --goal larger",
        "doe",
        lambda p, n: p.write_report(p.analyze("runs.csv", "y", "larger"), OUT),
    ),
}
