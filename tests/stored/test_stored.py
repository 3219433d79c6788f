"""Files that earlier releases wrote open whole, and give what they gave then."""

import importlib
import json
import re
from pathlib import Path

import h5py
import pytest

import thermojax
from tests.stored.formats import FORMATS, RECORDED, facts, unpack
from thermojax import imaging
from thermojax.errors import InputError
from thermojax.imaging.formats import tiff
from thermojax.learning import model_file

HDF5 = [name for name in FORMATS if name.endswith(".h5")]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    unpack(folder := tmp_path_factory.mktemp("stored"))
    return folder


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", FORMATS)
def test_a_stored_file_gives_what_was_recorded_with_it(name, samples, request):
    if name.startswith("frozen"):
        request.getfixturevalue("resnet18_file")
    recorded, found = json.loads(RECORDED.read_text())[name], facts(FORMATS[name].read(samples / name))
    # A later release may give more. Networks round differently from one processor to the next.
    tolerance = 1e-3 if name in HDF5 else 1e-8
    for key, fact in recorded.items():
        assert found.get(key) == (fact if isinstance(fact, str) else pytest.approx(fact, tolerance, 1e-5)), (
            key
        )


def _latest_versions():
    """Of each kind of HDF5 file that a module writes, not counting those that pass a `kind` on."""
    root, latest = Path(thermojax.__file__).parent, {}
    for file in root.rglob("*.py"):
        if re.search(r"((?<!SIFT)\.create|save_model)\(\s*[\w /]+,\s*(?!kind\b)\S", file.read_text("utf-8")):
            module = importlib.import_module(".".join(file.relative_to(root.parent).with_suffix("").parts))
            own = {name.lstrip("_"): value for name, value in vars(module).items()}
            kinds = [own[name] for name in ("KIND", "SOLUTION", "SWEEP") if name in own]
            assert kinds, file
            latest |= dict.fromkeys(kinds, own.get("VERSION", model_file.VERSION))
    return latest


def test_every_version_of_every_format_has_a_sample(samples):
    latest = _latest_versions()
    stored = set()
    for name in HDF5:
        with h5py.File(samples / name) as file:
            stored.add((file.attrs["format"], file.attrs["format_version"]))
    assert stored == {(kind, version + 1) for kind, last in latest.items() for version in range(last)}
    assert all(f"frame_v{version + 1}.tiff" in FORMATS for version in range(tiff.VERSION))


@pytest.mark.parametrize("name", HDF5)
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 99}, "version 99 is newer .* upgrade"),
        ({"format": "a mesh"}, "holds 'a mesh', not"),
    ],
    ids=["newer", "other"],
)
def test_a_newer_version_or_another_kind_is_refused(name, change, cause, samples):
    with h5py.File(samples / name) as sample, h5py.File(name, "w") as file:
        file.attrs.update(dict(sample.attrs) | change)
    with pytest.raises(InputError, match=rf"\.h5: .*{cause}"):
        FORMATS[name].read(Path(name))


def test_a_newer_tiff_is_refused(samples):
    newer = (samples / "frame_v1.tiff").read_bytes().replace(b'"thermojax": 1', b'"thermojax": 9')
    Path("newer.tiff").write_bytes(newer)
    with pytest.raises(InputError, match=r"newer\.tiff: format version 9 is newer"):
        imaging.read("newer.tiff")
