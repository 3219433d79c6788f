"""An image's boxes, and each profile against its normal band."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from thermojax.imaging.boxes.geometry import corners
from thermojax.report.plots import COLOURS
from thermojax.substation.diagnosis.bands import Shapes
from thermojax.substation.diagnosis.checks import CHECKS, MEAN
from thermojax.substation.diagnosis.phases import aligned
from thermojax.substation.diagnosis.profiles import PLACES
from thermojax.substation.diagnosis.sources import Seen
from thermojax.substation.diagnosis.strips import points_of
from thermojax.substation.diagnosis.verdicts import Diagnosis
from thermojax.substation.parts import DIAGNOSED

MOST_PLOTS = 12
_ALARM, _LINE, _NORMAL = COLOURS[:3]
_WIDTH, _ROW = 10.0, 1.35  # inches
_LEAST_SPAN = 2.0  # K, so that noise does not look like a finding


def diagnosis_figure(seen: Seen, diagnosis: Diagnosis, shapes: Shapes) -> Figure:
    profiles, suspects = seen.evidence.profiles, {one.parts[0] for one in diagnosis.findings}
    judged = [index for index, profile in enumerate(profiles) if profile.judged]
    drawn = sorted(sorted(judged, key=lambda index: index not in suspects)[:MOST_PLOTS])
    columns = 1 + (len(drawn) > 3)
    rows = max(-(-len(drawn) // columns), 1)
    figure = Figure(figsize=(_WIDTH, height := max(3.9, _ROW * rows + 0.5)), dpi=130)
    _picture(figure.add_axes((0, 0.02, 0.43, 0.96)), seen, diagnosis)
    row, column = min(height - 0.5, 2.4 * rows) / rows / height, 0.52 / columns
    for place, index in enumerate(drawn):
        left, top = 0.53 + column * (place // rows), 1 - 0.05 / height - row * (place % rows)
        axes = figure.add_axes((left, top - row + 0.05 / height, column - 0.06, row - 0.28 / height))
        _profile(axes, index, diagnosis, shapes)
        if place % rows == rows - 1 or index == drawn[-1]:
            axes.set_xlabel("Along the part, from its number (%)", fontsize=8)
        else:
            axes.tick_params(labelbottom=False)
    return figure


def _picture(axes: Axes, seen: Seen, diagnosis: Diagnosis) -> None:
    temperature, profiles = seen.frame.temperature, seen.evidence.profiles
    # The sky is tens of kelvin colder than the parts, and would leave them one flat tone.
    own = np.concatenate([profile.celsius for profile in profiles if profile.judged] or [temperature.ravel()])
    own = own[np.isfinite(own)] if np.isfinite(own).any() else np.zeros(1)
    extent = (0, temperature.shape[1], temperature.shape[0], 0)
    image = axes.imshow(temperature, "gray", vmin=own.min() - 4, vmax=own.max() + 0.5, extent=extent)
    bar = axes.figure.colorbar(image, cax=axes.inset_axes((1.015, 0, 0.025, 1)), format="{x:.0f}°")
    bar.ax.tick_params(labelsize=7)
    bar.ax.locator_params("y", integer=True, nbins=5)
    axes.set(autoscale_on=False, anchor="N")
    axes.set_axis_off()
    for box, name in zip(seen.labels.boxes, seen.labels.names, strict=True):
        if name not in DIAGNOSED:
            axes.add_patch(Polygon(corners(box), fill=False, color=COLOURS[5], linewidth=0.5))
    for index, profile in enumerate(profiles):
        finding = next((one for one in diagnosis.findings if one.parts[0] == index), None)
        colour, box = _ALARM if finding else COLOURS[4] if profile.lack else _NORMAL, profile.box
        dashes = "dashed" if profile.lack else "solid"
        axes.add_patch(Polygon(corners(box), fill=False, color=colour, linewidth=1.2, linestyle=dashes))
        corner = points_of(box, -0.42 * box[2:3], 0.5 * box[3:4] + 0.025 * extent[1])[0, 0]
        x, y = np.clip(corner, 0.03 * extent[1], np.array(extent[1:3]) - 0.03 * extent[1])
        tag = {"boxstyle": "round,pad=0.15", "color": colour}
        axes.text(x, y, str(index + 1), color="white", size=8, ha="center", va="center", bbox=tag)
        if finding:
            along = (np.array([finding.band.start, finding.band.end]) - 0.5) * box[2]
            axes.plot(*points_of(box, along, -0.8 * box[3:4])[:, 0].T, color=_ALARM, linewidth=3)


def _profile(axes: Axes, index: int, diagnosis: Diagnosis, shapes: Shapes) -> None:
    profiles, x = diagnosis.evidence.profiles, 100 * PLACES
    profile, title = profiles[index], f"{index + 1}: {profiles[index].name.split('_')[-1]}"
    finding = next((one for one in diagnosis.findings if one.parts[0] == index), None)
    all_over = finding is not None and CHECKS[finding.test].measure == MEAN
    low, high = shapes.normal_range(profile.celsius, finding.band if finding and not all_over else None)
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
    axes.set_title(title + ", incomplete" * bool(profile.lack), fontsize=8, loc="left", pad=2)
    axes.yaxis.set_major_formatter("{x:zg}°")
    axes.locator_params(nbins=3)
    axes.tick_params(labelsize=7)
    axes.spines[["top", "right"]].set_visible(False)
