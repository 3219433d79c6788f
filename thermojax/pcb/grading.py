"""Severity grades of an inspection, its entry in results.json, and the key figures of a batch."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from thermojax.imaging.grading import NORMAL
from thermojax.imaging.presentation import rounded
from thermojax.imaging.severity import NETA_AMBIENT, NETA_SIMILAR, grade
from thermojax.pcb.comparison import EXPECTED, LEAST_MATCH, Comparison, Deviation
from thermojax.pcb.descriptors import HotSpot
from thermojax.pcb.model import Inspection
from thermojax.workflow.result import Record

NOT_GRADED = "not graded"


def inspection_record(inspection: Inspection, tracks: Sequence[int] | None = None) -> Record:
    """What an entry of `images` has beyond `describe`. `tracks` numbers the hot spots of a sequence."""
    comparison = inspection.comparison
    spots = [_spot(spot, inspection.thermogram.valid) for spot in inspection.hotspots]
    for spot, deviation in zip(spots, comparison.hotspots if comparison else (), strict=False):
        spot["reference"] = _deviation(deviation)
        spot |= _graded_against_good(deviation)
    for spot, track in zip(spots, tracks or (), strict=False):
        spot["track"] = track
    parts = [_deviation(part) | _graded_against_good(part) for part in comparison.parts] if comparison else []
    worst = max([*spots, *parts], key=severity_key, default=_graded(0.0, NETA_AMBIENT))
    if inspection.unlike and not worst["rank"] and not _compared(inspection):
        worst = worst | {"severity": NOT_GRADED}
    return {
        "class": inspection.kind,
        "confidence": rounded(inspection.confidence),
        "probabilities": {kind: rounded(value) for kind, value in inspection.probabilities.items()},
        **{key: worst[key] for key in ("severity", "rank", "graded_k")},
        "hotspots": spots,
        **({"reference": _comparison(comparison) | {"parts": parts}} if comparison else {}),
    }


def _compared(inspection: Inspection) -> bool:
    """Whether it was aligned with a good board's frame, which shows what a board looks like here."""
    registration = inspection.comparison and inspection.comparison.registration
    return bool(registration and registration.matched and registration.match is not None)


def severity_key(record: Record) -> tuple[int, float]:
    """The sort key of an image's, a hot spot's or a part's record. Higher is more severe."""
    return record["rank"], record["graded_k"]


def inspection_notes(inspection: Inspection) -> list[str]:
    """Warnings about the reliability of this inspection."""
    notes, valid = [], inspection.thermogram.valid
    if inspection.unlike and not _compared(inspection):
        notes.append(f"The frame is unlike a board, so its class means little: {inspection.unlike}.")
    if board := inspection.board:
        notes.append(
            f"The area at {board.level:.0f} °C is taken for the board, since the components lie on it, and "
            "rises count from there. If it is one part, show more of the board around it."
        )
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


def inspection_headlines(results: Record, images: Sequence[Record]) -> dict[str, str]:
    """The key figures of `pcb inspect`. `images` are the entries without an error, the worst first."""
    figures = {"Images": f"{len(images):,}", "Hot spots": f"{sum(len(i['hotspots']) for i in images):,}"}
    figures |= class_counts(images)
    if ungraded := sum(image["severity"] == NOT_GRADED for image in images):
        figures["Not graded"] = f"{ungraded:,}"
    if (worst := images[0])["rank"]:
        figures["Worst"] = f"{Path(worst['file']).name}: {worst['severity']}, {worst['graded_k']:.1f} K"
    tracks = [track for record in (results, *images) for track in record.get("tracks", ())]
    # A rate over a few frames of a flickering spot is mostly noise.
    longest = max((len(track["frames"]) for track in tracks), default=0)
    rates = [track["heating_rate_k_per_s"] for track in tracks if 4 * len(track["frames"]) >= longest]
    if known := [rate for rate in rates if rate is not None]:
        figures["Fastest heating"] = f"{max(known):.3g} K/s"
    if results["reference"]:
        figures["Compared"] = f"{sum(i['reference']['matched'] for i in images):,} of {len(images):,}"
    return figures


def class_counts(images: Sequence[Record]) -> dict[str, str]:
    counts = Counter(image["class"] for image in images)
    return {class_name(kind).capitalize(): f"{count:,}" for kind, count in counts.items()}


def class_name(kind: str) -> str:
    return kind.replace("_", " ")


def _spot(spot: HotSpot, valid: np.ndarray) -> Record:
    top, left, bottom, right = map(int, spot.box)
    return {
        "position": {"x": rounded(spot.column), "y": rounded(spot.row)},
        "peak": rounded(spot.peak_c),
        "rise": rounded(spot.rise_k),
        "clipped": not valid[round(spot.row), round(spot.column)],
        "faint": spot.faint,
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


def _graded_against_good(deviation: Deviation) -> Record:
    """The grade of a deviation. Empty outside the good board's frame, where a spot keeps its own."""
    if deviation.excess_k is None:
        return {}
    return _graded(0.0 if deviation.status == EXPECTED else abs(deviation.excess_k), NETA_SIMILAR)


def _deviation(deviation: Deviation) -> Record:
    return {
        "status": deviation.status,
        "position": {"x": deviation.column, "y": deviation.row},
        "excess_k": rounded(deviation.excess_k),
        "expected_c": rounded(deviation.expected_c),
    }


def _comparison(comparison: Comparison) -> Record:
    (rows, columns), rotation, scale, match = comparison.registration
    record: Record = {"matched": comparison.registration.matched, "match": rounded(match)}
    if record["matched"]:
        record["shift"] = {"x": rounded(columns), "y": rounded(rows)}
        record |= {"rotation_deg": rounded(rotation), "scale": rounded(scale)}
        record["ambient_offset_k"] = rounded(comparison.ambient_offset_k)
    return record
