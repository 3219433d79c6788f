import math

import meshio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thermojax.errors import InputError
from thermojax.pinn import Ball, Disc, Mesh, Polygon, Rectangle, Union

SQUARE, CUBE = Rectangle([0, 0], [1, 1]), Rectangle([0, 0, 0], [1, 1, 1])
BALLS = [(0.4, 0.3, 0.6, 0.2), (0.6, 0.7, 0.6, 0.2), (0.2, 0.8, 0.7, 0.1), (0.6, 0.2, 0.3, 0.1)]
BALL = 4 / 3 * math.pi
INCLUSION = Ball([0.5, 0.5, 0.5], 0.2)


def areas(shape):
    """Of each tag's facets."""
    mesh = shape.mesh
    spans = mesh.points[mesh.facets[:, 1:]] - mesh.points[mesh.facets[:, :1]]
    sizes = np.sqrt(np.linalg.det(spans @ spans.swapaxes(1, 2))) / math.factorial(mesh.dimensions - 1)
    return dict(zip(shape.tags, np.bincount(mesh.label, sizes), strict=True))


@pytest.mark.parametrize(
    ("shape", "volumes", "boundary"),
    [
        (Rectangle(0, 1, ["a", "b"]) + Rectangle(1, 3, ["c", "d"]), [1, 2], {"a": 1, "d": 1}),
        (Rectangle([0, 0], [1, 2], ["a", "b", "c", "c"]), [2], {"a": 2, "b": 2, "c": 2}),
        (Polygon([[0, 0], [1, 0], [3, 0], [0, 4]], list("abcd")), [6], {"a": 1, "b": 2, "c": 5, "d": 4}),
        (SQUARE - Disc([0.5, 0.5], 0.25), [1 - math.pi / 16], {"outside": 4, "holes": math.pi / 2}),
        (SQUARE - Disc([0, 0], 0.5), [1 - math.pi / 16], {"outside": 3, "holes": math.pi / 4}),
        (SQUARE - Rectangle([0.4, -1], [0.6, 2], "cut"), [0.8], {"outside": 3.6, "cut": 2}),
        (SQUARE + Rectangle([1, 0.2], [2, 0.7], "fin"), [1, 0.5], {"outside": 3.5, "fin": 2.5}),
        (
            Union([Rectangle([i, j], [i + 1, j + 1]) for i in range(5) for j in range(5)]),
            [1] * 25,
            {"outside": 20},
        ),
        (CUBE + Rectangle([1, 0, 0], [3, 0.5, 1], "fin"), [1, 1], {"outside": 5.5, "fin": 6.5}),
        (
            CUBE - [Ball(b[:3], b[3]) for b in BALLS],
            [1 - 0.018 * BALL],
            {"outside": 6, "holes": 0.4 * math.pi},
        ),
        (
            CUBE - INCLUSION + INCLUSION + Rectangle([0, 0, 1], [1, 1, 2]),
            [1 - BALL / 125, BALL / 125, 1],
            {"outside": 10},
        ),
        (Ball([0, 0, 0], 2, "a") - Ball([0, 0, 0], 1), [7 * BALL], {"a": 16 * math.pi, "holes": 4 * math.pi}),
    ],
)
def test_regions_and_tags_have_their_closed_form_sizes(shape, volumes, boundary):
    mesh = shape.mesh
    assert np.bincount(mesh.region, mesh.volumes) == pytest.approx(volumes)
    assert areas(shape) == pytest.approx(boundary, rel=6e-3)
    assert (np.diff(mesh.cells) > 0).all()
    assert mesh.volumes.min() > 1e-10


def test_a_rectangle_is_two_triangles_and_a_cuboid_six_tetrahedra():
    assert (len(SQUARE.mesh.cells), len(CUBE.mesh.cells)) == (2, 6)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1), st.floats(0.05, 0.25)), max_size=3))
def test_the_divergence_theorem_holds_however_discs_cut_two_regions(discs):
    mesh = (SQUARE + Rectangle([1, 0.25], [2, 2]) - [Disc(disc[:2], disc[2]) for disc in discs]).mesh
    ends = mesh.points[mesh.facets]
    outflow = (ends.mean(1) * mesh.normals()).sum(1) @ np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)
    assert outflow == pytest.approx(2 * mesh.volumes.sum())


def test_the_groups_of_a_mesh_are_its_regions_and_tags():
    points = [[0, 0], [1, 0], [3, 0], [0, 1], [1, 1], [3, 1]]
    cells = [("quad", [[0, 1, 4, 3], [1, 2, 5, 4]]), ("line", [[3, 0]])]
    sets = {"a": [[0], []], "all": [[0, 1], []], "left": [[], [0]]}
    shape = Mesh(meshio.Mesh(points, cells, cell_sets=sets))
    assert np.bincount(shape.mesh.region, shape.mesh.volumes) == pytest.approx([1, 2])
    assert areas(shape) == pytest.approx({"left": 1, "outside": 7})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: CUBE - Ball([0.1, 0.5, 0.5], 0.2), "cuts"),
        (lambda: CUBE - [INCLUSION, Ball([0.6, 0.5, 0.5], 0.2)], "cuts"),
        (lambda: CUBE + INCLUSION, "overlap"),
        (lambda: SQUARE + Disc([1, 1], 0.5), "overlap"),
        (lambda: SQUARE - Disc([0, 0], 2), "nothing is left"),
        (lambda: CUBE - Disc([0, 0], 1), "2 and 3 dimensions"),
        (lambda: SQUARE - 1, "combines with shapes"),
        (lambda: Rectangle([0, 1], [1, 0]), "below high"),
        (lambda: Rectangle([0, 0], [1, 1], ["a", "b"]), "4 sides"),
        (lambda: Polygon([[0, 0], [1, 1], [1, 0], [0, 1]]), "cross"),
        (lambda: Disc([0, 0, 0], 1), "2 coordinates"),
        (lambda: Mesh("missing.msh"), "no such file"),
    ],
)
def test_what_cannot_be_meshed_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        _ = make().mesh
