"""Settings of the process, made once before any command runs."""

import _thread
import atexit
import gc
import os
import signal
import sys
import threading
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

CACHE_BYTES = 500_000_000


def prepare_process() -> None:
    # Importing and tracing make many objects that all live on. Searching them for cycles, as they are
    # made and again at exit, would take a fifth of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    sys.unraisablehook = _keep_interrupts
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it too cleans up and saves
    # Noting the Python stack of each operation slows tracing, and serves only JAX's profiler and errors.
    os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
    _keep_compilations()


def _keep_interrupts(lost: Any) -> None:
    """Python discards an interrupt that lands in JAX's garbage-collection callback, so send it again."""
    if lost.exc_type is KeyboardInterrupt:
        threading.Timer(0.05, _thread.interrupt_main, [signal.SIGTERM]).start()
    else:
        sys.__unraisablehook__(lost)


def _keep_compilations() -> None:
    """Through the environment, so that this imports no JAX and the user's own settings come first."""
    folder = platformdirs.user_cache_path("thermojax", appauthor=False) / "jax"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES", "-1")
    atexit.register(trim_cache, folder)
    # An entry that cannot be read or written only costs the time to compile it.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def trim_cache(folder: Path, limit: int = CACHE_BYTES) -> None:
    """Delete the entries used longest ago. JAX's own limit would lock the folder for every read."""
    with suppress(OSError):  # another command may be doing the same
        entries = [(entry.path, entry.stat()) for entry in os.scandir(folder) if entry.is_file()]
        for path, status in sorted(entries, key=lambda one: -max(one[1].st_atime, one[1].st_mtime)):
            if (limit := limit - status.st_size) < 0:
                Path(path).unlink(missing_ok=True)
