"""How the files of a batch are read, and the settings that replace their own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from thermojax import imaging
from thermojax.files.atomic import PathLike
from thermojax.imaging.formats import Options
from thermojax.imaging.reading import frame_number
from thermojax.imaging.thermogram import Settings, Thermogram


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The options of `read`, then those of `correct`. What is None stays as the file has it."""

    frame: int | None = None
    range: tuple[float, float] | None = None
    bar: tuple[int, int, int, int] | None = None
    bar_palette: str | None = None
    bar_scale: str | None = None
    scale: float | None = None
    offset: float | None = None
    unit: str | None = None
    emissivity: float | None = None
    distance: float | None = None
    reflected: float | None = None
    air: float | None = None
    humidity: float | None = None
    window_temperature: float | None = None
    window_transmission: float | None = None

    def frames(self, path: PathLike) -> tuple[int, Iterator[tuple[int, Thermogram]]]:
        """How many frames the file has, and the chosen ones with their numbers, read one at a time."""
        options = {name: getattr(self, name) for name in Options._fields}
        changes = {name: value for name in Settings._fields if (value := getattr(self, name)) is not None}
        frames = imaging.frames(path, **options)
        chosen = range(len(frames)) if self.frame is None else [frame_number(path, self.frame, len(frames))]
        read = ((n, frames[n]) for n in chosen)
        return len(frames), (
            (n, imaging.correct(frame, **changes) if changes else frame) for n, frame in read
        )

    def one(self, path: PathLike, frame: int | None = None) -> Thermogram:
        """The file's `frame`, or else the chosen one, or else its first."""
        return next((self if frame is None else replace(self, frame=frame)).frames(path)[1])[1]
