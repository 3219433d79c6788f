"""What is kept of a sequence as its frames go by: a line for each, the tracks and the clock."""

import numpy as np

from thermojax.imaging.workflows.describing import rounded
from thermojax.pcb.hot_spots import HotSpot
from thermojax.pcb.inspection import Inspection
from thermojax.pcb.records import Record
from thermojax.pcb.tracking import Track, Tracker


def glimpse(inspection: Inspection) -> Record:
    """All that `Log` needs of a frame, small and plain enough for a journal."""
    frame, spots = inspection.thermogram, inspection.hotspots
    return {
        "shape": frame.shape,
        "clipped": [(spot.row, spot.column) for spot in spots if not frame.valid[spot.row, spot.column]],
        "time": frame.time and frame.time.timestamp(),
        "verdict": (inspection.kind, inspection.confidence),
        "spots": [vars(spot) | {"descriptors": {}} for spot in spots],
    }


class Log:
    """`rate` is in frames a second, and serves if the frames carry no times."""

    def __init__(self, rate: float | None = None) -> None:
        self._rate, self._tracker = rate, Tracker()
        self._numbers: list[int] = []
        self._stamps: list[float | None] = []
        self._lines: list[tuple[str, float, int, float | None]] = []

    def add(self, number: int, seen: Record) -> list[int]:
        """Enter the `glimpse` of frame `number`, and give the track of each of its hot spots."""
        spots, valid = [HotSpot(**spot) for spot in seen["spots"]], np.ones(seen["shape"], bool)
        for row, column in seen["clipped"]:
            valid[row, column] = False
        tracks = self._tracker.add(spots, valid)
        self._numbers.append(number)
        self._stamps.append(seen["time"])
        kind, confidence = seen["verdict"]
        self._lines.append((kind, confidence, len(spots), spots[0].peak_c if spots else None))
        return tracks

    def table(self) -> dict[str, list]:
        """The columns of a table with a row for each frame."""
        (times, source), (kinds, confidences, counts, peaks) = self._clock(), zip(*self._lines, strict=True)
        return {
            "frame": self._numbers,
            "time_s": [rounded(time) if source else None for time in times],
            "class": list(kinds),
            "confidence": list(map(rounded, confidences)),
            "hotspots": list(counts),
            "peak_c": list(map(rounded, peaks)),
        }

    def record(self) -> Record:
        """`tracks`, the hottest first, with where their times came from."""
        times, source = self._clock()
        tracks = [self._track(track, times, source is not None) for track in self._tracker.tracks]
        return {
            "time_source": source,
            "duration_s": rounded(times.max()) if source else None,
            "tracks": sorted(tracks, key=lambda track: -track["peak"]),
        }

    def cautions(self) -> list[str]:
        source = self._clock()[1]
        if source is None:
            return ["The frames carry no times, so heating rates are in K a frame. Give --rate for K/s."]
        return ["The frames' own times were used, not --rate."] if source == "file" and self._rate else []

    def _clock(self) -> tuple[np.ndarray, str | None]:
        """Seconds and their source, or else frame numbers and None."""
        seconds = np.array([stamp for stamp in self._stamps if stamp is not None])
        if len(seconds) == len(self._stamps) and np.ptp(seconds) > 0:
            return seconds - seconds.min(), "file"
        return np.array(self._numbers) / (self._rate or 1), "rate" if self._rate else None

    def _track(self, track: Track, times: np.ndarray, timed: bool) -> Record:
        seen = sorted(track.sightings, key=lambda sighting: times[sighting.frame])
        hottest, rates = max(seen, key=lambda sighting: sighting.peak_c), track.rates(times)
        names = ("heating_rate_k_per_s", "first_rate_k_per_s", "latest_rate_k_per_s")
        return {
            "track": track.number,
            "position": {"x": rounded(hottest.column), "y": rounded(hottest.row)},
            "class": track.kind,
            "peak": rounded(hottest.peak_c),
            "clipped": any(sighting.clipped for sighting in seen),
            **{name: rate if timed else None for name, rate in zip(names, rates, strict=True)},
            "heating_rate_k_per_frame": track.rates(self._numbers).overall,
            "frames": [self._numbers[sighting.frame] for sighting in seen],
            "times_s": [rounded(times[sighting.frame]) for sighting in seen] if timed else None,
            "peaks_c": [rounded(sighting.peak_c) for sighting in seen],
        }
