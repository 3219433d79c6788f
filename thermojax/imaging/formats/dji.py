"""DJI's R-JPEG (XT S, H20T, M2EA, M3T, M30T and others), converted by the separate program dji-thermal-cli.

The counts need tables for each model, which that program has. Its licence is the AGPL, so it is run and never
imported. It is looked for where THERMOJAX_DJI_THERMAL_CLI points, or else on the PATH. The distance is the
one in the file's settings, as in DJI's SDK, not the rangefinder's.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from thermojax.errors import ComputationError, InputError
from thermojax.imaging.formats import Options, exif, jpeg, tiff
from thermojax.imaging.thermogram import Settings, Thermogram

FORMAT = "DJI R-JPEG"
PROGRAM, VARIABLE = "dji-thermal-cli", "THERMOJAX_DJI_THERMAL_CLI"
TIMEOUT = 120.0  # s, where a frame takes about one

# For each setting: the program's option, its name in the output's XMP, and the factor from our unit to its.
_SETTINGS = {
    "emissivity": ("--emissivity", "Emissivity", 1.0),
    "distance": ("--distance", "Distance", 1.0),
    "reflected": ("--reflected-temp", "ReflectedTemperatureC", 1.0),
    "air": ("--ambient-temp", "AmbientTemperatureC", 1.0),
    "humidity": ("--humidity", "Humidity", 100.0),
}
_SMALLEST_SENSOR = 2 * 160 * 120  # bytes. DJI's photographs have a small APP3 of their own.


def recognise(path: Path, head: bytes) -> bool:
    if not head.startswith(jpeg.MAGIC) or b"DJI" not in head:
        return False
    data = path.read_bytes()
    # The XT S has a table in APP3, and its counts in APP4.
    counts = sum(len(body) for marker, body in jpeg.segments(path, data) if marker in (jpeg.APP3, jpeg.APP4))
    return counts >= _SMALLEST_SENSOR and exif.of_jpeg(path, data)["camera"].upper().startswith("DJI")


def frames(path: Path, options: Options) -> Sequence[Thermogram]:
    return [_convert(path, {})]


def with_settings(thermogram: Thermogram, settings: Settings) -> Thermogram:
    """The frame converted anew from its file, with another emissivity, distance, humidity, reflected or air.

    Each is one number for the whole frame, within the camera's limits. DJI's model has no window, and
    on some cameras, such as the M3T, the air is always at the reflected temperature.
    """
    if thermogram.format != FORMAT:
        raise InputError(f"{thermogram.name}: is not a {FORMAT}")
    for name, value in settings._asdict().items():
        if np.ndim(value) or not np.isfinite(value):
            raise InputError(f"{thermogram.name}: {name} must be one number for the whole of a {FORMAT}")
    if settings.window_transmission != 1:
        raise InputError(f"{thermogram.name}: DJI's conversion cannot allow for a window")
    path = Path(thermogram.source)
    original = _convert(path, {})
    if original.shape != thermogram.shape:
        raise InputError(f"{path}: the frame no longer has the shape of its file, {original.shape}")
    # A file's own values may be ones that the program would refuse as options, so only changes are passed.
    changes = {
        name: float(getattr(settings, name))
        for name in _SETTINGS
        if getattr(settings, name) != getattr(original.settings, name, None)
    }
    result = _convert(path, changes) if changes else original
    for name in changes:
        wanted, used = getattr(settings, name), getattr(result.settings, name, np.nan)
        if wanted != getattr(thermogram.settings, name, None) and not np.isclose(used, wanted, 1e-3, 1e-3):
            raise InputError(f"{path}: {name} cannot be set to {wanted:g} for this camera; it uses {used:g}")
    masked = ~thermogram.valid & np.isfinite(thermogram.temperature)
    return thermogram.replace(temperature=result.temperature, valid=~masked, settings=result.settings)


def _convert(path: Path, changes: Mapping[str, float]) -> Thermogram:
    program = _find_program(path)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    options = {"--distance": "embedded"}
    options |= {_SETTINGS[name][0]: f"{value * _SETTINGS[name][2]:.9g}" for name, value in changes.items()}
    with tempfile.TemporaryDirectory() as folder:
        # A copy under a name of ours, so that no name of the user's can be taken for an option.
        copy, out = Path(folder, "frame.jpg"), Path(folder, "out")
        copy.write_bytes(data)
        options |= {"--input-dir": str(copy), "--output-dir": str(out), "--output": "temp_c:tiff"}
        options |= {"--compression": "none", "--jobs": "1"}
        status, said = _run(path, [program, "process", *map("=".join, options.items())])
        output = out / "frame_temp_c.tiff"
        # It exits with 0 after passing over a file.
        if status or not output.is_file():
            skipped = re.search(r"^\[(.*)\] ", said, re.MULTILINE)
            cause = skipped[1].removeprefix("skip, ") if skipped else said.strip().rpartition("\n")[2]
            raise InputError(f"{path}: {PROGRAM} did not convert it: {cause[:300] or f'status {status}'}")
        try:
            temperature = tiff.frames(output, Options(unit="C"))[0].temperature
        except InputError as error:
            raise InputError(f"{path}: {PROGRAM} gave no usable result: {error}") from error
        settings = _settings_used(output.read_bytes())
    facts = exif.of_jpeg(path, data, temperature.shape)
    return Thermogram(temperature, source=str(path), format=FORMAT, settings=settings, **facts)


def _find_program(path: Path) -> str:
    named = os.environ.get(VARIABLE)
    if program := shutil.which(named or PROGRAM):
        return program
    if named:
        raise InputError(f"{path}: {VARIABLE} is {named!r}, which is not a program that can be run")
    raise InputError(
        f"{path}: a {FORMAT} needs the separate program {PROGRAM} (AGPL, Python 3.12+). Install it with "
        f"`uv tool install {PROGRAM}` or `pipx install {PROGRAM}`; if it is not on the PATH, set {VARIABLE}"
    )


def _run(path: Path, command: list[str]) -> tuple[int, str]:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT)
    except subprocess.TimeoutExpired as error:
        raise ComputationError(f"{path}: {PROGRAM} did not finish in {TIMEOUT:g} s") from error
    except OSError as error:
        raise InputError(f"{path}: {command[0]} cannot be run: {error.strerror}") from error
    return done.returncode, (done.stdout + done.stderr).decode(errors="replace")


def _settings_used(output: bytes) -> Settings | None:
    written = dict(re.findall(rb'dtc:(\w+)="(-?\d+(?:\.\d+)?)"', output))
    found = {
        name: float(written[key.encode()]) / factor
        for name, (_, key, factor) in _SETTINGS.items()
        if key.encode() in written
    }
    return Settings(**found) if "emissivity" in found else None
