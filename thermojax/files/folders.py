"""Folders that the user names."""

from pathlib import Path

from thermojax.errors import InputError
from thermojax.files.atomic import PathLike


def existing(folder: PathLike) -> Path:
    if not (path := Path(folder)).is_dir():
        raise InputError(f"{path}: {'is a file, not a folder' if path.exists() else 'no such folder'}")
    return path
