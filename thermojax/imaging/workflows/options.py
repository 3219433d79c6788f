"""How the files of a batch are read, and the settings that replace their own."""

from collections.abc import Iterator
from dataclasses import dataclass

from thermojax import imaging
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.imaging.thermogram import Settings, Thermogram


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The options of `read`, then those of `correct`. What is None stays as the file has it."""

    frame: int | None = None
    range: tuple[float, float] | None = None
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
        options = {name: getattr(self, name) for name in ("range", "scale", "offset", "unit")}
        changes = {name: value for name in Settings._fields if (value := getattr(self, name)) is not None}
        frames = imaging.frames(path, **options)
        if self.frame is not None and not -len(frames) <= self.frame < len(frames):
            raise InputError(f"{path}: has no frame {self.frame}; its frames are 0 to {len(frames) - 1}")
        chosen = range(len(frames)) if self.frame is None else [self.frame]
        read = ((n % len(frames), frames[n]) for n in chosen)
        return len(frames), (
            (n, imaging.correct(frame, **changes) if changes else frame) for n, frame in read
        )
