"""Cases with [[regions]], and water on a slab's face, through the command line."""

import json
import re
import tomllib
from base64 import b64encode
from hashlib import sha256
from pathlib import Path

import meshio
import numpy as np
import pytest
import tomlkit

import thermojax as tj
from tests.cli.conftest import run as run
from tests.conduction.bodies.shapes import box, bricks
from thermojax import cases

SOLID = {"conductivity": 2.0, "density": 2400, "specific_heat": 900}
BLOCK = {"name": "block", "polygon": box(0, 0, 0.5, 0.3)} | SOLID
TOP = {"name": "top", "path": [(0, 0.3), (0.5, 0.3)], "h": 10, "ambient": 30}
BOTTOM = {"name": "bottom", "path": [(0, 0), (0.5, 0)], "temperature": -20}
PROBES = {"points": [(0.2, 0.28), (0.3, 0.15)], "names": ["near", "deep"]}
STEADY = {"regions": [BLOCK], "boundaries": [TOP, BOTTOM], "output": PROBES}
DAILY = {"mean": 20, "amplitude": 10, "period": 86400}
TRANSIENT = {
    "duration": 86400,
    "initial_temperature": 15,
    "regions": [BLOCK],
    "boundaries": [TOP | {"ambient": DAILY}],
    "output": PROBES | {"time_step": 3600},
}
HOURS = 3600.0 * np.arange(25)


def written(case, **changes):
    Path("case.toml").write_text(tomlkit.dumps(case | changes))
    return "case.toml"


@pytest.fixture
def results(run):
    """Runs a command that must succeed, and gives its results.json."""

    def command(*arguments, out="out"):
        status, _, errors = run(*arguments, "--out", out)
        assert status == 0, errors
        return json.loads(Path(out, "results.json").read_text("utf-8"))

    return command


def in_series(heights, k=2.0):
    """The block between its two boundaries."""
    return -20 + 50 * np.asarray(heights) / k / (0.3 / k + 0.1)


def as_slab(k, h):
    """The exact temperatures of the transient block's probes."""
    front = tj.Robin(h, tj.Sinusoid(**DAILY))
    slab = tj.Slab([tj.Layer(0.3, tj.Material(k, 2400, 900))], front, tj.Flux(0), 15, 86400)
    return np.asarray(tj.solve(slab).temperature(np.array([0.02, 0.15]), HOURS))


def test_a_transient_section_is_written_for_paraview_too(results):
    results("solve", written(TRANSIENT))
    exact, stored = as_slab(2, 10), cases.read_solution("out/solution.h5")
    np.testing.assert_allclose(stored.temperature, exact, atol=0.05)
    assert stored.points.tolist() == [[0.2, 0.28], [0.3, 0.15]]
    page = Path("out/report.html").read_text("utf-8")
    (script,) = re.findall("<script>(.*?)</script>", page, re.DOTALL)
    assert f"script-src 'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'" in page
    with meshio.xdmf.TimeSeriesReader("out/field.xdmf") as reader:
        points, _ = reader.read_points_cells()
        t, fields, _ = reader.read_data(6)
    slab = tj.Slab(
        [tj.Layer(0.3, tj.Material(**SOLID))], tj.Robin(10, tj.Sinusoid(**DAILY)), tj.Flux(0), 15, 86400
    )
    assert (reader.num_steps, t) == (25, HOURS[6])
    depths = (0.3 - points[:, 1]).clip(0, 0.3)
    np.testing.assert_allclose(fields["temperature"], tj.solve(slab).temperature(depths, t), atol=0.05)


@pytest.mark.slow
def test_thermometers_give_k_and_h_and_a_case_that_solves(results):
    np.savetxt("log.csv", np.c_[HOURS, as_slab(2.6, 16)], delimiter=",", header="time,near,deep", comments="")
    options = "--measured", "log.csv", "--unknown", "block.k", "top.h", "--known-constants"
    found = results("fit", written(TRANSIENT), *options)["unknowns"]
    assert [one["value"] for one in found.values()] == pytest.approx([2.6, 16], rel=0.01)
    fitted = tomllib.loads(Path("out/fitted.toml").read_text("utf-8"))
    assert fitted["boundaries"][0]["h"] == pytest.approx(16, rel=0.01)
    solved = cases.solve_case("out/fitted.toml")
    np.testing.assert_allclose(solved.stored.temperature, as_slab(2.6, 16), atol=0.05)


@pytest.mark.parametrize(
    ("table", "columns", "points"),
    [
        ("time,deep,near\n0,1,2\n9,1,2", [], [[0, 1], [2, 3]]),
        ("time,a,b\n0,2,1\n9,2,1", [], [[0, 1], [2, 3]]),
        ("time,a,b\n0,1,2\n9,1,2", ["b=4,5", "a=6,7"], [[4, 5], [6, 7]]),
    ],
)
def test_columns_are_placed_by_name_by_order_or_by_coordinates(table, columns, points, tmp_path):
    (path := tmp_path / "log.csv").write_text(table)
    measured = cases.read_measured(path, columns, probes={"near": [0, 1], "deep": [2, 3]})
    assert (measured.depths.tolist(), measured.temperature[0].tolist()) == (points, [2, 1])


def test_only_a_steady_body_is_fitted_to_a_table_with_no_time(run, results):
    rows = in_series([0.15, 0.28], 3.0) + np.array([[-0.01], [0.01]])
    np.savetxt("log.csv", rows, delimiter=",", header="deep,near", comments="")
    options = "--measured", "log.csv", "--unknown", "k", "--known-constants"
    assert results("fit", written(STEADY), *options)["unknowns"]["k"]["value"] == pytest.approx(3, rel=1e-3)
    assert "needs a column of time" in run("fit", written(TRANSIENT), *options)[2]


def test_a_steady_sweep(results):
    results("sweep", written(STEADY), "--vary", "regions.0.conductivity=1,4")
    expected = [[in_series([0.28, 0.15], k)] for k in (1, 4)]
    np.testing.assert_allclose(cases.read_sweep("out/sweep.h5").temperature, expected, atol=1e-4)


def test_without_probes_the_nodes_are_stored_and_anisotropy_turns(results):
    turned = BLOCK | {"conductivity": [4, 1], "angle": 90}
    flows = results("solve", written(STEADY, regions=[turned], output={}))["final_heat_flow_w_per_m"]
    stored = cases.read_solution("out/solution.h5")
    np.testing.assert_allclose(stored.temperature[0], in_series(stored.points[:, 1], 4), atol=1e-4)
    assert flows["top"] == pytest.approx(0.5 * 50 / (0.3 / 4 + 0.1))


def test_an_axisymmetric_pipe_with_a_contact(results):
    regions = [BLOCK | {"name": i, "polygon": box(i, 0, i + 1, 1)} for i in (1, 2)]
    case = {
        "axisymmetric": True,
        "regions": regions,
        "contacts": [{"regions": [1, 2], "resistance": 0.5}],
        "boundaries": [{"path": [(r, 0), (r, 1)], "temperature": t} for r, t in ((1, 50), (3, 0))],
    }
    flow = results("solve", written(case))["final_heat_flow_w"]["boundaries.0"]
    assert flow == pytest.approx(2 * np.pi * 50 / (np.log(3) / 2 + 0.5 / 2), rel=1e-3)


def test_a_round_hole_in_an_exposed_square(results):
    hole = {"center": [0, 0], "radius": 0.1}
    case = {
        "regions": [BLOCK | {"polygon": box(-0.5, -0.5, 0.5, 0.5), "holes": [hole]}],
        "boundaries": [{"circle": hole, "temperature": 10}],
        "exposed": {"temperature": 0},
    }
    flow = results("solve", written(case))["final_heat_flow_w_per_m"]["exposed"]
    assert flow == pytest.approx(-2 * np.pi * 2 * 10 / np.log(1.0787 * 5), rel=2e-3)  # its shape factor


def meshed(mesh=None, **changes):
    mesh = mesh or bricks([0, 0.1, 0.3], [0, 0.5, 1], [0, 0.5])
    meshio.write("block.msh", mesh, "gmsh22", binary=False)
    faces = [{"name": "front", "temperature": -20}, {"name": "back", "h": 10, "ambient": 30}]
    return written(
        {"mesh": "block.msh", "regions": [SOLID | {"name": "solid"}], "boundaries": faces}, **changes
    )


def test_a_gmsh_file_in_three_dimensions(results):
    found = results("solve", meshed(output={"points": [(0.25, 0.3, 0.4)]}))
    assert found["probes"][0]["final_c"] == pytest.approx(in_series(0.25), abs=1e-3)
    assert found["final_heat_flow_w"]["back"] == pytest.approx(100, rel=1e-3)


def inverted():
    mesh = bricks([0, 0.1, 0.3], [0, 0.5, 1], [0, 0.5])
    mesh.points[mesh.points[:, 0] == 0.1, 0] = 0.4
    return meshed(mesh)


BAD = {
    "regions 'block' and 'other' overlap at": lambda: written(
        STEADY, regions=[BLOCK, BLOCK | {"name": "other", "polygon": box(0.4, 0.1, 0.9, 0.2)}]
    ),
    "cross or touch at [0.25, 0.15]": lambda: written(
        STEADY, regions=[BLOCK | {"polygon": [(0, 0), (0.5, 0.3), (0.5, 0), (0, 0.3)]}]
    ),
    "boundaries.0: the path from [0, 0.2] to [0.5, 0.2] lies on no outer edge": lambda: written(
        STEADY, boundaries=[TOP | {"path": [(0, 0.2), (0.5, 0.2)]}]
    ),
    "boundaries.0 and boundaries.1 both hold on": lambda: written(
        STEADY, boundaries=[TOP, BOTTOM | {"path": [(0.1, 0.3), (0.2, 0.3)]}]
    ),
    "the point [0.2, 0.4] is outside": lambda: written(STEADY, output={"points": [(0.2, 0.4)]}),
    "insulated": lambda: written(STEADY, boundaries=[]),
    "'frnt'": lambda: meshed(boundaries=[{"name": "frnt", "temperature": 0}]),
    "inverted cells at [0.4,": inverted,
    "changes with time, so the body needs a duration": lambda: written(
        STEADY, boundaries=TRANSIENT["boundaries"]
    ),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_case_gets_one_line_that_names_the_place(cause, run):
    status, _, errors = run("solve", BAD[cause]())
    assert (status, len(errors.splitlines())) == (2, 1), errors
    assert cause in errors and "case.toml" in errors


def test_a_mesh_too_large_for_memory_is_refused(run, monkeypatch):
    monkeypatch.setattr("thermojax.conduction.geometry.mesh_file.MOST_CELLS", 3)
    status, _, errors = run("solve", meshed())
    assert status == 2 and "block.msh" in errors and "over the limit" in errors


def test_the_dam_commands_refuse_a_body(run):
    status, _, errors = run("dam", "simulate", "--case", written(TRANSIENT))
    assert status == 2 and "needs a wall of [[layers]]" in errors


@pytest.mark.parametrize(("amplitude", "wet"), [(2, [1, 0]), (-2, [0, 1])])
def test_a_slabs_face_may_begin_and_end_at_the_waterline(amplitude, wet):
    level = {"times": [0, 100, 300, 400], "values": [5, 5 + amplitude, 5 - amplitude, 5]}
    water = {"level": level, "h": 200, "temperatures": [8]}
    front = {"h": 10, "ambient": 30, "elevation": 5, "water": water}
    wall = {"layers": [SOLID | {"thickness": 0.3}], "front": front, "back": {"flux": 0}}
    face = cases.Case.from_dict(wall | {"duration": 400, "initial_temperature": 15}).slab.front
    np.testing.assert_allclose(face.heat_flux(10.0, np.array([1.0, 399.0])), np.where(wet, -400, 200))
