"""`MSPINN` with its default parts, against the known answer and the classical solvers."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import thermojax as tj
from benchmarks.dam import score
from benchmarks.stacks import grid
from thermojax.pinn.slab.reference import ReferenceSolution

DAY = 86400.0


@pytest.fixture(scope="module")
def solved(dam):
    with jax.enable_x64(False):
        return tj.solve(dam, tj.MSPINN())


def test_the_dam_has_full_accuracy_under_float32(solved, dam_field, float32):
    x, t, truth = dam_field
    found = score(solved.temperature(x, t), truth)
    assert found["relative_l2"] < 1e-6
    assert solved.statistics["relative_error"] == pytest.approx(found["relative_l2"], rel=0.3)
    assert found["error_k"] < solved.statistics["max_error"] < 1e-4


def test_the_stated_error_is_close_to_the_worst_which_is_just_after_the_start(solved, dam):
    x, t = np.r_[0, np.geomspace(1e-5, 1, 80)], np.geomspace(1e-3, dam.duration, 120)
    worst = abs(solved.temperature(x, t) - tj.solve(dam).temperature(x, t)).max()
    assert worst < solved.statistics["max_error"] < 3 * worst


def test_the_flux(solved, dam, dam_field):
    x, t, _ = dam_field
    np.testing.assert_allclose(solved.flux(x, t), tj.solve(dam).flux(x, t), rtol=0, atol=0.01)


def test_the_solution_can_be_differentiated_under_float32(solved, float32):
    slope = jax.jit(jax.grad(lambda x, solution: solution.temperature(x, 2e4)))(jnp.asarray(0.02), solved)
    assert float(slope) == pytest.approx(float(solved.flux(0.02, 2e4)) / -2.5, rel=1e-4)


def test_each_layer_has_its_own_flax_network(solved):
    modules = [solved.field.models[-1].networks.module(layer) for layer in range(3)]
    assert all(isinstance(module, nnx.Module) for module in modules)
    assert len({np.asarray(module.frequencies[...]).tobytes() for module in modules}) == 3


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow(after=1)
def test_walls_of_high_contrast_that_start_with_a_jump(dam, seed):
    random = np.random.default_rng(seed)
    layers = [
        tj.Layer(10 ** random.uniform(-3, 0.3), tj.Material(10 ** random.uniform(-1.5, 1.7), 2000, 900))
        for _ in range(3)
    ]
    slab = dam.replace(layers=layers, back=tj.Dirichlet(random.uniform(0, 40)))
    x, t = grid(slab)
    found = tj.solve(slab, tj.MSPINN(tolerance=1e-4, seed=seed)).temperature(x, t)
    assert score(found, np.asarray(tj.solve(slab).temperature(x, t)))["relative_l2"] < 1e-4


@pytest.mark.slow
def test_contacts_sources_kinks_and_a_profile():
    slab = tj.Slab(
        [
            tj.Contact(0.02),
            tj.Layer(0.1, tj.CONCRETE, tj.Decay(900, 3e4)),
            tj.Contact(0.1),
            tj.Layer(0.2, tj.CONCRETE),
        ],
        front=tj.Dirichlet(tj.Sampled([0, 1e4, 3e4, 5e4], [30, 45, 10, 20])),
        back=tj.Flux(-20),
        initial_temperature=tj.Profile([0, 0.15, 0.3], [30, 15, 18]),
        duration=5e4,
    )
    x, t = np.linspace(0, 0.3, 31), np.linspace(0, 5e4, 11)
    found = tj.solve(slab, tj.MSPINN(tolerance=1e-4)).temperature(x, t)
    np.testing.assert_allclose(found, tj.solve(slab).temperature(x, t), rtol=0, atol=5e-3)


@pytest.mark.parametrize(
    "start",
    ["steady", "periodic", tj.Profile([0, 0.1, 0.3, 1], [30, 10, 25, 20])],
    ids=["steady", "periodic", "corners"],
)
@pytest.mark.slow(after=1)
def test_starts_that_vary_through_a_thick_wall(dam, start):
    slab = dam.replace(layers=[tj.Layer(1, tj.CONCRETE)], back=tj.Dirichlet(10), initial_temperature=start)
    x, t = grid(slab)
    found = tj.solve(slab, tj.MSPINN(tolerance=1e-4)).temperature(x, t)
    assert score(found, np.asarray(tj.solve(slab).temperature(x, t)))["relative_l2"] < 1e-4


class Radiating(tj.Face):
    sky: tj.Sinusoid

    def heat_flux(self, surface_temperature, t):
        return 5.67e-8 * ((self.sky(t) + 273.15) ** 4 - (surface_temperature + 273.15) ** 4)


@pytest.mark.slow
def test_a_radiating_face_and_varying_conductivity_from_a_steady_start():
    material = tj.Material(tj.LinearConductivity(1.5, 0.01), 2400, 900)
    face = Radiating(tj.Sinusoid(80, 60, DAY))
    slab = tj.Slab([tj.Layer(0.2, material)], face, tj.Dirichlet(10), "steady", DAY / 2, spin_up=DAY / 4)
    x, t = np.linspace(0, 0.2, 9), np.linspace(0, DAY / 2, 7)
    solution = tj.solve(slab, tj.MSPINN())
    assert solution.statistics["reference"] == "finite volume"
    np.testing.assert_allclose(
        solution.temperature(x, t), tj.solve(slab).temperature(x, t), rtol=0, atol=3e-3
    )


def test_the_reference_never_enters_the_loss(dam, solved, monkeypatch):
    honest = ReferenceSolution.of

    def lying(*arguments):
        reference = honest(*arguments)
        return dataclasses.replace(reference, truth=reference.truth + 1e-6)

    monkeypatch.setattr(ReferenceSolution, "of", lying)
    misled = tj.solve(dam, tj.MSPINN())
    assert misled.statistics["relative_error"] != solved.statistics["relative_error"]
    np.testing.assert_array_equal(misled.temperature([0, 0.3], [1e4]), solved.temperature([0, 0.3], [1e4]))


def test_a_missed_tolerance_raises(dam):
    with pytest.raises(tj.ComputationError, match=r"reached a relative error of .* K.*tolerance of 1e-09"):
        tj.solve(
            dam,
            tj.MSPINN(
                tolerance=1e-9,
                network=tj.pinn.Sines,
                optimiser=tj.pinn.LastLayer(),
                windows=1,
                points=(48, 16),
            ),
        )


def test_it_cannot_run_under_jit(dam):
    with pytest.raises(tj.InputError, match="use Exact or FiniteVolume"):
        jax.jit(lambda slab: tj.solve(slab, tj.MSPINN()))(dam)
