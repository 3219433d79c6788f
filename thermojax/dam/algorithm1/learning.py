"""The threshold and bias that best segment synthetic and real labelled pictures together."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import distance_transform_edt

from thermojax.conduction.solution import Solver
from thermojax.dam.algorithm1.priors import UNTRAINED, Tuning, Wall, surface_curves
from thermojax.dam.algorithm1.steps import GLOBAL_ABOVE, SOUND_BELOW, classify, measurements, outline
from thermojax.dam.scores import iou
from thermojax.dam.walls import When
from thermojax.errors import InputError
from thermojax.imaging.thermogram import Thermogram

Labelled = tuple[Thermogram, When, ArrayLike]

LEVELS = 201  # candidates for step 4's level; every fourth is one for step 6's floor too
TIE = 1e-3  # scores this close to the best are as good


class _Example(NamedTuple):
    thermogram: Thermogram
    truth: np.ndarray
    sound: float
    contrast: float


def learn(
    synthetic: Iterable[Labelled],
    real: Iterable[Labelled] = (),
    case: Wall = None,
    *,
    real_case: Wall = None,
    solver: Solver | None = None,
    depth: float = UNTRAINED.depth,
    thickness: float = UNTRAINED.thickness,
    synthetic_worth: float = 5,
) -> Tuning:
    """The tuning with the best weighted IoU on two lists of (thermogram, time, mask).

    `case` is the sound wall, and `real_case` that of the real pictures if it differs. However many synthetic
    pictures there are, together they weigh at most as much as `synthetic_worth` real ones. Within each list,
    the sound pictures together weigh as much as those with hollowing. `depth` and `thickness` are those of
    the reference void, in m.
    """
    if not 0 < synthetic_worth < np.inf:
        raise InputError(f"synthetic_worth must be positive, not {synthetic_worth}")
    reference = Tuning(depth=depth, thickness=thickness)
    simulated = _examples("synthetic", list(synthetic), case, solver, reference)
    measured = _examples("real", list(real), case if real_case is None else real_case, solver, reference)
    examples = simulated + measured
    labels = [example.truth[example.thermogram.valid] for example in examples]
    if not any(label.any() for label in labels) or all(label.all() for label in labels):
        raise InputError(
            "the masks must mark some hollowing and leave some sound wall, or nothing is learned"
        )

    weights = _weights(simulated, min(len(simulated), synthetic_worth)) + _weights(measured, len(measured))
    levels = _candidates(examples)
    floors = levels[::4]
    score = sum(
        weight * _scores(example, levels, floors) for weight, example in zip(weights, examples, strict=True)
    ) / sum(weights)
    score = np.where(floors <= levels[:, None], score, -np.inf)  # the bias is never negative
    row, column = _middle_of_best(score)
    # level = threshold + bias, and floor = threshold - 2 bias
    bias = float(levels[row] - floors[column]) / 3
    return replace(reference, threshold=float(levels[row]) - bias, bias=bias)


def _examples(
    name: str, pictures: list[Labelled], case: Wall, solver: Solver | None, reference: Tuning
) -> list[_Example]:
    for index, picture in enumerate(pictures):
        if not isinstance(picture, tuple | list) or len(picture) != 3:
            raise InputError(f"{name}[{index}] must be (thermogram, time, mask)")
        thermogram, _, mask = picture
        if not measurements(thermogram).size:
            raise InputError(f"{name}[{index}]: {thermogram.name} has no valid pixel")
        if np.shape(mask) != thermogram.shape:
            raise InputError(f"{name}[{index}]: the mask has shape {np.shape(mask)}, not {thermogram.shape}")
    curves = surface_curves(case, [when for _, when, _ in pictures], solver, reference)
    examples = []
    for index, ((thermogram, when, mask), (sound, contrast)) in enumerate(zip(pictures, curves, strict=True)):
        if not reference.prior(sound, contrast).is_usable:
            raise InputError(
                f"{name}[{index}]: at {when} the reference void's contrast is {contrast:.2f} K, too little "
                "for Algorithm 1; leave this picture out"
            )
        examples.append(_Example(thermogram, np.asarray(mask, bool), sound, contrast))
    return examples


def _weights(examples: list[_Example], total: float) -> list[float]:
    """Surveys bring hundreds of sound pictures for each hollow one, and would teach "always sound"."""
    hollow = [bool(example.truth.any()) for example in examples]
    sizes = {kind: hollow.count(kind) for kind in set(hollow)}
    return [total / len(sizes) / sizes[kind] for kind in hollow]


def _candidates(examples: list[_Example]) -> np.ndarray:
    """Shares of the contrast, from where every picture is global to where every one is sound."""
    ends = [
        (np.quantile(measurements(thermogram), [SOUND_BELOW, GLOBAL_ABOVE]) - sound) / contrast
        for thermogram, _, sound, contrast in examples
    ]
    return np.linspace(np.min(ends) - 0.05, np.max(ends) + 0.05, LEVELS)


def _scores(example: _Example, levels: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """IoU[level, floor]. The verdict depends on the level alone, and the outline on the floor alone."""
    thermogram, truth, sound, contrast = example
    values, valid = measurements(thermogram), thermogram.valid
    truth = truth[valid]
    verdicts = [classify(values, sound + level * contrast) for level in levels]
    # Floors outside the picture's range all act alike, so each is tried once.
    distinct, which = np.unique(
        np.clip(sound + floors * contrast, values.min(), values.max()), return_inverse=True
    )
    by_verdict = {
        "sound": np.full(len(floors), iou(np.zeros_like(truth), truth)),
        "global": np.full(len(floors), iou(np.ones_like(truth), truth)),
        "local": np.array([iou(outline(thermogram, floor)[valid], truth) for floor in distinct])[which],
    }
    return np.array([by_verdict[verdict] for verdict in verdicts])


def _middle_of_best(score: np.ndarray) -> tuple[int, int]:
    """Few pictures leave a plateau of equal scores; its middle has the most room for unseen ones."""

    def middle(scores: np.ndarray) -> int:
        return int(np.argmax(distance_transform_edt(np.pad(scores >= scores.max() - TIE, 1)))) - 1

    row = middle(score.max(axis=1))
    return row, middle(score[row])
