"""Pictures and fields with or without the margin that `imaging.render` adds."""

import numpy as np

from thermojax.imaging.pictures.margin import split_margin


def frame_of(picture: np.ndarray) -> np.ndarray:
    """The picture less its margin, if it has one."""
    return ours[0] if (ours := split_margin(picture)) else picture


def cropped(values: np.ndarray, frame: tuple[int, ...]) -> np.ndarray:
    return values[: frame[0], : frame[1]]


def padded(values: np.ndarray, picture: tuple[int, ...]) -> np.ndarray:
    """A frame's values on its whole picture, with NaN over the margin."""
    rest = [(0, whole - part) for whole, part in zip(picture[:2], values.shape, strict=True)]
    return np.pad(values, rest, constant_values=np.nan)
