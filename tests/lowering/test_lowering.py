"""Every compiled program, lowered for CUDA and TPU. That shows that it can be handed to them, and no more."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import thermojax

PACKAGE = Path(thermojax.__file__).parent
# A step of training, and the scores that choose an epoch, may use an accelerator's faster products.
TRAINING = ("_step ", "_scored ", "loss ")
LIBRARY_CALLS = {
    *("cusparse_gtsv2_ffi", "cusolver_getrf_ffi", "cu_lu_pivots_to_permutation", "LuDecomposition"),
    *("cusolver_syevd_ffi", "Eigh", "cusolver_geqrf_ffi", "Qr", "cusolver_potrf_ffi", "Sharding"),
}


def jit_lines(module):
    """Of each `jax.jit` and `nnx.jit`, and each use of the package's wrappers of them."""
    nodes = list(ast.walk(module))
    functions = {node.name: node.lineno for node in nodes if isinstance(node, ast.FunctionDef)}
    for node in nodes:
        match node:
            case ast.Attribute(attr="jit") | ast.Call(ast.Name("over_devices")):
                yield node.lineno
            case ast.FunctionDef(decorator_list=[ast.Call(ast.Name("compiled")) as decorator]):
                yield decorator.lineno
            case ast.Call(ast.Call(ast.Name("compiled")), [ast.Name(function)]) if function in functions:
                yield functions[function]


def jit_sites():
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "programs.py"}:  # which `exporter` stands in for
        lines = jit_lines(ast.parse(path.read_text("utf-8")))
        yield from (f"{path.relative_to(PACKAGE)}:{line}" for line in lines)


@pytest.mark.slow
def test_every_program_lowers_and_suits_its_device():
    """One test, since the report is slow to make and workers would each make their own."""
    settings = {"JAX_ENABLE_X64": "0", "JAX_PLATFORMS": "cpu"}
    script = [sys.executable, Path(__file__).with_name("exporter.py")]
    done = subprocess.run(script, env=os.environ | settings, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    report = json.loads(done.stdout)

    faults = [f"no job in jobs.py reaches {site}" for site in jit_sites() if site not in report["reached"]]
    for job, seen in report["jobs"].items():
        if seen["error"] or not seen["programs"]:
            faults.append(f"{job}: {seen['error'] or 'lowered nothing'}")
        for program in seen["programs"]:
            name = f"{job}: {program['name']}"
            if program["float64"]:
                faults.append(f"{name} would put float64 on a TPU")
            if program["rounded_products"] and not program["name"].startswith(TRAINING):
                faults.append(
                    f"{name} has {program['rounded_products']} products at less than full precision"
                )
            if strange := set(program["custom_calls"]) - LIBRARY_CALLS:
                faults.append(f"{name} calls {strange}, which may be the host")
    assert not faults, "\n".join(faults)
