import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import thermojax as tj
from thermojax import cases, pinn

DAY = 86400
CONCRETE = tj.Material(conductivity=2.5, density=2400, specific_heat=900)
ROCK = tj.Material(conductivity=1.0, density=2700, specific_heat=850)
FRONT, BACK = tj.Robin(10, tj.Sinusoid(20, 15, DAY), 50), tj.Dirichlet(tj.Sinusoid(12, 3, DAY / 2))
TURN = np.array([[0.8, 0.6], [-0.6, 0.8]])
DEPTHS, TIMES = np.array([0, 0.05, 0.25]), np.linspace(0, DAY, 9)[1:]


def turned(*points):
    return (np.array(points) @ TURN).tolist()


def wall(start, front=FRONT, rock=ROCK):
    """A slab, and a strip of it 0.5 m wide that lies askew."""
    layers = [tj.Layer(0.1, CONCRETE), tj.Contact(0.02), tj.Layer(0.2, rock, source=100)]
    body = tj.Body(
        [
            tj.Region("cover", turned((0, 0), (0.1, 0), (0.1, 0.5), (0, 0.5)), CONCRETE),
            tj.Region("rock", turned((0.1, 0), (0.3, 0), (0.3, 0.5), (0.1, 0.5)), rock, source=100),
        ],
        [
            tj.Boundary(turned((0, 0), (0, 0.5)), front, name="front"),
            tj.Boundary(turned((0.3, 0), (0.3, 0.5)), BACK, name="back"),
        ],
        start,
        DAY,
        contacts=[tj.Interface(("cover", "rock"), 0.02)],
    )
    return tj.Slab(layers, front, BACK, start, DAY), body


def at(depths):
    return turned(*[(x, 0.2) for x in depths])


@pytest.fixture(scope="module")
def strip():
    return tj.solve(wall(10)[1], tj.MSPINN(), points=at(DEPTHS), times=TIMES)


def test_temperatures_are_checked_when_they_are_asked_for(strip):
    exact = tj.solve(wall(10)[0], tj.Exact())
    assert abs(strip.temperature() - exact.temperature(DEPTHS, TIMES)).max() < 0.05
    assert abs(strip.temperature(at([0.15])[0], TIMES[2]) - exact.temperature(0.15, TIMES[2])) < 0.05


@pytest.mark.parametrize("start", [10, "periodic", "steady"])
def test_a_strip_of_a_wall_has_its_exact_temperatures_and_heat(strip, start):
    """The starts share their subdomains, since compiling finite elements for each is what takes time."""
    slab, body = wall(start)
    solution, exact = strip.refitted(body), tj.solve(slab, tj.Exact())
    assert abs(solution.probes - exact.temperature(DEPTHS, TIMES)).max() < 0.05
    flux = np.asarray(exact.flux([0, 0.05, 0.3], TIMES))
    assert solution.flux(at([0.05]))[:, 0] @ TURN[0] == pytest.approx(flux[:, 1], abs=1)
    flows, heat = solution.heat_flow(), solution.heat(DAY / 3)
    assert np.c_[flows["front"], -flows["back"]] == pytest.approx(0.5 * flux[:, ::2], abs=0.5)
    assert heat["sources"] == pytest.approx(10 * DAY / 3)
    assert heat["stored"] == pytest.approx(heat["front"] + heat["back"] + heat["sources"], rel=5e-3)


def test_the_inverse_finds_a_conductivity_and_a_heat_transfer_coefficient():
    def build(values):
        return wall(10, FRONT.replace(h=values["h"]), ROCK.replace(conductivity=values["k"]))

    readings = tj.solve(build({"h": 14, "k": 1.6})[0], tj.Exact()).temperature(DEPTHS, TIMES)
    found = pinn.invert(
        lambda values: build(values)[1], {"h": 8, "k": 1}, pinn.Measurements(at(DEPTHS), TIMES, readings)
    )
    assert found.values == pytest.approx({"h": 14, "k": 1.6}, rel=0.01)
    assert found.max_error < 0.05


def test_the_command_solves_nafems_t4(tmp_path):
    (tmp_path / "t4.toml").write_text(
        "[[regions]]\nname = 'plate'\npolygon = [[0, 0], [0.6, 0], [0.6, 1], [0, 1]]\n"
        "conductivity = 52\ndensity = 7850\nspecific_heat = 460\n"
        "[[boundaries]]\npath = [[0, 0], [0.6, 0]]\ntemperature = 100\n"
        "[[boundaries]]\npath = [[0.6, 0], [0.6, 1], [0, 1]]\nh = 750\nambient = 0\n"
        "[output]\npoints = [[0.6, 0.2]]\n"
    )
    cases.solve_case(tmp_path / "t4.toml", method="pinn", out=tmp_path / "out")
    results = json.loads((tmp_path / "out" / "results.json").read_text())
    assert results["method"] == "pinn"
    assert results["probes"][0]["final_c"] == pytest.approx(18.25, abs=0.05)


def test_a_miss_keeps_its_state_and_what_it_cannot_do_is_refused():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "dam_on_rock.py"))
    body, stop = example["dam"], [lambda state: state.step == 2]
    with pytest.raises(pinn.TrainingError, match="when it was stopped") as caught:
        tj.solve(
            body,
            tj.MSPINN(0.9, callbacks=stop),
            points=[*example["points"], [40, -30]],
            times=example["times"],
        )
    assert not caught.value.run.ok
    assert caught.value.run.temperature()[:, -1] == pytest.approx(10, abs=0.5)
    with pytest.raises(tj.InputError, match="network is for a slab"):
        tj.solve(body, tj.MSPINN(network=pinn.MLP))
    with pytest.raises(tj.InputError, match="use finite elements"):
        tj.solve(wall(10, rock=ROCK.replace(conductivity=lambda T: 1 + T / 100))[1], tj.MSPINN())
