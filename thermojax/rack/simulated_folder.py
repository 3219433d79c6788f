"""`thermojax rack simulate`: a simulated rack, in the folder that users' own data takes."""

from collections import Counter, defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from thermojax.errors import InputError, check_count
from thermojax.files.atomic import PathLike, atomic_folder, write_json
from thermojax.files.tables import read_text, write_table
from thermojax.imaging.thermogram import Thermogram
from thermojax.progress import Progress, silent
from thermojax.rack import folder as names
from thermojax.rack.clocks import spelt
from thermojax.rack.frames import DEVICE_SEPARATOR
from thermojax.rack.layout import SHAPE
from thermojax.rack.layout_file import Rack, write_layout
from thermojax.rack.simulation import Episode, simulate_episode
from thermojax.rack.simulation.episode import SPACING
from thermojax.rack.states import FAULTS, MIX, STATES
from thermojax.rack.views import add_rack
from thermojax.report.page import Page

TITLE = "A simulated rack"
MOST, _LONGEST = 100_000, 100
_DRAWN = 3
_STREAM = 2**40  # keeps these episodes apart from those that the shipped model learnt from
_START, _APART = datetime(2025, 1, 6, 8, tzinfo=UTC).timestamp(), 300.0
_STEP = np.float32(1 / 32)  # K: well under the noise, and it lets a frame shrink to a quarter
_FRAMES = f"{names.FRAMES}/frame_[0-9][0-9][0-9][0-9][0-9].tiff"

Columns = dict[str, list[Any]]


def simulate_folder(
    out: PathLike, count: int = 900, *, seed: int = 0, frames: int = 1, progress: Progress = silent
) -> dict[str, Any]:
    """Write `count` labelled observations, each one device in one frame, and give what results.json holds.

    Faults only worsen, so with several `frames` an episode, a frame's place in it hints at its labels.
    An earlier simulation in `out` is replaced; other data there is refused.
    """
    check_count("count", count, 1, MOST)
    check_count("seed", seed, 0)
    check_count("frames", frames, 1, _LONGEST)
    _check_free(out := Path(out))
    labels: Columns = defaultdict(list)
    listing: Columns = defaultdict(list)
    power: Columns = defaultdict(list)
    layout, number, page = None, 0, Page(TITLE, f"Seed {seed}")
    with atomic_folder(out) as folder:
        (folder / names.FRAMES).mkdir()
        while (left := count - len(labels["id"])) > 0:
            progress(f"Simulating episode {number + 1:,}", 1 - left / count)
            episode = simulate_episode([_STREAM, seed, number], frames, layout=layout)
            layout, start, number = episode.layout, _START + number * (frames * SPACING + _APART), number + 1
            chosen = _chosen(episode.states, left, np.random.default_rng([_STREAM, seed]))
            for index in np.flatnonzero(chosen.any(axis=1)).tolist():
                file = f"{names.FRAMES}/frame_{len(listing['file']):05}.tiff"
                frame = (episode.frame(index) / _STEP).round() * _STEP
                tifffile.imwrite(folder / file, frame, compression="zlib", compressionargs={"level": 2})
                found = _labels(episode, index, chosen[index])
                for device, (state, fault) in found.items():
                    _append(labels, id=f"{Path(file).stem}:{device}", state=state, fault=fault)
                devices = "" if chosen[index].all() else DEVICE_SEPARATOR.join(found)
                time = spelt(start + episode.times[index], True)
                _append(listing, file=file, time=time, episode=f"episode-{number}", devices=devices)
                if len(listing["file"]) <= _DRAWN:
                    add_rack(page, Path(file).stem, Thermogram(frame), layout, found)
            power["time"] += [spelt(start + time, True) for time in episode.power_times]
            for device, (_, watts) in episode.power.items():
                power[f"{device} (W)"] += watts.tolist()
        write_layout(folder / names.LAYOUT, Rack(episode.layout, SHAPE[::-1]), TITLE)
        for name, columns in ((names.LABELS, labels), (names.LISTING, listing), (names.TELEMETRY, power)):
            write_table(folder / name, columns)
        results = {"seed": seed, "count": count, "episodes": number, "frames": len(listing["file"])}
        write_json(folder / "results.json", results)
        states = Counter(labels["state"])
        page.heading("The whole set")
        page.key_figures(set_headlines(results) | {state: f"{states[state]:,}" for state in STATES})
        page.write(folder / "report.html")
    for stale in set(out.glob(_FRAMES)) - {out / file for file in listing["file"]}:
        stale.unlink()
    return results


def set_headlines(results: dict[str, Any]) -> dict[str, str]:
    keys = {"Labelled observations": "count", "Frames": "frames", "Episodes": "episodes"}
    return {label: f"{results[key]:,}" for label, key in keys.items()}


def _append(columns: Columns, **row: str) -> None:
    for name, cell in row.items():
        columns[name].append(cell)


def _labels(episode: Episode, index: int, chosen: np.ndarray) -> dict[str, tuple[str, str]]:
    return {
        episode.layout.devices[i].name: (STATES[episode.states[index, i]], FAULTS[episode.faults[index, i]])
        for i in np.flatnonzero(chosen)
    }


def _chosen(states: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Which of an episode's observations to keep: all, or `count` of them in the paper's mix."""
    if count >= states.size:
        return np.ones(states.shape, bool)
    quotas = np.diff(np.round(np.cumsum([0, *MIX]) / sum(MIX) * count)).astype(int)
    kept = [rng.permutation(np.flatnonzero(states == state))[:quota] for state, quota in enumerate(quotas)]
    return np.isin(np.arange(states.size), np.concatenate(kept)).reshape(states.shape)


def _check_free(out: Path) -> None:
    """Someone's own data must be neither overwritten nor mixed with the simulation."""
    if not out.is_dir():
        return
    ours = (out / names.LAYOUT).is_file() and read_text(out / names.LAYOUT).startswith(f"# {TITLE}\n")
    tables = [out / name for name in (names.LAYOUT, names.LABELS, names.LISTING, names.TELEMETRY)]
    found = {*filter(Path.exists, tables), *out.glob(f"{names.FRAMES}/[!.]*"), *out.glob("telemetry*")}
    if foreign := sorted(found - ({*tables, *out.glob(_FRAMES)} if ours else set())):
        raise InputError(f"{foreign[0]}: is not from an earlier simulation; choose another --out")
