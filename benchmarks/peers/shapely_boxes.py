"""Rotated IoU by shapely's vectorised calls, on the pairs that an STRtree finds."""

import numpy as np
import shapely

from thermojax.imaging.boxes import corners


def iou(a: np.ndarray, b: np.ndarray, predicate: str | None = "intersects") -> np.ndarray:
    ours, theirs = shapely.polygons(corners(a)), shapely.polygons(corners(b))
    i, j = shapely.STRtree(theirs).query(ours, predicate)
    shared = shapely.area(shapely.intersection(ours[i], theirs[j]))
    result = np.zeros((len(a), len(b)))
    result[i, j] = shared / (shapely.area(ours)[i] + shapely.area(theirs)[j] - shared)
    return result
