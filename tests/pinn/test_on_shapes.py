"""Training on shapes, against closed forms."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.stats import qmc

import thermojax as tj
from thermojax import pinn
from thermojax.pinn import Ball, Disc, Polygon, Rectangle

SQUARE = Rectangle([-1, -1], [1, 1], ["left", "right", "low", "high"])
PLATE = SQUARE - Disc([0.2, 0], 0.4)
CORE = Ball([0, 0, 0], 0.5)
SOLID = Ball([0, 0, 0], 1, "skin") - CORE + CORE
CORNER = Polygon([[0, 0], [2, 0], [2, 1], [1, 1], [1, 2], [0, 2]])


def drawn(patch):
    return patch.place(qmc.Halton(patch.freedom, seed=0).random(patch.count))


def polynomials(degree):
    return partial(pinn.Polynomials, degrees=degree)


def test_points_are_evenly_spread():
    assert drawn(CORNER.inside(4000))[0].mean(0) == pytest.approx([5 / 6, 5 / 6], abs=2e-3)
    assert (drawn(Rectangle([0] * 3, [1, 2, 3]).inside(4000))[0] ** 2).mean(0) == pytest.approx(
        [1 / 3, 4 / 3, 3], rel=5e-3
    )
    points, normals = drawn(CORNER.boundary("outside", 4000))
    assert 8 * (points * normals).sum(1).mean() == pytest.approx(2 * 3, rel=2e-3)  # Gauss's theorem


def test_points_and_normals_lie_on_true_circles_and_spheres():
    points, normals = drawn(PLATE.boundary("holes", 50))
    assert normals == pytest.approx(([0.2, 0] - points) / 0.4)
    points, normals = drawn(SOLID.interface(1, 0, 50))
    assert normals == pytest.approx(2 * points)
    assert np.linalg.norm(normals, axis=1) == pytest.approx(1)
    assert SOLID.locate(np.vstack([0.9 * points, 2 * points])).tolist() == [1] * 50 + [0] * 50
    assert pinn.Box(SOLID.axes()).excess(np.vstack([np.eye(3), -np.eye(3)])).max() == 0


def test_a_cooling_plate_with_a_convecting_hole():
    def exact(x, y, t):
        return 20 + jnp.exp(-t) * jnp.cos(x) * jnp.cos(y)

    def convection(u, x, y, t):
        along_x, along_y = pinn.gradient(exact, 2)(x, y, t)
        return (along_x * (0.2 - x) - 3 * along_y * y) / 0.4 + 50 * (exact(x, y, t) - u)

    equation = pinn.HeatEquation(
        PLATE,
        conductivity=(1, 3),
        capacity=4,
        dirichlet=dict.fromkeys(SQUARE.tags, exact),
        inflow={"holes": convection},
        initial=partial(exact, t=0),
        duration=1,
        points=400,
    )
    trained = pinn.train(equation, polynomials(7), pinn.LastLayer(), windows=2)
    points = np.c_[drawn(PLATE.inside(100))[0], np.linspace(0, 1, 100)]
    assert abs(trained(points) - exact(*points.T)).max() < 2e-4


def test_a_heated_core_of_another_material():
    core = Disc([0, 0], 0.5)
    equation = pinn.HeatEquation(
        Disc([0, 0], 1, "rim") - core + core,
        conductivity=lambda x, y: jnp.where(x**2 + y**2 < 0.25, 0.1, 10),
        source=4,
        dirichlet={"rim": 0},
        points=100,
    )
    trained = pinn.train(equation, polynomials(4), pinn.LastLayer())
    points = drawn(equation.domain.inside(100))[0]
    squares = (points**2).sum(1)
    assert trained(points) == pytest.approx((1 - squares) / 10 + 9.9 * (0.25 - squares).clip(0), abs=1e-3)


class Ritz(pinn.Problem):
    """-(k u')' = 1 with k = 1 + x, u(0) = 1 and an insulated end at x = 2."""

    rod = Rectangle(0, 2, ["held", "free"])

    def held(self, u, x):
        return 1 + self.rod.vanishing("held")(x) * u

    def boxes(self):
        return [pinn.Constrained(self.rod.axes(), constraint=self.held)]

    def terms(self):
        def density(site, u):
            (x,) = site.point
            return (1 + x) * pinn.derivative(u, 0)(x) ** 2 / 2 - u(x)

        return [pinn.Energy("energy", density, [(0,)], self.rod.inside(1024))]


def test_an_energy_is_minimised_under_a_hard_constraint():
    trained = pinn.train(Ritz(), polynomials(5), pinn.lbfgs(100, memory=10))
    x = np.linspace(0, 2, 9)
    assert trained(x[:, None]) == pytest.approx(1 + 3 * np.log1p(x) - x, abs=3e-3)
    assert trained([[0]]) == 1
    assert trained.history["loss"][-1] == pytest.approx(2 - 4.5 * np.log(3), rel=2e-3)
    with pytest.raises(tj.InputError, match="no sum of squares"):
        pinn.train(Ritz(), polynomials(5), pinn.LastLayer())


def test_a_vanishing_function_is_zero_on_its_tags_only_and_has_a_slope_there():
    shape = PLATE + Rectangle([1, -1], [2, 1], ["", "right", "low", "high"])
    function = shape.vanishing("low", "holes")
    points, normals = drawn(shape.boundary(["low", "holes"], 40))
    assert abs(function(*points.T)).max() < 1e-6
    assert function(*(points - 0.01 * normals).T).min() > 1e-3
    assert function(*drawn(shape.boundary("high", 10))[0].T).min() > 0.3


def test_adaptive_points_gather_where_the_residual_is():
    class Spot(pinn.Problem):
        def boxes(self):
            return [pinn.Box(PLATE.axes())]

        def terms(self):
            return [
                pinn.Term("spot", lambda site, u: site.normal[0] > 0.5, [(0,)], PLATE.boundary("holes", 30))
            ]

    def loss(sampler):
        stage = pinn.Descent(optax.sgd(0), 1)
        return pinn.train(Spot(), polynomials(1), stage, sampler=sampler).history["loss"][-1]

    assert loss(None) == pytest.approx(1 / 3, abs=0.05)
    assert loss(pinn.ResidualAdaptive(floor=0)) == pytest.approx(1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PLATE.boundary("rim", 5), "no boundary is tagged 'rim'"),
        (lambda: PLATE.inside(0), "count must be"),
        (lambda: PLATE.inside(5, region=1), "from 0 to 0"),
        (lambda: PLATE.inside(5, time=0), "time must be"),
        (lambda: SOLID.boundary("skin", 5, region=1), "region 1 has no boundary"),
        (lambda: SOLID.interface(0, 0, 5), "no interface"),
        (lambda: CORNER.vanishing("outside"), "run on through"),
        (lambda: pinn.train(Ritz(), pinn.MLP, pinn.lbfgs(), windows=2), "need an initial condition"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(tj.InputError, match=message):
        call()
