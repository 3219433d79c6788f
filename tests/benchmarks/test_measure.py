import time

import jax
import pytest

from benchmarks import measure


@pytest.fixture(autouse=True)
def nothing_noted(monkeypatch):
    for name, empty in {"peers": {}, "skipped": [], "peaks": {}}.items():
        monkeypatch.setattr(measure, name, empty)


def test_only_a_first_call_compiles():
    double = jax.jit(lambda x: 2 * jax.jit(abs)(x))
    result, first = measure.first_call(lambda: double(-2.0))
    assert result == 4
    assert 0 < first["compile_s"] <= first["cold_s"]
    assert measure.first_call(lambda: double(-3.0))[1]["compile_s"] == 0


def test_nested_and_earlier_compilation_is_not_counted(monkeypatch):
    monkeypatch.setattr(measure, "_compilations", [(0, 1), (3, 4), (2, 6), (5, 7), (9, 10)])
    assert measure.compile_seconds() == 1 + 5 + 1
    assert measure.compile_seconds(since=2.5) == 4.5 + 1
    assert measure.compile_seconds(since=time.perf_counter() + 11) == 0


def test_a_fresh_process_hands_back_its_peers_skips_and_memory(capfd):
    assert measure.in_fresh_process(measure.__name__, "has_peer", "jinja2")
    assert not measure.in_fresh_process(measure.__name__, "has_peer", "no_such_peer")
    assert list(measure.peers) == ["jinja2"]
    assert measure.skipped == ["the peer no_such_peer: install no_such_peer"]
    assert capfd.readouterr().err == f"  skipped: {measure.skipped[0]}\n"
    assert 1 < measure.peaks["peak_mb"] < 100  # and so not this process's


def test_real_data_without_a_needed_folder_is_a_skip(monkeypatch, tmp_path):
    (tmp_path / "pcb").mkdir()
    monkeypatch.setenv("THERMOJAX_TEST_DATA", str(tmp_path))
    assert measure.real_data() == measure.real_data("pcb") == tmp_path
    assert not measure.skipped
    assert measure.real_data("pcb", "motor") is None
    assert measure.skipped[0].endswith("holds motor")
