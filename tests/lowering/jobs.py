"""Calls that between them reach every `jit` of the package. Each program gives zeros: see `exporter`."""

import tempfile
from contextlib import suppress
from functools import partial
from unittest import mock

import jax
import jax.extend
import numpy as np
import optax
from flax import nnx

import thermojax as tj
from thermojax import learning, pinn
from thermojax.devices import on_host
from thermojax.errors import ComputationError, InputError

JOBS = {}
TIMES, DEPTHS = np.array([600.0, 3600.0]), np.array([0.0, 0.02])
DAILY, TABLE = tj.Sinusoid(20, 10, 86400), tj.Sampled([0, 1800, 3600], [0, 300, 100])
WALL = tj.Slab([tj.Layer(0.3, tj.CONCRETE)], tj.Robin(10, DAILY), tj.Dirichlet(20), 20, 3600)
OUTDOORS = WALL.replace(front=tj.WeatherFace(DAILY, 2.0, TABLE, 350.0, 0.6, 0.9))
HOLLOW = WALL.replace(layers=[tj.Layer(0.05, tj.CONCRETE), tj.Layer(0.05, tj.STILL_AIR), *WALL.layers])
FRAME = np.random.default_rng(0).uniform(20, 30, (32, 32)).astype(np.float32)


def job(function):
    JOBS[function.__name__] = function


def zeros_fail():
    """For a call that rightly refuses a result of zeros."""
    return suppress(ComputationError)


def gradients(function, value):
    """Of a batch, so that one program holds the solver, its derivative and their batching rules."""
    jax.jit(jax.vmap(jax.value_and_grad(lambda one: function(one).sum())))(np.stack([value, value]))


def thick(slab, thickness):
    return slab.replace(layers=[slab.layers[0].replace(thickness=thickness)])


def pair():
    from thermojax.imaging import Thermogram, render
    from thermojax.reconstruction import Pair

    picture = render(Thermogram(FRAME), range=(20, 30), bar=False)
    return Pair("scene", picture, FRAME, (20, 30), "site")


@job
def exact():
    start = tj.Profile([0, 0.1, 0.4], [20, 25, 20])
    slab = WALL.replace(front=tj.Robin(10, DAILY, TABLE), initial_temperature=start)
    gradients(lambda thickness: tj.solve(thick(slab, thickness)).flux(DEPTHS, TIMES), 0.3)


@job
def finite_volume():
    gradients(lambda thickness: tj.solve(thick(OUTDOORS, thickness)).temperature(DEPTHS, TIMES), 0.3)


@job
def finite_volume_in_modes():
    with zeros_fail():
        tj.solve(
            OUTDOORS.replace(initial_temperature="steady"), tj.FiniteVolume(cells=8, steps=1024), times=TIMES
        )


@job
def finite_element():
    corners = [(0, 0), (1, 0), (1, 1), (0, 1)]
    water = tj.Water(tj.Sinusoid(0.5, 0.2, 86400), temperatures=[8])

    def probe(h, solver, start=20):
        sides = [
            tj.Boundary(corners[:2], OUTDOORS.front),
            tj.Boundary(corners[1:3], tj.Robin(h, DAILY), water),
        ]
        body = tj.Body([tj.Region("block", corners, tj.CONCRETE)], sides, start, 3600)
        return tj.solve(body, solver, times=TIMES, points=[(0.5, 0.5)]).temperature()

    gradients(partial(probe, solver=tj.FiniteElement(np.inf, order=2), start="steady"), 10.0)
    probe(10.0, tj.FiniteElement(np.inf, order=2, step=10))  # so many steps take a reduced basis
    young = tj.CONCRETE.with_laws(tj.Hydration(1e8, 5e4, 0.9), tj.Freezing(80), tj.Pipes(1.5, 10))
    lift = tj.Region("lift", corners, young, placed=600, placing_temperature=18)
    tj.solve(
        tj.Body([lift], [], 20, 3600, exposed=tj.Robin(10, 5)), tj.FiniteElement(np.inf, order=2), times=TIMES
    )
    with mock.patch("thermojax.conduction.finite_element.time_stepping._LARGE", 0):
        probe(10.0, tj.FiniteElement(np.inf, order=2))


@job
def volume():
    gradients(lambda depth: tj.solve_volume(WALL, tj.Void(np.eye(4), depth, 0.02), 0.02, TIMES).surface, 0.05)


@job
def plate():
    from thermojax.conduction.plate import Plate

    gradients(lambda h: Plate(1e-3, 0.02, 0.02, h).transient(FRAME, TIMES), 20.0)


@job
def sweep():
    from thermojax.cases import sweep_slab

    sweep_slab(WALL, {"front.h": [5, 10]}, times=TIMES)


@job
def with_float64_on():
    from thermojax.cases import sweep_slab

    with jax.enable_x64():
        tj.solve(WALL).temperature(0, TIMES)
        tj.solve_disc(WALL, 0.2, 0.05, 0.02, tj.AirGap(), TIMES)
        sweep_slab(WALL, {"front.h": [5, 10]}, times=TIMES)


@job
def fit():
    from thermojax.cases import fit_slab
    from thermojax.conduction.fitting import Measured

    with zeros_fail():
        fit_slab(WALL, Measured(np.arange(8) * 500, 20 + np.arange(8)), "h", known_constants=True)


@job
def dam_tables():
    from thermojax.dam.planning import void_contrasts

    tj.dam.Detector(tj.dam.sound_wall()).signatures("15:00")
    void_contrasts(WALL, TIMES, 0.4)


@job
def pinn_training():
    network = partial(pinn.MLP, width=4, depth=1)
    solver = partial(tj.MSPINN, network=network, optimiser=pinn.LastLayer(), points=(4, 4), windows=1)
    with tempfile.TemporaryDirectory() as folder:
        solver(sampler=pinn.ResidualAdaptive(), checkpoint=f"{folder}/run.h5").train(WALL)
    for optimiser in (pinn.GaussNewton(steps=1), pinn.Descent(optax.adam(1e-3), 1), pinn.lbfgs(1)):
        solver(optimiser=optimiser).train(WALL)
    solver(network=partial(pinn.MLP, width=24), optimiser=pinn.GaussNewton(steps=1)).train(WALL)  # dual form
    for weighting in (pinn.GradientNorm(), pinn.NTK(), pinn.Causal()):
        solver(weighting=weighting).train(WALL)
    pinn.HeatEquation(pinn.Rectangle(0, 1), dirichlet={"outside": 1}).boxes()


@job
def pinn_subnetworks():
    from thermojax.pinn.weak.physics import of_body
    from thermojax.pinn.weak.solver import Subnetworks

    plate = pinn.HeatEquation(pinn.Rectangle(0, 1), source=lambda u, x, t: x, initial=lambda x: x, duration=1)
    region = tj.Region("a", [(0, 0), (1, 0), (0, 1)], tj.CONCRETE, source=tj.Sinusoid(0, 1, 9))
    body = tj.Body([region], duration=1, exposed=tj.Dirichlet(0))
    solver = Subnetworks(degree=3, most_weights=1, callbacks=[lambda _: True])
    with zeros_fail():
        solver.solve(plate)
    with zeros_fail(), np.errstate(all="ignore"):
        solver.train(of_body(body, 1), np.ones(1), lambda _: (0, None), 1)
    with jax.enable_x64(), on_host():
        of_body(body, 1).source(np.zeros((1, 2)), np.zeros(1, int))(np.zeros((1, 1)), np.ones(1))


@job
def pinn_family():
    with zeros_fail():
        pinn.train_parametric(HOLLOW, depths=(0.04, 0.06), thicknesses=(0.04, 0.06))


@job
def boxes():
    from thermojax.imaging.boxes import iou, roi_align

    some = np.ones((100, 5), np.float32)
    gradients(
        lambda boxes: iou(boxes, some).sum() + roi_align(FRAME[..., None], boxes, stride=1.0).sum(), some
    )


@job
def radiometry():
    from thermojax.imaging import Settings, Thermogram, uncertainty

    uncertainty(Thermogram(FRAME, settings=Settings()))


@job
def backbones():
    from thermojax.learning.backbones.resnet import ResNet
    from thermojax.learning.backbones.swin import Swin

    pictures = np.zeros((1, 64, 64, 3), np.float32)
    resnet = learning.initialise(partial(ResNet, (1, 1, 1, 1), False))
    learning.compile_backbone(resnet)(pictures)
    learning.compile_backbone(learning.initialise(partial(Swin, (2, 1, 1, 1), 32)))(pictures)
    with on_host():
        learning.compile_backbone(resnet)(pictures)


@job
def field_cnn():
    from thermojax.reconstruction.paper import PaperSettings, fit

    with suppress(InputError):  # a spread of zero cannot be calibrated
        fit([pair()], [pair()], PaperSettings(size=32, width=4, source_head=True), epochs=1)
    wide = learning.initialise(lambda rngs: learning.ConvTranspose(128, 4, 4, rngs=rngs))
    with on_host(), jax.default_matmul_precision("highest"):  # where it takes Winograd's form
        jax.jit(lambda x: wide(x))(np.zeros((1, 32, 32, 128), np.float32))


@job
def restorer():
    from thermojax.reconstruction.model.network import RestorerNetwork
    from thermojax.reconstruction.restorer import Restorer, fit

    start = Restorer(learning.initialise(partial(RestorerNetwork, widths=(4, 4))))
    fit([pair()], [pair()], start=start, epochs=1)


@job
def several_devices():
    from thermojax.cases import sweep_slab
    from thermojax.sharding import DeviceMesh

    both = jax.extend.backend.get_backend("cpu").devices()
    with mock.patch.multiple(jax, **dict.fromkeys(("devices", "local_devices"), lambda backend=None: both)):
        sweep_slab(WALL, {"front.h": [5, 10]}, times=TIMES)
        line = learning.initialise(lambda rngs: nnx.Linear(32, 1, rngs=rngs))
        learning.train(line, lambda line, batch, key: line(batch).mean(), FRAME, learning.Plan(1))
    layout = DeviceMesh(both)
    rows, layout.spans_hosts = layout.split(FRAME), True
    layout.gather(rows)


@job
def board():
    from thermojax.pcb.segmentation import fit

    model, _ = fit([FRAME], [FRAME > 29], [FRAME], [FRAME > 29], width=4, depth=2, epochs=1)
    model.mask(FRAME)


@job
def rack():
    from thermojax.rack import fusion, paper
    from thermojax.rack.observations import SAMPLES, STATES, Observation

    seen = [Observation(None, None, np.ones(SAMPLES))] * 2
    fusion.fit(seen, [0, 1], epochs=1).predict(seen)
    sequences = paper.Sequences(np.stack([FRAME] * 2), FRAME[:2], STATES[:2])
    model, _ = paper.fit(sequences, sequences, paper.Settings(size=32), learning.Plan(1))
    model.probabilities(sequences)


@job
def substation():
    from thermojax.imaging.boxes import Labels
    from thermojax.substation.detection import fit

    labels = Labels(np.array([[16.0, 16, 8, 4, 0]]), ("bushing",))
    fit([FRAME], [labels], epochs=1)[0].detect(FRAME)
