"""The nearest colour of a palette, for every pixel."""

import numpy as np

# JPEG's luma and chroma. Chroma counts half, since JPEG keeps it at half the resolution and more coarsely.
_AXES = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32)
_AXES[1:] *= 0.5
_CHUNK = 1024  # colours whose distances fit in the cache


def luma_chroma(rgb: np.ndarray) -> np.ndarray:
    """Colours in the space where their distances are measured. The first axis is brightness, 0 to 255."""
    return (np.asarray(rgb, np.float32).reshape(-1, 3) @ _AXES.T).reshape(np.shape(rgb))


def match(rgb: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For uint8 pixels, the index of the nearest colour of `table`, and the distance to it."""
    packed = rgb[..., 0].astype(np.uint32) << 16 | rgb[..., 1].astype(np.uint32) << 8 | rgb[..., 2]
    ordered = np.sort(packed, axis=None)  # each distinct colour is matched once
    distinct = ordered[np.r_[True, ordered[1:] != ordered[:-1]]]
    points = luma_chroma(np.stack([distinct >> 16, distinct >> 8 & 255, distinct & 255], axis=1))
    targets = luma_chroma(table)
    # |p - t|² less |p|², as one product
    left = np.c_[points, np.ones(len(points), np.float32)]
    right = np.r_[-2 * targets.T, (targets**2).sum(axis=1)[None]]
    nearest = np.concatenate([(left[i : i + _CHUNK] @ right).argmin(1) for i in range(0, len(left), _CHUNK)])
    distance = np.linalg.norm(points - targets[nearest], axis=1)
    slots = np.empty(1 << 24, np.uint32)  # only the pages that are written take memory
    slots[distinct] = np.arange(len(distinct))
    slot = slots.take(packed)
    return nearest.take(slot), distance.take(slot)
