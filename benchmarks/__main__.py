"""Run benchmarks, print their figures and save them with the device and versions."""

import argparse
import dataclasses
import importlib
import importlib.metadata
import json
import os
import platform
from pathlib import Path

FOLDER = Path(__file__).parent
NAMES = sorted(path.stem for path in FOLDER.glob("[a-z]*.py") if "\ndef run(" in path.read_text("utf-8"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; default: all")
    parser.add_argument("--quick", action="store_true", help="small sizes, and no peer to install")
    parser.add_argument("--out", type=Path, default=FOLDER / "results", help="folder for the JSON files")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"no benchmark is called {', '.join(sorted(unknown))}")

    import jax

    jax.config.update("jax_enable_x64", True)
    machine = {
        "device": jax.devices()[0].device_kind,
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "versions": {
            name: importlib.metadata.version(name) for name in ("thermojax", "jax", "numpy", "scipy")
        },
    }
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.names or NAMES:
        print(f"\n{name}", flush=True)
        rows = importlib.import_module(f"benchmarks.{name}").run(options.quick)
        for row in rows:
            figures = "  ".join(f"{key}={value:.3g}" for key, value in row.figures.items())
            print(f"  {row.task:<44} {row.tool:<28} {figures}", flush=True)
        record = machine | {"quick": options.quick, "rows": [dataclasses.asdict(row) for row in rows]}
        (options.out / f"{name}.json").write_text(json.dumps(record, indent=1))


if __name__ == "__main__":
    main()
