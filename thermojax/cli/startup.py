"""Settings of the process, made once before any command runs."""

import _thread
import atexit
import gc
import os
import signal
import sys
import threading
import warnings
from typing import Any

import platformdirs


def prepare_process() -> None:
    # Importing and tracing make many objects that all live on. Searching them for cycles, as they are
    # made and again at exit, would take a fifth of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    sys.unraisablehook = _keep_interrupts
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it too cleans up and saves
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
    # An entry that cannot be read or written only costs the time to compile it.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
