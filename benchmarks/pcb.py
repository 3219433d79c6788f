"""Hot spots on circuit boards: masks and classes of unseen simulated boards, real frames, and a stream."""

import tempfile
from collections.abc import Iterable
from itertools import product
from pathlib import Path

import numpy as np
from skimage.filters import threshold_otsu

from benchmarks.measure import Row, best_of, cold_and_warm, has_peer, real_data
from examples.recipes.weights.pcb_segmenter import uniform_frame
from tests.imaging import flir_writer
from tests.pcb.neighbours import crowded_board, listed_rises
from thermojax import imaging, learning
from thermojax.imaging.grading import NORMAL
from thermojax.pcb.descriptors import CLASSES, UNIFORM
from thermojax.pcb.grading import inspection_record
from thermojax.pcb.model import Models, inspect, inspect_stream
from thermojax.pcb.segmentation.network import rise_of
from thermojax.pcb.simulate import Board, simulate_board

FIRST_SEED = 500_000  # apart from those of the recipes and the study


def _scores(boards: list[Board], masks: Iterable[np.ndarray]) -> dict[str, float]:
    """Over all pixels, and the mean F1 of the boards that have a hot spot."""
    pairs = [(board.mask.ravel(), mask.ravel()) for board, mask in zip(boards, masks, strict=True)]
    pooled = learning.segmentation_scores(*map(np.concatenate, zip(*pairs, strict=True)))
    each = [2 * (true & found).sum() / (true.sum() + found.sum()) for true, found in pairs if true.any()]
    return {name: pooled[name] for name in ("f1", "precision", "recall")} | {"mean_f1": float(np.mean(each))}


def _best_threshold(boards: list[Board], fields: list[np.ndarray]) -> list[np.ndarray]:
    """The masks of the one threshold with the highest F1, chosen on the test boards themselves."""
    values = np.concatenate([field.ravel() for field in fields])
    truth = np.concatenate([board.mask.ravel() for board in boards])
    every, edges = np.histogram(values, 1000)
    found, right = (
        np.cumsum(counts[::-1])[::-1] for counts in (every, np.histogram(values[truth], edges)[0])
    )
    threshold = edges[np.argmax(right / (found + right[0]))]
    return [field >= threshold for field in fields]


def _half_peak(rise: np.ndarray) -> np.ndarray:
    return (rise > rise.max() / 2) & (rise.max() > 3.5)


def simulated(models: Models, count: int) -> list[Row]:
    boards = [simulate_board(FIRST_SEED + number) for number in range(count)]
    frames = [board.temperature for board in boards]
    found, rises = [inspect(frame, models=models) for frame in frames], [rise_of(f)[0] for f in frames]
    masks = {
        "thermojax": [each.mask for each in found],
        "Otsu": [frame > threshold_otsu(frame) for frame in frames],
        "best fixed temperature": _best_threshold(boards, frames),
        "best fixed rise": _best_threshold(boards, rises),
        "half the frame's peak": [*map(_half_peak, rises)],
    }
    kinds = ([CLASSES.index(each.kind) for each in side] for side in (boards, found))
    classes = {
        "accuracy": learning.classification_scores(*kinds, CLASSES)["accuracy"],
        # The simulator's truth has no faint parts, and nor has the mask.
        "right_count": np.mean(
            [len(a.spots) == sum(not s.faint for s in b.hotspots) for a, b in zip(boards, found, strict=True)]
        ),
    }
    marked = sum(bool(inspect(uniform_frame(FIRST_SEED + n), models=models).hotspots) for n in range(count))
    return [
        *(Row(f"masks, {count} simulated boards", tool, _scores(boards, own)) for tool, own in masks.items()),
        Row(f"classes, {count} simulated boards", "thermojax", classes),
        Row(f"{count} simulated even frames", "thermojax", {"with_a_spot": marked}),
    ]


def sound(models: Models, count: int) -> Row:
    """How often a sound board is graded normal. A plain slope shows no board, and is left out."""
    boards = (simulate_board(FIRST_SEED + number, kind=UNIFORM) for number in range(count))
    found = (inspect(board.temperature, models=models) for board in boards if not board.textbook)
    normal = [inspection_record(each)["severity"] == NORMAL for each in found]
    return Row("sound simulated boards", "thermojax", {"normal": np.mean(normal), "sound": len(normal)})


def beside_a_hotter(models: Models, count: int, apart: tuple[float, float]) -> dict[str, float]:
    """Parts of 5 K and more beside one of up to 150 K."""
    ratios, others = [], 0
    for frame, parts in (crowded_board(FIRST_SEED + number, apart) for number in range(count)):
        spots = inspect(frame, models=models).hotspots
        rises = listed_rises(parts, spots)
        ratios += list(rises / [part.rise for part in parts])[1:]
        others += len(spots) - int(np.isfinite(rises).sum())
    figures = {"listed": np.isfinite(ratios).mean(), "within_15": np.mean(abs(np.array(ratios) - 1) < 0.15)}
    return figures | {"parts": len(ratios), "false_spots": others}


def real(models: Models, folder: Path) -> Row:
    found = {path.stem: inspect(imaging.read(path), models=models) for path in sorted(folder.glob("*.jpg"))}
    hits = sum(bool(each.mask.flat[np.nanargmax(each.thermogram.temperature)]) for each in found.values())
    faulty, repaired = (found[name].hotspots[0].rise_k for name in ("IR_6357", "IR_6361"))
    figures = {"hottest_found": hits, "faulty_rise_k": faulty, "repaired_rise_k": repaired}
    return Row(f"{len(found)} real frames", "thermojax", figures)


def stream(tools: dict[str, Models], length: int, repeats: int) -> list[Row]:
    scenes = [simulate_board(FIRST_SEED + number, size=(480, 640)).temperature for number in range(length)]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "boards.seq")
        path.write_bytes(b"".join(flir_writer.fff(np.rint(flir_writer.to_counts(s))) for s in scenes))

        def figures(models: Models) -> dict[str, float]:
            def masks() -> list[np.ndarray]:
                return [models.segmenter.mask(scene) for scene in scenes]

            def classes() -> list[str]:
                return [each.kind for each in inspect_stream(imaging.frames(path), models=models)]

            pairs = zip(masks(), map(tools["thermojax"].segmenter.mask, scenes), strict=True)
            return {
                "differing_px": sum(int((own != ours).sum()) for own, ours in pairs),
                "mask_ms": 1e3 * best_of(masks, repeats) / length,
                "frames_per_s": length / best_of(classes, repeats),
            }

        return [Row("file to classes, simulated 640x480 SEQ", tool, figures(m)) for tool, m in tools.items()]


def run(quick: bool) -> list[Row]:
    models = Models.load()
    tools = {"thermojax": models}
    frame = simulate_board(FIRST_SEED, size=(480, 640)).temperature
    rows = [Row("one 640x480 frame", "thermojax", cold_and_warm(lambda: inspect(frame, models=models))[1])]
    if not quick and has_peer("torch"):
        from benchmarks.peers.torch_unet import TorchSegmenter

        for mode, threads in product(("eager", "frozen"), (1, 2)):
            peer = TorchSegmenter(models.segmenter.network, frozen=mode == "frozen", threads=threads)
            tools[f"PyTorch, {mode}, threads: {threads}"] = models._replace(segmenter=peer)
    rows += simulated(models, 6 if quick else 600)
    count = 3 if quick else 400
    figures, flank = (beside_a_hotter(models, count, apart) for apart in ((1.5, 4), (0.8, 1.5)))
    figures |= {f"flank_{name}": value for name, value in flank.items()}
    rows += [Row(f"parts beside a hotter one, {count} simulated frames", "thermojax", figures)]
    rows.append(sound(models, count))
    if not quick and (folder := real_data("pcb")):
        rows.append(real(models, folder / "pcb"))
    return [*rows, *(stream(tools, 2, 1) if quick else stream(tools, 60, 4))]
