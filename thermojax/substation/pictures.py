"""What the detector looks at: a camera file's temperatures, or else a plain picture's colours."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.imaging.formats.picture import OnlyColoursError
from thermojax.imaging.pictures.loading import load_picture
from thermojax.imaging.workflows.batch import find_files
from thermojax.imaging.workflows.options import Reading
from thermojax.substation.scenes.folder import TRUTH_TABLE


def find_images(given: Sequence[Path], skip: PathLike | None = None) -> list[Path]:
    """As `find_files`, less the table that `simulate` leaves among its scenes."""
    if not (files := [file for file in find_files(given, skip) if file.name != TRUTH_TABLE]):
        raise InputError(f"{given[0]}: there is only the table {TRUTH_TABLE}, and no image")
    return files


def read_image(file: Path, reading: Reading) -> np.ndarray:
    """float32 °C, or uint8 RGB. A recording gives its first frame, unless `reading` chooses another."""
    try:
        frame = reading.one(file)
    except OnlyColoursError:
        return load_picture(file, str(file))
    if not np.isfinite(frame.temperature).any():
        raise InputError(f"{file}: no pixel has a temperature")
    return np.asarray(frame.temperature, np.float32)
