import jax
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from thermojax.devices import quick_compilation
from thermojax.errors import InputError
from thermojax.imaging.boxes import corners, iou, nms, paired_iou

COUNT = 150
pytestmark = pytest.mark.usefixtures("float32")


def scattered(seed, field=100):
    low, high = [0, 0, 1, 1, -7], [field, field, 60, 60, 7]
    return np.random.default_rng(seed).uniform(low, high, (COUNT, 5)).astype(np.float32)


def by_shapely(a, b):
    """Of pairs, each moved to the origin so that its corners keep their digits."""
    a, b = np.broadcast_arrays(a.astype(float), b.astype(float))
    origin = a * [1, 1, 0, 0, 0]
    p, q = shapely.polygons(corners(a - origin)), shapely.polygons(corners(b - origin))
    shared = shapely.area(shapely.intersection(p, q))
    return shared / np.maximum(shapely.area(p) + shapely.area(q) - shared, 1e-9)


def moved(boxes, along=0, across=0, scale=(1, 1), turn=0):
    x, y, w, h, angle = boxes.astype(float).T
    dx, dy = along * w, across * h
    x, y = x + dx * np.cos(angle) - dy * np.sin(angle), y + dx * np.sin(angle) + dy * np.cos(angle)
    return np.stack([x, y, w * scale[0], h * scale[1], angle + turn], -1).astype(np.float32)


CHANGES = [
    {},
    {"along": 1},
    {"across": 1},
    {"along": 1, "across": 1},
    {"along": 0.3},
    {"along": 0.3, "across": 0.4},
    {"scale": (0.5, 0.5)},
    {"along": 0.25, "scale": (0.5, 1)},
    {"scale": (0, 1)},
    {"scale": (0, 0)},
    *({"turn": turn} for turn in (np.pi / 2, np.pi, np.pi / 4, 1e-7, 1e-5, 1e-3)),
]
KINDS = {
    "ordinary": scattered(0),
    "upright": np.round(scattered(1)) * np.float32([1, 1, 1, 1, 0]),
    "thin": scattered(2) * np.float32([1, 1, 30, 1e-3, 1]),
    "far": scattered(3) + np.float32([1e6, -1e5, 0, 0, 0]),
    "flat": scattered(4) * np.float32([1, 1, 1, 0, 1]),
}


@pytest.mark.filterwarnings("ignore:invalid value encountered in intersection")  # shapely, on no area
@pytest.mark.parametrize("kind", KINDS)
def test_degenerate_pairs_match_shapely_in_float32(kind):
    a = KINDS[kind]
    for change in CHANGES:
        b = moved(a, **change)
        found = np.asarray(iou(a, b))
        assert found.dtype == np.float32
        np.testing.assert_allclose(found.diagonal()[:40], by_shapely(a[:40], b[:40]), atol=1e-6, rtol=0)


@given(st.integers(0, 2**31), st.sampled_from([30, 300, 3000]))
def test_skipping_far_pairs_loses_none(seed, field):
    a, b = scattered(seed, field), scattered(seed + 1, field)
    found = np.asarray(iou(a, b))
    np.testing.assert_allclose(found, paired_iou(b.astype(float), a[:, None].astype(float)), atol=1e-6)
    np.testing.assert_allclose(found[0], by_shapely(a[0], b), atol=1e-6)


def test_gradients_match_differences_and_stay_finite():
    of_pairs = jax.vmap(jax.grad(lambda a, b: iou(a[None], b[None])[0, 0], (0, 1)))
    gradient = jax.jit(of_pairs, compiler_options=quick_compilation())
    for a in KINDS.values():
        assert all(np.isfinite(gradient(a, moved(a, **change))).all() for change in CHANGES)
    a, b = scattered(5, 30).astype(float), scattered(6, 30).astype(float)
    steps = 1e-6 * np.eye(5)[:, None]
    differences = (paired_iou(a + steps, b) - paired_iou(a - steps, b)).T / 2e-6
    np.testing.assert_allclose(gradient(a, b)[0], differences, atol=1e-4)


def test_a_wrong_shape_is_refused():
    with pytest.raises(InputError, match="shapes"):
        iou(np.ones((3, 4)), np.ones((3, 5)))


def greedy(boxes, scores, threshold, classes):
    overlaps, kept = paired_iou(boxes[:, None].astype(float), boxes.astype(float)), []
    for i in np.argsort(-scores, kind="stable"):
        if (
            scores[i] > -np.inf
            and not ((overlaps[i, kept] > threshold) & (classes[kept] == classes[i])).any()
        ):
            kept.append(i)
    return kept


@given(st.integers(0, 2**31), st.sampled_from([0.0, 0.1, 0.3, 0.7]), st.sampled_from([0, 0.05, 1]))
def test_suppression_equals_greedy(seed, threshold, padding):
    rng = np.random.default_rng(seed)
    boxes, classes = scattered(seed), rng.integers(0, 2, COUNT)
    scores = np.where(rng.random(COUNT) < padding, -np.inf, rng.integers(0, 40, COUNT))  # with ties
    indices, valid = map(np.asarray, nms(boxes, scores, threshold, 135, classes))
    assert indices[valid].tolist() == greedy(boxes, scores, threshold, classes)[:135]


def test_in_a_chain_every_second_box_stays():
    boxes = np.float32([[4 * i, 0, 10, 10, 0] for i in range(COUNT)])
    indices, valid = map(
        np.asarray, nms(boxes, -np.arange(COUNT, dtype=float), 0.3, 135, np.zeros(COUNT, int))
    )
    assert indices[valid].tolist() == list(range(0, COUNT, 2))
