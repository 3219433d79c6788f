"""One module for each kind of camera file.

A module has `recognise(path, head) -> bool`, where `head` is the start of the file, and
`frames(path, options) -> Sequence[Thermogram]`.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from thermojax.imaging.thermogram import Thermogram


class Options(NamedTuple):
    """What the user says of a file that does not say it itself.

    A stored number v stands for the temperature v * scale + offset, in `unit`. `range` is the °C at the two
    ends of a picture's scale bar; `bar`, `bar_palette` and `bar_scale` are `invert`'s bar, palette and scale.
    `band` is the number, from 1, or the name of the band with the temperatures. `ocr` is `invert`'s too.
    """

    scale: float | None = None
    offset: float | None = None
    unit: str | None = None
    range: tuple[float, float] | None = None
    bar: Sequence[int] | None = None
    bar_palette: str | None = None
    bar_scale: Literal["radiance", "linear"] | None = None
    band: int | str | None = None
    ocr: bool = True


def cut_note(whole: int) -> str:
    """For each frame of a recording that stops within a frame."""
    return f"The recording is cut short: frame {whole} is incomplete, so it ends with frame {whole - 1}."


class Frames(Sequence[Thermogram]):
    """The frames of a recording. Each is loaded when asked for, and none is kept."""

    def __init__(self, load: Callable[[Any], Thermogram], keys: Sequence[Any]) -> None:
        self._load, self._keys = load, keys

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, index: Any) -> Any:
        keys = self._keys[index]
        return Frames(self._load, keys) if isinstance(index, slice) else self._load(keys)

    def __iter__(self) -> Iterator[Thermogram]:
        return map(self._load, self._keys)

    def __repr__(self) -> str:
        return f"<{len(self)} frames>"
