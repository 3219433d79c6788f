"""The reports' figures: boxes on their images, profiles against the normal range, and simulated scenes."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Polygon

from thermojax.imaging.boxes.geometry import corners
from thermojax.imaging.boxes.labels import Labels
from thermojax.report.plots import COLOURS
from thermojax.substation.data import DIAGNOSED, PARTS, confidences
from thermojax.substation.model import Diagnosis
from thermojax.substation.phases import aligned
from thermojax.substation.profiles import POSITIONS
from thermojax.substation.scores import MEAN, TESTS, CurveGaussian
from thermojax.substation.sheds import LEAST_REPORTED
from thermojax.substation.simulate.scene import Scene
from thermojax.substation.strips import points_of

# Bright enough for a grey picture, and told apart with any colour vision.
_COLOURS = ("#E69F00", "#56B4E9", "#00C08B", "#F0E442", "#E07BB5", "#FF5A1F", "#3D7BFF")
_MOST_SCORES = 8  # more would hide the boxes
_ACROSS = 2

_TRUTH_COLOURS = dict(
    zip(PARTS, ("#00C853", "#00E5FF", "#B0BEC5", "#FF1744", "#2979FF", "#D500F9"), strict=True)
)
_SCENE_SPAN = 14  # K below the hottest pixel: a clear sky would otherwise take up the whole scale

MOST_PLOTS = 12
_ALARM, _LINE, _NORMAL = COLOURS[:3]
_WIDTH, _ROW = 10.0, 1.35  # inches
_LEAST_SPAN = 2.0  # K, so that noise does not look like a finding


def boxes_jpeg(
    views: Sequence[tuple[str, np.ndarray, Labels, Labels | None]], classes: Sequence[str]
) -> bytes:
    """One or two (title, image, detections, ground truth) side by side, with a colour for each class."""
    colours = {name: _COLOURS[index % len(_COLOURS)] for index, name in enumerate(classes)}
    tall = min(4.4 * max(image.shape[0] / image.shape[1] for _, image, *_ in views), 6)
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
    shown = [name for name in classes if any(name in labels.names for _, _, labels, _ in views)]
    if shown:
        patches = [Patch(color=colours[name]) for name in shown]
        legend = figure.legend(patches, shown, loc="lower center", ncols=7, frameon=False, fontsize=8)
        for text in legend.get_texts():
            text.set(text=text.get_text().replace("_", " "), parse_math=False)
    figure.savefig(jpeg := io.BytesIO(), format="jpeg")
    return jpeg.getvalue()


def diagnosis_figure(
    temperature: np.ndarray, labels: Labels, diagnosis: Diagnosis, normal: CurveGaussian
) -> Figure:
    """The image with its boxes, and each profile against its normal range."""
    profiles, suspects = diagnosis.evidence.profiles, {one.parts[0] for one in diagnosis.findings}
    usable = [index for index, profile in enumerate(profiles) if profile.usable]
    drawn = sorted(sorted(usable, key=lambda index: index not in suspects)[:MOST_PLOTS])
    columns = 1 + (len(drawn) > 3)
    rows = max(-(-len(drawn) // columns), 1)
    figure = Figure(figsize=(_WIDTH, height := max(3.9, _ROW * rows + 0.5)), dpi=130)
    _picture(figure.add_axes((0, 0.02, 0.43, 0.96)), temperature, labels, diagnosis)
    row, column = min(height - 0.5, 2.4 * rows) / rows / height, 0.52 / columns
    for place, index in enumerate(drawn):
        left, top = 0.53 + column * (place // rows), 1 - 0.05 / height - row * (place % rows)
        axes = figure.add_axes((left, top - row + 0.05 / height, column - 0.06, row - 0.28 / height))
        _profile(axes, index, diagnosis, normal)
        if place % rows == rows - 1 or index == drawn[-1]:
            axes.set_xlabel("Along the part, from its number (%)", fontsize=8)
        else:
            axes.tick_params(labelbottom=False)
    return figure


def _picture(axes: Axes, temperature: np.ndarray, labels: Labels, diagnosis: Diagnosis) -> None:
    profiles = diagnosis.evidence.profiles
    # The sky is tens of kelvin colder than the parts, and would leave them one flat tone.
    own = np.concatenate([profile.celsius for profile in profiles if profile.usable] or [temperature.ravel()])
    own = own[np.isfinite(own)] if np.isfinite(own).any() else np.zeros(1)
    extent = (0, temperature.shape[1], temperature.shape[0], 0)
    image = axes.imshow(temperature, "gray", vmin=own.min() - 4, vmax=own.max() + 0.5, extent=extent)
    bar = axes.figure.colorbar(image, cax=axes.inset_axes((1.015, 0, 0.025, 1)), format="{x:.0f}°")
    bar.ax.tick_params(labelsize=7)
    bar.ax.locator_params("y", integer=True, nbins=5)
    axes.set(autoscale_on=False, anchor="N")
    axes.set_axis_off()
    for box, name, score in zip(labels.boxes, labels.names, confidences(labels), strict=True):
        if name not in DIAGNOSED and score >= LEAST_REPORTED:
            axes.add_patch(Polygon(corners(box), fill=False, color=COLOURS[5], linewidth=0.5))
    for spot in diagnosis.evidence.spots:
        axes.plot(spot.x, spot.y, "o", markersize=16, markerfacecolor="none", markeredgecolor=_ALARM)
        rise, tag = f"{spot.rise_k:+.0f} K", {"boxstyle": "round,pad=0.15", "color": _ALARM}
        axes.annotate(rise, spot[:2], (10, 6), textcoords="offset points", color="white", size=8, bbox=tag)
    for index, profile in enumerate(profiles):
        finding = next((one for one in diagnosis.findings if one.parts[0] == index), None)
        alarm = finding or any(spot.part == index for spot in diagnosis.evidence.spots)
        colour, box = _ALARM if alarm else COLOURS[4] if profile.incomplete_cause else _NORMAL, profile.box
        dashes = "dashed" if profile.incomplete_cause else "solid"
        axes.add_patch(Polygon(corners(box), fill=False, color=colour, linewidth=1.2, linestyle=dashes))
        corner = points_of(box, -0.42 * box[2:3], 0.5 * box[3:4] + 0.025 * extent[1])[0, 0]
        x, y = np.clip(corner, 0.03 * extent[1], np.array(extent[1:3]) - 0.03 * extent[1])
        tag = {"boxstyle": "round,pad=0.15", "color": colour}
        axes.text(x, y, str(index + 1), color="white", size=8, ha="center", va="center", bbox=tag)
        if finding:
            along = (np.array([finding.band.start, finding.band.end]) - 0.5) * box[2]
            axes.plot(*points_of(box, along, -0.8 * box[3:4])[:, 0].T, color=_ALARM, linewidth=3)


def _profile(axes: Axes, index: int, diagnosis: Diagnosis, normal: CurveGaussian) -> None:
    profiles, x = diagnosis.evidence.profiles, 100 * POSITIONS
    profile, title = profiles[index], f"{index + 1}: {profiles[index].name.split('_')[-1]}"
    finding = next((one for one in diagnosis.findings if one.parts[0] == index), None)
    all_over = finding is not None and TESTS[finding.test].statistic == MEAN
    low, high = normal.normal_range(profile.celsius, finding.band if finding and not all_over else None)
    drop = finding.band.kelvin if finding and all_over else 0
    axes.fill_between(x, low - drop, high - drop, color=_NORMAL, alpha=0.2, linewidth=0)
    axes.plot(x, profile.celsius, color=_ALARM if finding else _LINE, linewidth=1.4)
    if finding:
        title += f", {finding.band.kelvin:+.1f} K"
        axes.axvspan(100 * finding.band.start, 100 * finding.band.end, color=_ALARM, alpha=0.1, linewidth=0)
        for other in finding.parts[1:]:
            title += f" over part {other + 1}"
            axes.plot(
                x, aligned(profiles[other], profile), color="#555555", linewidth=0.8, linestyle="dashed"
            )
    bottom, top = axes.get_ylim()
    room = max(_LEAST_SPAN - (top - bottom), 0) / 2
    axes.set(xlim=(0, 100), ylim=(bottom - room, top + room))
    axes.set_title(title + ", incomplete" * bool(profile.incomplete_cause), fontsize=8, loc="left", pad=2)
    axes.yaxis.set_major_formatter("{x:zg}°")
    axes.locator_params(nbins=3)
    axes.tick_params(labelsize=7)
    axes.spines[["top", "right"]].set_visible(False)


def scenes_figure(scenes: Mapping[str, Scene]) -> Figure:
    """One or two simulated scenes by name, with their ground truth."""
    figure = Figure(figsize=(10, 4.1), dpi=100)
    for left, (stem, scene) in zip((0.01, 0.51), scenes.items(), strict=False):
        _scene(figure.add_axes((left, 0.1, 0.41, 0.79)), stem, scene)
    keys = [Patch(color=colour, label=_words(name)) for name, colour in _TRUTH_COLOURS.items()]
    figure.legend(handles=keys, loc="lower center", ncols=len(keys), frameon=False, fontsize=8)
    return figure


def _scene(axes: Axes, stem: str, scene: Scene) -> None:
    frame, title = scene.temperature, f"{stem}: {_words(scene.equipment).lower()}"
    extent = (0, frame.shape[1], frame.shape[0], 0)
    picture = axes.imshow(frame, "inferno", vmin=max(frame.min(), frame.max() - _SCENE_SPAN), extent=extent)
    axes.autoscale(False)
    axes.set_axis_off()
    axes.figure.colorbar(picture, cax=axes.inset_axes((1.02, 0, 0.035, 1)), label="°C")
    for points, name in zip(corners(scene.labels.boxes), scene.labels.names, strict=True):
        axes.add_patch(Polygon(points, fill=False, color=_TRUTH_COLOURS[name], linewidth=0.9))
    if fault := scene.fault:
        axes.plot(*fault.point, "o", markersize=30, markerfacecolor="none", markeredgecolor="white")
        title += f"\n{_words(fault.kind)} of {fault.rise_k:.1f} K" + ", out of view" * (not fault.in_view)
    axes.set_title(title, fontsize=9)


def _words(name: str) -> str:
    return name.replace("_", " ").capitalize()
