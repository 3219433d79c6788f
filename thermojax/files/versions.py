"""A stored file opens in every later release, and an earlier one refuses it."""

from thermojax.errors import InputError


def check_version(path: object, found: int, latest: int) -> None:
    if found > latest:
        raise InputError(
            f"{path}: format version {found} is newer than {latest}, the last that this thermojax reads; "
            "upgrade thermojax"
        )
