"""The default method: a U-Net segments the hot spots of a frame, and a perceptron classifies them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.imaging.thermogram import Thermogram
from thermojax.learning.model_file import MODEL, model_path
from thermojax.pcb.classifier import Classifier, classify
from thermojax.pcb.comparison import TOLERANCE, Comparison, compare
from thermojax.pcb.descriptors import HotSpot
from thermojax.pcb.parts import find_parts
from thermojax.pcb.scene import SmallBoard, small_board, unlike_a_board
from thermojax.pcb.segmentation import Segmenter

CLASSIFIER = "classifier.h5"


class Models(NamedTuple):
    """The two networks that an inspection uses.

    Attributes:
        segmenter: The U-Net that marks the hot spots.
        classifier: The perceptron that classifies each.
    """

    segmenter: Segmenter
    classifier: Classifier

    @classmethod
    def load(cls, path: PathLike | None = None) -> "Models":
        """The shipped models, or those of a training if `path` is its folder or the model.h5 in it.

        Without a classifier.h5 beside the segmenter, the shipped classifier is used.
        """
        if path is None:
            return _shipped()
        file = model_path(path)
        beside = file.with_name(CLASSIFIER)
        return cls(Segmenter.load(file), Classifier.load(beside if beside.exists() else None))

    def save(self, folder: PathLike) -> None:
        """Write model.h5 and classifier.h5 into `folder`."""
        self.segmenter.save(Path(folder, MODEL))
        self.classifier.save(Path(folder, CLASSIFIER))


@cache
def _shipped() -> Models:
    return Models(Segmenter.load(), Classifier.load())


Frame: TypeAlias = Thermogram | ArrayLike

_LEAST_SIDE = 8  # pixels
_AHEAD = 2  # frames whose network runs while an earlier frame's hot spots are measured


@dataclass(frozen=True, eq=False)
class Inspection:
    """The hot spots and the class of one frame.

    Attributes:
        thermogram: The frame.
        mask: True at the pixels of a hot spot, in the frame's shape.
        hotspots: The hot spots, hottest first.
        kind: The frame's class: that of its hottest spot, or uniform heating if there is none.
        confidence: The probability of that class, 0 to 1.
        probabilities: The probability of each of `CLASSES`.
        comparison: How it differs from a known-good board, if one was given.
        faint_mask: True at the pixels of the hot spots that are `faint`, which `mask` leaves out.
        board: The window and level of a small board that was told from the bench around it, if any.
    """

    thermogram: Thermogram
    mask: np.ndarray = field(repr=False)
    hotspots: tuple[HotSpot, ...]
    kind: str
    confidence: float
    probabilities: dict[str, float]
    comparison: Comparison | None = None
    faint_mask: np.ndarray = field(repr=False, kw_only=True)
    board: SmallBoard | None = field(default=None, kw_only=True)

    @cached_property
    def unlike(self) -> str | None:
        """Why the frame is not seen to be of a powered board, or None if it is."""
        return unlike_a_board(self.thermogram.temperature, self.board, self.kind, self.confidence)

    def against(self, reference: Frame, tolerance: float = TOLERANCE) -> "Inspection":
        """A copy of this inspection with its `comparison` to a known-good board.

        Args:
            reference: A frame of the good board under the same load: a `Thermogram`, or an array in °C.
            tolerance: The least difference that counts, K.
        """
        frames = self.thermogram.temperature, as_thermogram(reference).temperature
        return replace(
            self, comparison=compare(*frames, self.mask | self.faint_mask, self.hotspots, tolerance)
        )


def inspect(frame: Frame, *, models: Models | None = None, reference: Frame | None = None) -> Inspection:
    """Find and classify the hot spots of one frame.

    The method is that of the circuit-board paper (docs/papers.md).

    Args:
        frame: A `Thermogram`, or an array [row, column] in °C.
        models: By default, the shipped ones.
        reference: A frame of a known-good board under the same load, to compare it with.
    """
    found = _begin(frame, models or Models.load())()
    return found if reference is None else found.against(reference)


def inspect_stream(frames: Iterable[Frame], *, models: Models | None = None) -> Iterator[Inspection]:
    """Inspect each frame of a stream in order, reading only a few ahead.

    If a frame is bad, those before it are still yielded before `InputError` is raised.

    Args:
        frames: Each a `Thermogram`, or an array [row, column] in °C.
        models: By default, the shipped ones.
    """
    ahead = deque[Callable[[], Inspection]]()
    for finish in _begin_each(frames, models or Models.load()):
        ahead.append(finish)
        if len(ahead) > _AHEAD:
            yield ahead.popleft()()
    while ahead:
        yield ahead.popleft()()


def _begin_each(frames: Iterable[Frame], models: Models) -> Iterator[Callable[[], Inspection]]:
    """Start each frame's inspection. A bad frame's error is deferred until its result is asked for."""
    try:
        for frame in frames:
            # Copied, since a camera's driver may fill the same array again.
            yield _begin(frame if isinstance(frame, Thermogram) else np.array(frame), models)
    except InputError as error:
        yield partial(_fail, error)


def _fail(error: InputError) -> NoReturn:
    raise error


def _begin(frame: Frame, models: Models) -> Callable[[], Inspection]:
    """Start the U-Net asynchronously. Calling the result waits for it and classifies the hot spots."""
    thermogram = as_thermogram(frame)
    temperature = thermogram.temperature
    if board := small_board(temperature):  # or the whole of it would be a hot spot on the bench
        temperature = np.maximum(temperature, board.level)
    masked = models.segmenter.begin_mask(temperature)

    def finish() -> Inspection:
        parts = find_parts(temperature, masked())
        verdict = classify(temperature, parts.mask, models.classifier)
        faint = classify(temperature, parts.faint, models.classifier).hotspots if parts.faint.any() else ()
        spots = [
            replace(spot, rise_k=parts.rises[spot.row, spot.column], faint=spot in faint)
            for spot in sorted((*verdict.hotspots, *faint), key=lambda spot: -spot.peak_c)
        ]
        if spots:  # a glow that fills the frame is the hottest part's own
            spots[0] = replace(spots[0], rise_k=max(spots[0].rise_k, spots[0].descriptors["delta_t"]))
        classed = verdict.kind, verdict.confidence, verdict.probabilities
        return Inspection(thermogram, parts.mask, tuple(spots), *classed, faint_mask=parts.faint, board=board)

    return finish


def as_thermogram(frame: Frame) -> Thermogram:
    """The frame as a `Thermogram`. One without measurements is refused, or it would seem a sound board."""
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
