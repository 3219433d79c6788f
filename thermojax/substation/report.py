"""The summaries and report sections of each command. Matplotlib is imported only when a page is drawn."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from thermojax.files.atomic import PathLike
from thermojax.imaging.boxes.labels import Labels
from thermojax.progress import Progress
from thermojax.report.page import Badge, Page, Tone, number
from thermojax.report.sections import add_rows, shortener
from thermojax.substation.model import DEFECT, LEAST_IMAGES, VERDICTS, NormalModel, urgency
from thermojax.substation.phases import PROFILES
from thermojax.substation.scores import SVM, TESTS
from thermojax.substation.simulate.scene import Scene
from thermojax.workflow.batch import Batch
from thermojax.workflow.result import Record, Result

TITLE = "Simulated substation scenes"
"""The heading of a simulated folder's report."""
_SIMULATED_ONLY = (
    "The shipped model has seen only simulated scenes, so on real ones expect missed and false parts. Check "
    "the boxes, and fit it to your own images with `thermojax substation train`."
)
ASSUMED_LIMITS = (
    "Without normal images the limits are assumed, and have no stated false-alarm rate. "
    "`thermojax substation learn-normal` fits them to your equipment."
)
"""The note of a diagnosis without a model."""
_PROFILES_CAPTION = (
    "Temperatures in °C. Green is the normal range, at the part's own mean and slope, or at the mean of the "
    "part it is compared with (dashed). Red marks an anomaly. Gaps are masked occlusions."
)
_TONES: dict[str, Tone] = dict(zip(VERDICTS, ("bad", "serious", "warning", "good"), strict=True))
_MOST_NAMED = 10  # defects in the printed summary
_FEW_IMAGES = 100
_OUTLIER = 0.999  # of a limit: the image raised that limit to its own score, or is beyond it


class BoxedImage(NamedTuple):
    title: str
    image: np.ndarray
    labels: Labels
    truth: Labels | None = None  # drawn dashed


def set_headlines(results: Mapping[str, Any]) -> dict[str, str]:
    """The counts that sum up a simulated folder.

    Args:
        results: What `simulate_folder` returned, or the content of its results.json.
    """
    images = results["images"]
    totals = {"Labelled parts": "parts", "With a defect": "defect", "Cut by the frame": "cut"}
    sums = {label: f"{sum(image[key] for image in images):,}" for label, key in totals.items()}
    return {"Scenes": f"{len(images):,}"} | sums


def add_scenes(page: Page, results: Record, shown: Sequence[tuple[Record, Scene]]) -> None:
    from thermojax.substation.figures import scenes_figure

    counts = Counter((image["equipment"], image["defect"]) for image in results["images"])
    names = sorted({name for name, _ in counts})
    rows = [(name.replace("_", " ").capitalize(), counts[name, False], counts[name, True]) for name in names]
    page.table(("Equipment", "Sound", "With a defect"), rows)
    for first in range(0, len(shown), 2):
        pair = {Path(image["file"]).stem: scene for image, scene in shown[first : first + 2]}
        page.figure(scenes_figure(pair), "The ground-truth boxes are outlined, and a defect is ringed.")


def of_detection(results: Record, shown: Callable[[], Sequence[BoxedImage]]) -> dict[str, Any]:
    """The fields of the `Result` of `detect`."""
    images, counts = results["images"], results["counts"]

    def sections(page: Page) -> None:
        rows = [(name.replace("_", " "), count) for name, count in counts.items()]
        page.table(("Class", "Found"), rows, f"With a score of at least {results['threshold']:g}")
        if views := shown():
            page.heading("Boxes" if len(views) == len(images) else f"Boxes in {len(views)} of the images")
            _add_boxes(page, views, list(counts), "The parts that were found.")
        page.heading("Images")
        short = shortener([image["file"] for image in images])
        header = ("File", "Read as", "Parts", "Lowest score")
        add_rows(page, header, [_detection_row(short(image["file"]), image) for image in images])

    by_class = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    return {
        "title": "Parts of substation equipment",
        "headlines": {
            "Images": f"{len(images):,}",
            "Parts": f"{sum(counts.values()):,}",
            "Images with no part": f"{sum(not image['parts'] for image in images):,}",
        },
        "results": results,
        "subtitle": f"Model: {results['model']}. Trained on {results['trained_on']}.",
        "notes": [_SIMULATED_ONLY] * (results["model"] == "shipped"),
        "remarks": {"By class": by_class or "none", "Model trained on": results["trained_on"]},
        "sections": sections,
    }


def _detection_row(name: str, image: Record) -> list[str]:
    counts = Counter(part["class"].replace("_", " ") for part in image["parts"])
    parts = ", ".join(f"{count} {kind}" for kind, count in counts.most_common()) or "none"
    return [name, image["read_as"], parts, number(min((p["score"] for p in image["parts"]), default=None))]


def _add_boxes(page: Page, views: Sequence[BoxedImage], classes: Sequence[str], caption: str) -> None:
    from thermojax.substation.figures import boxes_jpeg

    for first in range(0, len(views), 2):
        page.picture(boxes_jpeg(views[first : first + 2], classes), caption, "image/jpeg")


def of_training(results: Record, groups: int, worst: Sequence[BoxedImage], out: PathLike) -> dict[str, Any]:
    """The fields of the `Result` of `train`."""
    scores, notes = results["scores"]["classes"], []
    if results["scores"]["map"] < 0.5:
        notes.append("The model does poorly on the test images. Give it more epochs, or more views.")
    if untested := [name for name in results["classes"] if name not in scores]:
        notes.append(f"The test images have no {', '.join(untested)}, so there is no score for that.")

    def sections(page: Page) -> None:
        rows = [
            [name.replace("_", " "), s["count"], s["found"], *(number(s[k], ".3f") for k in ("recall", "ap"))]
            for name, s in scores.items()
        ]
        page.table(
            ("Class", "Labelled", "Found", "Recall", "AP@50"),
            rows,
            "On the test images, which training never saw. Found and recall are for scores of 0.5 or more.",
        )
        page.heading("The worst test images")
        _add_boxes(page, worst, results["classes"], "Your labels are dashed, and the model's boxes coloured.")

    remarks = {f"Test, {name}": f"AP {s['ap']:.3f}, recall {s['recall']:.0%}" for name, s in scores.items()}
    remarks["Trained on"] = results["trained_on"]
    remarks["To use it"] = f"thermojax substation detect FILES --model {out}"
    return {
        "title": "Training the part detector",
        "headlines": {"Groups": f"{groups:,}", "Test mAP@50": number(results["scores"]["map"], ".3f")},
        "results": results,
        "subtitle": f"Trained on {results['trained_on']}.",
        "notes": notes,
        "remarks": remarks,
        "sections": sections,
    }


def model_headlines(model: NormalModel) -> dict[str, str]:
    if not (about := model.about)["images"]:
        return {"Normal images": "none", "False alarms": "no stated rate"}
    asked = "set by the SVMs' signs" if model.method == "paper" else f"{100 * about['false_alarms']:g}% asked"
    return {
        "Normal images": f"{about['images']:,}, of which {about['with_phases']:,} have phases to compare",
        "False alarms": f"{asked}; {about['held_out_alarms']:,} of {about['images']:,} held-out images",
    }


def model_notes(model: NormalModel) -> list[str]:
    """Warnings about the images that a model was fitted to."""
    about, notes = model.about, []
    if not about["images"]:
        return [ASSUMED_LIMITS]
    if model.method != "paper" and about["images"] < (needed := round(1 / about["false_alarms"])):
        notes.append(
            f"{about['images']:,} normal images cannot show a false-alarm rate of "
            f"{100 * about['false_alarms']:g}%, which takes {needed:,}. The limits are extrapolated from the "
            f"highest scores; counting alone bounds the expected rate at {1 / (about['images'] + 1):.1%}."
        )
    if about["images"] < _FEW_IMAGES:
        notes.append(
            f"With fewer than {_FEW_IMAGES} normal images the limits are wide, and faint defects are missed."
        )
    if about["with_phases"] < LEAST_IMAGES:
        how = "none, and misses a phase that is warm all over"
        if limit := model.limits.get("phase_mean"):
            how = f"only their means, against an assumed {limit:.1f} K with no stated false-alarm rate"
        notes.append(
            f"Fewer than {LEAST_IMAGES} of the normal images have phases to compare, so this model compares "
            f"{how}."
        )
    outliers = [Path(name).name for name, score in about["least_normal"].items() if score > _OUTLIER]
    if outliers and model.method != "paper":
        notes.append(
            f"Unlike the other normal images: {', '.join(outliers)}. Check their boxes and that they are "
            "sound, since defects among them hide others of their kind."
        )
    return notes


def of_diagnosis(
    model: NormalModel, origin: str, notes: Sequence[str], progress: Progress, batch: Batch
) -> Result:
    """The `Result` of `diagnose`, whose boxes came from `origin`."""
    images = sorted(batch.records, key=urgency, reverse=True)
    counts = Counter(image["verdict"] for image in images)
    verdicts = {name.capitalize(): f"{counts[name]:,}" for name in VERDICTS if counts[name] or name == DEFECT}
    return Result(
        "Voltage-induced heating",
        {"Images": f"{len(images):,}"} | verdicts,
        {"images": batch.records, "failed": 0, "model": model.record(), "parts_from": origin, "notes": notes},
        subtitle=f"Parts from {origin}",
        notes=notes,
        file_notes=[(image["file"], note) for image in images for note in image["notes"]],
        remarks={
            f"Finding {rank}": f"{image['file']}: {_main_finding(image)}"
            for rank, image in enumerate(images[:_MOST_NAMED], 1)
            if image["defect"]
        },
        sections=lambda page: _add_diagnoses(page, images, list(batch.shown()), model, progress),
    )


def _add_diagnoses(
    page: Page, images: list[Record], shown: list[tuple[Record, Any]], model: NormalModel, progress: Progress
) -> None:
    from thermojax.substation.figures import diagnosis_figure

    page.heading("Images, the worst first")
    page.paragraph(
        "A score above 1 is a defect. An incomplete image has no defect in what could be seen, but has a "
        "part that is cut, hidden or too small. In one that is not judged, nothing could be seen well enough."
    )
    short = shortener([image["file"] for image in images])
    rows = [
        (Badge(i["verdict"], _TONES[i["verdict"]]), short(i["file"]), number(i["score"]), _main_finding(i))
        for i in images
    ]
    add_rows(page, ("Verdict", "Image", "Score", "Finding"), rows)
    if len(shown) < len(images):
        page.paragraph(f"The {len(shown):,} worst are drawn below.")
    for index, (image, (temperature, labels, diagnosis)) in enumerate(shown):
        progress(f"Drawing {short(image['file'])}", index / len(shown))
        with page.together():
            page.heading(f"{short(image['file'])}: {image['verdict']}")
            figure = diagnosis_figure(temperature, labels, diagnosis, model.norms.gaussians[PROFILES])
            page.figure(figure, _PROFILES_CAPTION)
            for note in image["notes"]:
                page.note(note, "warning")
        if image["parts"]:
            header = ("Part", "Class", "Phase", "Mean (°C)", "Seen", "Compared with", "Finding")
            add_rows(page, header, [_part_row(part) for part in image["parts"]])
    page.heading("The model")
    page.table(("Fact", "Value"), [("Method", model.method), *model_headlines(model).items()])
    for note in model_notes(model):
        page.note(note)


def _part_row(part: Record) -> tuple[object, ...]:
    remarks = [_describe(finding) for finding in part["findings"][:1]] or ["a hot spot"] * part["defect"]
    remarks += [f"{'incomplete' if part['judged'] else 'not judged'}: {part['cause']}"] * part["incomplete"]
    return (
        *(part["part"], part["class"].replace("_", " "), part["phase"], number(part["mean_c"], "z.1f")),
        *(number(part["seen"], ".0%"), ", ".join(map(str, part["compared_with"])) or None),
        "; ".join(remarks) or "normal",
    )


def _describe(finding: Record) -> str:
    """Such as "a warm band: +1.8 K from 30% to 45% of its length"."""
    test = TESTS[finding["test"]]
    if finding["all_over"]:
        return f"{test.meaning} (part {finding['against']}): {finding['departure_k']:+.1f} K all over"
    where = "{departure_k:+.1f} K from {start:.0%} to {end:.0%} of its length".format(**finding)
    return f"{test.meaning}{'; its clearest band is' if test.statistic == SVM else ':'} {where}"


def _main_finding(image: Record) -> str:
    """The most informative finding, or else why the image is incomplete."""
    for spot in image["hot_spots"][:1]:
        where = "({x:.0f}, {y:.0f}): {peak_c:.1f} °C, {rise_k:+.1f} K".format(**spot)
        return (f"part {spot['part']}, " if spot["part"] else "") + f"a hot spot at {where}"
    found = [(part, finding) for part in image["parts"] for finding in part["findings"][:1]]
    if found:
        part, finding = max(found, key=lambda f: (TESTS[f[1]["test"]].statistic != SVM, f[1]["score"]))
        return f"part {part['part']}, {_describe(finding)}"
    causes = [f"part {part['part']} is {part['cause']}" for part in image["parts"] if part["incomplete"]]
    return "; ".join(causes or image["notes"])
