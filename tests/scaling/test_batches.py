"""Hosts with several devices, and a run that was interrupted, must write what one unbroken process does."""

import contextlib
import io
import re
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.scaling import batch_jobs
from tests.substation.rectangles import SHAPE, rectangles
from thermojax import imaging
from thermojax.files.ownership import LEDGER
from thermojax.imaging.boxes.labels import write_labels
from thermojax.rack.commands import simulate_folder
from thermojax.substation.commands import learn_files
from thermojax.substation.scenes import simulate_scene
from thermojax.workflow.journal import Journal

NUMBER = re.compile(rb"-?\d+\.\d+(?:e-?\d+)?")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The jobs' inputs, and their results in plain/. It is the working folder, and JAX is in float32."""
    top = tmp_path_factory.mktemp("batches")
    with contextlib.chdir(top), pytest.MonkeyPatch.context() as patch, jax.enable_x64(False):
        patch.setattr("thermojax.cli.commands.prepare_process", lambda: None)
        patch.setattr("thermojax.rack.data.folder._PART", batch_jobs.RACK_PART)
        Path("pictures").mkdir()
        for number in range(3):
            frame = imaging.Thermogram(simulate_scene(number, defect=True, size=(120, 160)).temperature)
            imaging.write(frame, f"frames/{number}.tiff")
            Image.fromarray(imaging.render(frame, bar=False)[:64, :64]).save(f"pictures/{number}.jpg")
        for number in range(22):
            name = f"normal/{number}" if number < 20 else f"parts/{number}"
            temperature, labels = rectangles(number, "band" if number == 21 else None, phases=2)
            write_labels(f"{name}.txt", labels, SHAPE)
            np.save(name, temperature)
        learn_files("normal", "normal.h5", parts="normal")
        simulate_folder("rack", 18)
        assert [name for name in batch_jobs.JOBS if batch_jobs.run(name, "plain")] == []
        yield top


@pytest.fixture(scope="module")
def spread(site, launch):
    for host in (*launch(batch_jobs.__file__, site), *launch(batch_jobs.__file__, site, hosts=1)):
        assert host.returncode == 0, host.stderr
    return site / "spread"


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != LEDGER)
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def rounded(name, data):
    """What must be equal, and numbers that may differ by rounding."""
    if name.endswith(".tiff"):
        return b"", tifffile.imread(io.BytesIO(data))
    data = re.sub(rb"base64,[^\"]*", b"", data)
    return NUMBER.sub(b"", data), np.array(NUMBER.findall(data), float)


@pytest.mark.parametrize("name", batch_jobs.ON_HOSTS | batch_jobs.ON_DEVICES)
@pytest.mark.slow
def test_several_hosts_and_devices_write_what_one_device_does(site, spread, name):
    one, several = contents(site / "plain" / name), contents(spread / name)
    assert one.keys() == several.keys() != set()
    for file in one:
        (text, numbers), (expected_text, expected) = rounded(file, several[file]), rounded(file, one[file])
        assert text == expected_text, file
        np.testing.assert_allclose(numbers, expected, 1e-5, 2e-4, err_msg=file)


def test_every_host_says_that_the_folder_is_not_shared(site, spread):
    assert all("need shared folders" in (site / f"refused-{host}").read_text() for host in (0, 1))
    assert not (site / "own-1").exists()


@pytest.mark.parametrize("name", batch_jobs.JOBS)
def test_an_interrupted_job_spares_earlier_results_and_resumes(site, monkeypatch, name):
    out, keep, kept = site / "again" / name, Journal.keep, []

    def keep_only_the_first(journal, key, record):
        if key:
            raise KeyboardInterrupt
        keep(journal, key, record)

    shutil.copytree(site / "plain" / name, out)
    earlier = {file: file.stat().st_mtime_ns for file in out.rglob("[!.]*") if file.is_file()}
    monkeypatch.setattr(Journal, "keep", keep_only_the_first)
    assert batch_jobs.run(name, "again") == 130
    assert {file: file.stat().st_mtime_ns for file in earlier} == earlier
    monkeypatch.setattr(Journal, "keep", lambda journal, key, record: kept.append(key))
    assert batch_jobs.run(name, "again") == 0
    assert min(kept) == 1
    assert contents(out) == contents(site / "plain" / name)
