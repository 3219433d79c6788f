"""The report on a folder of simulated scenes."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Polygon

from thermojax.imaging.boxes.geometry import corners
from thermojax.report.page import Page
from thermojax.substation.parts import PARTS
from thermojax.substation.scenes.simulation import Scene

TITLE = "Simulated substation scenes"
"""The heading of a simulated folder's report."""
_COLOURS = dict(zip(PARTS, ("#00C853", "#00E5FF", "#B0BEC5", "#FF1744", "#2979FF", "#D500F9"), strict=True))
_SPAN = 14  # K below the hottest pixel: a clear sky would otherwise take up the whole scale


def set_headlines(results: Mapping[str, Any]) -> dict[str, str]:
    """The counts that sum up a simulated folder."""
    images = results["images"]
    totals = {"Labelled parts": "parts", "With a defect": "defect", "Cut by the frame": "cut"}
    sums = {label: f"{sum(image[key] for image in images):,}" for label, key in totals.items()}
    return {"Scenes": f"{len(images):,}"} | sums


def write_report(path: Path, results: Mapping[str, Any], drawn: Mapping[str, Scene]) -> None:
    page = Page(TITLE, f"Seed {results['seed']}")
    page.key_figures(set_headlines(results))
    kinds = Counter((image["equipment"], image["defect"]) for image in results["images"])
    rows = [(_words(name), kinds[name, False], kinds[name, True]) for name in sorted({n for n, _ in kinds})]
    page.table(("Equipment", "Sound", "With a defect"), rows)
    stems = sorted(drawn, key=lambda stem: not drawn[stem].defect)
    for first in range(0, len(stems), 2):
        figure = Figure(figsize=(10, 4.1), dpi=100)
        for left, stem in zip((0.01, 0.51), stems[first : first + 2], strict=False):
            _show(figure.add_axes((left, 0.1, 0.41, 0.79)), stem, drawn[stem])
        keys = [Patch(color=colour, label=_words(name)) for name, colour in _COLOURS.items()]
        figure.legend(handles=keys, loc="lower center", ncols=len(keys), frameon=False, fontsize=8)
        page.figure(figure, "The true boxes are outlined, and a defect is ringed.")
    page.write(path)


def _show(axes: Axes, stem: str, scene: Scene) -> None:
    frame, title = scene.temperature, f"{stem}: {_words(scene.equipment).lower()}"
    extent = (0, frame.shape[1], frame.shape[0], 0)
    picture = axes.imshow(frame, "inferno", vmin=max(frame.min(), frame.max() - _SPAN), extent=extent)
    axes.autoscale(False)
    axes.set_axis_off()
    axes.figure.colorbar(picture, cax=axes.inset_axes((1.02, 0, 0.035, 1)), label="°C")
    for points, name in zip(corners(scene.labels.boxes), scene.labels.names, strict=True):
        axes.add_patch(Polygon(points, fill=False, color=_COLOURS[name], linewidth=0.9))
    if fault := scene.fault:
        axes.plot(*fault.point, "o", markersize=30, markerfacecolor="none", markeredgecolor="white")
        title += f"\n{_words(fault.kind)} of {fault.rise_k:.1f} K" + ", out of view" * (not fault.in_view)
    axes.set_title(title, fontsize=9)


def _words(name: str) -> str:
    return name.replace("_", " ").capitalize()
