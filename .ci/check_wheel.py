"""Check that the wheel in a folder holds the package's tracked files and the licence, and nothing else."""

import subprocess
import sys
import zipfile
from pathlib import Path

(wheel,) = Path(sys.argv[1]).glob("*.whl")
with zipfile.ZipFile(wheel) as archive:
    names = archive.namelist()
packed = {name for name in names if ".dist-info/" not in name}
tracked = set(subprocess.check_output(["git", "ls-files", "thermojax"], text=True).splitlines())
assert packed == tracked, f"missing: {sorted(tracked - packed)}; stray: {sorted(packed - tracked)}"
assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names), "the licence is missing"
print(f"{wheel.name}: {len(packed)} files, {wheel.stat().st_size / 1e6:.1f} MB")
