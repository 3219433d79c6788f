"""Runs `jobs` on a pretended TPU, where each program is exported and gives zeros instead of being compiled.

It replaces `jax.jit` before thermojax is imported, so it needs a process of its own. It prints what it saw
as JSON. `python tests/lowering/exporter.py NAME...` runs only some jobs.
"""

import functools
import inspect
import json
import re
import sys
import traceback
from pathlib import Path
from types import SimpleNamespace

import flax.nnx  # noqa: F401  its own programs, and optax's, are to stay real
import jax
import numpy as np
import optax  # noqa: F401

import thermojax
from thermojax.devices import platform

jax.config.update("jax_num_cpu_devices", 2)

DEVICES = jax.devices("cpu")
PACKAGE = Path(thermojax.__file__).parent
WIDE = re.compile(r"[<x]f64>")
PRODUCT = re.compile(r"stablehlo\.(?:dot_general|convolution).*f32>")
NEEDED = ("_survey", "_linearise")  # these also run, since a job could not go on from zeros

real_jit, programs, reached, exported = jax.jit, [], set(), {}
is_staged = real_jit(lambda: 0)


def place(file, line):
    return f"{Path(file).relative_to(PACKAGE)}:{line}" if Path(file).is_relative_to(PACKAGE) else None


def export(program, name, arguments, keywords):
    """Zeros in the shape of the program's result."""
    traced = program.trace(*arguments, **keywords).jaxpr
    if traced not in exported:
        both = exported[traced] = jax.export.export(program, platforms=["cuda", "tpu"])(
            *arguments, **keywords
        )
        text = both.mlir_module()
        wide = platform() == "tpu" and WIDE.search(text)
        if wide:  # it may be in a branch that only a GPU takes
            wide = WIDE.search(
                jax.export.export(program, platforms=["tpu"])(*arguments, **keywords).mlir_module()
            )
        programs.append(
            {
                "name": name,
                "platform": platform(),
                "float64": bool(wide),
                "rounded_products": sum("HIGHEST" not in line for line in PRODUCT.findall(text)),
                "custom_calls": sorted(set(re.findall(r"custom_call @([\w.]+)", text))),
            }
        )
    return exported[traced].out_tree.unflatten(map(zeros, exported[traced].out_avals))


def zeros(like):
    if jax.dtypes.issubdtype(like.dtype, jax.dtypes.prng_key):
        return jax.random.wrap_key_data(np.zeros((*like.shape, 2), np.uint32))
    return jax.device_put(np.zeros(like.shape, like.dtype))


def exporting_jit(function, compiler_options=None, **options):  # with no compiler, all options seem to exist
    program = real_jit(function, **options)
    stack = traceback.walk_stack(sys._getframe())
    callers = [*filter(None, (place(frame.f_code.co_filename, line) for frame, line in stack))]
    code = getattr(inspect.unwrap(function), "__code__", None)
    sites = {*callers[:1], code and place(code.co_filename, code.co_firstlineno)} - {None}
    name = f"{getattr(function, '__name__', 'program')} ({callers[0] if callers else 'jobs.py'})"

    # Wrappers such as `over_devices` are made on first use, and then use one of their programs.
    reached.update(callers[1:])

    @functools.wraps(function)
    def call(*arguments, **keywords):
        reached.update(sites)
        leaves = jax.tree.leaves((is_staged(), arguments, keywords))
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            return program(*arguments, **keywords)
        blank = export(program, name, arguments, keywords)
        return program(*arguments, **keywords) if name.startswith(NEEDED) else blank

    def lower(*arguments):
        call(*arguments)
        return SimpleNamespace(compile=lambda: call)

    call.lower, call.trace = lower, program.trace
    return call


def main(names):
    jax.jit, jax.default_backend = exporting_jit, lambda: "tpu"
    jax.devices = jax.local_devices = lambda backend=None: DEVICES[:1]
    from thermojax import programs as kept

    kept.jit, kept.is_staging = exporting_jit, lambda: isinstance(is_staged(), jax.core.Tracer)
    from jobs import JOBS

    report = {}
    for name in names or JOBS:
        programs.clear()
        try:
            JOBS[name]()
            error = None
        except Exception:
            error = traceback.format_exc()
        report[name] = {"error": error, "programs": list(programs)}
    print(json.dumps({"jobs": report, "reached": sorted(reached)}))


if __name__ == "__main__":
    main(sys.argv[1:])
