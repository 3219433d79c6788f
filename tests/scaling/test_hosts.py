"""Two hosts of two devices each, against one device."""

import dataclasses
import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import thermojax as tj
from thermojax import cases, pinn
from thermojax.errors import ComputationError, InputError

SCRIPT = Path(__file__).with_name("jobs.py")
jobs = SimpleNamespace(**runpy.run_path(str(SCRIPT)))


@pytest.fixture(scope="module")
def job(launch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    ended = launch(SCRIPT, folder)
    files = sorted(folder.glob("host-*.json"))
    assert len(files) == 2, "\n".join(host.stderr for host in ended)
    return SimpleNamespace(folder=folder, ended=ended, found=[json.loads(f.read_text()) for f in files])


def test_rows_are_split_evenly_and_come_back_whole(job):
    for found in job.found:
        assert found["doubled"] == [0, 2, 4, 6, 8, 10, 12]
        assert (found["everywhere"], found["here"][:3]) == ([0, 0, 1, 1, 2, 2, 3], [0, 0, 1])
        assert found["counts"] == [1, 2, 4]
        np.testing.assert_array_equal(found["pooled"], [[0.1, np.nan], [1.1, np.nan]])


def test_the_first_host_alone_reports_a_sweep(job):
    alone = cases.sweep_case(None, {"front.h": np.linspace(5, 30, 11)})
    stored = cases.read_sweep(job.folder / "swept" / "sweep.h5")
    np.testing.assert_allclose(stored.temperature, alone.temperature, rtol=0, atol=1e-9)
    assert ["Report:" in host.stdout for host in job.ended] == [True, False]
    assert not list((job.folder / "swept").glob(".partial*"))


def test_a_sweep_refines_the_members_that_need_it(job):
    exact = [tj.solve(jobs.WALL).temperature([0.0], jobs.T)]
    expected = 20 + np.reshape(*jobs.WAVES.values(), (-1, 1, 1)) / 40 * (np.array(exact) - 20)
    for found in job.found:
        assert found["shares"] == [3 / 5, 1]
        np.testing.assert_allclose(found["refined"], expected, rtol=0, atol=3e-4)


def test_hosts_do_not_pool_the_members_of_unlike_jobs(job):
    assert [sum("differ" in error for error in found["refused"]) for found in job.found] == [2, 2]


def test_a_training_that_one_host_interrupts_ends_as_on_one_device(job):
    alone = jobs.training()
    for found in job.found:
        assert found["resumed_at"] == 8
        np.testing.assert_allclose(found["predicted"], alone["predicted"], atol=1e-5)
        np.testing.assert_allclose(found["scores"], alone["scores"], rtol=1e-5)
    assert not (job.folder / "run.h5").exists()


def test_a_host_with_bad_input_ends_the_other(job):
    assert [host.returncode for host in job.ended] == [1, 2]
    assert "Error: host 1 has stopped: wall.toml" in job.ended[0].stderr
    assert not (job.folder / "host-0" / "swept").exists()


def test_each_member_of_an_ensemble_is_its_seeds_pinn(job):
    alone = [tj.solve(jobs.WALL, dataclasses.replace(jobs.SMALL, seed=seed)) for seed in jobs.SEEDS]
    fields = np.array([one.temperature(jobs.X, jobs.T) for one in alone])
    assert fields.std(0).max() > 1e-4
    for found in job.found:
        np.testing.assert_allclose(found["members"], fields, rtol=0, atol=1e-7)
        np.testing.assert_allclose(found["errors"], [one.statistics["relative_error"] for one in alone], 1e-4)
    assert [found["places"] for found in job.found] == [2, 1]


# Those below need no hosts. They are here to share that test's compilations.


@pytest.mark.slow
def test_an_ensembles_mean_leaves_out_a_member_that_failed(tmp_path):
    sharp = jobs.WALL.replace(front=tj.Robin(h=1e4, ambient=tj.Sinusoid(mean=20, amplitude=40, period=4e3)))
    solver = dataclasses.replace(jobs.SMALL, checkpoint=tmp_path / "run.h5")
    ensemble = pinn.train_ensemble([jobs.WALL, sharp, jobs.WALL], [0, 0, 1], solver)
    first, failed, last = ensemble.temperature(jobs.X, jobs.T)
    assert ensemble.ok.tolist() == [True, False, True]
    assert np.isnan(failed).all() and "misses the tolerance" in ensemble.failures[1]
    np.testing.assert_allclose(ensemble.mean(jobs.X, jobs.T), (first + last) / 2)
    np.testing.assert_allclose(ensemble.spread(jobs.X, jobs.T), abs(first - last) / 2**0.5, atol=1e-12)
    np.testing.assert_allclose(first, tj.solve(jobs.WALL).temperature(jobs.X, jobs.T), atol=0.3)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["run-0.h5", "run-1.h5", "run-2.h5"]
    with pytest.raises(ComputationError, match="no member"):
        pinn.train_ensemble(sharp, 1, jobs.SMALL).mean(0, 0)


@pytest.mark.parametrize(
    ("walls", "seeds", "message"),
    [
        (2, 3, "pair up"),
        (0, 2, "one or more"),
        (1, 0, "at least 1"),
        (1, [-1], "from 0"),
        (1, 10**9, "limit"),
    ],
)
def test_bad_ensembles(walls, seeds, message):
    with pytest.raises(InputError, match=message):
        pinn.train_ensemble([jobs.WALL] * walls, seeds)
