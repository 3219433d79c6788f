"""A `jit` whose programs outlive it: shared within a process, and stored on disk for the next command."""

import dataclasses
import hashlib
import json
import sys
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from types import FunctionType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy  # noqa: F401  so that its release is known before a trace first uses it

from thermojax.files.fingerprint import fingerprint

_MOST = 64  # programs that are remembered, by each function and among all
_LIBRARIES = ("jax", "jaxlib", "numpy", "scipy", "flax", "optax")
_SETTINGS = ("jax_enable_x64", "jax_default_device", "jax_default_matmul_precision")

_compilations: dict[Any, Any] = {}
_lock = threading.Lock()
_in_command = False


class _Unstorable(Exception):
    """Part of a call or of its result could not be recognised in another process."""


@contextmanager
def in_command() -> Iterator[None]:
    """For a short process that runs only the package's own code. Its programs are stored once traced."""
    global _in_command  # not a context variable, which other threads would not see
    before, _in_command = _in_command, True
    try:
        yield
    finally:
        _in_command = before


def is_in_command() -> bool:
    return _in_command


def is_staging() -> bool:
    """Whether this is inside `jit` or a loop, where even concrete arguments give a traced result."""
    return isinstance(_probe(), jax.core.Tracer)


@jax.jit
def _probe() -> jax.Array:
    return jnp.zeros((), bool)


def jit(
    function: Callable[..., Any],
    static_argnums: tuple[int, ...] = (),
    donate_argnums: tuple[int, ...] = (),
    **options: Any,
) -> Callable[..., Any]:
    """`jax.jit` for positional arguments. A function that traces to a known program is not compiled again.

    To `jax.jit`, every new closure is a new program: each `optax.adam(1e-3)`, say, or each loss function.
    """
    plain = jax.jit(function, static_argnums=static_argnums)

    @lru_cache(_MOST)
    def slot(*_: Any) -> list[Any]:
        return []

    def prepare(fixed: tuple[Any, ...], tree: Any, leaves: list[Any]) -> Any:
        def flat(*leaves: Any) -> Any:
            arguments = tree.unflatten(leaves)
            for place, value in zip(static_argnums, fixed, strict=True):
                arguments[place] = value
            return function(*arguments)

        flat.__name__ = getattr(function, "__name__", flat.__name__)
        owners = [place for place, part in enumerate(tree.children()) for _ in range(part.num_leaves)]
        donated = [index for index, place in enumerate(owners) if place in donate_argnums]
        path = _path(function, fixed, tree, [repr(jax.typeof(leaf)) for leaf in leaves])
        program = jax.jit(_stored(path, flat, leaves) if path else flat, donate_argnums=donated, **options)
        lowered = program.lower(*leaves)
        return lowered.compile() if path else _shared(lowered, repr(options), _signature(leaves))

    def call(*arguments: Any) -> Any:
        fixed = tuple(arguments[place] for place in static_argnums)
        leaves, tree = jax.tree.flatten([None if i in static_argnums else a for i, a in enumerate(arguments)])
        debugging = jax.config.jax_disable_jit or jax.config.jax_debug_nans  # type: ignore[attr-defined]
        if debugging or is_staging() or any(issubclass(t, jax.core.Tracer) for t in set(map(type, leaves))):
            return plain(*arguments)
        if not (known := slot(fixed, tree, _signature(leaves))):
            known.append(prepare(fixed, tree, leaves))
        return known[0](*leaves)

    return call


def text_of(function: Callable[..., Any], *arguments: Any) -> str:
    """The program of a call, with all its constants."""
    return jax.jit(function).lower(*arguments).as_text()


def _signature(leaves: list[Any]) -> tuple[Any, ...]:
    """What a program is specialised to, besides its code."""

    def kind(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray | np.generic):
            return leaf.shape, leaf.dtype
        if (sharding := getattr(leaf, "sharding", None)) is None:
            return type(leaf)
        # Only a committed array binds a program to its devices.
        return (leaf.shape, leaf.dtype) + (sharding,) * leaf.committed + (True,) * jax.typeof(leaf).weak_type

    return *map(kind, leaves), *(getattr(jax.config, name) for name in _SETTINGS)


def _shared(lowered: Any, *settings: Any) -> Any:
    """The compilation of any earlier program with the same text."""
    text = lowered.as_text()
    if "callback" in text or "jax.const" in text:  # which stand for things that the text does not hold
        return lowered.compile()
    key = hashlib.sha256(text.encode()).digest(), lowered.out_tree, settings
    compiled = _compilations.get(key) or lowered.compile()
    with _lock:
        _compilations.pop(key, None)
        _compilations[key] = compiled
        if len(_compilations) > _MOST:
            del _compilations[next(iter(_compilations))]
    return compiled


def _path(*call: Any) -> Path | None:
    """Where a call's program is stored, under a name for all that made it. None if it cannot be."""
    settings = jax.config.values
    folder = settings["jax_enable_compilation_cache"] and settings["jax_compilation_cache_dir"]
    if not (_in_command and folder and jax.default_backend() == "cpu" and jax.device_count() == 1):
        return None
    try:
        described = _described(call)
    except _Unstorable:
        return None
    releases = [getattr(sys.modules.get(name), "__version__", None) for name in _LIBRARIES]
    return Path(
        folder, f"traced-{fingerprint(described, sys.version, releases, repr(sorted(settings.items())))}"
    )


def _described(thing: Any) -> Any:
    """All of it, as plain values. Code counts by its name, so only a library's own will do."""
    if isinstance(thing, str | int | float | np.dtype | None):
        return repr(thing)
    if isinstance(thing, jax.tree_util.PyTreeDef):
        return _described((thing.node_data(), thing.children()))
    if isinstance(thing, type) or (isinstance(thing, FunctionType) and not thing.__closure__):
        package = thing.__module__.partition(".")[0]
        if "<" not in thing.__qualname__ and package in ("builtins", "thermojax", *_LIBRARIES):
            return f"{thing.__module__}:{thing.__qualname__}"
    elif isinstance(thing, tuple | list | Mapping):
        parts = thing.items() if isinstance(thing, Mapping) else thing
        return [_described(type(thing)), *map(_described, parts)]
    elif dataclasses.is_dataclass(thing):
        return _described((type(thing), [getattr(thing, field.name) for field in dataclasses.fields(thing)]))
    raise _Unstorable


def _stored(path: Path, flat: Callable[..., Any], leaves: list[Any]) -> Callable[..., Any]:
    """The function as it was traced before, or else as traced and stored now."""
    try:
        content = zlib.decompress(path.read_bytes())  # whose checksum refuses a damaged file
    except (OSError, zlib.error):
        outlines = []

        def leaves_only(*leaves: Any) -> list[Any]:
            results, tree = jax.tree.flatten(flat(*leaves))
            outlines.append(_outline(jax.tree.unflatten(tree, range(len(results)))))
            return results

        try:
            exported = jax.export.export(jax.jit(leaves_only))(*leaves).serialize()
        except _Unstorable:
            return flat
        content = json.dumps(outlines[0]).encode() + b"\n" + exported
        with suppress(OSError):
            path.write_bytes(zlib.compress(content, 1))
    outline, _, program = content.partition(b"\n")
    call = jax.export.deserialize(bytearray(program)).call

    def restored(*leaves: Any) -> Any:
        return _filled(json.loads(outline), call(*leaves))

    restored.__name__ = flat.__name__
    return restored


def _outline(tree: Any) -> Any:
    """For JSON, the containers of a result whose leaves are their indices."""
    if isinstance(tree, int | str | None):
        return tree
    if not isinstance(tree, tuple | list | dict):
        raise _Unstorable
    return [_described(type(tree)), *map(_outline, tree.items() if isinstance(tree, dict) else tree)]


def _filled(outline: Any, leaves: list[Any]) -> Any:
    if not isinstance(outline, list):
        return leaves[outline] if isinstance(outline, int) else outline
    module, name = outline[0].split(":")
    kind, parts = getattr(sys.modules[module], name), [_filled(part, leaves) for part in outline[1:]]
    return kind(parts) if kind in (tuple, list, dict) else kind._make(parts)
