"""The figures and sections of the circuit-board reports."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from thermojax.imaging.pictures.rendering import full_range
from thermojax.imaging.presentation import facts
from thermojax.pcb.comparison import COLDER, HOTTER
from thermojax.pcb.data import LabelledFrame
from thermojax.pcb.descriptors import CLASSES, LEVELS, HotSpot
from thermojax.pcb.grading import NOT_GRADED, class_name
from thermojax.pcb.model import Inspection
from thermojax.progress import Progress
from thermojax.report import plots
from thermojax.report.page import Badge, Page, Tone, number
from thermojax.report.sections import add_rows, shortener
from thermojax.report.training import MODELS
from thermojax.workflow.result import Record

_TONES: tuple[Tone, ...] = ("good", "info", "warning", "serious", "bad")
_MOST_SPOTS = 20
_GRADING = (
    "Grades are provisional: each is a spot's rise over the board, on NETA's bands for ambient air. "
    "Many parts are meant to run hot; a frame of a known-good board (--reference) tells which."
)
_GRADING_WITH_REFERENCE = (
    "Each spot is graded by how far it deviates from the good board, on NETA's bands for similar components. "
    "Differences within {tolerance_k:g} K, or a tenth of the part's rise, are expected. "
    "Where the good board could not be compared, the grade is that of the spot's rise."
)


def add_inspection(
    page: Page,
    results: Record,
    images: Sequence[Record],
    shown: Sequence[tuple[Record, Inspection]],
    progress: Progress,
) -> None:
    """The body of the report of `pcb inspect`: a table of the `images`, and figures of those `shown`."""
    against = results["reference"]
    page.note(_GRADING_WITH_REFERENCE.format(**results) if against else _GRADING)
    if "tracks" in results:
        page.heading("The sequence")
        _add_sequence(page, results)
    page.heading("Images, the worst first")
    short = shortener([image["file"] for image in images])
    header = ["Severity", "Image", "Class", "Confidence", "Hot spots", "Highest (°C)", "Graded on (K)"]
    rows = [
        [
            _badge(image),
            short(image["file"]),
            class_name(image["class"]),
            number(image["confidence"], ".0%"),
            len(image["hotspots"]),
            number(image["max_c"], ".1f"),
            number(image["graded_k"], ".1f"),
            *(["yes" if image["reference"]["matched"] else "no"] if against else []),
        ]
        for image in images
    ]
    add_rows(page, header + ["Compared"] * bool(against), rows)
    if len(shown) < len(images):
        page.paragraph(f"The {len(shown):,} worst are drawn below.")
    for index, (image, inspection) in enumerate(shown):
        progress(f"Drawing {short(image['file'])}", index / len(shown))
        _add_image(page, short(image["file"]), image, inspection)


def _add_image(page: Page, name: str, image: Record, inspection: Inspection) -> None:
    spots, known = image["hotspots"], facts(image)
    with page.together():
        page.heading(f"{name}: {class_name(image['class'])}")
        page.paragraph(
            "; ".join(f"{k}: {known[k]}" for k in ("Camera", "Time", "Frame", "Temperature") if k in known)
        )
        caption = "Hot spots in blue, isotherms in white, and radial profiles." if spots else "No hot spot."
        page.figure(board_figure(inspection), caption)
        _add_notes(page, image)
        if spots:
            add_rows(page, *_table([_spot_row(n, spot) for n, spot in enumerate(spots, 1)]), _MOST_SPOTS)
    if spots:
        add_rows(
            page,
            *_table([_descriptor_row(n, spot["descriptors"]) for n, spot in enumerate(spots, 1)]),
            _MOST_SPOTS,
        )
    if (reference := image.get("reference")) and reference["matched"]:
        moved = (
            "The good board's frame was scaled by {scale:.2f}, rotated {rotation_deg:z.1f}°, moved by "
            "{shift[x]:z.1f}, {shift[y]:z.1f} pixels and raised {ambient_offset_k:z.1f} K."
        )
        page.figure(difference_figure(inspection), moved.format(**reference))
        if parts := reference["parts"]:
            rows = [
                (letter, _badge(part), _place(part), _deviation(part), number(part["expected_c"], ".1f"))
                for letter, part in zip(letters(len(parts)), parts, strict=True)
            ]
            header = ("Part", "Severity", "x, y", "Against the good board", "Expected (°C)")
            page.table(header, rows, "Other parts that deviate from the good board")
    if "tracks" in image:
        _add_sequence(page, image)


def _spot_row(index: int, spot: Record) -> dict[str, Any]:
    row = {"Spot": str(index), "Severity": _badge(spot), "Class": class_name(spot["class"])}
    row |= {"Confidence": number(spot["confidence"], ".0%"), "x, y": _place(spot)}
    row |= {"Peak (°C)": number(spot["peak"], ".1f"), "Rise (K)": number(spot["rise"], ".1f")}
    row |= {"Against the good board": _deviation(spot["reference"])} if "reference" in spot else {}
    return row | ({"Track": spot["track"]} if "track" in spot else {})


def _descriptor_row(index: int, descriptors: Record) -> dict[str, Any]:
    columns = {
        "Gradient (K/px)": ("radial_gradient", ".2f"),
        "Area (px)": ("area", ".0f"),
        "Circularity": ("circularity", ".2f"),
        "Eccentricity": ("eccentricity", ".2f"),
        "HSI": ("hsi", ".2f"),
        "IDI (px)": ("idi", ".2f"),
        "Isotherms": ("isotherms", ".0f"),
        "Isotherm eccentricity": ("isotherm_eccentricity", ".2f"),
    }
    return {"Spot": str(index)} | {
        label: number(descriptors[key], style) for label, (key, style) in columns.items()
    }


def _add_sequence(page: Page, record: Record) -> None:
    if not (tracks := record["tracks"]):
        page.note("No frame has a hot spot.", "good")
        return
    timed = record["time_source"] is not None
    lasting = sorted(tracks, key=lambda track: -len(track["frames"]))[:MOST_CURVES]
    page.figure(heating_figure(lasting), "The peak temperature of the longest tracks.")
    rates = {"Heating (K/s)": "heating_rate", "First quarter": "first_rate", "Last quarter": "latest_rate"}
    rates = (
        {k: f"{v}_k_per_s" for k, v in rates.items()}
        if timed
        else {"K per frame": "heating_rate_k_per_frame"}
    )
    rows = [
        {"Track": str(track["track"]), "Class": class_name(track["class"]), "x, y": _place(track)}
        | {"Frames": len(track["frames"]), "Highest (°C)": number(track["peak"], ".1f")}
        | {label: number(track[key], "z.3g") for label, key in rates.items()}
        for track in tracks
    ]
    add_rows(page, *_table(rows), _MOST_SPOTS)


def _table(rows: list[dict[str, Any]]) -> tuple[list[str], list[list[Any]]]:
    return list(rows[0]), [list(row.values()) for row in rows]


def _add_notes(page: Page, record: Record) -> None:
    for note in record["notes"]:
        page.note(note, "warning")


def _badge(graded: Record) -> Badge:
    return Badge(
        graded["severity"], "warning" if graded["severity"] == NOT_GRADED else _TONES[graded["rank"]]
    )


def _place(record: Record) -> str:
    return "{x:.0f},\xa0{y:.0f}".format(**record["position"])


def _deviation(deviation: Record) -> str:
    status = deviation["status"]
    return f"{abs(deviation['excess_k']):.1f} K {status}" if status in (HOTTER, COLDER) else status


METHODS = MODELS | {"otsu": "Otsu's threshold"}
_SCORES = {"f1": "F1", "iou": "IoU", "precision": "Precision", "recall": "Recall"}
_WORST_FRAMES = 6


def training_headlines(results: Record) -> dict[str, str]:
    """The key figures of `pcb train`."""
    figures = {f"{METHODS[key]}, test F1": f"{s['f1']:.3f}" for key, s in results["scores"].items()}
    return figures | {
        f"{METHODS[key]}, class accuracy": f"{s['accuracy']:.0%}"
        for key, s in results["class_scores"].items()
    }


def add_test_scores(
    page: Page, results: Record, test: Sequence[LabelledFrame], predicted: Sequence[np.ndarray]
) -> None:
    """The scores of a training, and its worst `test` frames with the masks that it `predicted`."""
    rows = [
        [METHODS[key], *(number(s[name], ".3f") for name in _SCORES)] for key, s in results["scores"].items()
    ]
    page.table(
        ["Method", *_SCORES.values()], rows, "Over the pixels of the test frames, which training never saw"
    )
    if scores := results["class_scores"].get("trained"):
        rows = [
            [class_name(kind), *counts] for kind, counts in zip(CLASSES, scores["confusion"], strict=True)
        ]
        page.table(
            ["True class", *map(class_name, CLASSES)],
            rows,
            "Confusion matrix of the test frames, with a column for each predicted class",
        )
    page.heading("The worst test frames")
    images = results["images"]
    short, frames = shortener([image["file"] for image in images]), []
    for index in np.argsort([image["f1"] for image in images])[:_WORST_FRAMES]:
        title = f"{short(images[index]['file'])}: F1 {images[index]['f1']:.3f}"
        frames.append((title, test[index].temperature, test[index].mask, predicted[index]))
    add_outlines(page, frames, "The ground truth in green, and the trained model's mask in blue.")


def add_outlines(
    page: Page, frames: Sequence[tuple[str, np.ndarray, np.ndarray, np.ndarray | None]], caption: str
) -> None:
    """Frames two to a figure, each given as (title, °C, ground-truth mask, predicted mask or None)."""
    for first in range(0, len(frames), 2):
        figure, pair = _pair()
        for axes, (title, temperature, truth, predicted) in zip(pair, frames[first:], strict=False):
            _show(axes, temperature, "°C")
            _outline(axes, truth, TRUTH)
            if predicted is not None:
                _outline(axes, predicted, OUTLINE)
            axes.set_title(title, parse_math=False, fontsize=9)
        pair[1].set_visible(first + 1 < len(frames))
        page.figure(figure, caption)


OUTLINE, TRUTH = "#00E5FF", "#7CFC00"
MOST_CURVES = len(plots.COLOURS)
_MOST_LABELS = 20


def board_figure(inspection: Inspection) -> Figure:
    """The frame with its outlines and isotherms, beside the radial profile of each of its hottest spots."""
    figure, (left, right) = _pair()
    temperature = inspection.thermogram.temperature
    _show(left, temperature, "°C")
    _outline(left, inspection.mask | inspection.faint_mask, OUTLINE)
    for index, spot in enumerate(inspection.hotspots[:MOST_CURVES], 1):
        rows, columns = _around(spot, temperature.shape)
        near = np.ma.masked_invalid(temperature[np.ix_(rows, columns)])
        if spot.rise_k > 0.01:
            levels = spot.peak_c - spot.rise_k * (1 - np.array(LEVELS))
            left.contour(columns, rows, near, levels, colors="white", linewidths=0.5, alpha=0.7)
        right.plot(*radial_profile(temperature, spot), color=plots.COLOURS[index - 1], label=f"Spot {index}")
    for index, spot in enumerate(inspection.hotspots[:_MOST_LABELS], 1):
        _label(left, str(index), spot.row, spot.column, temperature.shape)
    if inspection.hotspots:
        right.set(xlabel="Distance from the spot's centre (pixels)", ylabel="Azimuthal mean (°C)")
        right.legend(frameon=False, fontsize=8)
    else:
        right.hist(temperature[np.isfinite(temperature)], 60, color=plots.COLOURS[1])
        right.set(xlabel="Temperature (°C)", ylabel="Pixels")
    right.set_position((0.65, 0.15, 0.33, 0.8))
    right.spines[["top", "right"]].set_visible(False)
    right.grid(alpha=0.25)
    return figure


def radial_profile(temperature: np.ndarray, spot: HotSpot) -> tuple[np.ndarray, np.ndarray]:
    """The mean radius (pixels) and temperature (°C) of one-pixel rings about the spot's box centre."""
    (rows, columns), (top, left, bottom, right) = _around(spot, temperature.shape), spot.box
    radii = np.hypot(rows[:, None] - (top + bottom - 1) / 2, columns - (left + right - 1) / 2)
    near = temperature[np.ix_(rows, columns)]
    known = np.isfinite(near) & (radii <= max(near.shape) / 2)
    rings = radii[known].astype(int)
    counts = np.bincount(rings)
    radius, mean = (np.bincount(rings, of[known])[counts > 0] / counts[counts > 0] for of in (radii, near))
    return radius, mean


def difference_figure(inspection: Inspection) -> Figure:
    """The aligned frame of the good board, and the inspected frame minus that."""
    comparison, temperature = inspection.comparison, inspection.thermogram.temperature
    assert comparison and comparison.expected is not None
    figure, (left, right) = _pair()
    _show(left, comparison.expected, "Good board, at this ambient (°C)", limits=full_range(temperature))
    excess = temperature - comparison.expected
    most = max(float(np.nanmax(np.abs(excess))), 5)
    _show(right, excess, "Excess over the good board (K)", "RdBu_r", (-most, most))
    _outline(right, inspection.mask, "black")
    for letter, part in zip(letters(len(comparison.parts)), comparison.parts, strict=True):
        right.plot(part.column, part.row, "v" if part.status == COLDER else "^", color="black", markersize=3)
        _label(right, letter, part.row, part.column, temperature.shape)
    return figure


def letters(count: int) -> list[str]:
    return [chr(ord("A") + index) for index in range(count)]


def heating_figure(tracks: Sequence[Record]) -> Figure:
    """Each track's peak temperature against time."""
    key = "frames" if tracks[0]["times_s"] is None else "times_s"
    moments = np.unique(np.concatenate([track[key] for track in tracks]))
    series = {}
    for track in tracks:
        peaks = series[f"Track {track['track']}"] = np.full(len(moments), np.nan)
        peaks[np.searchsorted(moments, track[key])] = track["peaks_c"]
    return plots.curves(
        plots.PlotAxis("Frame" if key == "frames" else "Time (s)", moments), "Peak (°C)", series
    )


def _pair() -> tuple[Figure, tuple[Axes, Axes]]:
    figure = Figure(figsize=(10, 3.5), dpi=110)
    return figure, (figure.add_axes((0.04, 0.08, 0.38, 0.84)), figure.add_axes((0.54, 0.08, 0.38, 0.84)))


def _show(
    axes: Axes,
    values: np.ndarray,
    label: str,
    colours: str = "inferno",
    limits: tuple[float, float] | None = None,
) -> None:
    low, high = limits or full_range(values)
    axes.set_facecolor("#BBBBBB")
    picture = axes.imshow(values, colours, vmin=low, vmax=high)
    axes.autoscale(False)
    axes.tick_params(labelsize=8)
    axes.figure.colorbar(picture, cax=axes.inset_axes((1.02, 0, 0.035, 1)), label=label)


def _outline(axes: Axes, mask: np.ndarray, colour: str) -> None:
    if mask.any():
        rows, columns = (np.arange(-1, side + 1) for side in mask.shape)
        axes.contour(columns, rows, np.pad(mask, 1), [0.5], colors=colour, linewidths=1.1)


def _label(axes: Axes, text: str, row: int, column: int, shape: tuple[int, ...]) -> None:
    x, y = min(column + 0.02 * shape[1], 0.95 * shape[1]), max(row - 0.02 * shape[0], 0.06 * shape[0])
    axes.text(x, y, text, fontsize=8, bbox={"facecolor": "white", "alpha": 0.85, "pad": 1, "linewidth": 0})


def _around(spot: HotSpot, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the spot's box, and as much again on each side."""
    top, left, bottom, right = spot.box
    margin = max(bottom - top, right - left, 4)
    rows = np.arange(max(top - margin, 0), min(bottom + margin, shape[0]))
    return rows, np.arange(max(left - margin, 0), min(right + margin, shape[1]))
