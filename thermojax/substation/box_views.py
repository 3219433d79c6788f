"""Oriented boxes drawn on their images, in a report."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Polygon

from thermojax.imaging.boxes.geometry import corners
from thermojax.imaging.boxes.labels import Labels
from thermojax.report.page import Page

# Bright enough for a grey picture, and told apart with any colour vision.
_COLOURS = ("#E69F00", "#56B4E9", "#00C08B", "#F0E442", "#E07BB5", "#FF5A1F", "#3D7BFF")
_MOST_SCORES = 8  # more would hide the boxes
_ACROSS = 2


class Boxed(NamedTuple):
    title: str
    image: np.ndarray
    labels: Labels
    truth: Labels | None = None  # drawn dashed


def add_boxed(page: Page, views: Sequence[Boxed], classes: Sequence[str], caption: str) -> None:
    """Two images to a row, with each class in its own colour."""
    for first in range(0, len(views), _ACROSS):
        _figure(views[first : first + _ACROSS], classes).savefig(jpeg := io.BytesIO(), format="jpeg")
        page.picture(jpeg.getvalue(), caption, "image/jpeg")


def _figure(views: Sequence[Boxed], classes: Sequence[str]) -> Figure:
    colours = {name: _COLOURS[index % len(_COLOURS)] for index, name in enumerate(classes)}
    tall = min(4.4 * max(view.image.shape[0] / view.image.shape[1] for view in views), 6)
    figure = Figure(figsize=(9, height := tall + 0.7), dpi=150)
    for place, (title, image, labels, truth) in enumerate(views):
        axes = figure.add_axes((0.005 + place / _ACROSS, 0.4 / height, 0.98 / _ACROSS, tall / height))
        grey = image if image.ndim == 2 else image.mean(2)  # a palette's colours would hide the boxes'
        low, high = np.nanpercentile(grey, (0.5, 99.5))
        axes.imshow(grey, "gray", vmin=low, vmax=high, extent=(0, image.shape[1], image.shape[0], 0))
        axes.set_autoscale_on(False)
        axes.set_title(title, fontsize=9, parse_math=False)
        axes.set_axis_off()
        for points in corners(truth.boxes) if truth else ():
            axes.add_patch(Polygon(points, fill=False, color="white", linewidth=0.8, linestyle="dashed"))
        for index, (points, name) in enumerate(zip(corners(labels.boxes), labels.names, strict=True)):
            axes.add_patch(Polygon(points, fill=False, color=colours[name], linewidth=1.1))
            if labels.scores is not None and len(labels) <= _MOST_SCORES:
                x, y = points[points[:, 1].argmin()]
                axes.text(x, y - 2, f"{labels.scores[index]:.2f}", color=colours[name], size=7, clip_on=True)
    shown = [name for name in classes if any(name in view.labels.names for view in views)]
    if shown:
        patches = [Patch(color=colours[name]) for name in shown]
        legend = figure.legend(patches, shown, loc="lower center", ncols=7, frameon=False, fontsize=8)
        for text in legend.get_texts():
            text.set(text=text.get_text().replace("_", " "), parse_math=False)
    return figure
