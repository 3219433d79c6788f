"""The folder for results that every host of a job arrives at."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from thermojax import hosts
from thermojax.files.atomic import PathLike, atomic_folder


@contextmanager
def job_folder(out: PathLike) -> Iterator[Path]:
    """`atomic_folder` on the first host. What others write is dropped, and they wait for the first's."""
    with atomic_folder(out) if hosts.is_first_host() else tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
    hosts.meet("results written")
