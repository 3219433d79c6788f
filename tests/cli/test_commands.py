import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import thermojax.cases
from thermojax.cases import read_solution, read_sweep
from thermojax.cli import terminal
from thermojax.cli.startup import trim_cache
from thermojax.errors import ComputationError
from thermojax.files.atomic import output_folder

EXAMPLES = Path(__file__).parents[2] / "examples"


def in_new_process(*arguments, **environment):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("JAX_")}
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=inherited | environment, check=True)


def test_help_imports_nothing_heavy(tmp_path):
    done = in_new_process(
        "-X", "importtime", "-m", "thermojax", "sweep", "--help", XDG_CACHE_HOME=str(tmp_path)
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"jax", "numpy", "pandas", "matplotlib"}
    assert "--vary" in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="the cache's folder is chosen by XDG_CACHE_HOME")
def test_compilations_are_cached_and_an_unusable_cache_is_harmless(tmp_path):
    program = "from thermojax.cli.startup import *; prepare_process(); import jax; print(jax.jit(abs)(-3))"
    (tmp_path / "file").touch()
    for home in ("folder", "file"):
        done = in_new_process("-c", program, XDG_CACHE_HOME=str(tmp_path / home))
        assert done.stdout == "3\n"
        assert "cache" not in done.stderr
    assert list((tmp_path / "folder" / "thermojax" / "jax").iterdir())


def test_the_cache_is_trimmed_to_what_was_used_last(tmp_path):
    for name, (read, written) in {"old": (1, 1), "read": (9, 0), "new": (2, 5), "older": (0, 0)}.items():
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (read, written))
    trim_cache(tmp_path, 250)
    assert {path.name for path in tmp_path.iterdir()} == {"read", "new"}


def test_solve_the_built_in_case(run):
    status, out, _ = run("solve")
    assert status == 0
    assert "51.03 °C" in out  # 51.0253, between two output times
    assert read_solution("thermojax-out/solve/solution.h5").temperature.shape == (49, 121)


def test_solve_by_pinn_reports_its_error(run, dam_field):
    status, out, _ = run("solve", "--method", "pinn", "--seed", 1)
    assert (status, "Relative L2 error against exact" in out) == (0, True)
    stored = read_solution("thermojax-out/solve/solution.h5")
    assert stored.temperature[:, 0] == pytest.approx(dam_field[2][:, 0], abs=1e-3)
    assert json.loads(Path("thermojax-out/solve/results.json").read_text())["error"]["relative_l2"] < 1e-6
    report = Path("thermojax-out/solve/report.html").read_text("utf-8")
    assert "Convergence" in report
    assert "Error map" in report


def test_an_interrupted_pinn_trains_on_from_its_checkpoint(run, monkeypatch):
    windows = []

    def interrupt(state):
        windows.append(state.window)
        if len(windows) == 1:
            raise KeyboardInterrupt
        return "", None

    monkeypatch.setattr("thermojax.cases.build._training", interrupt)
    assert run("solve", "--method", "pinn", "--out", "out")[0] != 0
    assert run("solve", "--method", "pinn", "--out", "out")[0] == 0
    assert windows == [0, 1]
    assert not list(Path("out").glob(".[cp]*"))


def test_an_ensemble_reports_its_mean_and_spread(run, dam_field):
    assert run("solve", "--ensemble", 2)[0] == 2
    assert run("solve", "--method", "pinn", "--ensemble", 2, "--seed", 5, "--out", "out")[0] == 0
    results = json.loads(Path("out/results.json").read_text())
    assert [member["seed"] for member in results["ensemble"]["members"]] == [5, 6]
    assert 0 < results["ensemble"]["max_spread_k"] < 1e-4 and results["error"]["relative_l2"] < 1e-6
    assert read_solution("out/solution.h5").temperature[:, 0] == pytest.approx(dam_field[2][:, 0], abs=1e-4)


def test_solve_under_real_weather(run):
    assert run("solve", EXAMPLES / "dam_weather.toml", "--out", "out")[0] == 0
    stored = read_solution("out/solution.h5")
    surface = stored.temperature[:-1, 0].reshape(3, -1)
    hottest_hours = surface.argmax(axis=1) * 24 / surface.shape[1]
    assert ((hottest_hours > 12) & (hottest_hours < 17)).all()
    assert Path("out/surface.csv").read_text().splitlines()[-1].endswith("2023-07-18T00:00:00")


def test_sweep_a_table_against_a_list(run):
    status, out, _ = run("sweep", "--table", EXAMPLES / "dam_voids.csv", "--vary", "front.h=10,20")
    assert (status, "12 of 12" in out) == (0, True)
    sweep = read_sweep("thermojax-out/sweep/sweep.h5")
    assert sweep.values["front.h"].tolist() == [10, 20] * 6
    assert sweep.temperature[0, 1, 0] == pytest.approx(20.2355698674)
    assert json.loads(Path("thermojax-out/sweep/results.json").read_text())["members"] == 12


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["solve", "[bold]absent[/red].toml"], "[bold]absent[/red].toml: cannot be read"),
        (["solve", "--method", "magic"], "magic"),
        (["solve", "--out", "thermojax-out/solve/results.json"], "it is a file"),
        (["sweep"], "layers.0.thickness"),
        (["sweep", "--vary", "front.h"], "NAME=VALUES"),
        (["sweep", "--vary", "front.h=-1,1"], "front.h must be finite and not negative, not -1"),
        (["sweep", "--zip", "--vary", "front.h=1,2", "--vary", "duration=1,2,3"], "must pair up"),
        (["sweep", "--vary", "front.h=1:2:9999", "--vary", "duration=1:2:9999"], "too large"),
    ],
)
def test_bad_input_exits_with_2_and_keeps_earlier_results(run, arguments, message):
    with output_folder("thermojax-out/solve", "solve") as folder:
        (folder / "results.json").write_text("earlier")
    status, out, errors = run(*arguments)
    assert (status, out) == (2, "")
    assert message in errors
    assert [path.read_text() for path in Path("thermojax-out").rglob("[!.]*.*")] == ["earlier"]


def test_a_failed_computation_exits_with_1(run, monkeypatch):
    def diverge(*arguments, **options):
        raise ComputationError("it diverged")

    monkeypatch.setattr(thermojax.cases, "solve_case", diverge, raising=False)
    assert run("solve") == (1, "", "Error: it diverged\n")


def test_progress_in_a_terminal_shows_text_as_it_is(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with terminal.progress() as show:
        show("Waiting", None)
        show("[/bold] half", 0.5)
    assert "[/bold] half" in capsys.readouterr().err


def test_a_tolerance_is_for_the_pinn_alone(run):
    assert run("solve", "--tolerance", "1e-3")[0] == 2
    status, _, errors = run("solve", "--method", "pinn", "--tolerance", "0")
    assert (status, "between 0 and 1" in errors) == (2, True)
