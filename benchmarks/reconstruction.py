"""The default reconstruction model beside plain inversion with inpainting, from picture and limits alone.

The model was trained and calibrated on simulations only, but these and the priors of the scale's curve were
designed with all the real folders in view. The frames are by Petre Rodan (rodan/thpp),
frkatona/ThermalImageFitter, ayfdeveloper/ReconocimientoImg, SasikaA073/software-design-project,
berrada99/ThermalImages, SwordofMorning/SGJW, jonathanschilling/irb and Santi-hr/UNI-T-Thermal-Utilities.
"""

import itertools
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.inversion import OFFSET, PRINTED, truth
from benchmarks.measure import Row, real_data, warm_cpu_seconds
from thermojax import imaging
from thermojax.errors import InputError
from thermojax.imaging.pictures.curve import Fitted, infer_curve
from thermojax.imaging.pictures.inversion import read_colours
from thermojax.imaging.pictures.pixels import load_picture
from thermojax.learning import regression_scores
from thermojax.learning.calibration import coverage
from thermojax.reconstruction import Field, Pair
from thermojax.reconstruction.restorer import Restorer
from thermojax.reconstruction.simulate import simulate_pair

Predict = Callable[[np.ndarray, tuple[float, float]], Field]

# For each transformer picture in the order of their names (model-labelled): the limits, the printed reading,
# and the middle of its marker as shares of the width and the height.
SPOTS = [
    ((7.8, 52.6), 38.0, 0.609, 0.488),
    ((10.7, 52.0), 52.2, 0.815, 0.695),
    ((21.8, 48.0), 42.7, 0.652, 0.532),
    ((21.8, 48.0), 45.4, 0.735, 0.444),
    ((21.8, 47.9), 46.0, 0.492, 0.405),
    ((21.8, 47.9), 40.1, 0.652, 0.420),
    ((20.5, 44.0), 38.6, 0.679, 0.452),
    ((20.5, 44.0), 38.9, 0.635, 0.456),
    ((20.5, 44.0), 38.9, 0.721, 0.426),
    ((20.5, 44.0), 39.7, 0.645, 0.388),
    ((21.8, 48.0), 45.3, 0.639, 0.460),
    ((20.5, 44.0), 39.0, 0.589, 0.468),
    ((20.5, 44.0), 37.2, 0.502, 0.427),
    ((20.5, 44.0), 37.0, 0.502, 0.355),
]
# The limits printed on single pictures from other cameras (model-labelled).
CAMERAS = {"FLIR_E40.jpg": (18.3, 23.9), "IR_56020.jpg": (22.5, 26.6)}
# Likewise, two of them converted from °F.
OTHER_CAMERAS = {
    "200_deg_neutral.jpg": (32.22, 71.67),
    "IR_Fussbodenheizung.jpg": (17, 25),
    "IguanaImage.jpg": (24.7, 46.1),
    "Thermographie_photovoltaique.jpg": (-5.5, 12.6),
    "ax8.jpg": (22.9, 27),
    "four_ducks_swimming.jpg": (7.22, 17.78),
    "state_grid.jpg": (-0.8, 49.7),
    "test_image.jpg": (4.3, 35.7),
}


# State Grid's camera is that of `state_grid.jpg`; the others are new.
LATER = {
    "screenshots/FLIR0085.jpg": (14.0, 139.0),
    "screenshots/FLIR0088.jpg": (11.2, 19.4),
    "screenshots/FLIR0091.jpg": (16.8, 20.9),
    "screenshots/state_grid_2.jpg": (-4.6, 30.6),
    "screenshots/state_grid_5.jpg": (16.6, 35.8),
    "more-cameras/AA011400.png": (10.0, 90.0),
    "more-cameras/AB020300.png": (14.5, 21.5),
    "more-cameras/IMG_Fahrenheit.bmp": (19.78, 21.67),
    "more-cameras/IMG_ROI.bmp": (21.2, 63.5),
}
# These were first scored after the curve was designed. The last prints its extremes, and no limits.
LAST = {
    "Aqua_Tower_thermal_image.jpg": (-12.78, 0.56),
    "infiray_p2pro.jpg": (24.3, 27.5),
    "more-cameras/p1.jpg": (13.8, 26.1),
}
# The limits printed on the bushings' pictures, in the order of their names (model-labelled).
BUSHINGS = """
4.4 13.9 11.2 19.7 11.8 20.2 11.9 21.5 11.7 21.8 5.3 14.7 13.6 23.0 14.4 23.8 5.2 15.4 16.9 31.7
15.4 30.5 15.0 24.3 14.1 23.4 15.3 24.6 7.3 18.4 6.4 17.9 7.7 17.7 4.2 13.8 14.5 23.9 16.4 25.6
14.6 23.9 16.1 25.3 15.2 24.4 12.7 22.1 -20.0 17.3 -1.9 25.9 14.8 40.2 11.1 35.6 -20.0 18.3 14.0 23.4
10.8 28.0 17.0 28.8 -4.3 31.3 4.7 15.1 16.1 25.9 15.4 24.5 17.1 26.2 11.3 19.8 15.3 24.5 4.7 14.2
10.2 25.1 16.9 31.7 14.9 30.0 11.4 19.9 13.9 23.3 11.8 21.4 12.6 22.0 12.2 21.9 0.7 10.3 7.0 22.8
"""


def inversion(picture: np.ndarray, limits: tuple[float, float]) -> Field:
    temperature = imaging.inpaint(imaging.invert(picture, limits, scale="radiance")).temperature
    return Field(temperature, np.zeros_like(temperature))


def real_pairs(data: Path, folder: str, offset: int) -> Iterable[Pair]:
    for path, limits in zip(sorted((data / folder).glob("*.jpg")), PRINTED[folder], strict=True):
        picture = load_picture(path)
        yield Pair(path.name, picture, truth(path, picture.shape[:2], offset), limits, folder)


def camera_pair(data: Path, name: str, limits: tuple[float, float]) -> Pair:
    picture = load_picture(path := data / (name if "/" in name else f"cameras/{name}"))
    source = path.with_suffix(".irb") if path.suffix == ".png" else path
    return Pair(name, picture, truth(source, picture.shape[:2], 0), limits, name)


def printed_limits(data: Path) -> dict[str, float]:
    """How many of the real pictures that print their limits have them read, refused and misread."""
    printed = {data / "cameras" / name: limits for name, limits in (CAMERAS | OTHER_CAMERAS).items()}
    printed |= {data / name: limits for name, limits in LATER.items()}
    printed[data / "cameras/Aqua_Tower_thermal_image.jpg"] = (-12.78, 0.56)
    printed[data / "cameras/infiray_p2pro.jpg"] = (24.3, 27.5)
    folders: dict = PRINTED | {"transformers": [spot[0] for spot in SPOTS]}
    folders["bushings"] = np.array(BUSHINGS.split(), float).reshape(-1, 2)
    for folder, each in folders.items():
        printed |= zip(sorted((data / folder).rglob("*.jpg")), each, strict=True)
    counts = dict.fromkeys(["right", "refused", "wrong"], 0)
    for path, limits in printed.items():
        try:
            found = read_colours(load_picture(path), scale="linear").limits
            counts["right" if np.allclose(found, limits, 0, 0.02) else "wrong"] += 1
        except InputError:
            counts["refused"] += 1
    return counts | {"pictures": len(printed)}


def compare(task: str, pairs: Iterable[Pair], tools: dict[str, Predict]) -> list[Row]:
    """Means over all pixels that each tool gives a temperature, overlays and small clipped areas included."""
    frames: dict[str, list[dict[str, float]]] = {tool: [] for tool in tools}
    refused = 0
    for pair in pairs:
        try:
            fields = {tool: predict(pair.picture, pair.limits) for tool, predict in tools.items()}
        except InputError:
            refused += 1
            continue
        known, plain = np.isfinite(pair.temperature + sum(one.temperature for one in fields.values())), None
        for tool, found in fields.items():
            scores = regression_scores(pair.temperature[known], found.temperature[known])
            figures = {"rmse_k": scores["rmse"], "mae_k": scores["mae"], "r2": scores["r2"]}
            if plain is None:
                plain = scores["rmse"]
            else:
                figures["coverage_90"] = coverage(found.temperature - pair.temperature, found.std)
                figures["std_ratio"] = float(found.std[known].mean()) / scores["rmse"]
                figures["rmse_ratio"] = scores["rmse"] / plain
                below = found.beyond is not None and np.isnan(found.temperature) & (found.beyond < 0)
                figures["below_scale"] = float(np.mean(below))
            frames[tool].append(figures)
    rows = []
    for tool, scored in frames.items():
        means = {key: float(np.mean([frame[key] for frame in scored])) for key in scored[0]}
        if "rmse_ratio" in means:
            means["worst_rmse_ratio"] = max(frame["rmse_ratio"] for frame in scored)
            means["overstated"] = sum(frame["std_ratio"] > 2 for frame in scored)
            means["worst_coverage_90"] = min(frame["coverage_90"] for frame in scored)
        rows.append(Row(task, tool, means | {"frames": len(scored), "refused": refused}))
    return rows


def camera(pair: Pair) -> str:
    """The model of camera that a real pair is from."""
    return next(
        (part for part in ("state_grid", "/FLIR00", "/IMG_", "more-") if part in pair.group), pair.group
    )


def left_out(model: Restorer, pairs: Iterable[Pair]) -> dict[str, float]:
    """Each camera's pictures, with the curve's constants that are best on all the other cameras.

    The best have the least RMSE plus interval score, relative to plain inversion's RMSE.
    """
    grid = [Fitted(*each) for each in itertools.product([0, 0.05, 0.1], [0.5, 1, 2], [0.1, 0.2, 0.4])]
    scored: dict[str, list[np.ndarray]] = {}
    for pair in pairs:
        try:
            reading = read_colours(pair.picture, pair.limits)
        except InputError:
            continue
        fractions, figures = model.fractions(reading), []
        plain = inversion(pair.picture, pair.limits).temperature - pair.temperature
        for fitted in grid:
            curve = infer_curve(reading.evidence, fitted) if reading.evidence else reading.curve
            field = model.on_curve(reading._replace(curve=curve), *fractions)
            known = np.isfinite(field.temperature + plain)
            error, std = np.abs(field.temperature - pair.temperature)[known], field.std[known]
            rmse, base = np.sqrt(np.mean(error**2)), np.sqrt(np.mean(plain[known] ** 2))
            score = np.mean(2 * 1.645 * std + 20 * (error - 1.645 * std).clip(0))
            figures.append([(rmse + score) / base, rmse, base, coverage(error, std), std.mean() / rmse])
        scored.setdefault(camera(pair), []).append(np.array(figures))
    losses = {name: np.mean(frames, axis=0)[:, 0] for name, frames in scored.items()}
    total = np.sum(list(losses.values()), axis=0)
    held = [frame[(total - losses[name]).argmin()] for name, frames in scored.items() for frame in frames]
    _, rmse, base, covered, ratio = np.transpose(held)
    return {
        "cameras": len(scored),
        "frames": len(held),
        "rmse_k": float(rmse.mean()),
        "inversion_rmse_k": float(base.mean()),
        "rmse_ratio": float(np.mean(rmse / base)),
        "coverage_90": float(covered.mean()),
        "worst_coverage_90": float(covered.min()),
        "std_ratio": float(ratio.mean()),
        "overstated": int((ratio > 2).sum()),
        **grid[total.argmin()]._asdict(),
    }


def spots(data: Path, predict: Predict) -> dict[str, float]:
    """Against the printed readings. Each is an area's maximum: the hottest pixel at its marker."""
    errors = []
    for path, (limits, printed, x, y) in zip(
        sorted((data / "transformers").glob("*.jpg")), SPOTS, strict=True
    ):
        field = predict(load_picture(path), limits).temperature
        row, column = round(y * field.shape[0]), round(x * field.shape[1])
        errors.append(field[row - 4 : row + 5, column - 4 : column + 5].max() - printed)
    sizes = np.abs(errors)
    return {"mae_k": float(sizes.mean()), "bias_k": float(np.mean(errors)), "worst_k": float(sizes.max())}


def run(quick: bool) -> list[Row]:
    model = Restorer.load()
    tools: dict[str, Predict] = {"inversion with inpainting": inversion, "default model": model.predict}
    rows = []
    for size in [(240, 320)] if quick else [(480, 640)]:
        pair = simulate_pair(0, size)
        for tool, predict in tools.items():
            call = partial(predict, pair.picture, pair.limits)
            rows.append(Row(f"one {size[1]}x{size[0]}", tool, {"cpu_s": warm_cpu_seconds(call)}))
    scenes = [simulate_pair(seed, (240, 320) if quick else None) for seed in range(2 if quick else 60)]
    rows += compare("held-out scenes, simulated", scenes, tools)
    if quick or not (
        data := real_data("cameras", "transformers", "screenshots", "more-cameras", "bushings", *PRINTED)
    ):
        return rows
    for folder in PRINTED:
        rows += compare(f"{folder}, real", real_pairs(data, folder, OFFSET.get(folder, 0)), tools)
    rows += compare("pcb, real, truth not aligned", real_pairs(data, "pcb", 0), tools)
    for name, limits in CAMERAS.items():
        rows += compare(f"cameras/{name}, real", [camera_pair(data, name, limits)], tools)
    rows += compare(
        "other cameras, real", (camera_pair(data, *item) for item in OTHER_CAMERAS.items()), tools
    )
    rows += compare("other screenshots, real", (camera_pair(data, *item) for item in LATER.items()), tools)
    rows += compare("other makers, real", (camera_pair(data, *item) for item in LAST.items()), tools)
    pairs = [camera_pair(data, *item) for item in (CAMERAS | OTHER_CAMERAS | LATER).items()]
    pairs += itertools.islice(real_pairs(data, "pairs/e5xt", 0), 0, None, 3)  # its frames are much alike
    rows.append(Row("leaving one camera out, real", "default model", left_out(model, pairs)))
    rows.append(Row("limits read, real", "RapidOCR", printed_limits(data)))
    return rows + [Row("transformers' spot readings, real", tool, spots(data, tools[tool])) for tool in tools]
