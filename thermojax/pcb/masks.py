"""Masks as PNG files, and the other files of this job that are not frames."""

from pathlib import Path

import numpy as np
from PIL import Image

from thermojax.errors import InputError
from thermojax.imaging.writing import MASK

TAG, FRAME_TABLE, CLASS_TABLE = ".mask", ".frames.csv", "classes.csv"


def is_frame(file: Path) -> bool:
    name = file.name.casefold()
    return not (f".{name}".endswith((MASK, FRAME_TABLE)) or name == CLASS_TABLE)


def read_mask(path: Path, shape: tuple[int, int]) -> np.ndarray:
    """A hot spot is what is painted on black or on nothing. Soft edges count from half their strength."""
    try:
        with Image.open(path) as image:
            if image.size != shape[::-1]:
                sizes = [f"{width} x {height}" for width, height in (image.size, shape[::-1])]
                raise InputError(f"{path}: the mask has {sizes[0]} pixels, but its thermogram has {sizes[1]}")
            strength = _strength(image)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot be read as a mask: {error}") from error
    # Small values number the spots or their classes, and are no soft edge.
    mask = strength > (strength.max() / 2 if strength.max() >= 64 else 0)
    if mask.mean() > 0.75:
        raise InputError(f"{path}: {mask.mean():.0%} of the mask is marked; paint hot spots white on black")
    return mask


def _strength(image: Image.Image) -> np.ndarray:
    if image.mode[0] in "IF":
        return np.asarray(image)
    colours = np.asarray(image.convert("RGBA"), np.float32)
    brightness, opacity = colours[..., :3].max(axis=-1), colours[..., 3]
    return opacity if opacity.min() == 0 else brightness
