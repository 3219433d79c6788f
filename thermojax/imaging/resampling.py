"""Pictures and fields at another size, and with their gaps closed."""

import numpy as np
from PIL import Image


def resized(
    values: np.ndarray, shape: tuple[int, ...], method: int = Image.Resampling.BILINEAR
) -> np.ndarray:
    """A uint8 picture or a float32 field with `shape`'s rows and columns, averaged to shrink.

    Whatever draws on a NaN is NaN.
    """
    if values.shape[:2] == shape[:2]:
        return values
    return np.asarray(Image.fromarray(values).resize((shape[1], shape[0]), method))


def from_nearest(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A copy of `values[..., row, column]` in which pixels that are not `known` take the nearest that is."""
    from scipy.ndimage import distance_transform_edt

    if known.all():
        return values.copy()
    return values[..., *distance_transform_edt(~known, return_distances=False, return_indices=True)]
