"""Scale-bar inversion of real pictures, against the radiometric data in the same files.

`invert` gets the pixels and the limits printed on the picture, and nothing else. Its thresholds were chosen
by looking at bars and masks in all these folders, so none of them is strictly held out.
The frames are by Petre Rodan (rodan/thpp), frkatona/ThermalImageFitter and ayfdeveloper/ReconocimientoImg.
"""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from benchmarks.measure import Row, cold_and_warm, real_data, warm_cpu_seconds
from thermojax import imaging
from thermojax.errors import InputError
from thermojax.imaging.pictures.pixels import load_picture

# The limits printed on each folder's pictures, in the order of their names (model-labelled).
PRINTED = {
    "pcb": list(
        zip(
            [25, 26, 27, 25, 26, 27, 27, 27, 27, 28, 22, 26],
            [43, 44, 54, 46, 49, 54, 55, 59, 90, 54, 58, 52],
            strict=True,
        )
    ),
    "pairs/c3x": [(14.7, 300)] * 25,
    "pairs/e5xt": list(
        zip(
            [37.3, 30.4, 36.4, 30.0, 35.1, 30.8, 32.2, 30.9, 38.4, 33.5, 34.3, 30.5, 30.5, 30.4],
            [43.8, 34.5, 43.6, 34.0, 44.6, 34.8, 38.1, 37.1, 42.4, 38.5, 44.2, 34.5, 34.5, 34.5],
            strict=True,
        )
    ),
}
OFFSET = {"pcb": 1}  # that camera draws its picture one pixel right of and below the sensor's grid


def truth(path: Path, shape: tuple[int, int], offset: int) -> np.ndarray:
    """The file's radiometric temperatures on the picture's grid."""
    sensor = Image.fromarray(imaging.read(path).temperature)
    resized = np.asarray(sensor.resize(shape[::-1], Image.Resampling.BILINEAR))
    return ndimage.shift(resized, offset, order=0, mode="nearest")


def score(data: Path, folder: str, **options) -> dict[str, float]:
    """Means over a folder's frames. Errors off the overlays include the saturated pixels."""
    frames, spots = [], []
    paths = sorted((data / folder).glob("*.jpg"))
    for path, limits in zip(paths, PRINTED[folder], strict=True):
        try:
            found = imaging.invert(load_picture(path), limits, **options)
        except InputError:
            continue
        true = truth(path, found.shape, OFFSET.get(folder, 0))
        error, overlays = np.abs(found.temperature - true), np.isnan(found.temperature)
        spots.append([spot.peak_c - true[spot.y, spot.x] > 5 for spot in imaging.findings(found)])
        frames.append(
            {
                "off_overlays_mae_k": np.nanmean(error),
                "valid_mae_k": np.nanmean(error[found.valid]),
                "inpainted_rmse_k": np.sqrt(np.nanmean((imaging.inpaint(found).temperature - true) ** 2)),
                "overlay_share": overlays.mean(),
                "saturated_share": (~found.valid & ~overlays).mean(),
            }
        )
    means = {key: float(np.mean([frame[key] for frame in frames])) for key in frames[0]}
    worst = float(max(frame["off_overlays_mae_k"] for frame in frames))
    means |= {
        "findings": sum(map(len, spots)),
        "findings_5_k_too_hot": int(sum(map(sum, spots))),
        "top_findings_5_k_too_hot": int(sum(sum(frame[:1]) for frame in spots)),
    }
    return means | {"worst_frame_mae_k": worst, "frames": len(paths), "refused": len(paths) - len(frames)}


def run(quick: bool) -> list[Row]:
    y, x = np.mgrid[:480, :640]
    scene = imaging.Thermogram(30 + 10 * np.sin(x / 50) * np.cos(y / 70))
    picture, rendering = cold_and_warm(lambda: imaging.render(scene, range=(15, 45)))
    found, inverting = cold_and_warm(lambda: imaging.invert(picture, (15, 45)))
    error = float(np.abs(found.temperature - scene.temperature).max())
    rows = [
        Row("render 640x480", "thermojax", rendering),
        Row("invert our own 640x480, simulated", "thermojax", inverting | {"worst_error_k": error}),
    ]
    if not quick and (data := real_data("cameras", *PRINTED)):
        for folder in PRINTED:
            rows.append(Row(f"{folder}, real", "linear in radiance", score(data, folder, scale="radiance")))
            rows.append(Row(f"{folder}, real", "linear in °C", score(data, folder, scale="linear")))
        camera = load_picture(data / "cameras" / "IR_56020.jpg")
        seconds = warm_cpu_seconds(lambda: imaging.invert(camera, (22.5, 26.6), ocr=False))
        rows.append(Row("invert a camera's 640x480", "thermojax", {"cpu_s": seconds}))
    return rows
