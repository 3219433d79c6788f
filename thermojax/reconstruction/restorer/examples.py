"""From pairs to the square crops that the network is trained on."""

import numpy as np

from thermojax.errors import InputError
from thermojax.imaging.pictures.inversion import Reading, read_colours
from thermojax.imaging.pictures.palettes import PALETTES
from thermojax.reconstruction.fields import Pair
from thermojax.reconstruction.restorer.doubts import unseen_variance
from thermojax.reconstruction.restorer.inputs import Inputs

SIDE = 96
# After the network's input, a crop's channels are the truth, 1 where that is known, and the unseen spread.
TRUTH, KNOWN, UNSEEN = -3, -2, -1
_REACH = (-0.3, 1.6)  # shares of the scale: what lies further beyond its ends cannot be guessed


def read_pair(pair: Pair) -> tuple[Reading, np.ndarray]:
    """The inverted picture, and the true temperatures on its pixels."""
    if pair.temperature.shape != pair.picture.shape[:2]:
        raise InputError(
            f"{pair.name}: the picture has {pair.picture.shape[:2]} pixels "
            f"and the temperatures {pair.temperature.shape}"
        )
    try:
        reading = read_colours(pair.picture, pair.limits, pair.name, bar=pair.bar)
    except InputError as refusal:
        reading = _without_bar(pair, refusal)
    rows, columns = reading.thermogram.shape
    return reading, pair.temperature[:rows, :columns]


def _without_bar(pair: Pair, refusal: InputError) -> Reading:
    """The truth shows which of our palettes, if any, the picture is in."""
    for palette in PALETTES:
        try:
            reading = read_colours(pair.picture, pair.limits, pair.name, palette=palette)
        except InputError:
            continue
        if typical_error(reading, pair.temperature, pair.limits) < 0.05:
            return reading
    raise refusal


def typical_error(reading: Reading, truth: np.ndarray, limits: tuple[float, float]) -> float:
    """Inversion's median error, as a share of the scale."""
    errors = np.abs(reading.thermogram.temperature - truth.clip(*limits))[::2, ::2]
    errors = errors[np.isfinite(errors)]
    return float(np.median(errors)) / (limits[1] - limits[0]) if errors.size else np.inf


def crops(
    reading: Reading,
    truth: np.ndarray,
    limits: tuple[float, float],
    count: int,
    rng: np.random.Generator,
    *,
    exact: bool = False,
) -> np.ndarray:
    """float16 [count, SIDE, SIDE, channel]. `exact` says that limits and alignment are free of error."""
    inputs = Inputs(reading, limits)
    share = (truth - limits[0]) / (limits[1] - limits[0])
    known = np.isfinite(share)
    unseen = np.zeros_like(share)
    if not (exact or reading.ours or reading.lossless):
        unseen = np.sqrt(unseen_variance(inputs.plain, limits, camera=reading.bar is not None))
    extra = np.dstack([np.where(known, share, 0).clip(*_REACH), known, unseen])
    # Corners are drawn from beyond the picture and pushed back in, or its rim would seldom be seen.
    room = np.maximum(np.array(known.shape) - SIDE, 0)
    corners = rng.integers(-SIDE // 2, room + SIDE // 2, (count, 2)).clip(0, room)
    padding = [*((0, max(SIDE - side, 0)) for side in known.shape), (0, 0)]
    windows = [np.s_[top : top + SIDE, left : left + SIDE] for top, left in corners]
    parts = [np.dstack([np.pad(inputs[w], padding, "symmetric"), np.pad(extra[w], padding)]) for w in windows]
    return np.stack(parts, dtype=np.float16)
