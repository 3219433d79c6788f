"""The manual's Python and the examples run, as a user's would: in float32, in a folder of their own."""

import runpy
import shutil

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

from tests.docs.manual import PAGES, ROOT, blocks
from tests.imaging import flir_writer
from thermojax import cases, imaging, pinn

EXAMPLES = ROOT / "examples"
# Blocks that are only compiled, by a text that they contain.
NOT_RUN = {"learning.fit_images(": "it downloads ImageNet's weights"}
# Examples whose answers another test checks.
RUN_ELSEWHERE = {
    **{f"recipes/{path.name}": "pinn/test_recipes.py" for path in (EXAMPLES / "recipes").glob("*.py")},
    "finite_void.py": "pinn/test_finite_void.py",
    **{f"pinnacle/{path.name}": "pinn/test_subnetworks.py" for path in (EXAMPLES / "pinnacle").glob("*.py")},
    "dam_on_rock.py": "pinn/test_bodies.py",
    "void_depth_posterior.py": "report/test_datasets.py",
    "parametric.py": "pinn/test_parametric.py",
    "own_variant.py": "pinn/test_variants.py",
    "paper_figures.py": "cases/test_sweep.py",
    "dam_weather.toml": "cli/test_commands.py",
    "dam_survey.toml": "cli/test_fit.py",
    "gravity_dam.toml": "docs/test_running.py",
    "arch_dam.py": "docs/test_running.py",
}


def examples(pattern):
    names = (path.relative_to(EXAMPLES).as_posix() for path in EXAMPLES.rglob(pattern))
    return sorted(name for name in names if name not in RUN_ELSEWHERE and "/weights/" not in name)


@pytest.fixture
def desk(tmp_path, monkeypatch, float32):
    """A working folder with the examples, and simulated files under the names that the manual uses."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(EXAMPLES, "examples")
    row, column = np.mgrid[:120, :160]
    celsius = 26 + column / 80 + 14 * np.exp(-((row - 55) ** 2 + (column - 28) ** 2) / 50)
    (tmp_path / "survey").mkdir()
    for name in ("IR_0001.jpg", "survey/IR_0001.jpg"):
        (tmp_path / name).write_bytes(flir_writer.jpeg(celsius))
    (tmp_path / "run.seq").write_bytes(3 * flir_writer.fff(flir_writer.to_counts(celsius)))
    tifffile.imwrite("mosaic.tiff", np.rint((celsius + 273.15) / 0.04).astype(np.uint16))
    place = imaging.Georeference("EPSG:32633", (0.05, 0, 500_000, 0, -0.05, 5_000_000))
    imaging.write(imaging.Thermogram(celsius, georeference=place), "orthomosaic.tif")
    Image.fromarray(imaging.render(imaging.Thermogram(celsius), range=(25, 43))).save("screenshot.png")

    # One round of each variant, and without emptying the caches that the other tests share.
    compare = pinn.compare
    monkeypatch.setattr(pinn, "compare", lambda *both, seconds: compare(*both, seconds=1e-6, cold=False))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_the_snippets_of_a_page_run_in_order(page, desk):
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        # The padding makes a traceback name the page's own line.
        code = compile("\n" * (block.map[0] + 1) + block.content, str(ROOT / page), "exec")
        if not any(text in block.content for text in NOT_RUN):
            exec(code, namespace)
    assert len(namespace) > 2


def test_each_excuse_still_applies():
    snippets = [block.content for page in PAGES for block in blocks(page, "python")]
    for text in NOT_RUN:
        assert sum(text in snippet for snippet in snippets) == 1, text
    for example, test in RUN_ELSEWHERE.items():
        assert example.split("/")[0].removesuffix(".py") in (ROOT / "tests" / test).read_text("utf-8"), (
            example
        )


@pytest.mark.parametrize("name", examples("*.py"))
def test_an_example_runs(name, desk, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [name])
    runpy.run_path(f"examples/{name}", run_name="__main__")
    printed = capsys.readouterr().out
    assert printed and "nan" not in printed


@pytest.mark.parametrize("recipe", sorted(EXAMPLES.glob("recipes/weights/*.py")), ids=lambda path: path.name)
def test_a_recipe_of_shipped_weights_imports(recipe):
    """Running one takes hours."""
    assert runpy.run_path(str(recipe))["__doc__"]


@pytest.mark.parametrize("name", examples("*.toml"))
@pytest.mark.slow(after=2)
def test_an_example_case_is_solved(name):
    temperature = cases.solve_case(EXAMPLES / name).stored.temperature
    assert -20 < np.nanmin(temperature) < np.nanmax(temperature) < 80


def test_two_days_of_the_gravity_dam_are_solved_and_drawn(tmp_path):
    case = cases.read_case(EXAMPLES / "gravity_dam.toml").with_numbers({"duration": 172800, "spin_up": 0})
    temperature = cases.solve_case(case, tolerance=1, out=tmp_path).stored.temperature
    assert -10 < temperature.min() < temperature.max() < 30
    runpy.run_path(str(ROOT / "docs" / "draw.py"))["draw_dam"](tmp_path, tmp_path / "dam.png")
    assert (tmp_path / "dam.png").exists()


def test_the_arch_dam_recovers_a_movement_that_follows_the_level(tmp_path):
    dates = pd.date_range("2009-09-01", "2010-01-10", name="date")
    day = np.arange(len(dates))
    level = 220 + 3 * np.sin(day / 5)
    columns = {"temp_air_c": 10 - day / 20, "water_level_m": level, "crest_displacement_mm": level - 220}
    pd.DataFrame(columns, dates).to_csv(tmp_path / "daily.csv")
    errors = runpy.run_path(str(EXAMPLES / "arch_dam.py"))["scores"](tmp_path / "daily.csv")
    assert errors["Seasons and temperatures"] < 0.5  # of 2 mm rms
