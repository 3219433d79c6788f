"""JAX's compilations, kept from one command to the next."""

import os
import warnings

import platformdirs


def keep_compilations() -> None:
    """Settings go through the environment, so that this imports no JAX and the user's own come first."""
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
