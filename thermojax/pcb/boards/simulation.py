"""A seed gives a board, its thermogram and the truth about it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from thermojax.errors import ComputationError, check_choice
from thermojax.imaging.camera import frame_shape, generator
from thermojax.pcb.boards.layout import Layout, draw_layout
from thermojax.pcb.boards.shapes import Grid, log_uniform
from thermojax.pcb.boards.textbook import Textbook, draw_textbook
from thermojax.pcb.boards.truth import Spot, find_truth
from thermojax.pcb.kinds import CLASSES, UNIFORM

SIZES = ((120, 160), (192, 256), (240, 320), (256, 256), (288, 384), (480, 640))
"""The frame sizes that are drawn from, as (rows, columns)."""
SIDES = (48, 2048)
TEXTBOOK_SHARE = 0.2
_SIZE_SHARES = (0.3, 0.15, 0.2, 0.1, 0.1, 0.15)


@dataclass(frozen=True)
class Board:
    """A simulated frame of a board, with its true mask and hot spots."""

    temperature: np.ndarray  # float32 °C, as the camera sees it
    mask: np.ndarray  # bool
    kind: str  # that of the hottest spot
    spots: tuple[Spot, ...]  # hottest first
    ambient_c: float
    textbook: bool  # smooth bumps on a bare background, with no plate behind them


@dataclass(frozen=True)
class Heating:
    """The frames of a simulated board as it warms."""

    times: np.ndarray  # s since the power came on
    temperature: np.ndarray  # float32 °C [time, row, column]
    board: Board  # the state it settles at


@dataclass(frozen=True)
class _Camera:
    ambient: float
    blur: float  # px
    noise: float  # K
    stripes: np.ndarray  # K, each column's fixed offset

    def clean(self, rise: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(rise.astype(np.float32), self.blur, truncate=3) + self.ambient

    def noisy(self, rng: np.random.Generator, clean: np.ndarray) -> np.ndarray:
        return clean + self.noise * rng.standard_normal(clean.shape, np.float32) + self.stripes


def simulate_board(seed: int, *, kind: str | None = None, size: tuple[int, int] | None = None) -> Board:
    """A board in its steady state. The class and the frame's (rows, columns) are drawn unless given."""
    return _draw(generator(seed), kind, size, TEXTBOOK_SHARE)[0]


def simulate_heating(
    seed: int, times: ArrayLike, *, kind: str | None = None, size: tuple[int, int] | None = None
) -> Heating:
    """A board that is at the air's temperature until it is switched on at t = 0, seen at `times` (s)."""
    rng, times = generator(seed), np.asarray(times)
    board, scene, camera = _draw(rng, kind, size, 0)
    assert isinstance(scene, Layout)
    frames = [camera.noisy(rng, camera.clean(rise)) for rise in scene.rises(times)]
    return Heating(times.astype(float), np.stack(frames), board)


def _draw(
    rng: np.random.Generator, kind: str | None, size: tuple[int, int] | None, textbook_share: float
) -> tuple[Board, Layout | Textbook, _Camera]:
    drawn_kind, drawn_size = CLASSES[rng.integers(4)], SIZES[rng.choice(len(SIZES), p=_SIZE_SHARES)]
    kind, size = drawn_kind if kind is None else kind, drawn_size if size is None else size
    check_choice("kind", kind, CLASSES)
    frame, textbook = Grid(frame_shape(size, SIDES)), bool(rng.random() < textbook_share)
    noise = log_uniform(rng, 0.02, 0.3 if textbook else 0.15) * (not textbook or rng.random() < 0.85)
    stripes = noise * rng.uniform(0, 0.5) * rng.standard_normal(frame.shape[1], np.float32)
    camera = _Camera(rng.uniform(15, 35), rng.uniform(0.5, 1.0 + frame.scale / 640), noise, stripes)
    for _ in range(100):  # some draws have spots that merge or fade
        rise = log_uniform(rng, 5, 100)
        scene = draw_textbook(rng, kind, frame, rise) if textbook else draw_layout(rng, kind, frame, rise)
        clean = camera.clean(scene.rise())
        truth = find_truth(clean, camera.ambient + scene.warmth, scene.causes)
        if truth and (truth[1][0].kind if truth[1] else UNIFORM) == kind:
            seen = camera.noisy(rng, clean)
            return Board(seen, truth[0], kind, tuple(truth[1]), camera.ambient, textbook), scene, camera
    raise ComputationError(f"no board of the kind {kind} fits a frame of {size}")
