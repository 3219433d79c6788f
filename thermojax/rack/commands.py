"""`thermojax rack classify`, `train` and `simulate`. Each imports only what it needs, to start quickly."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from thermojax import workflow
from thermojax.errors import InputError, check_count, existing_folder
from thermojax.files.atomic import PathLike
from thermojax.progress import Progress, silent
from thermojax.rack.data.folder import LABELS, LAYOUT, PREDICTIONS, RackFolder, Sources, entry, open_folder
from thermojax.rack.layout import DEFAULT

if TYPE_CHECKING:
    from thermojax.rack.classification import Outcome

_DEMONSTRATION_FRAMES, _DEMONSTRATION_SHOWN = 10, 7
_MOST_SIMULATED, _MOST_FRAMES = 100_000, 100


def classify_folder(
    folder: PathLike | None = None,
    out: PathLike | None = None,
    *,
    model: PathLike | None = None,
    weights: PathLike | None = None,
    sources: Sources | None = None,
    progress: Progress = silent,
) -> "Outcome":
    """Classify the state and fault of each device in a folder of frames and telemetry.

    A bad frame is listed in the result's `failures`, and under `images` with its `error`.

    Args:
        folder: A rack's folder, or images for a model of class folders. With None, a simulated rack.
        out: The folder for predictions.csv, results.json and report.html. With None nothing is written.
        model: What `train_folder` wrote, of either kind. By default, the shipped model.
        weights: The ImageNet weights of a frozen backbone, for a model of class folders.
        sources: Files that lie elsewhere, and how to read the inputs.
        progress: Is told what is being done, and the finished fraction.
    """
    from thermojax.learning.model_file import model_path

    sources, file = sources or Sources(), None if model is None else model_path(model)
    if file and _is_image_classifier(file):
        from thermojax.rack.class_folders import classify_images

        if folder is None:
            raise InputError(f"{file}: is a model of images; give the folder of images to classify")
        return classify_images(existing_folder(folder), out, file, weights, sources.reading, progress)
    if weights is not None:
        raise InputError("--weights is for a model that was trained on class folders")
    if folder is not None:
        return _classify(open_folder(folder, sources, out), str(folder), out, file, progress)
    if sources != Sources():
        raise InputError("give the folder that these options are for")
    with tempfile.TemporaryDirectory() as scratch:
        simulate_folder(scratch, _DEMONSTRATION_FRAMES * len(DEFAULT.devices), frames=_DEMONSTRATION_FRAMES)
        opened = open_folder(scratch)
        assert opened.recording
        # By an episode's end every device has a fault, so it is shown up to where some are still sound.
        early = replace(opened.recording, files=opened.recording.files[:_DEMONSTRATION_SHOWN])
        return _classify(
            replace(opened, recording=early), "A simulated rack, as a demonstration", out, file, progress
        )


def _is_image_classifier(file: Path) -> bool:
    from thermojax.files import hdf5
    from thermojax.rack.model import KIND

    if (kind := hdf5.kind_in(file)) in (None, KIND):
        return False
    from thermojax.learning import transfer

    return kind == transfer.KIND


def _classify(
    folder: RackFolder, name: str, out: PathLike | None, file: Path | None, progress: Progress
) -> "Outcome":
    from thermojax.rack.classification import classify_part, summarise_states
    from thermojax.rack.model import Fusion

    model, zoned = Fusion.load(file), folder.telemetry and folder.telemetry.zoned
    return workflow.run_batch(
        "rack classify",
        folder.parts(),
        out,
        lambda part, _: classify_part(model, folder, part, progress),
        partial(summarise_states, folder, name, str(file or "shipped")),
        settings=(folder.rack, folder.recording, folder.power, folder.rivals, zoned, file),
        claims=[PREDICTIONS],
        threads=1,  # the steps are too small to leave the interpreter free for another thread
        doing="Classifying part",
        progress=progress,
    )


def train_folder(
    folder: PathLike,
    out: PathLike,
    *,
    start: PathLike | None = None,
    backbone: str | None = None,
    weights: PathLike | None = None,
    fine_tune: bool = False,
    epochs: int | None = None,
    seed: int = 0,
    sources: Sources | None = None,
    progress: Progress = silent,
) -> "Outcome":
    """Train a model on a labelled folder, and score it on a held-out test set.

    An interrupted call continues from its checkpoint if it is repeated.

    Args:
        folder: A rack with labels.csv, which fine-tunes the fusion model, or a folder of images for each
            class, which trains a classifier on a backbone.
        out: The folder for model.h5, results.json and report.html.
        start: The fusion model to fine-tune. By default, the shipped one.
        backbone: For class folders, the ImageNet network. By default, resnet18.
        weights: The backbone's weights, in place of a download.
        fine_tune: Whether the whole backbone is trained, and not only its head.
        epochs: The most passes over the training set. By default, 20.
        seed: The random seed of the split and the training.
        sources: Files that lie elsewhere, and how to read the inputs.
        progress: Is told what is being done, and the finished fraction.
    """
    path, sources = existing_folder(folder), sources or Sources()
    check_count("epochs", epochs, 1)
    if labels := entry(path, LABELS):
        if backbone or weights or fine_tune:
            raise InputError(
                f"{path}: has {LABELS}; --backbone, --weights and --fine-tune are for class folders"
            )
        from thermojax.rack.training import train_fusion

        return train_fusion(str(folder), labels, out, start, epochs, seed, sources, progress)
    if sources.layout or entry(path, LAYOUT):
        raise InputError(f"{path}: has no {LABELS}, with the columns id and state, to learn from")
    if start is not None:
        raise InputError(f"{path}: class folders start from --backbone, not from --model")
    from thermojax.rack.class_folders import train_images

    options = {"backbone": backbone, "weights": weights, "fine_tune": fine_tune, "epochs": epochs}
    return train_images(path, out, options | {"seed": seed}, sources.reading, progress)


def simulate_folder(
    out: PathLike, count: int = 900, *, seed: int = 0, frames: int = 1, progress: Progress = silent
) -> "workflow.Result":
    """Write a simulated rack and its ground truth, as the folder that the other commands read.

    The result reads as the mapping that results.json holds.

    Args:
        out: The folder. An earlier simulation there is replaced; other rack data is refused.
        count: The number of labelled observations, each one device in one frame.
        seed: The set's random seed.
        frames: The frames of each episode, five minutes apart. Faults only worsen, so with several, a
            frame's place in its episode hints at its labels.
        progress: Is told what is being done, and the finished fraction.
    """
    from thermojax.rack.simulated_set import OUTPUTS, SHOWN, SimulatedRackSet

    check_count("count", count, 1, _MOST_SIMULATED)
    check_count("seed", seed, 0)
    check_count("frames", frames, 1, _MOST_FRAMES)
    racks = SimulatedRackSet(count, seed, frames)
    return workflow.run_simulation(
        "rack simulate",
        racks.episodes,
        seed,
        out,
        racks.episode,
        racks.save,
        racks.summarise,
        settings=(count, frames),
        shown=range(SHOWN),
        claims=OUTPUTS,
        progress=progress,
    )
