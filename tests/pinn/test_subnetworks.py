import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import thermojax as tj
from benchmarks import pinnacle
from thermojax import pinn
from thermojax.pinn.weak.partition import Partition

SQUARE = pinn.Rectangle((0, 0), (1, 1), ["left", "right", "bottom", "top"])
POINTS = np.random.default_rng(0).random((200, 3))


def relative(found, truth):
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)


def test_a_ring_that_is_cooled_outside_follows_the_logarithm():
    ring = pinn.Disc((0, 0), 2, "out") - pinn.Disc((0, 0), 1, "in")
    equation = pinn.HeatEquation(ring, 3.0, dirichlet={"in": 1}, inflow={"out": lambda u, x, y: -6 * u})
    field, r = pinn.Subnetworks(1e-3).solve(equation), 1.01 + 0.98 * POINTS[:, 0]
    points = r[:, None] * np.c_[np.cos(7 * POINTS[:, 1]), np.sin(7 * POINTS[:, 1])]
    assert relative(field(points), 1 - np.log(r) / (np.log(2) + 0.25)) < 1e-3
    with pytest.raises(tj.InputError, match="outside"):
        field([0, 0])


def test_a_checkerboard_conducts_as_the_geometric_mean():
    """Keller's theorem. The corner is singular, and the mean of u in a quarter follows from no symmetry."""
    sides = [["left", "", "", ""], ["", "right", "", ""]]
    board = pinn.Union([pinn.Rectangle((x, y), (x + 1, y + 1), sides[x]) for x in (0, 1) for y in (0, 1)])
    conductivity = lambda x, y: jnp.where((x < 1) == (y < 1), 9.0, 1.0)  # noqa: E731
    field = pinn.Subnetworks(2e-3, degree=5).solve(
        pinn.HeatEquation(board, conductivity, dirichlet={"left": 0, "right": 1})
    )
    y = (np.arange(200) + 0.5) / 100
    flux = conductivity(0, y) * field(np.c_[np.full(200, 0.01), y]) / 0.01
    assert 2 * flux.mean() == pytest.approx(3, rel=0.01)


def test_a_nonlinear_source_gives_the_travelling_wave():
    """Fisher's equation, as Ablowitz and Zeppetella solved it."""

    def wave(x, y, t=0.0):
        return (1 + jnp.exp(4 * x - 5 * t)) ** -2.0

    equation = pinn.HeatEquation(
        SQUARE, 1 / 16, lambda u, *_: 6 * u * (1 - u), {"left": wave, "right": wave}, initial=wave, duration=1
    )
    field = pinn.Subnetworks(1e-4, degree=6).solve(equation)
    assert relative(field(POINTS), wave(*POINTS.T)) < 1e-4
    with pytest.raises(tj.InputError, match="t must be between"):
        field([0.5, 0.5, 2])


def test_a_narrow_source_is_found():
    """Away from a Gaussian spot, u is that of a line source."""

    def squares(x, y):
        return (x - 0.37) ** 2 + (y - 0.59) ** 2

    def line(x, y):
        return -jnp.log(squares(x, y)) / 4

    equation = pinn.HeatEquation(
        pinn.Rectangle((0, 0), (1, 1)),
        source=lambda u, x, y: jnp.exp(-squares(x, y) / 0.005**2) / 0.005**2,
        dirichlet={"outside": line},
    )
    points = POINTS[squares(*POINTS.T[:2]) > 0.02**2, :2]
    assert relative(pinn.Subnetworks(0.01, degree=4).solve(equation)(points), line(*points.T)) < 0.01


def test_a_short_pulse_and_a_switch_deliver_their_heat():
    equation = pinn.HeatEquation(
        SQUARE,
        source=lambda u, x, y, t: jnp.exp(-(((t - 0.413) / 0.001) ** 2)) / 0.001 / np.sqrt(np.pi),
        inflow={"top": lambda u, x, y, t: 500.0 * (abs(t - 0.607) < 0.002)},
        conductivity=100,
        duration=1,
    )
    field = pinn.Subnetworks(0.01, degree=3).solve(equation)
    assert field([[0.5, 0.5, t] for t in (0.4, 0.5, 1)]) == pytest.approx([0, 1, 3], abs=0.01)


def test_radiation_alone_holds_a_steady_state():
    equation = pinn.HeatEquation(SQUARE, inflow={"left": 16, "right": lambda u, x, y: -(u**4)})
    assert pinn.Subnetworks(degree=4).solve(equation)([0.5, 0.5]) == pytest.approx(2 + 8, rel=1e-3)


def test_a_solid_with_a_cavity():
    def truth(x, y, z):
        return (x**2 + y**2 + z**2) ** -0.5

    solid = pinn.Rectangle((-1, -1, -1), (1, 1, 1)) - pinn.Ball((0, 0, 0), 0.6)
    equation = pinn.HeatEquation(solid, dirichlet={"outside": truth}, inflow={"holes": 1 / 0.36})
    points = POINTS[np.linalg.norm(POINTS, axis=1) > 0.6]
    assert relative(pinn.Subnetworks(0.01, degree=4).solve(equation)(points), truth(*points.T)) < 0.01


@pytest.mark.parametrize("name", pinnacle.names())
@pytest.mark.slow(after=2)
def test_the_pinnacle_examples_state_their_problems(name):
    """Roughly, by the first fits: the targets are for the benchmark."""
    reference, early = pinnacle.problem(name), name == "Heat2d-LT"
    rows = reference.points[:, -1] <= (5 if early else np.inf)
    solver = pinn.Subnetworks(0.3, degree=4, callbacks=[lambda state: "3d" in name])
    try:
        field = solver.solve(reference.problem.replace(duration=5) if early else reference.problem)
    except pinn.TrainingError as error:
        field = error.run
    assert relative(field(reference.points[rows]), reference.values[rows]) < 0.2


def test_a_miss_raises_and_keeps_the_best_field():
    equation = pinn.HeatEquation(SQUARE, source=1.0, dirichlet=dict.fromkeys(SQUARE.tags, 0))
    with pytest.raises(pinn.TrainingError, match=r"misses the tolerance of 1e-12.*1,000 weights") as caught:
        pinn.Subnetworks(1e-12, most_weights=1000).solve(equation)
    assert caught.value.run([0.5, 0.5]) == pytest.approx(0.0736713533, abs=1e-5)  # the series solution


def test_bad_input_is_named():
    for equation, message in [
        (pinn.HeatEquation(SQUARE, source=1.0), "needs a Dirichlet condition"),
        (
            pinn.HeatEquation(SQUARE, lambda x, y: x - 0.5, dirichlet={"top": 0}),
            "conductivity must be positive",
        ),
        (SQUARE, "solves a HeatEquation"),
    ]:
        with pytest.raises(tj.InputError, match=message):
            pinn.Subnetworks().solve(equation)
    with pytest.raises(tj.InputError, match=r"source must be a number or a function of \(u, x, y, t\)"):
        pinn.HeatEquation(SQUARE, source=lambda u, x, y: x, duration=1)
    with pytest.raises(pinn.TrainingError, match="PINN failed"):
        pinn.Subnetworks().solve(pinn.HeatEquation(SQUARE, dirichlet={"top": lambda x, y: jnp.log(-y)}))


@settings(max_examples=10)
@given(st.integers(0, 2**31))
def test_cuts_keep_the_moments_of_the_shape_and_find_their_own_points(seed):
    shape = pinn.Polygon([(0, 0), (3, 0), (0, 3)]) - pinn.Rectangle((0.5, 0.5), (1.5, 1))
    partition, random = Partition.of(shape.mesh), np.random.default_rng(seed)
    for _ in range(4):
        partition = partition.halved(random.random((len(partition), 2)) < 0.6)
    rules = [partition.rule(index, 5) for index in range(len(partition))]
    assert sum(weights @ points[:, 0] for points, weights in rules) == pytest.approx(4.5 - 0.5)
    for index, (points, _) in enumerate(rules):
        assert (partition.locate(points, np.zeros(len(points), int)) == index).all()
