"""Backbone inference beside timm's in PyTorch, each in a process of its own. Cold is from before the imports
to the first picture's logits, with the weights on disk and no compilation cache."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.measure import Row, best_of, in_fresh_process, peak_memory_mb, timed

SIZES = {
    "resnet18.a1_in1k": 224,
    "resnet50.a1_in1k": 224,
    "inception_v3.tv_in1k": 299,
    "vgg16.tv_in1k": 224,
    "swin_tiny_patch4_window7_224.ms_in1k": 224,
}
PEERS = {
    "PyTorch, eager": {},
    "PyTorch, frozen": {"frozen": True},
    "PyTorch, a picture a core": {"frozen": True, "by_picture": True},
}


def run(quick: bool) -> list[Row]:
    if quick:
        return [Row("resnet18, random weights", "thermojax", measured("resnet18.a1_in1k", "random")[0])]
    rows = []
    for name in SIZES:
        found = {tool: in_fresh_process(__name__, "measured", name, tool) for tool in ("thermojax", *PEERS)}
        truth = np.array(found["PyTorch, eager"][1])
        for tool, (figures, logits) in found.items():
            rows.append(Row(name, tool, figures | {"logit_error": float(np.abs(logits - truth).max())}))
    return rows


def measured(name: str, tool: str) -> tuple[dict[str, float], list]:
    x = np.random.default_rng(0).random((8, SIZES[name], SIZES[name], 3), np.float32)
    logits, load_s = timed(partial(_loaded, name, tool))
    figures = {"cold_s": load_s + timed(lambda: logits(x[:1]))[1]}
    figures["batch_1_ms"] = 1e3 * best_of(lambda: logits(x[:1]), 12)
    figures["batch_8_ms"] = 1e3 * best_of(lambda: logits(x), 5)
    start = time.process_time()
    last = logits(x)
    figures["batch_8_cpu_ms"] = 1e3 * (time.process_time() - start)
    return figures | {"memory_mb": peak_memory_mb()}, last.tolist()


def _loaded(name: str, tool: str) -> Callable:
    if tool in PEERS:
        from benchmarks.peers import timm_backbones

        return timm_backbones.load(name, **PEERS[tool])
    from thermojax import learning

    if tool == "random":
        return learning.compile_backbone(learning.initialise(partial(learning.build_backbone, name)))
    return learning.compile_backbone(learning.load_backbone(name))
