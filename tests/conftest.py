import gc
import os
from collections import Counter
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import thermojax as tj

jax.config.update("jax_enable_x64", True)

# Most programs here run once, so compiling them is what costs. These settings halve that. They go through
# the environment, where subprocesses find them too. `.ci/check_install.py` runs what users get.
QUICK = ["--xla_cpu_parallel_codegen_split_count=1"]
if jax.__version_info__ < (0, 11):  # an unknown flag is fatal
    QUICK.append("--xla_cpu_use_fusion_emitters=false")
os.environ["XLA_FLAGS"] = " ".join([*QUICK, os.environ.get("XLA_FLAGS", "")])
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
jax.config.update("jax_disable_most_optimizations", os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] == "1")
jax.config.update("jax_traceback_in_locations_limit", 0)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # for the workers, which have a core each
gc.set_threshold(50_000)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=HealthCheck,
)
settings.load_profile("seeded")

# Folders that are slow, and whose files share compiled programs. Each goes whole to one worker, and the
# other files, which are short, fill the gaps at the end.
TOGETHER = ["pinn", "conduction", "scaling", "dam", "docs", "lowering", "learning", "cases"]


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    cases = Counter()

    def is_quick(item):
        mark, test = item.get_closest_marker("slow"), item.nodeid.partition("[")[0]
        cases[test] += 1
        return not mark or cases[test] <= mark.kwargs.get("after", 0)

    if not config.getoption("slow"):
        items[:] = filter(is_quick, items)

    def group(item):
        folder = item.nodeid.removeprefix("tests/").partition("/")[0]
        return folder if folder in TOGETHER else item.nodeid.partition("::")[0]

    for item in items:
        item.add_marker(pytest.mark.xdist_group(group(item)))
    items.sort(key=lambda item: TOGETHER.index(group(item)) if group(item) in TOGETHER else len(TOGETHER))


def pytest_collection_finish():
    gc.freeze()  # what was imported lives on, and need not be searched for cycles


@pytest.fixture(autouse=True)
def _without_ocr(request, monkeypatch):
    """OCR takes half a second a picture, so a test has it only if it asks for the fixture `ocr`."""
    if "ocr" not in request.fixturenames:
        monkeypatch.setattr("thermojax.imaging.pictures.text.installed", lambda: False)


@pytest.fixture
def ocr():
    pytest.importorskip("rapidocr", reason="needs the extra ocr")


@pytest.fixture
def compilations():
    """The names of the programs that XLA compiles, as a list that grows."""
    names = []

    def note(event, _, fun_name="", **__):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(note)
    yield names
    jax.monitoring.unregister_event_duration_listener(note)


@pytest.fixture
def float32():
    """JAX's default precision, which users get unless they ask for more."""
    with jax.enable_x64(False):
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of other people's measurements, which is not part of the project."""
    if not os.environ.get("THERMOJAX_TEST_DATA"):
        pytest.skip("set THERMOJAX_TEST_DATA to the folder of real test data")
    return Path(os.environ["THERMOJAX_TEST_DATA"])


@pytest.fixture(scope="session")
def dam():
    """The dam paper's scenario B, with a still-air void at 5-10 cm."""
    return tj.Slab(
        layers=[
            tj.Layer(0.05, tj.CONCRETE),
            tj.Layer(0.05, tj.STILL_AIR),
            tj.Layer(0.9, tj.Material(2.8, 2400, 900)),
        ],
        front=tj.Robin(h=10, ambient=tj.Sinusoid(mean=20, amplitude=40, period=86400)),
        back=tj.Dirichlet(20),
        initial_temperature=20,
        duration=43200,
    )


@pytest.fixture(scope="session")
def dam_field():
    """Depths, times and the temperatures [t, x] of `dam`, good to 1e-9 K."""
    table = np.genfromtxt(Path(__file__).parent / "data" / "dam_field.csv", delimiter=",")
    return table[0, 1:], table[1:, 0], table[1:, 1:]
