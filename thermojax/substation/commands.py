"""The `thermojax substation` commands as Python calls. Only those that use the detector import JAX."""

import glob
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from thermojax import imaging, workflow
from thermojax.errors import InputError, check_choice, check_count
from thermojax.files.atomic import PathLike
from thermojax.files.tables import write_table
from thermojax.imaging.boxes.label_formats import CLASS_LIST, listed_classes
from thermojax.imaging.boxes.labels import Labels, known_format, write_labels
from thermojax.imaging.folders import Inputs, distinct_stems
from thermojax.imaging.reading import Reading
from thermojax.imaging.thermogram import Thermogram
from thermojax.progress import Progress, silent
from thermojax.substation import data, report
from thermojax.substation.data import DIAGNOSED, PARTS, TRUTH_TABLE
from thermojax.substation.model import (
    FALSE_ALARMS,
    NormalModel,
    check_method,
    check_rate,
    gather,
    learn_normal,
    urgency,
)
from thermojax.substation.phases import compare_parts
from thermojax.substation.profiles import AxialProfile
from thermojax.substation.sheds import CANDIDATE_CONFIDENCE
from thermojax.substation.simulate.scene import Scene, simulate_scene
from thermojax.workflow.batch import MOST_SCENES, Batch, Done, run_batch, run_simulation
from thermojax.workflow.result import Record, Result, failure_message

if TYPE_CHECKING:
    from thermojax.substation.detection.dataset import LabelledImage
    from thermojax.substation.detection.model import Detector

_FIRST_SEED = 2**40  # far above the seeds of the scenes that the shipped detector was trained on
_SHOWN = 6  # scenes of each kind, or test images, in a report
_DEMO_NORMAL, _DEMO_FAULTY, _DEMO_SOUND = 60, 3, 3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PartDetections(Result):
    """The result of `detect_files`, with each image's boxes, classes and scores in `labels`."""

    labels: dict[Path, Labels]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DetectorTraining(Result):
    """The result of `train_files`, with the trained `detector`."""

    detector: "Detector"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NormalTraining(Result):
    """The result of `learn_files`, with the fitted `model`."""

    model: NormalModel


def simulate_folder(
    out: PathLike,
    count: int = 100,
    seed: int = 0,
    defects: float = 0.0,
    progress: Progress | None = None,
    *,
    size: tuple[int, int] | None = None,
) -> Result:
    """Write simulated thermograms, their DOTA label files and their ground truth into a folder.

    Args:
        out: The folder for scene_0000.tiff (°C), labels/scene_0000.txt and so on, and truth.csv.
        count: The number of scenes.
        seed: The random seed. Sets with different seeds have no scene in common.
        defects: The fraction of scenes that have a defect, rounded to the nearest scene.
        progress: Is told what is being done, and the finished fraction.
        size: (rows, columns) in pixels, by default (256, 320).

    Returns:
        The result, which reads as the mapping in results.json.
    """
    check_count("count", count, 1, MOST_SCENES)
    check_count("seed", seed, 0)
    if not 0 <= defects <= 1:
        raise InputError(f"defects must be a fraction from 0 to 1, not {defects}")
    faulty = np.random.default_rng(seed).permutation(count) < int(count * defects + 0.5)
    first = _FIRST_SEED + seed * MOST_SCENES

    def make(number: int) -> Scene:
        return simulate_scene(first + number, defect=bool(faulty[number]), size=size)

    def save(scene: Scene, number: int, folder: Path) -> Record:
        stem = f"scene_{number:04}"
        imaging.write(Thermogram(scene.temperature), folder / f"{stem}.tiff")
        write_labels(folder / f"labels/{stem}.txt", scene.labels, scene.temperature.shape)
        return {"file": f"{stem}.tiff", "seed": first + number} | scene.record()

    def summarise(batch: Batch) -> Result:
        results = {"seed": seed, "images": batch.records}
        return Result(
            report.TITLE,
            report.set_headlines(results),
            results,
            subtitle=f"Seed {seed}",
            sections=lambda page: report.add_scenes(page, results, list(batch.shown())),
            files={TRUTH_TABLE: lambda path: write_table(path, data.truth_columns(batch.records))},
        )

    return run_simulation(
        "substation simulate",
        count,
        seed,
        out,
        make,
        save,
        summarise,
        settings=(defects, size),
        shown=[n for kind in (True, False) for n in np.flatnonzero(faulty == kind)[:_SHOWN].tolist()],
        claims=[TRUTH_TABLE, "scene_*[0-9].tiff", "labels/scene_*[0-9].txt"],
        progress=progress,
    )


def detect_files(
    inputs: Inputs,
    out: PathLike | None = None,
    *,
    model: PathLike | None = None,
    threshold: float = 0.5,
    format: str = "dota",
    reading: Reading | None = None,
    pictures: int = 12,
    progress: Progress = silent,
) -> PartDetections:
    """Find the parts in files and folders, and write a label file for each, results.json and report.html.

    A bad image is listed in `failures`. If there is no good one, `InputError` is raised.

    Args:
        inputs: Camera files or plain pictures, or folders of them.
        out: The folder for the results, in which no edited label file is replaced. None writes nothing.
        model: What `train_files` wrote. By default, the shipped detector.
        threshold: The least confidence score of a part, above 0 and below 1.
        format: Of the label files: "dota", "yolo" or "labelme".
        reading: How to read the files.
        pictures: The most images that the report draws.
        progress: Is told what is being done, and the finished fraction.
    """
    from thermojax.report.plots import spread
    from thermojax.substation.detection.model import Detector, worker_threads

    format = known_format(format)
    if not 0 < threshold < 1:
        raise InputError(f"threshold must be a score above 0 and below 1, not {threshold}")
    check_count("pictures", pictures, 0)
    files, chosen = data.find_images(inputs, reading, skip=out)
    stems = dict(zip(files, distinct_stems([*files, Path("results.json"), Path(CLASS_LIST)]), strict=False))
    ranks = {str(files[index]): len(files) - index for index in spread(len(files), pictures)}  # in file order
    progress("Loading the detector", None)
    detector = Detector.load(model)

    def process(file: Path, folder: Path | None) -> Done:
        found = detector.detect(image := data.read_image(file, chosen), threshold)
        entry = data.detection_record(file, image, found)
        if folder and out is not None:
            entry["labels"] = name = stems[file] + (".json" if format == "labelme" else ".txt")
            data.write_detections(folder / name, Path(out), file, found, image, format, detector.classes)
        return Done(
            [entry, found.boxes, found.names, found.scores], report.BoxedImage(stems[file], image, found)
        )

    def summarise(batch: Batch) -> PartDetections:
        labels = [Labels(boxes, tuple(names), scores) for _, boxes, names, scores in batch.records]
        counts = Counter(name for found in labels for name in found.names)
        results: Record = {
            "model": str(model or "shipped"),
            "trained_on": str(detector.about.get("trained_on", "data that its file does not name")),
            "threshold": threshold,
            "counts": {name: counts[name] for name in detector.classes},
            "images": [record[0] for record in batch.records],
        }
        return PartDetections(
            **report.of_detection(results, lambda: [view for _, view in batch.shown()]),
            labels=dict(zip(batch.items, labels, strict=True)),
        )

    # YOLO's class numbers follow the list that is already in `out`.
    numbering = out is not None and format == "yolo" and listed_classes(Path(out, "any"))
    return run_batch(
        "substation detect",
        files,
        out,
        process,
        summarise,
        settings=(chosen, detector, threshold, format, numbering),
        pictures=pictures,
        rank=lambda record: ranks.get(record[0]["file"], 0),
        # Both suffixes, since an image's labels in another format would be outdated.
        claims=[glob.escape(stem) + suffix for stem in stems.values() for suffix in (".txt", ".json")],
        threads=worker_threads(),
        doing="Finding parts in",
        progress=progress,
    )


def train_files(
    inputs: Inputs,
    labels: PathLike,
    out: PathLike,
    *,
    configuration: str | None = None,
    weights: PathLike | None = None,
    start: PathLike | None = None,
    group_by: str | None = None,
    epochs: int | None = None,
    seed: int = 0,
    reading: Reading | None = None,
    progress: Progress = silent,
) -> DetectorTraining:
    """Fine-tune a detector or train a new one, and score it on held-out images.

    An interrupted call continues if it is repeated.

    Args:
        inputs: Camera files or plain pictures, or folders of them.
        labels: The folder of their label files.
        out: The folder for model.h5, results.json and report.html.
        configuration: A name in `CONFIGURATIONS`, to train a new detector.
        weights: The ImageNet weights of that configuration's backbone. By default they are downloaded.
        start: The detector to fine-tune. By default, the shipped one.
        group_by: A regular expression. Images in whose names it finds the same text are held out together.
        epochs: The most passes over the training images. By default, the configuration's number.
        seed: The random seed of the split and the training.
        reading: How to read the files.
        progress: Is told what is being done, and the finished fraction.
    """
    from thermojax.learning.model_file import MODEL, model_path
    from thermojax.substation.detection import dataset, training
    from thermojax.substation.detection.model import Detector

    check_count("epochs", epochs, 1)
    if configuration is not None:
        check_choice("configuration", configuration, training.CONFIGURATIONS)
    if configuration and start is not None:
        raise InputError("give --model or --configuration, not both: a trained model has its own")
    if weights is not None and configuration in (None, "small"):
        raise InputError(
            "--weights are a backbone's, so they need --configuration resnet18, resnet50 or swin_t"
        )
    files, chosen = data.find_images(inputs, reading, skip=out)
    views = dict(zip(map(str, files), dataset.view_names(files, group_by), strict=True))
    initial = None if configuration else Detector.load(start)
    examples, failures = dataset.read_examples(files, labels, chosen, progress)
    examples, classes = dataset.unify_classes(examples, initial.classes if initial else PARTS)
    if not classes:
        raise InputError(f"{labels}: every label file is empty, so there is no part to learn from")
    groups, split = dataset.split_by_view(examples, [views[one.file] for one in examples], seed)

    def fit(
        train: "list[LabelledImage]", validation: "list[LabelledImage]", checkpoint: Path | None
    ) -> tuple[Detector, Record]:
        detector, history = training.fit(
            *dataset.images_and_labels(train),
            validation=dataset.images_and_labels(validation) if validation else None,
            configuration=configuration or "small",
            start=initial,
            weights=weights,
            classes=classes,
            epochs=epochs,
            seed=seed,
            checkpoint=checkpoint,
            progress=progress,
        )
        return detector, history.record()

    def evaluate(detector: Detector, test: "list[LabelledImage]") -> DetectorTraining:
        scores, maps, found = dataset.evaluate(detector, test)
        results = {
            "trained_on": detector.about["trained_on"],
            "classes": classes,
            "scores": scores,
            "images": [{"file": one.file, "map": own} for one, own in zip(test, maps, strict=True)],
        }
        worst = [
            report.BoxedImage(Path(test[i].file).name, test[i].image, found[i], test[i].labels)
            for i in np.argsort(maps)[:_SHOWN]
        ]
        fields = report.of_training(results, len(set(groups)), worst, out)
        return DetectorTraining(**fields, files={MODEL: detector.save}, detector=detector)

    origin = f"new {configuration}" if configuration else str(start or "shipped")
    return workflow.run_training(
        "substation train",
        [(one.file, one) for one in examples],
        split,
        out,
        fit,
        evaluate,
        settings={"start": origin, "group_by": group_by, "epochs": epochs, "seed": seed},
        start=(initial, weights and Path(weights), classes),
        groups=groups,
        few=20,
        failures=failures,
        inputs=[start and model_path(start)],
        progress=progress,
    )


def learn_files(
    inputs: Inputs,
    out: PathLike | None = None,
    *,
    parts: PathLike | None = None,
    detector: PathLike | bool | None = None,
    false_alarms: float = FALSE_ALARMS,
    method: str = "default",
    reading: Reading | None = None,
    progress: Progress = silent,
) -> NormalTraining:
    """Fit a `NormalModel` to files and folders of normal images, and write it to the file `out`.

    A bad image is listed in `failures`. An interrupted call continues if it is repeated.

    Args:
        inputs: Camera files of sound equipment, or folders of them.
        out: The model's file. None writes nothing.
        parts: The folder of the images' label files.
        detector: In place of `parts`, a detector's file, or True for the shipped detector.
        false_alarms: The false-alarm rate: the fraction of normal images that may fail any test.
        method: "default", or "paper" for the two one-class SVMs alone, as published.
        reading: How to read the files.
        progress: Is told what is being done, and the finished fraction.
    """
    check_rate(false_alarms)
    check_method(method)
    if out is not None and Path(out).is_dir():
        raise InputError(f"{out}: is a folder; name the model's file, such as {Path(out, 'normal.h5')}")
    files, chosen, source = _open_images(inputs, parts, detector, reading)
    outputs = [] if out is None else [Path(out).name]

    def process(file: Path, _: Path | None) -> Done:
        frame = data.read_frame(file, chosen)
        return Done([asdict(one) for one in gather(frame, source.find(file, frame), method).profiles])

    def summarise(batch: Batch) -> NormalTraining:
        images = [compare_parts([AxialProfile(**one) for one in record], method) for record in batch.records]
        names = list(map(str, batch.items))
        try:
            model = learn_normal(images, false_alarms=false_alarms, names=names, progress=progress)
        except InputError as error:
            raise InputError(f"{error}\n{failure_message(batch.failures)}".strip()) from error
        model = replace(model, about=model.about | {"parts_from": source.origin})
        return NormalTraining(
            "Learnt from normal images",
            report.model_headlines(model),
            {"model": model.record()},
            notes=report.model_notes(model),
            remarks={"To use it": f"thermojax substation diagnose FILES --model {out}"},
            files=dict.fromkeys(outputs, model.save),
            model=model,
        )

    return run_batch(
        "substation learn-normal",
        files,
        None if out is None else Path(out).parent,
        process,
        summarise,
        settings=(chosen, source.settings, method, outputs),
        claims=map(glob.escape, outputs),
        report=False,
        threads=source.threads,
        progress=progress,
    )


def diagnose_files(
    inputs: Inputs,
    out: PathLike | None = None,
    *,
    model: PathLike | NormalModel | None = None,
    parts: PathLike | None = None,
    detector: PathLike | bool | None = None,
    reading: Reading | None = None,
    pictures: int = 12,
    progress: Progress = silent,
) -> Result:
    """Diagnose files and folders, and write results.json and report.html into `out`.

    A bad image is listed in `failures`. If there is no good one, `InputError` is raised.

    Args:
        inputs: Camera files, or folders of them.
        out: The folder for the results. None writes nothing.
        model: The model of normal equipment, or its file. By default, `NormalModel.assumed()`.
        parts: The folder of the images' label files.
        detector: In place of `parts`, a detector's file, or True for the shipped detector.
        reading: How to read the files.
        pictures: How many of the worst images the report draws.
        progress: Is told what is being done, and the finished fraction.
    """
    model = NormalModel.assumed() if model is None else model
    normal = model if isinstance(model, NormalModel) else NormalModel.load(model)
    files, chosen, source = _open_images(inputs, parts, detector, reading, skip=out)
    notes = [] if normal.about["images"] else [report.ASSUMED_LIMITS]
    if (origin := normal.about.get("parts_from", source.origin)) != source.origin:
        notes.append(
            f"The model's parts came from {origin}, and these from {source.origin}. Its false-alarm rate "
            "holds only for boxes as good as those it was learnt from."
        )

    def process(file: Path, _: Path | None) -> Done:
        frame = data.read_frame(file, chosen)
        return _diagnose(normal, str(file), frame, source.find(file, frame))

    return run_batch(
        "substation diagnose",
        files,
        out,
        process,
        partial(report.of_diagnosis, normal, source.origin, notes, progress),
        settings=(chosen, source.settings, normal),
        pictures=pictures,
        rank=urgency,
        threads=source.threads,
        doing="Diagnosing",
        progress=progress,
    )


def demonstrate(out: PathLike | None = None, *, progress: Progress = silent) -> Result:
    """Learn from simulated normal scenes, and diagnose a few others, each named for its ground truth.

    Args:
        out: The folder for results.json and report.html. None writes nothing.
        progress: Is told what is being done, and the finished fraction.
    """
    normal = []
    for seed in range(_DEMO_NORMAL):
        progress("Simulating normal scenes", seed / _DEMO_NORMAL)
        scene = simulate_scene(seed, defect=False)
        normal.append(gather(scene.temperature, scene.labels))
    model = learn_normal(normal)

    def process(number: int, _: Path | None) -> Done:
        scene = simulate_scene(seed := _DEMO_NORMAL + number, defect=number < _DEMO_FAULTY)
        truth = f"{fault.kind}, {fault.rise_k:.1f} K" if (fault := scene.fault) else "normal"
        name = f"{scene.equipment} {seed} ({truth})".replace("_", " ")
        return _diagnose(model, name, Thermogram(scene.temperature), scene.labels)

    notes = ["A demonstration on simulated scenes. Each one's name gives its ground truth."]
    return run_batch(
        "substation diagnose",
        range(count := _DEMO_FAULTY + _DEMO_SOUND),
        out,
        process,
        partial(report.of_diagnosis, model, "the simulator", notes, progress),
        pictures=count,
        rank=urgency,
        doing="Diagnosing",
        progress=progress,
    )


def _diagnose(model: NormalModel, name: str, frame: Thermogram, labels: Labels) -> Done:
    diagnosis = model.diagnose(frame, labels)
    record: Record = {"file": name} | diagnosis.record()
    record["notes"] += frame.notes
    return Done(record, (frame.temperature, labels, diagnosis))


class _PartSource(NamedTuple):
    """Gives an image's boxes. `origin` is for reports, and `settings` are the label files or the detector."""

    find: Callable[[Path, Thermogram], Labels]
    origin: str
    settings: Any
    threads: int | None = None


def _open_images(
    inputs: Inputs,
    parts: PathLike | None,
    detector: PathLike | bool | None,
    reading: Reading | None,
    skip: PathLike | None = None,
) -> tuple[Sequence[Path], Reading, _PartSource]:
    if (parts is None) == (not detector):
        raise InputError("say where the parts come from: give either --parts DIR or --detector [FILE]")
    files, reading = data.find_images(inputs, reading, skip)
    if parts is None:
        return files, reading, _detector_source(detector)
    read, paths = data.label_reader(parts, files)
    return files, reading, _PartSource(read, "label files", paths)


def _detector_source(path: PathLike | bool | None) -> _PartSource:
    from thermojax.substation.detection.model import Detector, worker_threads

    detector = Detector.load(None if isinstance(path, bool) else path)
    if set(detector.classes) - set(PARTS) or not set(detector.classes) & set(DIAGNOSED):
        raise InputError(
            f"{path}: finds {', '.join(detector.classes)}, but diagnosis needs {' or '.join(DIAGNOSED)} "
            f"and knows only {', '.join(PARTS)}"
        )
    origin = f"a detector trained on {detector.about.get('trained_on', 'unnamed data')}"
    return _PartSource(
        lambda _, frame: detector.detect(frame.temperature, CANDIDATE_CONFIDENCE),
        origin,
        detector,
        worker_threads(),
    )
