"""Draw the manual's pictures, all of simulations: `python docs/draw.py FOLDER [NAME...]`.

Most are figures of the commands' own reports, which `chromium` renders. Results that are already in FOLDER
are used again.
"""

import os
import re
import runpy
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import meshio
import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from thermojax import cases, reconstruction

DOCS = Path(__file__).resolve().parent
EXAMPLES = DOCS.parent / "examples"
DAYS = {"Winter": 365 + 25, "Summer": 365 + 205}
# By the folder of its results. A command may read the folder of another, or of one of INPUTS.
COMMANDS = {
    "walls": "solve examples/dam.toml",
    "pinn": "solve examples/dam.toml --method pinn",
    "weather": "solve examples/dam_weather.toml",
    "bodies": "solve examples/gravity_dam.toml",
    "concrete": "solve examples/lifts.toml",
    "fitting": "fit examples/dam_survey.toml --measured examples/dam_survey.csv --unknown depth resistance",
    "doe": "doe analyze examples/taguchi_l9.csv --response F1-Score --goal larger",
    "plan": "dam plan examples/sound_wall_weather.toml --height 15",
    "dam": "dam detect",
    "mosaic": "image mosaic flight",
    "found": "dam detect mosaic/mosaic.tiff --expect warm --pixel-size 0.02",
    "boards": "pcb simulate --count 4 --seed 1",
    "pcb": "pcb inspect boards",
    "inspection": "image report boards/board_0000.tiff --ambient 24",
    "rack": "rack classify",
    "substation": "substation demo",
    "reconstruction": "reconstruction predict screenshots --range 30 64.8",
}
# The report, and which of its figures.
FIGURES = {
    "walls": ("walls", 2),
    "pinn": ("pinn", 5),
    "weather": ("weather", 0),
    "probes": ("bodies", 1),
    "concrete": ("concrete", 1),
    "fitting": ("fitting", 0),
    "doe": ("doe", 0),
    "plan": ("plan", 1),
    "dam": ("dam", 0),
    "mosaic": ("mosaic", 0),
    "survey": ("found", 0),
    **{name: (name, 0) for name in ("pcb", "inspection", "rack", "substation", "reconstruction")},
}


def fly():
    exec(re.findall(r"```python\n(.*?)```", (DOCS / "tutorials/survey.md").read_text("utf-8"), re.S)[0], {})


def take_screenshot():
    Path("screenshots").mkdir()
    Image.fromarray(reconstruction.simulate_pair(4, (240, 320)).picture).save("screenshots/screenshot.png")


INPUTS = {"flight": fly, "screenshots": take_screenshot}


def results(name):
    if name in INPUTS and not Path(name).exists():
        INPUTS[name]()
    elif name in COMMANDS and not Path(name).exists():
        words = COMMANDS[name].split()
        for word in words[2:]:
            results(word.split("/")[0])
        subprocess.run([sys.executable, "-m", "thermojax", *words, "--out", name], check=True)
    return Path(name)


def draw_figure(report, index, path):
    page = report.read_text("utf-8")
    figure = re.findall(r'<figure.*?</figure>|<div class="plate.*?</table>\s*</div>', page, re.S)[index]
    figure = re.sub("<figcaption>.*</figcaption>", "", figure)
    (alone := Path("figure.html")).write_text(f"{page.partition('<body>')[0]}<body>{figure}", "utf-8")
    options = "--headless --no-sandbox --hide-scrollbars --window-size=900,1400 --user-data-dir=browser"
    subprocess.run(
        ["chromium", *options.split(), f"--screenshot={path}", alone.resolve().as_uri()],
        check=True,
        capture_output=True,
    )


def draw_variant(path):
    runpy.run_path("examples/own_variant.py", run_name="__main__")
    shutil.copy("thermojax-out/own_variant.png", path)


def draw_dam(folder, path):
    """From the field that `solve` writes for ParaView."""
    case = cases.read_case(EXAMPLES / "gravity_dam.toml")
    with meshio.xdmf.TimeSeriesReader(Path(folder, "field.xdmf")) as reader:
        points, (triangles,) = reader.read_points_cells()
        frames = [reader.read_data(index) for index in range(reader.num_steps)]
    figure = Figure(figsize=(11, 4.6), dpi=125, layout="compressed")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (season, day) in zip(panels, DAYS.items(), strict=True):
        t, fields, _ = min(frames, key=lambda frame: abs(frame[0] - 86400 * day))
        colours = {"levels": np.arange(2, 33), "cmap": "RdYlBu_r", "extend": "both"}
        bands = axes.tricontourf(*points.T, triangles.data, fields["temperature"], **colours)
        level = float(case.body.boundaries[1].water.level(t))
        axes.fill_between([points[:, 0].min(), 0], 0, level, facecolor="#eef3f7", edgecolor="#8fa6b8")
        axes.text(-12.5, level - 5, "Reservoir", color="#5a6675", ha="center")
        for region in case.body.regions:
            for outline in (region.polygon, *region.holes):
                axes.fill(*np.transpose(outline), fill=False, linewidth=0.6)
        axes.set(aspect="equal", xlabel="x (m)")
        axes.set_title(f"{season}: {case.start + timedelta(seconds=t):%d %B}", loc="left")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Elevation (m)")
    figure.colorbar(bands, ax=panels, pad=0.02, ticks=range(5, 35, 5), label="Temperature (°C)")
    figure.savefig(path)


OTHERS = {
    "overview": lambda path: runpy.run_path("examples/overview.py")["main"](path),
    "gravity-dam": lambda path: draw_dam(results("bodies"), path),
    "variant": draw_variant,
}


def main(folder, *names):
    shutil.copytree(EXAMPLES, Path(folder, "examples"), dirs_exist_ok=True)
    os.chdir(folder)
    for name in names or FIGURES | OTHERS:
        path = DOCS / "pictures" / f"{name}.png"
        if name in OTHERS:
            OTHERS[name](path)
        else:
            draw_figure(results(FIGURES[name][0]) / "report.html", FIGURES[name][1], path)
        picture = Image.open(path).convert("RGB")
        picture = ImageOps.expand(picture.crop(ImageOps.invert(picture).getbbox()), 8, "white")
        picture.quantize(256, Image.Quantize.FASTOCTREE).save(path, optimize=True)  # a palette keeps it small


if __name__ == "__main__":
    main(*sys.argv[1:])
