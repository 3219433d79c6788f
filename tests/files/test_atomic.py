import json

import numpy as np
import pytest

from thermojax.errors import InputError
from thermojax.files.atomic import atomic_folder, atomic_write, write_json


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_text() for path in folder.rglob("*")}


def test_a_file_is_replaced_only_on_success_and_has_normal_permissions(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    mode = path.stat().st_mode
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"a.txt": "old"}
    with atomic_write(path) as temporary:
        temporary.write_text("new")
    assert contents(tmp_path) == {"a.txt": "new"}
    assert path.stat().st_mode == mode


def test_a_folder_keeps_other_files(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with atomic_folder(tmp_path) as staging:
        write_json(staging / "sub" / "a", 1)
        assert not (tmp_path / "sub").exists()
    assert contents(tmp_path) == {"notes": "mine", "sub": False, "sub/a": "1\n"}


def test_a_failure_leaves_no_new_folder(tmp_path):
    with pytest.raises(ZeroDivisionError), atomic_folder(tmp_path / "new" / "deep") as staging:
        write_json(staging / "a", 1 / 0)
    assert contents(tmp_path) == {}


def test_a_blocked_name_replaces_nothing(tmp_path):
    (tmp_path / "a").write_text("old")
    (tmp_path / "b").mkdir()
    with pytest.raises(InputError, match="it is a folder"), atomic_folder(tmp_path) as staging:
        write_json(staging / "a", 1)
        write_json(staging / "b", 2)
    assert contents(tmp_path) == {"a": "old", "b": False}


@pytest.mark.parametrize("out", ["file", "file/below"])
def test_a_file_is_no_folder(tmp_path, out):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot write there"), atomic_folder(tmp_path / out):
        pass


def test_json_is_strict(tmp_path):
    write_json(tmp_path / "a", {"x": np.array([1.5, np.nan]), np.int64(2): (np.True_, np.float32("inf"))})
    assert json.loads((tmp_path / "a").read_text()) == {"x": [1.5, None], "2": [True, None]}
