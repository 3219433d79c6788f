"""How the shipped classifier is made: `python -m thermojax.pcb.classifier.recipe OUT.h5`."""

import sys
from collections.abc import Iterable
from dataclasses import asdict, replace

import numpy as np
from scipy import ndimage
from sklearn.model_selection import StratifiedGroupKFold

from thermojax.pcb.boards import Board, simulate_board
from thermojax.pcb.boards.shapes import Grid, log_uniform
from thermojax.pcb.boards.textbook import draw_textbook
from thermojax.pcb.classifier.features import features_of, frame_features
from thermojax.pcb.classifier.model import Classifier, Settings, fit
from thermojax.pcb.kinds import ASYMMETRIC, CLASSES, UNIFORM
from thermojax.pcb.measuring import measure_spots

SEEDS = range(3_000_000, 3_004_000)
SKEW_SEEDS = range(3_100_000, 3_100_600)
# Two levels each of width, dropout and learning rate, in an L4 array.
CANDIDATES = (
    Settings((128, 64), 0.2, 1e-2),
    Settings((128, 64), 0.1, 3e-3),
    Settings((64, 32), 0.2, 3e-3),
    Settings((64, 32), 0.1, 1e-2),
)


def examples(seeds: Iterable[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The features, class and seed of each hot spot on these boards, and of each board that has none."""
    rows = []
    for seed in seeds:
        board = simulate_board(seed)
        regions, described = measure_spots(
            board.temperature, _imperfect(board, np.random.default_rng([seed, 1]))
        )
        if not board.spots:
            rows.append((features_of(described[0], board.mask.shape), UNIFORM, seed))
        for region, descriptors in zip(regions, described, strict=False):
            top, left, bottom, right = region.box
            held = [spot for spot in board.spots if top <= spot.row < bottom and left <= spot.column < right]
            if len(held) == 1:
                rows.append((features_of(descriptors, board.mask.shape), held[0].kind, seed))
    features, kinds, groups = map(np.array, zip(*rows, strict=True))
    return features, kinds, groups


def mild_skews(seeds: Iterable[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Smooth bumps with shorter tails than the simulator's, which would otherwise pass for round ones."""
    frame, rows = Grid((120, 160)), []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        rise = draw_textbook(rng, ASYMMETRIC, frame, log_uniform(rng, 5, 100), (1.7, 2.6)).rise()
        mask = rise > (rise.max() + np.median(rise)) / 2
        rows.append((frame_features(25 + rng.normal(rise, 0.05), mask), ASYMMETRIC, seed))
    features, kinds, groups = map(np.array, zip(*rows, strict=True))
    return features, kinds, groups


def _imperfect(board: Board, rng: np.random.Generator) -> np.ndarray:
    """Half of the masks grow, shrink or shift by a pixel or so, as a network's do."""
    if not board.spots or rng.random() < 0.5:
        return board.mask
    soft = ndimage.uniform_filter(board.mask.astype(np.float32), rng.integers(2, 5, 2))
    mask = soft > rng.uniform(0.2, 0.8)
    for spot in board.spots:
        mask[spot.row, spot.column] = True
    return mask


def cross_validate(
    features: np.ndarray, kinds: np.ndarray, groups: np.ndarray, settings: Settings, folds: int = 5
) -> dict[str, float]:
    """The mean loss and accuracy on held-out folds; the spots of one board stay in one fold."""
    labels, chances = np.array([CLASSES.index(kind) for kind in kinds]), np.empty((len(kinds), len(CLASSES)))
    splits = list(StratifiedGroupKFold(folds).split(features, labels, groups))
    for kept, held in splits:
        chances[held] = fit(features[kept], kinds[kept].tolist(), settings).probabilities(features[held])
    loss = -np.log(chances[np.arange(len(labels)), labels] + 1e-12).mean()
    return {"loss": float(loss), "accuracy": float((chances.argmax(1) == labels).mean())}


def make() -> Classifier:
    """Train on every example with the candidate whose cross-validated loss is lowest."""
    features, kinds, groups = map(np.concatenate, zip(examples(SEEDS), mild_skews(SKEW_SEEDS), strict=True))
    scores = {each: cross_validate(features, kinds, groups, each) for each in CANDIDATES}
    classifier = fit(features, kinds.tolist(), min(scores, key=lambda each: scores[each]["loss"]))
    table = [asdict(each) | score for each, score in scores.items()]
    return replace(
        classifier, about=classifier.about | {"data": "simulated boards", "cross_validation": table}
    )


if __name__ == "__main__":
    make().save(sys.argv[1])
