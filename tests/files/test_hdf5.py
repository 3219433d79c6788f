import h5py
import pytest

from thermojax.errors import InputError
from thermojax.files.hdf5 import create, open_checked


def test_a_failed_write_keeps_the_old_file_which_newer_code_reads(tmp_path):
    with create(tmp_path / "a.h5", "solution", 1) as file:
        file["x"] = [1, 2]
    with pytest.raises(ZeroDivisionError), create(tmp_path / "a.h5", "solution", 1) as file:
        file["x"] = 1 / 0
    with open_checked(tmp_path / "a.h5", "solution", 2) as file:
        assert list(file["x"]) == [1, 2]


@pytest.mark.parametrize(
    ("name", "kind", "version", "message"),
    [
        ("ours", "model", 2, "holds 'solution', not 'model'"),
        ("ours", "solution", 1, "version 2 is newer"),
        ("foreign", "solution", 1, "states no format"),
        ("text", "solution", 1, "not a readable HDF5"),
        ("absent", "solution", 1, "no such file"),
    ],
)
def test_other_files_are_refused(tmp_path, name, kind, version, message):
    with create(tmp_path / "ours", "solution", 2), h5py.File(tmp_path / "foreign", "w"):
        (tmp_path / "text").write_text("x,y")
    with pytest.raises(InputError, match=message), open_checked(tmp_path / name, kind, version):
        pass
