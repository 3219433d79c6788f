"""Finite elements against closed forms, published benchmarks, the slab's solvers and scikit-fem."""

import math
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import brentq

import thermojax as tj
from tests.conduction.bodies.shapes import DAY, as_body, box, bricks, iso_10211_case_2, nafems_t4

AIR = tj.Sinusoid(20, 15, DAY)
COVER, BRICK = tj.Layer(0.1, tj.CONCRETE), tj.Layer(0.3, tj.MATERIALS["brick"])
WALL = tj.Slab([COVER, BRICK], tj.Robin(15, AIR), tj.Dirichlet(18), 10, 3 * DAY)
PULSE = tj.Sampled([0, 9e4, 9e4, 9.06e4, 9.06e4, 3 * DAY], [0, 0, 3000, 3000, 0, 0])
HOT = tj.Material(tj.LinearConductivity(2.5, -0.004), 2400, 900)
WALLS = {
    "sinusoid": WALL,
    "contact and source": WALL.replace(
        layers=[COVER.replace(source=tj.Decay(2000, DAY)), tj.Contact(0.05), BRICK]
    ),
    "pulse": WALL.replace(front=tj.Flux(PULSE)),
    "periodic": WALL.replace(
        initial_temperature="periodic", back=tj.Dirichlet(tj.Sinusoid(5, 3, 2 * DAY, 1))
    ),
    "changing h": WALL.replace(
        front=tj.Robin(tj.Sinusoid(20, 15, DAY), 40), initial_temperature="steady", spin_up=DAY
    ),
    "k(T) and radiation": WALL.replace(
        layers=[tj.Layer(0.4, HOT)], front=tj.WeatherFace(AIR, 1, 4000, 350, 0.9, 0.9)
    ),
}


def test_nafems_t4():
    assert tj.solve(nafems_t4()).temperature((0.6, 0.2), 0) == pytest.approx(18.2538, abs=0.004)


def test_iso_10211_case_2():
    body, points, answers = iso_10211_case_2()
    solution = tj.solve(body, points=points)
    np.testing.assert_allclose(solution.temperature()[0], answers, atol=0.1)
    assert solution.heat_flow(0)["inside"] == pytest.approx(9.5, abs=0.1)


@pytest.mark.parametrize("name", WALLS)
@pytest.mark.slow(after=2)
def test_a_body_that_is_a_slab(name):
    slab, depths, times = WALLS[name], np.array([0, 0.03, 0.1, 0.25]), np.array([3600, 5e4, 9.1e4, 3 * DAY])
    truth = tj.solve(slab, times=times, depths=np.r_[depths, slab.thickness])
    solution = tj.solve(as_body(slab), times=times, points=np.c_[depths, np.full(4, 0.13)])
    np.testing.assert_allclose(solution.temperature(), truth.temperature()[:, :4], atol=0.05)
    flux, flows = np.asarray(truth.flux()), solution.heat_flow()
    np.testing.assert_allclose(
        [flows["front"], flows["back"]], 0.4 * np.array([flux[:, 0], -flux[:, -1]]), atol=0.8
    )
    *gained, stored = solution.heat().values()
    np.testing.assert_allclose(sum(gained), stored, atol=1e-4 * abs(np.array(gained)).max())


def test_any_point_time_and_line_can_be_asked_for_afterwards():
    solution, truth = tj.solve(as_body(WALL)), tj.solve(WALL)
    depths, times = np.array([0.0, 0.21, 0.399]), np.array([20, 12345.0, 2.2e5])
    for chosen in (times[1:], times):  # the first is too early for the first mesh
        found = solution.temperature(np.c_[depths, depths], chosen)
        np.testing.assert_allclose(found, truth.temperature(depths, chosen), atol=0.05)
    x = np.linspace(0, 0.4, 2001)
    slope, middle = np.polyfit(x - 0.2, np.asarray(truth.temperature(x, 1e5)), 1)
    mean, gradient = solution.across([(0, 0.1), (0.4, 0.1)], 1e5)
    assert (mean, 0.2 * gradient) == pytest.approx((middle, 0.2 * slope), abs=0.05)


def test_a_pipe_with_k_of_t_by_kirchhoffs_transform():
    inside, outside = (
        tj.Boundary([(r, 0), (r, 1)], tj.Dirichlet(t), name=str(t)) for r, t in ((0.1, 400), (0.5, 20))
    )
    solution = tj.solve(
        tj.Body([tj.Region("pipe", box(0.1, 0, 0.5, 1), HOT)], [inside, outside], axisymmetric=True)
    )

    def potential(t):
        return 2.5 * (t - 20) - 0.002 * (t - 20) ** 2

    expected = brentq(lambda t: potential(t) - potential(400) * math.log(0.5 / 0.2) / math.log(5), 20, 400)
    assert solution.temperature((0.2, 0.3), 0) == pytest.approx(expected, abs=0.05)
    assert solution.heat_flow(0)["400"] == pytest.approx(2 * math.pi * potential(400) / math.log(5), rel=1e-3)


def test_a_cooling_cylinder_by_its_series():
    from scipy.special import j1, jn_zeros

    wall = tj.Boundary([(0.3, 0), (0.3, 0.2)], tj.Dirichlet(0))
    body = tj.Body([tj.Region("core", box(0, 0, 0.3, 0.2), tj.CONCRETE)], [wall], 50, 2e4, axisymmetric=True)
    roots = jn_zeros(0, 20)
    expected = 100 * (np.exp(-(roots**2) * 2.5 / 2.16e6 * 2e4 / 0.09) / (roots * j1(roots))).sum()
    assert tj.solve(body, times=2e4, points=[(0, 0.1)]).temperature() == pytest.approx(expected, abs=0.05)


def test_a_buried_pipe_has_its_shape_factor():
    pipe = tj.Circle((0, -1), 0.2)
    ground = tj.Region("soil", box(-60, -60, 60, 0), tj.MATERIALS["soil"], [pipe])
    boundaries = [
        tj.Boundary([(-60, 0), (60, 0)], tj.Dirichlet(0)),
        tj.Boundary(pipe, tj.Dirichlet(10), name="pipe"),
    ]
    flow = tj.solve(tj.Body([ground], boundaries)).heat_flow(0)["pipe"]
    assert flow == pytest.approx(2 * math.pi * 2 * 10 / math.acosh(5), rel=2e-3)


def test_a_turned_anisotropic_plate_against_scikit_fem():
    import skfem
    from skfem.helpers import grad

    turn = np.array([[np.cos(0.5), -np.sin(0.5)], [np.sin(0.5), np.cos(0.5)]])
    tensor, mesh = turn @ np.diag([5.0, 1.0]) @ turn.T, skfem.MeshTri().refined(6)
    basis = skfem.Basis(mesh, skfem.ElementTriP2())
    edge = basis.boundary()
    matrix = skfem.BilinearForm(lambda u, v, _: np.einsum("ij,i...,j...", tensor, grad(u), grad(v))).assemble(
        basis
    )
    matrix += skfem.BilinearForm(lambda u, v, _: 8 * u * v).assemble(edge)
    field = skfem.solve(matrix, skfem.LinearForm(lambda v, _: 900 * v).assemble(basis))
    points = np.array([(0.1, 0.1), (0.9, 0.1), (0.5, 0.4)])

    plate = tj.Region("plate", box(0, 0, 1, 1), tj.Material([5, 1], 1, 1), source=900, angle=np.degrees(0.5))
    found = tj.solve(
        tj.Body([plate], exposed=tj.Robin(8, 0)), tj.FiniteElement(0.01), points=points
    ).temperature()
    np.testing.assert_allclose(found[0], basis.probes(points.T) @ field, atol=0.01)


def test_a_cube_is_the_product_of_three_slabs():
    face, grid = tj.Robin(20, 0), np.linspace(0, 0.5, 4)
    body = tj.Body(
        [tj.Region("solid", None, tj.CONCRETE)], [], 30, 2e4, exposed=face, mesh=bricks(grid, grid, grid)
    )
    points, times = np.array([(0.25, 0.25, 0.25), (0, 0.1, 0.4), (0.5, 0.5, 0.2)]), [1e4, 2e4]
    wall = tj.solve(tj.Slab([tj.Layer(0.5, tj.CONCRETE)], face, face, 1, 2e4))
    expected = 30 * np.prod([wall.temperature(axis, times) for axis in points.T], axis=0)
    np.testing.assert_allclose(tj.solve(body, times=times, points=points).temperature(), expected, atol=0.05)


@pytest.mark.slow
def test_each_edge_has_the_sun_of_its_own_orientation():
    import pvlib

    weather = tj.read_weather(Path(pvlib.__file__).parent / "data" / "723170TYA.CSV")
    run = {"start": datetime(2023, 3, 20), "duration": 5 * DAY, "absorptance": 0.7, "emissivity": 0.9}
    block = tj.Region("block", [(0, 0), (30, 0), (10, 20), (0, 20)], tj.CONCRETE)
    body = tj.Body([block], [], 10, 5 * DAY, exposed=tj.weather_face(weather, azimuth=120, **run))
    times = 4 * DAY + 3600 * np.arange(6, 24, 3)
    found = tj.solve(body, times=times, points=[(20, 10), (5, 20), (0, 10), (15, 0)]).temperature()
    for own, (tilt, azimuth) in zip(found.T, [(45, 120), (0, 0), (90, 300), (180, 0)], strict=True):
        face = tj.weather_face(weather, tilt=tilt, azimuth=azimuth, **run)
        wall = tj.Slab([tj.Layer(5, tj.CONCRETE)], face, tj.Flux(0), 10, 5 * DAY)
        np.testing.assert_allclose(own, tj.solve(wall, times=times, depths=0).temperature()[:, 0], atol=0.05)


@pytest.mark.slow
def test_a_reservoir_on_a_slab_and_on_a_body():
    level = tj.Sampled([0, 1.5 * DAY, 3 * DAY], [-40, 40, -40])
    water = tj.Water(level, 300, [0, 20], [tj.Sinusoid(12, 2, DAY), 4])
    t = np.unique(np.r_[np.linspace(0, 3 * DAY, 865)])
    wet, crossings = (t > 0.75 * DAY) & (t < 2.25 * DAY), np.array([0.75, 0.75, 2.25, 2.25]) * DAY
    surface = 12 + 2 * np.sin(2 * np.pi * t / DAY)
    below = surface + (4 - surface) * (np.interp(t, level.times, level.values) / 20).clip(0, 1)
    keep = ~np.isin(t, crossings)
    knots = np.r_[t[keep], crossings]
    order = np.argsort(knots, kind="stable")
    ambient = tj.Sampled(knots[order], np.r_[np.where(wet, below, 30)[keep], 30, 10, 14, 30][order])
    h = tj.Sampled(np.r_[0, crossings, 3 * DAY], [15, 15, 300, 300, 15, 15])
    times = [DAY, 2 * DAY, 3 * DAY]
    truth = tj.solve(WALL.replace(front=tj.Robin(h, ambient))).temperature(0.05, times)

    dry = WALL.replace(front=tj.Robin(15, 30))
    flooded = dry.replace(front=tj.submerged(dry.front, water, 0.0, 3 * DAY))
    np.testing.assert_allclose(tj.solve(flooded).temperature(0.05, times), truth, atol=0.005)
    found = tj.solve(as_body(dry, 0.01, water), times=times, points=[(0.05, 0)]).temperature()
    np.testing.assert_allclose(found[:, 0], truth, atol=0.05)


def test_bofangs_formula_at_the_surface_and_the_bottom():
    year, water = 365.25 * DAY, tj.Bofang(mean=15, amplitude=10, bottom=6, depth=80, warmest=0)
    t = np.arange(1200) * year / 1200
    surface, bottom = np.asarray(water(0.0, t)), np.asarray(water(80.0, t))
    assert (surface.mean(), surface.max(), bottom.mean()) == pytest.approx((15, 25, 6))
    assert surface.argmax() / 100 == pytest.approx(0.85)  # months
    assert np.ptp(bottom) / 2 == pytest.approx(10 * math.exp(-0.018 * 80), rel=1e-4)
