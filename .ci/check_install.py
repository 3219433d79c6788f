"""Install thermojax into a fresh environment, and run every demonstration there from an empty folder.

python .ci/check_install.py python3.11 dist/thermojax-0.1.0-py3-none-any.whl
python .ci/check_install.py python3.13 git+file://$PWD
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.metadata import distributions
from pathlib import Path

README_COMMAND = "solve --method pinn"
# In order, since some read what others wrote. Between them they load every shipped weight and case file.
DEMONSTRATIONS = [
    "solve --out exact",
    "sweep --vary front.h=5,10,20 --out sweep",
    "fit --measured exact/surface.csv --unknown depth --out fit",
    "dam simulate --count 1 --out faces",
    "dam detect --out voids",
    "dam plan --out plan",
    "pcb simulate --count 1 --out boards",
    "pcb inspect boards/board_0000.tiff --out spots",
    "rack simulate --count 3 --out rack",
    "rack classify --out states",
    "substation simulate --count 1 --out scenes",
    "substation detect scenes/scene_0000.tiff --out parts",
    "substation demo --out diagnoses",
    "image report scenes/scene_0000.tiff --out inspection",
]
COPYLEFT = re.compile(r"\b(A?GPL|EUPL)")


def install(python: str, requirement: str, environment: Path) -> None:
    """With uv if it is at hand, since that takes a tenth of pip's time."""
    inner = environment / "bin" / "python"
    if shutil.which("uv"):
        subprocess.run([python, "-m", "venv", "--without-pip", environment], check=True)
        subprocess.run(["uv", "pip", "install", "--quiet", "--python", inner, requirement], check=True)
    else:
        subprocess.run([python, "-m", "venv", environment], check=True)
        subprocess.run([inner, "-m", "pip", "install", "--quiet", requirement], check=True)


def check_licences(environment: Path) -> None:
    (packages,) = environment.glob("lib/python*/site-packages")
    for package in distributions(path=[str(packages)]):
        about = package.metadata
        # Beyond its first line, `License` may be a whole text that only mentions the GPL.
        stated = [about.get("License-Expression", ""), about.get("License", "").partition("\n")[0]]
        stated += [line for line in about.get_all("Classifier", []) if line.startswith("License")]
        if any(map(COPYLEFT.search, stated)):
            sys.exit(f"{package.name} is under {' '.join(stated).strip()}")


class User:
    """Runs commands in an empty folder, with an empty cache and no Python or JAX settings."""

    def __init__(self, environment: Path, home: Path) -> None:
        self.program, self.folder = environment / "bin" / "thermojax", home / "work"
        self.folder.mkdir()
        settings = "PYTHON", "JAX_", "XLA_", "THERMOJAX_"
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith(settings)}
        self.variables["XDG_CACHE_HOME"] = str(home / "cache")

    def run(self, command: str) -> None:
        start = time.perf_counter()
        done = subprocess.run(
            [self.program, *command.split()],
            cwd=self.folder,
            env=self.variables,
            capture_output=True,
            encoding="utf-8",
        )
        print(f"{time.perf_counter() - start:5.1f} s  thermojax {command}", flush=True)
        if done.returncode or re.search(r"Traceback|\wWarning:", done.stderr):
            sys.exit(f"{done.stdout}{done.stderr}Exit status {done.returncode}")

    def results(self, command: str, out: str = "") -> dict:
        """Run a command that writes results and a report, by default into its last argument."""
        self.run(command)
        folder = self.folder / (out or command.split()[-1])
        results = json.loads((folder / "results.json").read_text("utf-8"))
        assert results, "results.json is empty"
        assert "</html>" in (folder / "report.html").read_text("utf-8"), "report.html is cut short"
        return results


def demonstrate(user: User) -> None:
    solved = user.results(README_COMMAND, "thermojax-out/solve")
    assert solved["error"]["relative_l2"] < 1e-6, solved["error"]
    for command in DEMONSTRATIONS:
        user.results(command)

    user.run("image convert scenes/scene_0000.tiff --out picture.png")
    user.results("reconstruction predict picture.png --range 20 40 --out field")

    user.run("doe design a=1,2 b=1,2 --repeats 2 --out runs.csv")
    sheet = user.folder / "runs.csv"
    header, *rows = sheet.read_text("utf-8").splitlines()
    sheet.write_text("\n".join([header, *(f"{row}{n}" for n, row in enumerate(rows, 1))]), "utf-8")
    user.results("doe analyze runs.csv --response response --goal larger --out effects")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("python", help="the interpreter to install for")
    parser.add_argument("requirement", help="a wheel, an sdist or a git URL")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        environment = Path(home, "environment")
        install(arguments.python, arguments.requirement, environment)
        check_licences(environment)
        demonstrate(User(environment, Path(home)))


if __name__ == "__main__":
    main()
