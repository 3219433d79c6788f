"""What the detector looks at: a camera file's temperatures, or else a plain picture's colours."""

from pathlib import Path

import numpy as np

from thermojax.errors import InputError
from thermojax.imaging.pictures.loading import load_picture
from thermojax.imaging.workflows.options import Reading

_ONLY_COLOURS = "To estimate temperatures from its colours"  # any other refusal is of a damaged file


def read_image(file: Path, reading: Reading) -> np.ndarray:
    """float32 °C, or uint8 RGB. A recording gives its first frame, unless `reading` chooses another."""
    try:
        _, frame = next(reading.frames(file)[1])
    except InputError as error:
        if _ONLY_COLOURS not in str(error):
            raise
        return load_picture(file, str(file))
    if not np.isfinite(frame.temperature).any():
        raise InputError(f"{file}: no pixel has a temperature")
    return np.asarray(frame.temperature, np.float32)
