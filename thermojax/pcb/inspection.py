"""From a frame, or a stream of them, to hot spots and classes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from thermojax.errors import InputError
from thermojax.imaging.thermogram import Thermogram
from thermojax.pcb.comparison import TOLERANCE, Comparison, compare
from thermojax.pcb.hot_spots import HotSpot, classify
from thermojax.pcb.models import Models

Frame: TypeAlias = Thermogram | ArrayLike

_LEAST_SIDE = 8  # pixels
_AHEAD = 2  # frames whose network runs while an earlier frame's hot spots are measured


@dataclass(frozen=True, eq=False)
class Inspection:
    """The hot spots of one frame.

    `mask` has the frame's shape, `hotspots` come hottest first, and `kind` is the whole frame's class.
    """

    thermogram: Thermogram
    mask: np.ndarray = field(repr=False)
    hotspots: tuple[HotSpot, ...]
    kind: str
    confidence: float
    probabilities: dict[str, float]
    comparison: Comparison | None = None

    def against(self, reference: Frame, tolerance: float = TOLERANCE) -> "Inspection":
        """This inspection, with its `comparison` to the frame of a known-good board."""
        frames = self.thermogram.temperature, as_thermogram(reference).temperature
        return replace(self, comparison=compare(*frames, self.mask, self.hotspots, tolerance))


def inspect(frame: Frame, *, models: Models | None = None, reference: Frame | None = None) -> Inspection:
    """Find and classify the hot spots of a thermogram, or of an array [row, column] in °C."""
    found = _begin(frame, models or Models.load())()
    return found if reference is None else found.against(reference)


def inspect_stream(frames: Iterable[Frame], *, models: Models | None = None) -> Iterator[Inspection]:
    """`inspect` of each frame, in order. The next few are read meanwhile, and no more are held.

    If a frame is bad, those before it are still given.
    """
    ahead = deque[Callable[[], Inspection]]()
    for finish in _begun(frames, models or Models.load()):
        ahead.append(finish)
        if len(ahead) > _AHEAD:
            yield ahead.popleft()()
    while ahead:
        yield ahead.popleft()()


def _begun(frames: Iterable[Frame], models: Models) -> Iterator[Callable[[], Inspection]]:
    """A bad frame fails in its turn."""
    try:
        for frame in frames:
            # Copied, since a camera's driver may fill the same array again.
            yield _begin(frame if isinstance(frame, Thermogram) else np.array(frame), models)
    except InputError as error:
        yield partial(_fail, error)


def _fail(error: InputError) -> NoReturn:
    raise error


def _begin(frame: Frame, models: Models) -> Callable[[], Inspection]:
    """Sets the network going, on JAX's own threads. Calling the result does the rest."""
    thermogram = as_thermogram(frame)
    masked = models.segmenter.begin_mask(thermogram.temperature)

    def finish() -> Inspection:
        mask = masked()
        verdict = classify(thermogram.temperature, mask, models.classifier)
        spots = tuple(verdict.hotspots)
        return Inspection(thermogram, mask, spots, verdict.kind, verdict.confidence, verdict.probabilities)

    return finish


def as_thermogram(frame: Frame) -> Thermogram:
    """Refuses what holds no temperature, which would otherwise pass for a sound board."""
    if not isinstance(frame, Thermogram):
        if (values := np.asarray(frame)).dtype.kind not in "iuf":
            raise InputError(
                f"a frame is a Thermogram or a matrix of °C, not {type(frame).__name__} of {values.dtype}"
            )
        frame = Thermogram(values)
    if min(frame.shape) < _LEAST_SIDE:
        rows, columns = frame.shape
        raise InputError(
            f"{frame.name}: {columns} x {rows} pixels is too small; each side needs {_LEAST_SIDE}"
        )
    if not frame.valid.any():
        raise InputError(f"{frame.name}: no pixel has a measured temperature")
    return frame
