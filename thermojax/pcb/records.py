"""An inspection as results.json holds it, with its grades."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from thermojax.imaging.severity import NETA_AMBIENT, NETA_SIMILAR, grade
from thermojax.imaging.workflows.describing import rounded
from thermojax.imaging.workflows.findings import NORMAL
from thermojax.pcb.comparison import EXPECTED, Comparison, Departure
from thermojax.pcb.hot_spots import HotSpot
from thermojax.pcb.inspection import Inspection
from thermojax.pcb.registration import LEAST_MATCH

Record = dict[str, Any]


def inspection_record(inspection: Inspection, tracks: Sequence[int] | None = None) -> Record:
    """What an entry of `images` has beyond `describe`. `tracks` numbers the hot spots of a sequence."""
    comparison = inspection.comparison
    spots = [_spot(spot, inspection.thermogram.valid) for spot in inspection.hotspots]
    for spot, departure in zip(spots, comparison.hotspots if comparison else (), strict=False):
        spot["reference"] = _departure(departure)
        spot |= _graded_against_good(departure)
    for spot, track in zip(spots, tracks or (), strict=False):
        spot["track"] = track
    parts = [_departure(part) | _graded_against_good(part) for part in comparison.parts] if comparison else []
    worst = max([*spots, *parts], key=urgency, default=_graded(0.0, NETA_AMBIENT))
    return {
        "class": inspection.kind,
        "confidence": rounded(inspection.confidence),
        "probabilities": {kind: rounded(share) for kind, share in inspection.probabilities.items()},
        **{key: worst[key] for key in ("severity", "rank", "graded_k")},
        "hotspots": spots,
        **({"reference": _comparison(comparison) | {"parts": parts}} if comparison else {}),
    }


def urgency(record: Record) -> tuple[int, float]:
    """Of an image, a hot spot or a part. Higher is worse."""
    return record["rank"], record["graded_k"]


def cautions(inspection: Inspection) -> list[str]:
    """What a reader must know before trusting this inspection."""
    notes, valid = [], inspection.thermogram.valid
    if not all(valid[round(spot.row), round(spot.column)] for spot in inspection.hotspots):
        notes.append("A peak is beyond the camera's range, and may be much hotter.")
    if inspection.comparison:
        registration = inspection.comparison.registration
        if registration.match is None:
            notes.append(
                "The good board's frame has no detail to align on, so it is taken to be the same view."
            )
        elif not registration.matched:
            notes.append(
                f"Not compared: the good board's frame does not match this one ({registration.match:.2f}, "
                f"where {LEAST_MATCH} is needed). Show the same board from nearly the same place."
            )
    return notes


def _spot(spot: HotSpot, valid: np.ndarray) -> Record:
    top, left, bottom, right = map(int, spot.box)
    return {
        "position": {"x": rounded(spot.column), "y": rounded(spot.row)},
        "peak": rounded(spot.peak_c),
        "rise": rounded(spot.rise_k),
        "clipped": not valid[round(spot.row), round(spot.column)],
        "area_px": int(spot.area_px),
        "box": {"x": left, "y": top, "width": right - left, "height": bottom - top},
        "descriptors": {name: rounded(value) for name, value in spot.descriptors.items()},
        "class": spot.kind,
        "confidence": rounded(spot.confidence),
        **_graded(spot.rise_k, NETA_AMBIENT),
    }


def _graded(kelvin: float, bands: Any) -> Record:
    band = grade(round(kelvin, 3), bands)
    severity, rank = (band.name, band.rank) if band else (NORMAL, 0)
    return {"severity": severity, "rank": rank, "graded_k": rounded(kelvin)}


def _graded_against_good(departure: Departure) -> Record:
    """Nothing for what the good board's frame does not show, which keeps the grade of its rise."""
    if departure.excess_k is None:
        return {}
    return _graded(0.0 if departure.status == EXPECTED else abs(departure.excess_k), NETA_SIMILAR)


def _departure(departure: Departure) -> Record:
    return {
        "status": departure.status,
        "position": {"x": departure.column, "y": departure.row},
        "excess_k": rounded(departure.excess_k),
        "expected_c": rounded(departure.expected_c),
    }


def _comparison(comparison: Comparison) -> Record:
    (rows, columns), rotation, scale, match = comparison.registration
    record: Record = {"matched": comparison.registration.matched, "match": rounded(match)}
    if record["matched"]:
        record["shift"] = {"x": rounded(columns), "y": rounded(rows)}
        record |= {"rotation_deg": rounded(rotation), "scale": rounded(scale)}
        record["ambient_offset_k"] = rounded(comparison.ambient_offset_k)
    return record
