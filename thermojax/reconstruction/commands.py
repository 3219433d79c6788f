"""The commands `reconstruction predict` and `reconstruction train`."""

import heapq
import itertools
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from flax import nnx

from thermojax import imaging, workflow
from thermojax.errors import ComputationError, InputError, check_count
from thermojax.files.atomic import PathLike
from thermojax.imaging.folders import Inputs, distinct_stems
from thermojax.imaging.pictures.curve import EXTREMES
from thermojax.imaging.pictures.inversion import OTHER_LIMITS, NoLimitsError, read_colours
from thermojax.imaging.pictures.palettes import check_range, colours
from thermojax.imaging.pictures.pixels import load_picture
from thermojax.imaging.pictures.text import ROUGH
from thermojax.imaging.reading import Reading
from thermojax.learning.model_file import MODEL, model_path
from thermojax.learning.splits import PARTS, split_scenes
from thermojax.progress import Progress, silent
from thermojax.reconstruction import data, report
from thermojax.reconstruction.fields import (
    Field,
    Model,
    Pair,
    errors,
    inverted,
    mean_errors,
    padded,
    region_statistics,
)
from thermojax.reconstruction.limits import Limits, is_limit_table, listed_limits, recorded_limits
from thermojax.reconstruction.model import training
from thermojax.reconstruction.model.restorer import Restorer, load_model
from thermojax.reconstruction.report import FieldView
from thermojax.workflow import Batch, Done, Result
from thermojax.workflow.result import Record

if TYPE_CHECKING:
    from thermojax.reconstruction.paper import PaperSettings


def predict_files(
    inputs: Inputs,
    out: PathLike,
    *,
    range: Limits | None = None,
    table: PathLike | None = None,
    model: Model | PathLike | None = None,
    truth: PathLike | None = None,
    reading: Reading | None = None,
    bar: Sequence[int] | None = None,
    palette: str | None = None,
    passes: int | None = None,
    seed: int = 0,
    pictures: int = 6,
    progress: Progress | None = None,
) -> Result:
    """Write STEM.temperature.tiff and STEM.std.tiff for each picture, results.json and report.html.

    The model gets the pixels and the limits of the scale, and nothing else. The ground truth only scores it.

    Args:
        inputs: Pictures, or folders of them.
        out: The folder for the results.
        range: The °C at the ends of the scale, for pictures that `table` does not list. With neither, the
            limits come from a limits.csv in a folder of `inputs`, else from the camera's record, else from
            the numbers printed on the picture.
        table: A CSV file with each picture's limits in °C, in the columns `file`, `low` and `high`.
        model: A model, or its file or folder. By default the shipped one.
        truth: The ground truth: a temperature matrix, or a folder of them with the pictures' stems. By
            default a picture's own radiometric data.
        reading: How to read those matrices, and the pictures' `bar_scale` and `ocr`.
        bar: The scale bar's (left, top, right, bottom) in pixels, if it is not found automatically.
        palette: The palette's name, for pictures with no bar.
        passes: The number of MC dropout passes. By default the model's.
        seed: The random seed of those passes.
        pictures: How many pictures the report draws: those with the largest errors, then the hottest.
        progress: Is told what is being done, and the finished fraction.
    """
    range = None if range is None else check_range(range, "--range")
    if palette is not None:
        colours(palette)
        if bar is not None:
            raise InputError("give --bar or --bar-palette, not both")
    check_count("passes", passes, 2)
    files, beside = data.find_pictures(inputs, out)
    listed = listed_limits(table, beside if range is None else ())
    truths, stems = data.find_truths(files, truth, out), dict(zip(files, distinct_stems(files), strict=True))
    network = load_model(model) if model is None or isinstance(model, str | os.PathLike) else model
    lock = threading.Lock()
    options: Record = {"scale": reading.bar_scale, "ocr": reading.ocr} if reading else {}

    def process(file: Path, folder: Path | None) -> Done:
        picture = load_picture(file, str(file))
        own = data.own_frame(file)
        recorded = recorded_limits(file, own)
        matrix = data.only(file, truths.get(file, []))
        known, notes, warnings = None, [], []
        if truth is not None and not matrix:
            warnings.append(f"{truth} has no matrix of this stem.")
        try:
            if matrix or own:
                checked = data.read_pair(file, matrix, limits=recorded, reading=reading if matrix else None)
                known, notes = checked.pair.temperature, [checked.move] if checked.move else []
        except InputError as error:
            if matrix:  # the user asked for this ground truth
                raise
            warnings.append(f"Not scored: {str(error).removeprefix(f'{file}: ')}")
        limits = listed(file) or range or recorded
        try:
            if isinstance(network, Restorer):
                found = read_colours(picture, limits, str(file), bar=bar, palette=palette, **options)
                limits = found.limits
            limits = (
                limits or read_colours(picture, None, str(file), bar=bar, palette=palette, **options).limits
            )
        except NoLimitsError as error:
            where = f"is not in {table}, and " if table else ""
            raise InputError(
                f"{file}: {where}its limits are not known{error.cause and f': {error.cause}'}. Give the °C "
                "at the ends of its scale with --range LO HI, or a table of file, low and high with --limits"
            ) from None
        if recorded and np.abs(np.subtract(recorded, limits)).max() > max(1, 0.05 * np.ptp(recorded)):
            warnings.append(f"The camera recorded other limits: {recorded[0]:.1f} to {recorded[1]:.1f} °C.")
        if isinstance(network, Restorer):  # it locks only its network, so that pictures are inverted at once
            field = network.restore(found, passes, seed)
        else:
            with lock:  # given the file, a model can name it in its errors; it reads only the pixels
                field = network.predict(file, limits, bar=bar, palette=palette, passes=passes, seed=seed)
        warnings += [note for note in field.notes if note.startswith((OTHER_LIMITS, ROUGH))]
        view = FieldView.of(picture, field, known)
        record = _describe(str(file), limits, view, notes, warnings)
        if folder:
            record["outputs"] = _write_maps(view.field, picture.shape, folder, stems[file])
        return Done(record, view)

    def summarise(batch: Batch) -> Result:
        images = batch.records
        results = {
            "model": "shipped" if model is None else type(model).__name__ if model is network else str(model),
            "scores": _mean_scores(images, "errors"),
            "images": images,
        }
        return Result(
            "Temperatures from pictures",
            report.prediction_headlines(results),
            results,
            subtitle=f"Model: {results['model']}",
            notes=[note for note in images[0]["notes"] if all(note in image["notes"] for image in images)],
            file_notes=[(image["file"], warning) for image in images for warning in image["warnings"]],
            sections=lambda page: report.add_predictions(page, images, batch.shown()),
        )

    tables = [Path(table)] if table else list(filter(is_limit_table, beside))
    return workflow.run_batch(
        "reconstruction predict",
        files,
        out,
        process,
        summarise,
        settings=(tables, truths, network, range, bar, palette, passes, seed, reading, truth is None),
        pictures=pictures,
        rank=_rank,
        inputs=[*itertools.chain(*truths.values())],
        doing="Predicting",
        progress=progress,
    )


def _describe(
    name: str, limits: Limits, view: FieldView, notes: Sequence[str] = (), warnings: Sequence[str] = ()
) -> Record:
    """One picture's entry in results.json."""
    field = view.field
    if not np.isfinite(field.temperature).any():
        if field.beyond is not None and field.beyond.any():
            raise InputError(f"{name}: the whole scene is below its scale, so it shows no temperature")
        raise ComputationError(f"{name}: the model gave no finite temperature")
    reaches = np.nanmax(field.temperature) >= limits[1] - 0.01 * (limits[1] - limits[0])
    if reaches and not any(EXTREMES in note for note in field.notes):
        warnings = [*warnings, "The hottest pixel reaches the top of the scale, and may be far hotter."]
    if field.beyond is not None and np.isnan(field.temperature[field.beyond < 0]).any():
        warnings = [*warnings, "An area is below the scale. It has no temperature, and is in no figure."]
    return {
        "file": name,
        "limits_c": list(limits),
        **region_statistics(field),
        "errors": None if view.truth is None else errors(view.truth, field.temperature, field.std),
        "notes": [*field.notes, *notes],
        "warnings": list(warnings),
    }


def _rank(image: Record) -> tuple[float, float]:
    """The report draws the pictures with the largest errors, then the hottest."""
    return image["errors"]["rmse_k"] if image["errors"] else -1, image["max_c"]


def _mean_scores(images: Sequence[Record], key: str) -> Record | None:
    scored = [image[key] for image in images if image[key]]
    return mean_errors(scored) if scored else None


def _write_maps(field: Field, shape: tuple[int, ...], folder: Path, stem: str) -> list[str]:
    maps = zip(data.OUTPUTS, (field.temperature, field.std, field.source), strict=True)
    named = {stem + ending: values for ending, values in maps if values is not None}
    within = padded(np.zeros_like(field.std) + (0 if field.beyond is None else field.beyond), shape) == 0
    for name, values in named.items():
        imaging.write(imaging.Thermogram(padded(values, shape), within), folder / name)
    return list(named)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ReconstructionTraining(Result):
    """The result of `train_folder`, with the trained `model`."""

    model: Model


def train_folder(
    folder: PathLike,
    out: PathLike,
    *,
    paper: "PaperSettings | None" = None,
    start: PathLike | None = None,
    reading: Reading | None = None,
    table: PathLike | None = None,
    epochs: int | None = None,
    seed: int = 0,
    pictures: int = 3,
    progress: Progress | None = None,
) -> ReconstructionTraining:
    """Train a model on a folder of pairs, and write model.h5, results.json and report.html.

    An interrupted call resumes if it is repeated with the same pairs and settings. The result's `model` is
    the trained model.

    Args:
        folder: Radiometric JPEGs, or pictures with temperature matrices of the same stem.
        out: The folder for the results.
        paper: With these settings the paper's model is trained from scratch. Without, the default model is
            fine-tuned.
        start: The file or folder of the model to fine-tune. By default the shipped one.
        reading: As for `read_pairs`.
        table: As for `read_pairs`.
        epochs: The largest number of epochs. By default 20, or 100 for the paper's model.
        seed: The random seed of the split and the training.
        pictures: How many test pictures the report draws: those with the largest errors.
        progress: Is told what is being done, and the finished fraction.
    """
    check_count("epochs", epochs, 1)
    check_count("pictures", pictures, 0)
    if paper and start is not None:
        raise InputError("the paper's model is trained from scratch, so it takes no model to start from")
    shipped = load_model()
    first = shipped if start is None else load_model(start)
    if not isinstance(first, Restorer):
        raise InputError(f"{start}: holds the paper's model, and only the default model can be fine-tuned")
    found = data.read_pairs(folder, reading=reading, table=table, skip=out, progress=progress)
    found = data.for_training(found, folder, needs_bar=not paper)
    parts = split_scenes([pair.group for pair in found.pairs], seed)[0]
    listing = _listing(found, parts)
    learnt: Record = {}

    def fit(fitted: list[Pair], validation: list[Pair], checkpoint: Path | None) -> tuple[Model, Record]:
        options: Record = {"seed": seed, "checkpoint": checkpoint, "progress": progress}
        options |= {"epochs": epochs} if epochs else {}
        model: Model
        if paper:
            from thermojax.reconstruction.paper import fit

            model, history = fit(fitted, validation, paper, **options)
            learnt["alpha"] = model.alpha
        else:
            model, history = training.fit(fitted, validation, start=first, **options)
        return model, history.record()

    def evaluate(model: Model, test: list[Pair]) -> ReconstructionTraining:
        images: list[Record] = []
        shown: list[tuple[Record, FieldView]] = []
        for image, view in _tested(model, shipped, test, progress or silent):
            images.append(image)
            shown = heapq.nlargest(pictures, [*shown, (image, view)], lambda one: _rank(one[0]))
        keys = {"trained": "errors", "shipped": "shipped", "inversion": "inversion"}
        scores = {method: _mean_scores(images, key) for method, key in keys.items()}
        results = {"folder": str(folder), "scores": scores, "images": images, "pairs": listing}
        return ReconstructionTraining(
            "Training on pairs of picture and temperatures",
            report.training_headlines(scores),
            results | {"settings": learnt},
            subtitle=str(folder),
            notes=_cautions(found, scores),
            remarks={"To use it": f"thermojax reconstruction predict FILES --model {out}"},
            sections=partial(report.add_test, results=results, shown=shown),
            files={MODEL: model.save},
            model=model,
        )

    settings: Record = {"model": "paper" if paper else "default", "epochs": epochs, "seed": seed}
    settings |= asdict(paper) if paper else {"start": "shipped" if start is None else str(start)}
    return workflow.run_training(
        "reconstruction train",
        [(pair.name, pair) for pair in found.pairs],
        [part.tolist() for part in parts],
        out,
        fit,
        evaluate,
        settings=settings,
        start=nnx.state(first.network),
        groups=[pair["group"] for pair in listing],
        failures=found.failures,
        inputs=[model_path(start)] if start else [],
        progress=progress,
    )


def _tested(
    model: Model, shipped: Model, pairs: Sequence[Pair], progress: Progress
) -> Iterator[tuple[Record, FieldView]]:
    """Each pair's record, with the errors of the shipped model and of plain inversion for comparison."""
    for index, pair in enumerate(pairs):
        progress(f"Testing on {Path(pair.name).name}", index / len(pairs))
        field = model.predict(pair.picture, pair.limits, bar=pair.bar)
        view = FieldView.of(pair.picture, field, pair.temperature)
        image = _describe(pair.name, pair.limits, view) | {"shipped": None, "inversion": None}
        with suppress(InputError):  # neither can read a picture without a bar
            before = shipped.predict(pair.picture, pair.limits, bar=pair.bar)
            plain = inverted(pair.picture, pair.limits, bar=pair.bar)
            image["inversion"] = errors(
                pair.temperature, np.where(np.isnan(before.temperature), np.nan, plain)
            )
            image["shipped"] = errors(pair.temperature, before.temperature, before.std)
        yield image, view


def _cautions(found: data.PairFolder, scores: Record) -> list[str]:
    notes = []
    if estimated := sum(one.estimated for one in found.checked):
        notes.append(
            f"The limits of {estimated:,} of the pairs were estimated from their temperatures. Give the "
            "printed ones in a limits.csv or with --range, and the scores will include their rounding."
        )
    for key, name in (("shipped", "The shipped model"), ("inversion", "Plain inversion")):
        other, own = scores[key], scores["trained"]
        if other and other["pictures"] == own["pictures"] and other["rmse_k"] < own["rmse_k"]:
            notes.append(f"{name} is more accurate than the trained model on the test pictures.")
    return notes


def _listing(found: data.PairFolder, parts: Sequence[np.ndarray]) -> list[Record]:
    """Every pair's entry in results.json. Groups are numbered from 1."""
    part_of = {index: name for name, part in zip(PARTS, parts, strict=True) for index in part}
    numbers: dict[str, int] = {}
    return [
        {
            "file": pair.name,
            "part": part_of[index],
            "group": numbers.setdefault(pair.group, len(numbers) + 1),
            "limits_c": list(pair.limits),
            "notes": list(notes),
        }
        for index, (pair, notes, *_) in enumerate(found.checked)
    ]
