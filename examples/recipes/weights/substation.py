"""Train the shipped detector of substation parts on simulated scenes, beside a frozen ImageNet ResNet-18.

    python examples/recipes/weights/substation.py OUT.h5 --scenes 10000 --epochs 2 --batch 4 --start OLD.h5

That suits a CPU, and continues if it is repeated after an interrupt. OLD.h5 is any file that it made.
Without options it starts anew, trains for much longer, and wants a GPU.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from multiprocessing.pool import Pool

from thermojax.learning.recipes import recipe_parser, workers
from thermojax.progress import Progress
from thermojax.substation.data import PARTS
from thermojax.substation.detection.model import Detector
from thermojax.substation.detection.preprocessing import (
    Augmentation,
    DetectorExample,
    prepare_example,
    stacked,
)
from thermojax.substation.detection.training import CONFIGURATIONS, new_network, record, train
from thermojax.substation.simulate.scene import simulate_scene
from thermojax.substation.simulate.sites import simulate_site

SCENES, EPOCHS, BATCH = 12000, 9, 16
FIRST_SEED = 3_000_000  # those below are left for measuring
SIZES = (*[(256, 320)] * 6, (240, 320), (288, 384), (320, 256), (480, 640), (192, 256), (120, 160))
# Scenes are plentiful, so they need less data augmentation than a user's few images.
SETTINGS = replace(
    CONFIGURATIONS["small"],
    layout=replace(CONFIGURATIONS["small"].layout, side=256, imagenet=True),
    augmentation=Augmentation(
        (0.5, 0, 0), 15, scale=1.3, shift=0.1, contrast=1.8, polarity=0.15, noise=0.015
    ),
    learning_rate=2e-3,
)


def _example(side: int, number: int) -> DetectorExample:
    """Half are varied sites. The rest are scenes of the kind that is diagnosed, half of them at any angle."""
    seed, size = FIRST_SEED + number, SIZES[number // 4 % len(SIZES)]
    if number % 2:
        image, labels = simulate_site(seed, size)
    else:
        scene = simulate_scene(seed, size=size, any_angle=number % 4 == 0)
        image, labels = scene.temperature, scene.labels
    return prepare_example(image, labels, PARTS, side, f"scene {number}")


def examples(pool: Pool, count: int, side: int = SETTINGS.layout.side) -> Iterator[DetectorExample]:
    """The pool starts on them at once."""
    return pool.imap(partial(_example, side), range(count), chunksize=4)


def trained(
    data: DetectorExample,
    epochs: int = EPOCHS,
    batch: int = BATCH,
    progress: Progress | None = None,
    start: Detector | None = None,
    checkpoint: str | None = None,
) -> Detector:
    """From random weights, or at half the rate from those of `start`, which are changed."""
    rate = SETTINGS.learning_rate / (2 if start else 1)
    settings = replace(
        SETTINGS, layout=replace(SETTINGS.layout, side=data.square.shape[1]), batch=batch, learning_rate=rate
    )
    network = start.network if start else new_network(settings, len(PARTS), data, seed=0)
    # A scene has few parts, so half of the proposals are enough to learn from, and a step is faster.
    settings = replace(settings, layout=replace(settings.layout, candidates=512, proposals=128))
    history = train(network, data, settings, epochs, seed=0, checkpoint=checkpoint, progress=progress)
    about = {"trained_on": f"{len(data.square):,} simulated scenes and no real thermogram"}
    losses = [round(float(value), 4) for value in history.training]
    earlier = {"start": start.about} if start else {}
    return Detector(network, PARTS, about | record(settings, data, history, 0) | {"loss": losses} | earlier)


def main() -> None:
    parser = recipe_parser(
        "Train the default detector of substation parts.", scenes=SCENES, epochs=EPOCHS, batch=BATCH
    )
    parser.add_argument("--side", type=int, default=SETTINGS.layout.side, choices=range(64, 1025, 64))
    parser.add_argument("--start", help="a model file that this recipe made, to go on from")
    options = parser.parse_args()
    start = Detector.load(options.start) if options.start else None
    side = start.network.layout.side if start else options.side
    with workers() as pool:
        data = stacked(list(examples(pool, options.scenes, side)))
    detector = trained(
        data, options.epochs, options.batch, start=start, checkpoint=f"{options.out}.checkpoint"
    )
    detector.save(options.out, half=True)


if __name__ == "__main__":
    main()
