"""Simulated files for the commands to read. Each function fills a folder with an input of size `n`."""

from pathlib import Path

import numpy as np

from thermojax.files.tables import write_table

SEED = 20270  # nothing was tuned on it

WALL = """duration = {duration}
initial_temperature = 14
layers = [
  {{ thickness = {depth}, material = "concrete" }},
  {{ thickness = 0.02, material = "still_air" }},
  {{ thickness = 1.4, material = "concrete" }},
]
front = {{ h = 17, ambient = {{ mean = 16, amplitude = 21, period = 86400 }} }}
back = {{ temperature = 9 }}
"""
OUTDOORS = """start = 2023-04-03T00:00:00
duration = {duration}
initial_temperature = "steady"
layers = [{{ thickness = 0.8, material = "concrete" }}]
front = {{ weather = "pvlib:723170TYA.CSV", tilt = 75, azimuth = 230, absorptance = 0.6, emissivity = 0.9 }}
back = {{ temperature = 12 }}
"""
SECTION = """duration = {duration}
initial_temperature = 9
output = {{ points = [[4, 38], [2, 20], [12, 12]], time_step = 604800 }}

[[regions]]
polygon = [[0, 0], [31, 0], [5, 35], [5, 41], [0, 41]]
name = "dam"
material = "concrete"

[[boundaries]]
path = [[31, 0], [5, 35], [5, 41], [0, 41], [0, 0]]
h = 18
ambient = {{ mean = 9, amplitude = 11, period = 31536000 }}
"""
LIFTS = """duration = {duration}
initial_temperature = 11
schedule = {{ interval = 345600, placing_temperature = 16 }}
exposed = {{ h = 12, ambient = 14 }}
output = {{ points = [[4, 1]], time_step = 86400 }}

[[regions]]
name = "rock"
polygon = [[-3, -5], [11, -5], [11, 0], [-3, 0]]
material = "granite"
"""
LIFT = """
[[regions]]
name = "lift {index}"
polygon = [[0, {low}], [8, {low}], [8, {high}], [0, {high}]]
material = "concrete"
lift = {index}
hydration = {{ cement = "type_iv", content = 190 }}
"""


def nothing(folder: Path, n: int) -> None:
    pass


def wall(folder: Path, days: int = 1) -> None:
    (folder / "wall.toml").write_text(WALL.format(duration=86400 * days, depth=0.07))


def one_wall(folder: Path, n: int) -> None:
    wall(folder)


def outdoors(folder: Path, days: int) -> None:
    (folder / "wall.toml").write_text(OUTDOORS.format(duration=86400 * days))


def section(folder: Path, years: int) -> None:
    (folder / "section.toml").write_text(SECTION.format(duration=31536000 * years))


def lifts(folder: Path, n: int) -> None:
    regions = (LIFT.format(index=index, low=2 * index, high=2 * index + 2) for index in range(n))
    (folder / "lifts.toml").write_text(LIFTS.format(duration=345600 * (n + 2)) + "".join(regions))


def readings(folder: Path, n: int) -> None:
    import thermojax as tj
    from thermojax.cases import read_case

    wall(folder)
    times = np.linspace(0, 86400, n)
    surface = tj.solve(read_case(folder / "wall.toml").slab).temperature(0, times)
    noise = np.random.default_rng(SEED).normal(0, 0.1, n)
    write_table(folder / "measured.csv", {"time_s": times, "surface_c": np.asarray(surface) + noise})
    (folder / "wall.toml").write_text(WALL.format(duration=86400, depth=0.2))


def camera_files(folder: Path, n: int) -> None:
    from tests.imaging import flir_writer
    from thermojax.substation import simulate_scene

    for number in range(n):
        scene = simulate_scene(SEED + number, size=(480, 640))
        (folder / f"{number}.jpg").write_bytes(flir_writer.jpeg(scene.temperature, coding="raw"))


def flight(folder: Path, n: int) -> None:
    from thermojax.imaging import simulate_flight

    for number, frame in enumerate(simulate_flight(n, SEED)):
        np.save(folder / f"{number:03}.npy", frame.temperature.astype("f"))


def dam_frames(folder: Path, n: int) -> None:
    from thermojax.dam import simulate_set

    simulate_set(out=folder, count=n, seed=SEED)


def dam_series(folder: Path, n: int) -> None:
    """Frames of 640 x 512 between 08:00 and 19:00."""
    from benchmarks.dam_depth import Task, film
    from thermojax.dam import sound_wall

    hours = np.linspace(1, 12, n)
    frames = film(Task("", sound_wall(), hours), SEED, 8)[0]
    np.save(folder / "stack.npy", np.pad(frames, ((0, 0), (64, 64), (128, 128)), "reflect").astype("f"))
    (folder / "times.txt").write_text("\n".join(f"{3600 * hour:.0f}" for hour in hours))


def pairs(folder: Path, n: int) -> None:
    from PIL import Image

    from thermojax.reconstruction import simulate_pair

    limits = []
    for number in range(n):
        pair = simulate_pair(SEED + number, (240, 320))
        Image.fromarray(pair.picture).save(folder / f"p{number}.png")
        np.save(folder / f"p{number}.npy", pair.temperature)
        limits.append((f"p{number}.png", *pair.limits))
    write_table(
        folder / "limits.csv", dict(zip(("file", "low", "high"), zip(*limits, strict=True), strict=True))
    )


def boards(folder: Path, n: int) -> None:
    from thermojax.pcb import simulate_folder

    simulate_folder(folder, n, seed=SEED, size=(480, 640))


def racks(folder: Path, n: int) -> None:
    from thermojax.rack import simulate_folder

    simulate_folder(folder, n, seed=SEED)


def substations(folder: Path, n: int) -> None:
    from thermojax.substation import simulate_folder

    simulate_folder(folder, n, SEED)


def substations_and_model(folder: Path, n: int) -> None:
    from thermojax.substation import learn_files, simulate_folder

    simulate_folder(folder / "normal", 30, SEED + 1)
    learn_files(folder / "normal", folder / "normal.h5", parts=folder / "normal/labels")
    simulate_folder(folder / "survey", n, SEED, defects=0.2)


def run_sheet(folder: Path, n: int) -> None:
    from thermojax.doe import design

    plan = design({f"x{i}": [10, 20, 30] for i in range(13)}, repeats=n // 27, seed=SEED)
    write_table(folder / "runs.csv", plan.columns() | {"y": np.random.default_rng(SEED).normal(50, 1, n)})
