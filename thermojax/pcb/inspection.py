"""From a frame, or a stream of them, to hot spots and classes."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from thermojax.errors import InputError
from thermojax.imaging.thermogram import Thermogram
from thermojax.pcb.comparison import TOLERANCE, Comparison, compare
from thermojax.pcb.hot_spots import HotSpot, classify
from thermojax.pcb.models import Models

Frame: TypeAlias = Thermogram | ArrayLike

_THREADS = 2  # one frame's descriptors beside the next one's network; more would wait for the interpreter
_LEAST_SIDE = 8  # pixels
_AHEAD = 4  # frames read before their turn


@dataclass(frozen=True, eq=False)
class Inspection:
    """`mask` has the frame's shape, `hotspots` come hottest first, and `kind` is the whole frame's class."""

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
    thermogram, models = as_thermogram(frame), models or Models.load()
    mask = models.segmenter.mask(thermogram.temperature)
    verdict = classify(thermogram.temperature, mask, models.classifier)
    spots = tuple(verdict.hotspots)
    found = Inspection(thermogram, mask, spots, verdict.kind, verdict.confidence, verdict.probabilities)
    return found if reference is None else found.against(reference)


def inspect_stream(frames: Iterable[Frame], *, models: Models | None = None) -> Iterator[Inspection]:
    """`inspect` of each frame, in order. The next few are read meanwhile, and no more are held.

    If a frame is bad, those before it are still given.
    """
    pool, ahead = ThreadPoolExecutor(_THREADS), deque[Future[Inspection]]()
    try:
        for job in _submitted(pool, frames, models or Models.load()):
            ahead.append(job)
            while ahead and (len(ahead) > _AHEAD or ahead[0].done()):
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _submitted(
    pool: ThreadPoolExecutor, frames: Iterable[Frame], models: Models
) -> Iterator[Future[Inspection]]:
    """A frame that cannot be read fails in its turn."""
    try:
        for frame in frames:
            # Copied, since a camera's driver may fill the same array again.
            own = frame if isinstance(frame, Thermogram) else np.array(frame)
            yield pool.submit(inspect, own, models=models)
    except InputError as error:
        failed = Future[Inspection]()
        failed.set_exception(error)
        yield failed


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
