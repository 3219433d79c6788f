"""Rotated IoU beside shapely, and the speed of suppression and RoIAlign. Boxes are random, in float32."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

from benchmarks.measure import Row, best_of, cold_and_warm, has_peer, timed
from thermojax.imaging.boxes import iou, nms, pyramid_roi_align

FIELDS = {"dense": 100, "medium": 1000, "sparse": 2000, "nearly empty": 10_000}  # pixels across
STRIDES = (4, 8, 16, 32)


def scattered(count: int, field: float, seed: int) -> np.ndarray:
    low, high = [0, 0, 10, 10, -np.pi], [field, field, 60, 60, np.pi]
    return np.random.default_rng(seed).uniform(low, high, (count, 5)).astype(np.float32)


def overlap_rows(count: int, with_peer: bool) -> Iterator[Row]:
    for name, field in FIELDS.items():
        a, b = scattered(count, field, 0), scattered(count, field, 1)
        found, figures = cold_and_warm(partial(iou, a, b), 20)
        task = f"IoU, {count} x {count}, {name}"
        figures["overlapping_pairs"] = int(np.count_nonzero(found))
        if with_peer:
            from benchmarks.peers import shapely_boxes

            seconds = []
            for predicate in ("intersects", None):
                peer = partial(shapely_boxes.iou, a.astype(float), b.astype(float), predicate)
                truth, once = timed(peer)
                seconds.append(once if once > 1 else best_of(peer))
            yield Row(task, "shapely with STRtree", {"warm_s": min(seconds)})
            figures |= {"error": float(abs(found - truth).max())}
        yield Row(task, "thermojax", figures)


def detector_rows(count: int) -> Iterator[Row]:
    rng, boxes = np.random.default_rng(2), scattered(2 * count, 512, 0)
    suppress = partial(nms, boxes, rng.random(len(boxes), np.float32), 0.7, count)
    yield Row(f"NMS, {len(boxes)} boxes to {count}", "thermojax", cold_and_warm(suppress)[1])

    maps = [jax.device_put(rng.random((512 // s, 512 // s, 256), np.float32)) for s in STRIDES]
    boxes, levels = boxes[: count // 2], rng.integers(0, len(STRIDES), count // 2)
    gradient = jax.jit(jax.grad(lambda maps, *where: (pyramid_roi_align(maps, STRIDES, *where) ** 2).sum()))
    figures = cold_and_warm(partial(pyramid_roi_align, maps, STRIDES, boxes, levels))[1]
    figures["gradient_s"] = best_of(partial(gradient, maps, boxes, levels))
    yield Row(f"RoIAlign, {len(boxes)} boxes, 256 channels", "thermojax", figures)


def run(quick: bool) -> list[Row]:
    count = 200 if quick else 1000
    return [*overlap_rows(count, not quick and has_peer("shapely")), *detector_rows(count)]
